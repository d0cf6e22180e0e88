"""Multi-layer perceptrons."""

from foldwise.rules.perceptron.rule import PerceptronRule

RULES = (PerceptronRule(),)
