"""KNeighborsClassifier and KNeighborsRegressor."""

from foldwise.rules.neighbours.rule import NearestNeighbours

RULES = (NearestNeighbours(),)
