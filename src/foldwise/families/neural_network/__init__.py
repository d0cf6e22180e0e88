"""Multi-layer perceptrons."""

from foldwise.families.neural_network.rule import MlpRule

RULES = (MlpRule(),)
