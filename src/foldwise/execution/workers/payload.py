"""Pickle a value once, for any number of workers. Large arrays go beside the pickle, not into it."""

import io
import mmap
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO, Any, NamedTuple

import numpy as np
from joblib.externals.loky.backend import resource_tracker

from foldwise.compat.threads import fork_safe_lock
from foldwise.execution.resources import size_in_bytes
from foldwise.execution.task import Batch
from foldwise.execution.workers.config import WorkerConfig
from foldwise.execution.workers.patches import Patch
from foldwise.execution.workers.pickling import LARGE_BYTES, dump
from foldwise.execution.workers.snapshot import Snapshot
from foldwise.planning import Job, Plan
from foldwise.utils.identity import is_estimator

_ALIGNMENT = 64
_opening = fork_safe_lock()


class _MappedFile(NamedTuple):
    path: str
    inode: int
    spans: Sequence[tuple[int, int]]

    def buffers(self) -> list[memoryview]:
        if os.stat(self.path).st_ino != self.inode:
            raise FileNotFoundError(f"{self.path} is another file by now")
        with open(self.path, "rb") as file:
            # Pages are shared until written to, so code that refuses read-only arrays works too.
            view = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return [view[start:stop] for start, stop in self.spans]


@dataclass(eq=False)
class Payload:
    """All that goes to another process goes as one, since other picklers would leave the user's modules behind."""

    pickles: bytes
    """A `Snapshot` of the user's modules that the value needs, and then the value."""
    buffers: Sequence[np.ndarray] | _MappedFile

    @classmethod
    def of(cls, value: object) -> "Payload":
        return cls(*_pack(value))

    @classmethod
    def mapped(cls, value: object, lifetime: ExitStack) -> "Payload":
        """For processes of this machine, which all map one file, until `lifetime` closes or this process ends."""
        pickles, buffers = _pack(value)
        if not buffers:
            return cls(pickles, ())
        file, path = _shared_file(lifetime)
        spans = []
        for buffer in buffers:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            spans.append((file.tell(), file.tell() + buffer.nbytes))
            file.write(buffer.data)
        file.flush()
        return cls(pickles, _MappedFile(path, os.stat(path).st_ino, spans))

    @property
    def contents(self) -> Any:
        with _opening:  # Dask's threads share one payload
            return self._contents

    @cached_property
    def _contents(self) -> Any:
        buffers = self.buffers.buffers() if isinstance(self.buffers, _MappedFile) else self.buffers
        stream, remaining = io.BytesIO(self.pickles), iter(buffers)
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

    def __reduce__(self) -> tuple[Any, ...]:
        return Payload, (self.pickles, self.buffers)

    def __sizeof__(self) -> int:
        """Dask manages its memory by this."""
        return len(self.pickles) + sum(map(size_in_bytes, self.buffers))


def _pack(value: object) -> tuple[bytes, list[np.ndarray]]:
    def is_small(buffers: list[np.ndarray], buffer: pickle.PickleBuffer) -> bool:
        if is_large := buffer.raw().nbytes >= LARGE_BYTES:
            buffers.append(np.frombuffer(buffer.raw(), np.uint8))
        return not is_large

    of_modules: list[np.ndarray] = []
    of_value: list[np.ndarray] = []
    try:
        pickled, references = dump(value, partial(is_small, of_value))
        modules = pickle.dumps(Snapshot.of(references), protocol=5, buffer_callback=partial(is_small, of_modules))
        return modules + pickled, of_modules + of_value
    except MemoryError:
        raise
    except Exception as error:
        raise pickle.PicklingError(
            f"Cannot send {_name_unpicklable(value)} to the workers: {error}. Make it picklable, for instance by "
            "creating it inside `fit`, or search with n_jobs=1 and no fit_timeout."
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
    except Exception:  # `_pack` will name the cause
        return []
    return Snapshot.of(references).left_out


def _name_unpicklable(value: Any, path: str = "") -> str:
    """The innermost part that cannot be pickled, by the name under which the user knows it."""
    for name, part in _parts(value, path):
        try:
            dump(part, lambda _: False)
        except Exception:
            return _name_unpicklable(part, name)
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
        yield from ((f"the patched {patch}", patch.value) for patch in value.patches)
    elif isinstance(value, Batch):
        yield path, value.plan
    elif is_estimator(value):
        yield from ((f"{path}.{name}", part) for name, part in value.get_params(deep=False).items())
    elif isinstance(value, (list, tuple)) and path not in ("X", "y"):
        yield from ((path and f"{path}[{place}]", part) for place, part in enumerate(value))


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
