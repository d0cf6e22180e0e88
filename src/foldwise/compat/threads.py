"""How many threads a fit may use, and locks that survive a fork."""

import os
import threading

from joblib.parallel import get_active_backend
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads


def openmp_threads() -> int:
    """The cores at hand, or fewer under OMP_NUM_THREADS or a worker's limit."""
    return int(_openmp_effective_n_threads())


def within_thread_share(n_threads: int) -> int:
    """`n_threads`, or fewer in a worker that shares the cores with others. joblib's backend there holds the share."""
    return min(n_threads, getattr(get_active_backend()[0], "inner_max_num_threads", None) or n_threads)


def fork_safe_lock() -> "threading.RLock":
    """A module's lock. A forked child finds it free, since the thread that held it does not exist there."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]
    return lock
