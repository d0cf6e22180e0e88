"""Which rule serves which estimator class."""

from functools import cache
from importlib import import_module

from foldwise.rules.base import Rule

# A library's package, and the module whose RULES serve it. The module is imported when an estimator
# from that package turns up, so nobody pays for, or needs, a library that they do not use.
FAMILIES = (
    ("sklearn.tree", "trees"),
    ("sklearn.ensemble._forest", "trees"),
    ("sklearn.ensemble", "ensembles"),
    ("xgboost", "xgboost"),
    ("lightgbm", "lightgbm"),
    ("sklearn.svm", "svm"),
    ("sklearn.svm", "linear"),
    ("sklearn.linear_model", "linear"),
    ("sklearn.discriminant_analysis", "linear"),
    ("sklearn.neighbors._kde", "density"),
    ("sklearn.neighbors", "neighbours"),
    ("sklearn.naive_bayes", "naive_bayes"),
    ("sklearn.neural_network", "perceptron"),
    ("sklearn.feature_extraction", "text"),
    ("sklearn.compose", "branches"),
    ("sklearn.pipeline", "branches"),
    ("sklearn.decomposition", "reduction"),
    ("sklearn.feature_selection", "reduction"),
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


@cache
def _built_in_rule(cls: type) -> Rule | None:
    for package, family in FAMILIES:
        if f"{cls.__module__}.".startswith(f"{package}."):
            try:
                rules = import_module(f"foldwise.rules.{family}").RULES
            except (ImportError, AttributeError):  # the library has moved a name: lose speed, not the search
                continue
            for rule in rules:
                if cls in rule.estimators:
                    return rule
    return None
