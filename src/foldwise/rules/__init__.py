"""Rules: how the candidates of one family of estimators share their work."""

from foldwise.rules.base import Fit, Needs, Rule
from foldwise.rules.fold import Fold
from foldwise.rules.refusals import Decline
from foldwise.rules.registry import register, rule_for, unregister
from foldwise.utils.blueprint import Blueprint

__all__ = ["Blueprint", "Decline", "Fit", "Fold", "Needs", "Rule", "register", "rule_for", "unregister"]
