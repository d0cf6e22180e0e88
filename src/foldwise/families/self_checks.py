"""The comparison behind the probes of rules that mirror an estimator's `fit`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from foldwise.families.max_iter import Member
from foldwise.rules.base import Fit, Needs
from foldwise.rules.fold import Fold
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.workspace import Workspace
from foldwise.utils.blueprint import Blueprint

Shortcut = Callable[[list[Member], Fold], Iterator[tuple[int, Fit]]]


def mirrors(shortcut: Shortcut, estimator: Any, fold: Fold, methods: Iterable[str] = ("predict",)) -> bool:
    """Whether the shortcut serves the estimator, with the very responses of an ordinary fit."""
    blueprint = Blueprint.of(estimator)
    _, ours = next(shortcut([(0, blueprint)], fold))
    theirs = fold.fit(blueprint)
    return all(np.array_equal(ours.respond(method, 0), theirs.respond(method, 0)) for method in methods)


def small_fold(n_classes: int = 0, **fit_params: Any) -> Fold:
    """24 rows of positive numbers. The target is continuous unless `n_classes` is given."""
    waves = np.sin(np.arange(1.0, 145.0) ** 2).reshape(24, 6)
    X = np.abs(waves[:, 1:])
    y = np.arange(24) % 5 % n_classes if n_classes else waves[:, 0]
    return Fold(X, y, (X[::2] + 0.1,), fit_params, Workspace(Needs(None), 1, MemoryAccount(0)))
