"""Linear models. Every candidate starts cold: a warm start ends elsewhere, and changes winners."""

from foldwise.families.linear_model.coordinate_descent import CoordinateDescentRule
from foldwise.families.linear_model.discriminant import DiscriminantRule
from foldwise.families.linear_model.liblinear import LinearSvmRule
from foldwise.families.linear_model.logistic import LogisticRule
from foldwise.families.linear_model.ridge import RidgeRule
from foldwise.families.linear_model.sgd import SgdRule

RULES = (RidgeRule(), CoordinateDescentRule(), LogisticRule(), LinearSvmRule(), SgdRule(), DiscriminantRule())
