"""Compare shared bins and kernels with a boosting library's own fit."""

from typing import Any

import numpy as np

from foldwise.families.boosting.dataset import BoosterDataset
from foldwise.families.self_checks import are_identical, fold_of
from foldwise.rules import Blueprint, Fold

_ROUNDS = 4
_PARAMS = {"n_estimators": _ROUNDS, "max_depth": 4, "max_bin": 16}
_BOOSTER_PARAMS = {"learning_rate": 0.7123456789012345, "subsample": 0.8, "reg_alpha": 0.01, "reg_lambda": 0.3}


def shared_bins_match(cls: type[BoosterDataset], params: dict[str, Any]) -> bool:
    """Whether a candidate that trains on another's dataset predicts as its ordinary fit does."""
    fold, first = _fold(n_classes=2), Blueprint.of(cls.estimators[0](**_PARAMS, **params))
    second = first.replace(colsample_bytree=0.7, **_BOOSTER_PARAMS)
    ours = cls(first, fold).fit_with_library(second, _ROUNDS, fold)
    return are_identical(ours.respond(_ROUNDS, "predict_proba", 0), fold.fit(second).respond("predict_proba", 0))


def kernel_matches(cls: type[BoosterDataset], params: dict[str, Any], n_classes: int) -> bool:
    """Whether the kernel has the library's gains, raw scores and predictions."""
    fold, method = _fold(n_classes), "predict_proba" if n_classes else "predict"
    blueprint = Blueprint.of(cls.estimators[0 if n_classes else 1](**_PARAMS, **_BOOSTER_PARAMS, **params))
    dataset = cls(blueprint, fold)
    booster, theirs = dataset.train(blueprint, _ROUNDS), fold.fit(blueprint)
    model = dataset.new_trainer([fold.X, *fold.queries], fold).train(blueprint, _ROUNDS, booster)
    gains, ours = model.trees.nodes["gain"][: model.trees.starts[-1]], model.staged(theirs.classes)
    return (
        are_identical(np.sort(gains[gains > 0]), np.sort(np.array(dataset.split_gains(booster), np.float32)))
        and are_identical(ours.respond(_ROUNDS, "decision_function", 0), dataset.raw_scores(booster, *fold.queries))
        and are_identical(ours.respond(_ROUNDS, method, 0), theirs.respond(method, 0))
    )


def _fold(n_classes: int) -> Fold:
    """A column ties with its negative but for rounding, so the last bit of a gain decides which the query meets."""
    random = np.random.RandomState(0)
    levels, noise = random.randint(-3, 4, size=(120, 3)), random.normal(size=120)
    X = np.column_stack([levels, -levels, noise * (noise > 1), np.ones(120)])
    y = levels.sum(axis=1) + noise
    labels = y.argsort().argsort() * n_classes // len(y) if n_classes else y
    # Single-precision gradients add up exactly in double precision, unless their sizes are far apart.
    weights = random.uniform(1, 3, len(y)) * np.where(np.arange(len(y)) % 3, 1, 1e-11)
    return fold_of(X, labels, 2 * random.normal(size=X.shape), sample_weight=weights)
