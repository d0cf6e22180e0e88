"""Pickle a value once, for any number of workers. Large arrays go beside the pickle, not into it."""

import mmap
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import IO, Any

from joblib.externals.loky.backend import resource_tracker

from foldwise.basics.identity import is_estimator
from foldwise.planning import Job, Plan
from foldwise.running.runner import Batch
from foldwise.running.workers.pickling import LARGE_BYTES, dumps

_ALIGNMENT = 64


def pack(value: Any) -> tuple[bytes, list[memoryview]]:
    """A pickle, with the notebook's classes and lambdas by value, and the large buffers that it refers to."""
    buffers: list[memoryview] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < LARGE_BYTES:
            return True
        buffers.append(buffer.raw())
        return False

    try:
        return dumps(value, is_small), buffers
    except MemoryError:
        raise
    except Exception as error:
        raise pickle.PicklingError(
            f"Cannot send {_name_culprit(value)} to the workers: {error}. Make it picklable, for instance by "
            "creating it inside `fit`, or search with n_jobs=1 and no fit_timeout."
        ) from error


def unpack(head: bytes, buffers: Sequence[Any]) -> Any:
    try:
        return pickle.loads(head, buffers=buffers)
    except MemoryError:
        raise
    except Exception as error:
        raise pickle.UnpicklingError(
            f"A worker cannot rebuild the search: {type(error).__name__}: {error}. Install the module where the "
            "workers run, or send it along with cloudpickle.register_pickle_by_value(module)."
        ) from error


def _name_culprit(value: Any, path: str = "") -> str:
    """The innermost part that cannot be pickled, by the name under which the user knows it."""
    for name, part in _parts(value, path):
        try:
            dumps(part, lambda _: False)
        except Exception:
            return _name_culprit(part, name)
    return f"{path or 'the search'} ({getattr(value, '__qualname__', type(value).__name__)})"


def _parts(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Job):
        yield from {"estimator": value.estimator, "X": value.X, "y": value.y}.items()
        yield from ((f"the fit parameter {name}", part) for name, part in value.fit_params.items())
        yield from ((f"the scorer {name}".strip(), part) for name, part in value.scoring.scorers.items())
    elif isinstance(value, Plan):
        for params, route in value.candidates:
            yield from ((f"a candidate's value of {name}", part) for name, part in params.items())
            yield from ((f"the rule for {step.name}", step.rule) for step in route)
    elif isinstance(value, Batch):
        yield path, value.plan
    elif is_estimator(value):
        yield from ((f"{path}.{name}", part) for name, part in value.get_params(deep=False).items())
    elif isinstance(value, (list, tuple)) and path not in ("X", "y"):
        yield from ((path and f"{path}[{place}]", part) for place, part in enumerate(value))


@dataclass(frozen=True)
class Parcel:
    """A value for other processes of this machine, which all map one file of its large buffers."""

    head: bytes
    path: str = ""
    inode: int = 0
    spans: tuple[tuple[int, int], ...] = ()

    def open(self) -> Any:
        if not self.spans:
            return unpack(self.head, ())
        if os.stat(self.path).st_ino != self.inode:
            raise FileNotFoundError(f"{self.path} is another file by now")
        with open(self.path, "rb") as file:
            # Pages are shared until written to, so code that refuses read-only arrays works too.
            view = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return unpack(self.head, [view[start:stop] for start, stop in self.spans])


def wrap(value: Any, lifetime: ExitStack) -> Parcel:
    """A parcel that can be opened until `lifetime` closes, or this process ends in any way."""
    head, buffers = pack(value)
    if not buffers:
        return Parcel(head)
    file, path = _shared_file(lifetime)
    spans = []
    for buffer in buffers:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        spans.append((file.tell(), file.tell() + buffer.nbytes))
        file.write(buffer)
    file.flush()
    return Parcel(head, path, os.stat(path).st_ino, tuple(spans))


def _shared_file(lifetime: ExitStack) -> tuple[IO[bytes], str]:
    folder = os.environ.get("JOBLIB_TEMP_FOLDER")
    if sys.platform != "linux" or not os.path.isdir(f"/proc/{os.getpid()}/fd"):
        return _tracked_file(folder, lifetime)
    # Neither kind of file has a name, so the kernel frees it. A memfd is not bound by the size of /dev/shm.
    in_memory = folder is None and hasattr(os, "memfd_create")
    file: Any = lifetime.enter_context(
        open(os.memfd_create("foldwise"), "wb") if in_memory else tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    )
    return file, f"/proc/{os.getpid()}/fd/{file.fileno()}"


def _tracked_file(folder: str | None, lifetime: ExitStack) -> tuple[IO[bytes], str]:
    """A named file. loky's tracker removes it if this process cannot."""
    descriptor, path = tempfile.mkstemp(prefix="foldwise-", dir=folder)
    resource_tracker.register(path, "file")
    owner = os.getpid()

    def remove() -> None:
        if os.getpid() != owner:  # a forked child
            return
        with suppress(PermissionError):  # on Windows, while a worker has it mapped
            os.unlink(path)
            resource_tracker.unregister(path, "file")

    lifetime.callback(remove)
    return lifetime.enter_context(open(descriptor, "wb")), path
