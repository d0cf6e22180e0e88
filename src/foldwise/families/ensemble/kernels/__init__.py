"""Grow scikit-learn's gini and squared-error trees on columns that were sorted once for all rounds.

scikit-learn sorts every column in every node with an unstable sort, and the order in which that leaves
equal values decides the last bits of its sums. `search` ignores that order and bounds the rounding
instead. That settles nearly every node. Only for the rest does `replay` work out the library's order.
"""

from foldwise.families.ensemble.kernels.growth import grow
from foldwise.families.ensemble.kernels.leaves import newton_steps
from foldwise.families.ensemble.kernels.state import TreeInput, allocate, presort

__all__ = ["TreeInput", "allocate", "grow", "newton_steps", "presort"]
