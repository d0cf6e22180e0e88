"""What iterative solvers have in common: `max_iter` only says when to stop."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from foldwise.families.validation import group_by
from foldwise.rules import Blueprint, Decline, Fit


def require_silence(blueprint: Blueprint) -> None:
    if blueprint.get("verbose"):
        raise Decline("verbose asks to see every fit")


def fit_until_converged(
    group: Sequence[Blueprint], fit: Callable[[Blueprint], tuple[Fit, Any]]
) -> Iterator[tuple[int, Fit | Exception]]:
    """Fit by rising `max_iter`. `fit` also returns `n_iter_`: if it stopped by itself, it serves all larger limits."""
    for members in group_by(enumerate(group), lambda blueprint: blueprint.key_without("max_iter")):
        has_converged = False
        for position, blueprint in sorted(members, key=lambda member: member[1]["max_iter"]):
            if not has_converged:
                try:
                    fitted, n_iter = fit(blueprint)
                except Exception as error:
                    yield position, error
                    continue
                # One to spare: newton-cholesky counts one short when it runs out in its fallback solver.
                has_converged = np.max(n_iter) + 1 < blueprint["max_iter"]
            yield position, fitted
