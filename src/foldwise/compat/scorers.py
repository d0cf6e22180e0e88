"""What scikit-learn's scorer objects are made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, make_scorer, r2_score
from sklearn.metrics._scorer import _MultimetricScorer, _PassthroughScorer, _Scorer
from sklearn.utils.metadata_routing import process_routing

from foldwise.compat.mlflow import unpatched


@dataclass(frozen=True)
class ScorerSpec:
    """A scorer that is `sign * metric(y, predictions, **options)`."""

    metric: Callable[..., Any]
    methods: tuple[str, ...]
    sign: int
    options: Mapping[str, Any]
    pos_label: Any


def scorer_spec(scorer: Any) -> ScorerSpec | None:
    """The parts of a scorer from `make_scorer` or `get_scorer`; None for any other callable."""
    if type(scorer) is not _Scorer:
        return None
    try:
        methods = scorer._response_method
        methods = (methods,) if isinstance(methods, str) else tuple(methods)
        return ScorerSpec(unpatched(scorer._score_func), methods, scorer._sign, scorer._kwargs, scorer._get_pos_label())
    except AttributeError:  # a part has been renamed: the scorer is then called like anyone's own
        return None


def calls_own_score(scorer: Any) -> bool:
    """Whether this is the scorer of `scoring=None`."""
    return type(scorer) is _PassthroughScorer


_ACCURACY, _R2 = make_scorer(unpatched(accuracy_score)), make_scorer(unpatched(r2_score))


def scorer_behind_score(cls: type) -> Any:
    """The scorer that equals `cls.score`, or None if the class scores in a way of its own."""
    score = unpatched(getattr(cls, "score", None))
    # The neighbours' override only adds documentation.
    owner = getattr(score, "__module__", None), getattr(score, "__qualname__", None)
    if score is ClassifierMixin.score or owner == (
        "sklearn.neighbors._classification",
        "KNeighborsClassifier.score",
    ):
        return _ACCURACY
    return _R2 if score is RegressorMixin.score else None


def named_scorers(scorer: Any) -> dict[str, Any] | None:
    """The members of a scorer for several metrics; None for a single callable."""
    return scorer._scorers if isinstance(scorer, _MultimetricScorer) else None


def route_to_members(scorer: Any, params: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The keyword arguments of each member of a scorer for several metrics."""
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(scorer, "score", **params)
        return {name: dict(routed.get(name).score) for name in scorer._scorers}
    unweighted = {name: value for name, value in params.items() if name != "sample_weight"}
    # scikit-learn 1.6 lacks this method, and without routing its searches pass no `params`.
    return {
        name: dict(params) if params and member._accept_sample_weight() else unweighted
        for name, member in scorer._scorers.items()
    }
