"""KNeighborsClassifier and KNeighborsRegressor."""

from foldwise.families.neighbors.rule import NearestNeighbours

RULES = (NearestNeighbours(),)
