"""Which rule serves which estimator class."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cache
from importlib import import_module

from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.rules.base import Rule
from foldwise.rules.refusals import Cause, Decline, Refusal
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.libraries import is_patch
from foldwise.utils.wrappers import only_observes

# A library's package, and the module whose RULES serve it. The module is imported when an estimator
# from that package turns up, so nobody pays for, or needs, a library that they do not use.
FAMILIES = (
    ("sklearn.tree", "tree"),
    ("sklearn.ensemble._forest", "tree"),
    ("sklearn.ensemble", "ensemble"),
    ("xgboost", "xgboost"),
    ("lightgbm", "lightgbm"),
    ("sklearn.svm", "svm"),
    ("sklearn.svm", "linear_model"),
    ("sklearn.linear_model", "linear_model"),
    ("sklearn.discriminant_analysis", "discriminant_analysis"),
    ("sklearn.neighbors._kde", "neighbors.kde"),
    ("sklearn.neighbors", "neighbors"),
    ("sklearn.naive_bayes", "naive_bayes"),
    ("sklearn.neural_network", "neural_network"),
    ("sklearn.feature_extraction", "text"),
    ("sklearn.compose", "compose"),
    ("sklearn.pipeline", "compose"),
    ("sklearn.decomposition", "decomposition"),
    ("sklearn.feature_selection", "feature_selection"),
)

_registered: list[Rule] = []


def register(rule: Rule) -> None:
    """Use `rule` in all later searches. It goes before the built-in rules and earlier registrations."""
    if not isinstance(rule, Rule):
        raise TypeError(f"register takes an instance of a Rule subclass, got {rule!r}. Try register(MyRule()).")
    if not rule.estimators or not all(isinstance(cls, type) for cls in rule.estimators):
        raise ValueError(
            f"{type(rule).__name__}.estimators must be a tuple of the classes served, got {rule.estimators!r}."
        )
    _registered.insert(0, rule)


def unregister(rule: Rule) -> None:
    """Stop using a rule that was registered."""
    _registered.remove(rule)


def rule_for(cls: type) -> Rule | None:
    """The rule that serves exactly this class."""
    for rule in _registered:
        if cls in rule.estimators:
            return rule
    return _built_in_rule(cls)


def is_built_in(rule: Rule | None) -> bool:
    return rule not in _registered


def patched_member(cls: type) -> str | None:
    """Names something that the user has put in a library's class, which its built-in rule would pass over."""
    if not is_built_in(rule_for(cls)):
        return None
    classes = list(cls.__mro__)
    if cls.__module__.startswith("sklearn.ensemble."):  # these make trees of their own accord
        trees = import_module("sklearn.tree")
        classes += [*trees.ExtraTreeClassifier.__mro__, *trees.ExtraTreeRegressor.__mro__]
    members = ((owner, name, member) for owner in dict.fromkeys(classes) for name, member in vars(owner).items())
    patches = ((owner, name) for owner, name, member in members if is_patch(member) and not only_observes(member, name))
    return next((f"{owner.__name__}.{name}" for owner, name in patches), None)


@cache
def _built_in_rule(cls: type) -> Rule | None:
    refusal = None
    for package, family in FAMILIES:
        if f"{cls.__module__}.".startswith(f"{package}."):
            rules, why_none = family_rules(family)
            refusal = refusal or why_none
            for rule in rules:
                if cls in rule.estimators:
                    return rule
    return None if refusal is None else _UnavailableRule(cls, refusal)


def family_rules(family: str) -> tuple[tuple[Rule, ...], Refusal | None]:
    """A family's rules, or why there are none. A library that has moved a name costs speed, not the search."""
    try:
        return import_module(f"foldwise.families.{family}").RULES, None
    except Exception as error:
        refusal = Refusal.of(f"foldwise.families.{family}", error, "importing it")
        if SKLEARN_RELEASES.why_unverified():
            refusal = replace(refusal, cause=Cause.UNAVAILABLE, unverified=SKLEARN_RELEASES.installed)
        return (), refusal


class _UnavailableRule(Rule):
    """Takes the place of a rule that could not be imported, so that the reason reaches the user."""

    def __init__(self, cls: type, refusal: Refusal) -> None:
        self.estimators, self._refusal = (cls,), refusal
        self.transforms = hasattr(cls, "transform") and not hasattr(cls, "predict")

    def group(self, blueprint: Blueprint) -> Hashable:
        raise Decline(self._refusal)
