"""scikit-learn's boosting and bagging."""

from foldwise.families.ensemble.gradient_boosting import GradientBoostingRule
from foldwise.families.ensemble.hist_gradient_boosting.rule import HistogramBoostingRule
from foldwise.families.ensemble.voting import AdaBoostRule, BaggingRule

RULES = (GradientBoostingRule(), HistogramBoostingRule(), AdaBoostRule(), BaggingRule())
