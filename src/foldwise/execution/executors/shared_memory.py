"""Pickle a value once, for any number of workers. Large arrays go beside the pickle, not into it."""

import io
import math
import mmap
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

import numpy as np
from joblib.externals.loky.backend import resource_tracker

from foldwise.execution.executors.patches import Patch
from foldwise.execution.executors.pickling import LARGE_BYTES, dump
from foldwise.execution.executors.snapshot import Snapshot
from foldwise.execution.executors.worker_config import WorkerConfig
from foldwise.execution.runner import Runner
from foldwise.execution.task import Batch
from foldwise.planning import Job, Plan
from foldwise.utils.identity import is_estimator

_ALIGNMENT = 64
_opening = threading.Lock()


def pack(value: Any, large_bytes: float = LARGE_BYTES) -> tuple[bytes, list[memoryview]]:
    """Pickles of the user's modules that a value needs and of the value, and the large buffers that they refer to."""

    def is_small(buffers: list[memoryview], buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < large_bytes:
            return True
        buffers.append(buffer.raw())
        return False

    of_modules: list[memoryview] = []
    of_value: list[memoryview] = []
    try:
        pickled, references = dump(value, partial(is_small, of_value))
        modules = pickle.dumps(Snapshot.of(references), protocol=5, buffer_callback=partial(is_small, of_modules))
        return modules + pickled, of_modules + of_value
    except MemoryError:
        raise
    except Exception as error:
        raise pickle.PicklingError(
            f"Cannot send {_name_culprit(value)} to the workers: {error}. Make it picklable, for instance by "
            "creating it inside `fit`, or search with n_jobs=1 and no fit_timeout."
        ) from error


def pack_whole(value: Any) -> bytes:
    return pack(value, large_bytes=math.inf)[0]


def unpack(head: bytes, buffers: Sequence[Any] = ()) -> Any:
    stream, remaining = io.BytesIO(head), iter(buffers)
    try:
        pickle.load(stream, buffers=remaining).restore()
        return pickle.load(stream, buffers=remaining)
    except MemoryError:
        raise
    except Exception as error:
        raise pickle.UnpicklingError(
            f"A worker cannot rebuild the search: {type(error).__name__}: {error}. Install the same libraries "
            "where the workers run, or search with n_jobs=1 and no fit_timeout."
        ) from error


def unsendable_state(code: object, patches: Sequence[Patch]) -> list[str]:
    """What cannot be pickled, of the patches and of the globals that `code` may read in the user's modules."""
    for patch in patches:
        try:
            dump(patch, lambda _: False)
        except Exception:
            return [str(patch)]
    try:
        references = dump((code, patches), lambda _: False)[1]
    except Exception:  # `pack` will name the cause
        return []
    return Snapshot.of(references).left_out


def _name_culprit(value: Any, path: str = "") -> str:
    """The innermost part that cannot be pickled, by the name under which the user knows it."""
    for name, part in _parts(value, path):
        try:
            dump(part, lambda _: False)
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
    elif isinstance(value, WorkerConfig):
        yield from ((f"the patched {patch}", patch.value) for patch in value.patches or ())
    elif isinstance(value, Batch):
        yield path, value.plan
    elif is_estimator(value):
        yield from ((f"{path}.{name}", part) for name, part in value.get_params(deep=False).items())
    elif isinstance(value, (list, tuple)) and path not in ("X", "y"):
        yield from ((path and f"{path}[{place}]", part) for place, part in enumerate(value))


@dataclass
class Cargo:
    """A value on its way to Dask or a joblib backend. What is made from it lives as long as they keep it."""

    head: bytes
    buffers: Sequence[np.ndarray]
    _opened: list[Any] = field(default_factory=list)
    runners: dict[int, Runner] = field(default_factory=dict)

    @classmethod
    def of(cls, value: Any) -> "Cargo":
        head, buffers = pack(value)
        return cls(head, [np.frombuffer(buffer, np.uint8) for buffer in buffers])

    def open(self) -> Any:
        with _opening:
            if not self._opened:
                self._opened.append(unpack(self.head, self.buffers))
        return self._opened[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Cargo, (self.head, self.buffers)

    def __sizeof__(self) -> int:
        return len(self.head) + sum(buffer.nbytes for buffer in self.buffers)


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
