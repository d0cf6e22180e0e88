"""Exchange the builder inside the `fit` of one of scikit-learn's trees or forests."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.tree import _classes, _tree
from sklearn.utils import check_random_state

from foldwise.compat.rebinding import rebound
from foldwise.compat.tree import Drawn

_RAND_R_MAX = 2**31 - 1


class TreeRequest(NamedTuple):
    """What a tree's `fit` hands to its builder, all validated."""

    X: Any
    y: np.ndarray  # [row, output]: targets or class numbers, as float64
    n_classes: list[int] | None
    sample_weight: np.ndarray | None
    seed: int


@contextmanager
def growing_with(estimator: Any, grow: Callable[[TreeRequest], Any], n_jobs: Callable[[int], int]) -> Iterator[None]:
    """Within, the `fit` of this tree or forest takes each unpruned `tree_` from `grow`, unless that gives None.

    A forest without an `n_jobs` of its own uses `n_jobs(n_rows)`. Only this one object is changed, and then restored.
    """
    own_n_jobs = getattr(estimator, "n_jobs", None)

    def make_estimator(**options: Any) -> Any:
        estimator.n_jobs = own_n_jobs or n_jobs(estimator._n_samples)
        tree = type(estimator)._make_estimator(estimator, **options)
        tree._fit = partial(_fit_with, grow, tree)
        return tree

    if is_forest := hasattr(estimator, "n_estimators"):
        estimator._make_estimator = make_estimator
    else:  # a tree's `fit` is a call of `super()._fit`
        base = SimpleNamespace(_fit=partial(_fit_with, grow, estimator))
        estimator.fit = partial(rebound(type(estimator).fit, super=lambda: base), estimator)
    try:
        yield
    finally:
        delattr(estimator, "_make_estimator" if is_forest else "fit")
        if is_forest:
            estimator.n_jobs = own_n_jobs


def _fit_with(grow: Callable[[TreeRequest], Any], estimator: Any, *args: Any, **options: Any) -> Any:
    vars(estimator).pop("_fit", None)
    seed = check_random_state(estimator.random_state).randint(0, _RAND_R_MAX)

    def new_builder(cls: type, *settings: Any) -> Any:
        def build(tree: Any, X: Any, y: np.ndarray, sample_weight: np.ndarray | None, has_missing: Any) -> None:
            n_classes = tree.n_classes.tolist() if is_classifier(estimator) else None
            if (grown := grow(TreeRequest(X, y, n_classes, sample_weight, seed))) is None:
                cls(*settings).build(tree, X, y, sample_weight, has_missing)
            else:
                estimator.tree_ = grown

        return SimpleNamespace(build=build)

    fit = rebound(
        _classes.BaseDecisionTree._fit,
        check_random_state=lambda _: Drawn(seed),
        DepthFirstTreeBuilder=partial(new_builder, _tree.DepthFirstTreeBuilder),
        BestFirstTreeBuilder=partial(new_builder, _tree.BestFirstTreeBuilder),
    )
    return fit(estimator, *args, **options)
