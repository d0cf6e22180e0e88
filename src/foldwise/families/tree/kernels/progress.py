"""How far a tree has grown, as a value that can be kept and taken up again.

Trees on one sample are the same until the first node that only some of their limits let them search.
That is only the leftmost path or little more, but it has the largest nodes.
"""

from typing import NamedTuple

import numpy as np

from foldwise.families.tree.kernels.feature_sampler import FeatureSampler, new_sampler
from foldwise.jit.decorators import compact_step

_COUNTS = np.dtype([(name, np.int64) for name in ("waiting", "nodes", "leaves", "depth")])


class Progress(NamedTuple):
    """Nodes are not part of it: later growth changes none that exist, except for links that it makes anew."""

    keys: np.ndarray  # the sample's rows, node by node
    sampler: FeatureSampler
    waiting: np.ndarray  # a stack of buds
    counts: np.ndarray


def new_progress(n_rows: int, n_features: int) -> Progress:
    keys, waiting = np.zeros(n_rows, np.int64), np.zeros(n_rows + 1, np.int64)
    return Progress(keys, new_sampler(n_features), waiting, np.zeros(1, _COUNTS))


@compact_step
def copy_progress(source: Progress, target: Progress) -> None:
    target.counts[0] = source.counts[0]
    _copy(source.keys, target.keys)
    _copy(source.waiting[: source.counts[0].waiting], target.waiting)
    _copy(source.sampler.features, target.sampler.features)
    _copy(source.sampler.constant_features, target.sampler.constant_features)
    _copy(source.sampler.rand_r_state, target.sampler.rand_r_state)


@compact_step
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for place in range(len(source)):
        target[place] = source[place]
