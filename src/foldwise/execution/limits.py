"""The memory and the cores that this process may use, which can be far less than the machine has."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import joblib
import psutil

_PROC = Path("/proc/self")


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
