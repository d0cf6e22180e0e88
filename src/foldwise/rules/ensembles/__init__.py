"""scikit-learn's boosting and bagging."""

from foldwise.rules.ensembles.gradient import GradientBoostingRule
from foldwise.rules.ensembles.histogram import HistogramBoostingRule
from foldwise.rules.ensembles.voting import AdaBoostRule, BaggingRule

RULES = (GradientBoostingRule(), HistogramBoostingRule(), AdaBoostRule(), BaggingRule())
