"""KNeighborsClassifier and KNeighborsRegressor."""

from foldwise.families.neighbors.rule import KNeighborsRule

RULES = (KNeighborsRule(),)
