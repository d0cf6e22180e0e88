"""LGBMClassifier and LGBMRegressor."""

from foldwise.families.lightgbm.rule import LightGBMRule

RULES = (LightGBMRule(),)
