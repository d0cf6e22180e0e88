"""How many threads OpenMP code may use."""

from sklearn.utils._openmp_helpers import _openmp_effective_n_threads


def openmp_threads() -> int:
    """The cores at hand, or fewer under OMP_NUM_THREADS or a worker's limit."""
    return int(_openmp_effective_n_threads())
