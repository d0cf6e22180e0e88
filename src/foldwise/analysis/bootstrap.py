"""How much a score on test rows would vary on other such rows."""

from collections.abc import Callable, Iterator

import numpy as np

CONFIDENCE = 0.95
_TAIL = (1 - CONFIDENCE) / 2

Draw = Callable[[np.random.Generator], np.ndarray]


def draw_rows(n_rows: int) -> Draw:
    return lambda generator: generator.integers(n_rows, size=n_rows)


def draw_groups(groups: np.ndarray) -> Draw:
    """Whole groups, since their rows are not separate evidence."""
    order, starts, sizes = _runs(groups)

    def draw(generator: np.random.Generator) -> np.ndarray:
        chosen = generator.integers(len(sizes), size=len(sizes))
        lengths = sizes[chosen]
        shifts = starts[chosen] - (np.cumsum(lengths) - lengths)
        return order[np.repeat(shifts, lengths) + np.arange(lengths.sum())]

    return draw


def draw_within_classes(labels: np.ndarray) -> Draw:
    """Every class keeps its count, for metrics that need them all."""
    order, starts, sizes = _runs(labels)
    low, high = np.repeat(starts, sizes), np.repeat(starts + sizes, sizes)
    return lambda generator: order[generator.integers(low, high)]


def _runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows sorted by label, and where each label's run starts and how long it is."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes, sizes


def resamples(draw: Draw, count: int, seed: int) -> Iterator[np.ndarray]:
    generator = np.random.default_rng(seed)
    return (draw(generator) for _ in range(count))


def percentile_interval(scores: np.ndarray) -> tuple[float, float] | None:
    """Efron's (1979) bootstrap percentiles. None if the score is undefined in most resamples.

    It assumes that the rows or groups are independent draws from the population of interest, and
    covers less often than it claims on a few dozen of them.
    """
    defined = scores[np.isfinite(scores)]
    if 2 * len(defined) <= len(scores):
        return None
    low, high = np.quantile(defined, [_TAIL, 1 - _TAIL])
    return float(low), float(high)


def unanimous_interval(share: float, n_trials: int) -> tuple[float, float]:
    """Clopper and Pearson's (1934) interval for a share of 0 or 1, where no resample can differ."""
    bound = _TAIL ** (1 / n_trials)
    return (bound, 1.0) if share else (0.0, 1 - bound)
