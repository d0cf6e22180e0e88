"""Compare the lean fits, and the kernel for presorted trees, with scikit-learn."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier

from foldwise.compat.ensemble import fit_gradient_booster
from foldwise.compat.tree import Limits
from foldwise.families.boosting import StagedFit
from foldwise.families.ensemble.builders import KERNEL_MODULE, PresortedBuilder, RoundBuilder
from foldwise.families.self_checks import are_identical, fold_of, small_fold
from foldwise.rules import Blueprint, Fold


def matches_shorter_fit(
    fit_staged: Callable[[Blueprint, Fold], StagedFit], estimator: Any, fold: Fold, rounds: str = "n_estimators"
) -> bool:
    """Whether a staged fit with one more round answers as an ordinary fit of the estimator does."""
    blueprint = Blueprint.of(estimator.set_params(random_state=0))
    ours, theirs = fit_staged(blueprint.replace(**{rounds: blueprint[rounds] + 1}), fold), fold.fit(blueprint)
    methods = [name for name in ("predict", "predict_proba", "decision_function") if hasattr(estimator, name)]
    return all(are_identical(ours.respond(blueprint[rounds], name, 0), theirs.respond(name, 0)) for name in methods)


def splits(tree: Any) -> list[np.ndarray]:
    return [tree.feature, tree.threshold[tree.feature >= 0]]


def kernel_matches(criterion: str) -> bool:
    """Deep trees on tied columns, twin columns and tiny gaps, where rounding decides many a split."""
    random = np.random.default_rng(0)
    X = (random.integers(5, size=(120, 5)) * [0.1, 0.3, 0.7, 1, 4e-8]).astype(np.float32)
    X[:, 3] = -X[:, 0]
    weights = random.random(120) * (random.random(120) < 0.9)
    if criterion == "gini":
        return _trees_match(X, random.integers(3, size=120), weights, criterion, n_classes=3)
    y = random.normal(size=120)
    # With each row twice and opposite targets no split gains anything, so rounding decides whether it is made.
    opposed = np.tile(X[:20], (2, 1)), np.r_[y[:20], -y[:20]] * 1000, np.tile(weights[:20], 2)
    return _trees_match(X, y, weights, criterion) and _trees_match(*opposed, criterion, n_trees=12) and _leaves_match()


def _trees_match(X: Any, y: Any, weights: Any, criterion: str, n_classes: int = 0, n_trees: int = 1) -> bool:
    library = RoundBuilder(X, Limits(12, 2, 1, 4, 0.0, 0.0, None, 0.0), criterion, n_classes)
    presorted = PresortedBuilder(library, fold_of(X, y), None, exact_leaves=True)
    return all(
        are_identical(*(_numbers(builder.build(y, weights, seed)) for builder in (presorted, library)))
        for seed in range(1, n_trees + 1)
    )


def _numbers(tree: Any) -> list[np.ndarray]:
    is_leaf = tree.feature < 0
    return [*splits(tree), tree.value[is_leaf], tree.impurity[is_leaf], tree.weighted_n_node_samples[is_leaf]]


def _leaves_match() -> bool:
    """Newton steps, in leaves that are large enough for NumPy to sum them in halves."""
    data = small_fold(3, n_rows=400, n_features=2, sample_weight=np.linspace(0.1, 1, 400)).fit_arguments()
    ours, theirs = (GradientBoostingClassifier(n_estimators=2, max_depth=2, random_state=0) for _ in range(2))
    builder = RoundBuilder(data[0].astype(np.float32), Limits.of(ours.get_params(), data[0].shape), "squared_error")
    fit_gradient_booster(ours, data, lambda _: builder.build, import_module(KERNEL_MODULE).newton_steps)
    theirs.fit(*data[:2], **data[2])
    return are_identical(*([tree.tree_.value for tree in model.estimators_.flat] for model in (ours, theirs)))
