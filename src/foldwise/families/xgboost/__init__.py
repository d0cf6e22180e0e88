"""XGBClassifier and XGBRegressor."""

from foldwise.families.xgboost.rule import XGBoostRule

RULES = (XGBoostRule(),)
