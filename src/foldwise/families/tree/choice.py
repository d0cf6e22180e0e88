"""Which growers can serve a family exactly, and whether a kernel is worth loading."""

import math
from collections.abc import Iterator
from functools import cache, partial
from types import ModuleType

import numpy as np
from scipy import sparse

from foldwise.compat.releases import SINCE_1_10
from foldwise.compat.tree import Limits
from foldwise.families.tree import growers
from foldwise.families.tree.family import Family, needs_whole_tree
from foldwise.families.tree.growers import Grower
from foldwise.jit import loading as kernels
from foldwise.rules.allowance import modest_memory
from foldwise.rules.workspace import Workspace

_KERNEL_CRITERIA = ("gini", "entropy", "log_loss", "squared_error")
_MOST_ROWS = 2**27  # a rank and a lane's number share an int32 in the sort
_LEAST_DENSITY = 0.01  # below it, scikit-learn's sparse splitter beats any dense one

# Rough costs, which only decide whether a kernel is loaded.
_SECONDS_PER_TREE = 5e-5
_SECONDS_PER_VISIT = {"best": 4e-8, "random": 1e-8}  # of one row for one feature in one node
_SECONDS_PER_RANK = 4e-8
_SHARE_SAVED = {"counted": 0.9, "ordered": 0.5}


def growers_for(family: Family, workspace: Workspace) -> Iterator[Grower]:
    """The quickest first. A kernel is loaded only when its turn comes."""
    for name, can_serve in (("counted", _can_count), ("ordered", _can_order)):
        if _suits_kernels(family) and can_serve(family, workspace.memory):
            kernel = _load(name, _SHARE_SAVED[name] * _direct_seconds(family), family, workspace)
            if kernel is not None:
                yield _with_kernel(name, kernel)
    yield growers.direct


@cache  # proofs are remembered by grower
def _with_kernel(name: str, kernel: ModuleType) -> Grower:
    return partial(getattr(growers, name), kernel)


def _suits_kernels(family: Family) -> bool:
    table = family.table
    if SINCE_1_10 and family.splitter == "random" and np.isnan(table.X.sum()):
        return False  # it draws the side for missing values before the threshold
    has_one_target = len(table.n_classes) == 1 and (table.classes is None or table.n_classes[0] > 1)
    return has_one_target and family.criterion in _KERNEL_CRITERIA and len(table.y) < _MOST_ROWS


def _can_order(family: Family, memory: int) -> bool:
    return not sparse.issparse(family.table.X) and 8 * math.prod(family.table.X.shape) <= _room(family, memory)


def _can_count(family: Family, memory: int) -> bool:
    table = family.table
    if family.splitter != "best" or needs_whole_tree(family.members[0].limits) or not _sums_are_exact(family):
        return False
    n_rows, n_features = table.X.shape
    if sparse.issparse(table.X) and table.X.nnz < _LEAST_DENSITY * n_rows * n_features:
        return False
    columns = 4 * n_features * (2 * n_rows + table.queries.shape[0])
    class_weights = 8 * n_rows * (table.n_classes[0] + 7)  # two arrays of int32, padded
    room = _room(family, memory)
    return columns + class_weights <= room and 8 * n_rows * table.n_classes[0] <= modest_memory(table.X, room)


def _room(family: Family, memory: int) -> int:
    """The bytes that a kernel's copy of the data may take. A few copies of a dense table are always fine."""
    return memory if sparse.issparse(family.table.X) else memory + 4 * family.table.X.nbytes


def _sums_are_exact(family: Family) -> bool:
    """Whether no sum of weights, targets or their squares is rounded, and a tally has room for them."""
    table, total_weight = family.table, family.whole_total
    if total_weight is None or total_weight > max(2**20, 4 * len(table.y)) or (table.y % 1).any():
        return False
    largest = 1 if table.classes is not None else int(np.abs(table.y).max())
    bits = sum(number.bit_length() for number in (len(table.y), total_weight, total_weight * largest))
    return bits < 64 and total_weight * largest**2 < 2**53


def _direct_seconds(family: Family) -> float:
    n_rows = len(family.table.y)
    seconds_per_level = _SECONDS_PER_VISIT[family.splitter] * n_rows
    grown = {limits._replace(ccp_alpha=0.0): n_trees for limits, n_trees in family.trees_by_limits.items()}
    return sum(
        n_trees * (_SECONDS_PER_TREE + seconds_per_level * limits.max_features * _levels(limits, n_rows))
        for limits, n_trees in grown.items()
    )


def _levels(limits: Limits, n_rows: int) -> float:
    return min(limits.max_depth, math.log2(min(n_rows, limits.max_leaf_nodes or n_rows)))


def _load(name: str, seconds_saved: float, family: Family, workspace: Workspace) -> ModuleType | None:
    if family.splitter == "best":
        seconds_saved -= _SECONDS_PER_RANK * math.prod(family.table.X.shape)
    if seconds_saved <= 0 and kernels.policy() == "auto":
        return None
    return workspace.kernel(f"trees.{name}", family.blueprint.key_without("random_state"), seconds_saved)
