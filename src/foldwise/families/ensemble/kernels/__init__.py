"""Grow scikit-learn's gini and squared-error trees on columns that were sorted once for all rounds.

Follows `DepthFirstTreeBuilder` in sklearn/tree/_tree.pyx and `node_split_best` in _splitter.pyx (1.9). They sort
every column in every node with an unstable sort, and the order in which that leaves equal values decides the
last bits of their sums. `search` ignores that order and bounds the rounding instead. That settles nearly every
node. Only for the rest does `replay` work out the library's order.
"""

from foldwise.families.ensemble.kernels.buffers import PresortedParams, allocate
from foldwise.families.ensemble.kernels.builder import build_tree
from foldwise.families.ensemble.kernels.leaves import newton_steps

__all__ = ["PresortedParams", "allocate", "build_tree", "newton_steps"]
