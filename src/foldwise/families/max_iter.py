"""What iterative solvers have in common: `max_iter` only says when to stop, and some settings go unread."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from foldwise.rules.base import Fit
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint

Member = tuple[int, Blueprint]
"""A candidate, and its position in the group."""


def partition(members: Iterable[Member], key: Callable[[Blueprint], Hashable]) -> list[list[Member]]:
    """The members, split into lists of equal `key`."""
    parts = defaultdict(list)
    for member in members:
        parts[key(member[1])].append(member)
    return list(parts.values())


def require_silence(blueprint: Blueprint) -> None:
    if blueprint.get("verbose"):
        raise Decline("verbose asks to see every fit")


def fit_until_converged(
    members: Iterable[Member], fit: Callable[[Blueprint], tuple[Fit, Any]]
) -> Iterator[tuple[int, Fit]]:
    """Fit by rising `max_iter`. A fit that stopped by itself serves all the larger limits too.

    `fit` returns a fit and the iterations that it took. Where it raises, the candidates that differ
    only by a larger limit are left to their ordinary fits, which tell the user why.
    """
    for chain in partition(members, lambda blueprint: blueprint.key_without("max_iter")):
        yield from _climb(sorted(chain, key=lambda member: member[1]["max_iter"] or 0), fit)


def _climb(chain: Sequence[Member], fit: Callable[[Blueprint], tuple[Fit, Any]]) -> Iterator[tuple[int, Fit]]:
    converged = False
    for position, blueprint in chain:
        if not converged:
            try:
                result, n_iter = fit(blueprint)
            except Exception:
                return
            # One to spare: newton-cholesky counts one short when it runs out in its fallback solver.
            converged = len(chain) > 1 and np.max(n_iter) + 1 < blueprint["max_iter"]
        yield position, result
