"""The memory and cores that this process may use, often far less than the machine has, and each worker's share."""

import gc
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, Self

import joblib
import psutil
from joblib.parallel import get_active_backend
from scipy import sparse
from threadpoolctl import ThreadpoolController

_PROC = Path("/proc/self")

SHARE_OF_MEMORY = 0.25
_BYTES_OF_AN_ITEM = 200  # a guess for a list, which mostly holds texts
_WORTH_A_QUICK_SWEEP = 2**20
_WORTH_A_FULL_SWEEP = 2**26
_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# Not LOKY_MAX_CPU_COUNT: it would change what `n_jobs=-1` means, on which some results depend.
_CEILING_VARIABLES = ("OMP_THREAD_LIMIT", "NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS")


def available_memory() -> int:
    """The bytes that can still be had, under the limits of cgroups and of `ulimit`."""
    return max(min([psutil.virtual_memory().available, *_room_in_cgroups(), *_room_under_rlimits()]), 0)


def usable_cores() -> int:
    """joblib's count knows of affinity and of a container's quota, but not of a nested cgroup's."""
    return min([joblib.cpu_count(), *_cgroup_quotas()])


def _room_in_cgroups() -> Iterator[int]:
    """Each limit less what processes hold. The page cache does not count, as the kernel gives it up."""
    for folder in _cgroups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            if (limit := _read(folder / name)).isdecimal():
                held = re.findall(r"^(?:anon|shmem|total_rss|total_shmem) (\d+)", _read(folder / "memory.stat"), re.M)
                yield int(limit) - sum(map(int, held))


def _room_under_rlimits() -> Iterator[int]:
    if sys.platform == "linux":  # other systems do not enforce them
        import resource

        for kind, usage in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - getattr(psutil.Process().memory_info(), usage)


def _cgroup_quotas() -> Iterator[int]:
    for folder in _cgroups("cpu"):
        quota, _, period = _read(folder / "cpu.max").partition(" ")
        if not quota:
            quota, period = _read(folder / "cpu.cfs_quota_us"), _read(folder / "cpu.cfs_period_us")
        if quota.isdecimal() and period.isdecimal():  # no limit is "max" or -1
            yield math.ceil(int(quota) / int(period))


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of its ancestors, whose limits bind too. See cgroups(7)."""
    for membership in _read(_PROC / "cgroup").splitlines():
        _, controllers, group = membership.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        for root, mount_point in _mounts(controller if controllers else None):
            # In a container the group may lie outside what is mounted. The mount is then the container's group.
            is_mounted = PurePosixPath(group).is_relative_to(root) and ".." not in group.split("/")
            below = PurePosixPath(group).relative_to(root) if is_mounted else PurePosixPath()
            yield from (Path(mount_point, path) for path in (below, *below.parents))


def _mounts(controller: str | None) -> Iterator[tuple[str, str]]:
    """The group at the top of each mount, and its folder: for a controller of version 1, or else of version 2."""
    for line in _read(_PROC / "mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, options = filesystem.partition(" ")[0], filesystem.rpartition(" ")[2].split(",")
        if (kind == "cgroup" and controller in options) or (kind == "cgroup2" and controller is None):
            root, mount_point = mount.split()[3:5]
            yield root, mount_point


def _read(path: Path) -> str:
    """Nothing, where the system has no such file."""
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()).strip()
    return ""


def memory_budget() -> int:
    """The bytes that all workers of this machine together may spend on shared intermediates."""
    if setting := os.environ.get("FOLDWISE_MEMORY"):
        return _parse_bytes(setting)
    return int(available_memory() * SHARE_OF_MEMORY)


def _parse_bytes(text: str) -> int:
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?\s*", text.lower())
    if found is None:
        raise ValueError(f"FOLDWISE_MEMORY is {text!r}. Set it to a size such as '500MB' or '4GB', or unset it.")
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))


def size_in_bytes(data: Any) -> int:
    """Roughly, and at once."""
    if sparse.issparse(data):
        return 12 * data.nnz
    if hasattr(data, "nbytes"):
        return int(data.nbytes)
    if hasattr(data, "shape"):
        return 8 * math.prod(data.shape)
    return _BYTES_OF_AN_ITEM * len(data) if isinstance(data, (list, tuple)) else 0


def count_promotions() -> int:
    """The collections so far that moved their survivors to the oldest generation, beyond a quick sweep's reach."""
    return sum(generation["collections"] for generation in gc.get_stats()[1:])


def sweep_after(data: Any, promotions_before: int) -> None:
    """Free slices of `data` that reference cycles hold. Python counts objects, not bytes, so it is in no hurry."""
    if (size := size_in_bytes(data)) >= _WORTH_A_QUICK_SWEEP:
        gc.collect(2 if size >= _WORTH_A_FULL_SWEEP and count_promotions() > promotions_before else 1)


@dataclass(frozen=True)
class ThreadShare:
    """How many threads one worker may use."""

    ceiling: int | None
    """For all levels, the estimator's own `n_jobs` included. None for a sole worker."""
    blas: int
    openmp: int

    @classmethod
    def for_one_of(cls, n_workers: int) -> Self:
        """An equal share of the cores, and no more than the caller allows itself."""
        share = threads_for_one_of(n_workers)
        pools = _thread_pools().info()
        blas, openmp = (
            min((pool["num_threads"] for pool in pools if pool["user_api"] == api), default=share)
            for api in ("blas", "openmp")
        )
        return cls(None, blas, openmp) if n_workers == 1 else cls(share, min(blas, share), min(openmp, share))

    def as_variables(self) -> dict[str, str]:
        """For a new process. Libraries read these when they load, so they also bind those loaded late."""
        ceilings = dict.fromkeys(_CEILING_VARIABLES, str(self.ceiling)) if self.ceiling else {}
        return dict.fromkeys(_BLAS_VARIABLES, str(self.blas)) | {"OMP_NUM_THREADS": str(self.openmp)} | ceilings

    def limit_openmp(self) -> Any:
        """A context that holds for the calling thread."""
        return _thread_pools().select(user_api="openmp").limit(limits=self.openmp)


def threads_for_one_of(n_workers: int) -> int:
    asked = getattr(get_active_backend()[0], "inner_max_num_threads", None)
    return asked or max(usable_cores() // n_workers, 1)


def _thread_pools() -> ThreadpoolController:
    return _find_thread_pools(len(sys.modules))


@lru_cache(maxsize=1)
def _find_thread_pools(n_modules: int) -> ThreadpoolController:
    """Looking takes as long as a small fit, and only an import brings a new library."""
    return ThreadpoolController()
