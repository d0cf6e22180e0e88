"""Linear models. Every candidate starts cold: a warm start ends elsewhere, and changes winners."""

from foldwise.rules.linear.descent import CoordinateDescentRule
from foldwise.rules.linear.discriminant import DiscriminantRule
from foldwise.rules.linear.liblinear import LinearSvmRule
from foldwise.rules.linear.logistic import LogisticRule
from foldwise.rules.linear.ridge import RidgeRule
from foldwise.rules.linear.sgd import SgdRule

RULES = (RidgeRule(), CoordinateDescentRule(), LogisticRule(), LinearSvmRule(), SgdRule(), DiscriminantRule())
