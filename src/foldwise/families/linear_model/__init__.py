"""Linear models. Every candidate starts from zero: a warm start would end elsewhere, and could change the winner."""

from foldwise.families.linear_model.coordinate_descent import CoordinateDescentRule
from foldwise.families.linear_model.logistic import LogisticRule
from foldwise.families.linear_model.ridge import RidgeRule
from foldwise.families.linear_model.rule import LinearSvmRule, SgdRule

RULES = (RidgeRule(), CoordinateDescentRule(), LogisticRule(), LinearSvmRule(), SgdRule())
