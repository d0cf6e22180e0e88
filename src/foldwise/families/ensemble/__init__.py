"""scikit-learn's boosting and bagging."""

from foldwise.families.ensemble.adaboost import AdaBoostRule
from foldwise.families.ensemble.bagging import BaggingRule
from foldwise.families.ensemble.gradient_boosting import GradientBoostingRule
from foldwise.families.ensemble.hist_gradient_boosting.rule import HistGradientBoostingRule

RULES = (GradientBoostingRule(), HistGradientBoostingRule(), AdaBoostRule(), BaggingRule())
