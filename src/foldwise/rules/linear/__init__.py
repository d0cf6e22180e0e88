"""Linear models. Every candidate starts cold: a warm start ends elsewhere, and changes winners."""

from foldwise.rules.linear.descent import CoordinateDescentRule
from foldwise.rules.linear.logistic import LogisticRule
from foldwise.rules.linear.margins import LinearSvmRule, SgdRule
from foldwise.rules.linear.ridge import RidgeRule

RULES = (RidgeRule(), CoordinateDescentRule(), LogisticRule(), LinearSvmRule(), SgdRule())
