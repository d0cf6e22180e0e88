"""A run's folder. Files appear whole or not at all, and no search's results are ever overwritten."""

import glob
import json
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from filelock import FileLock, Timeout

from foldwise.analysis.metrics import Metric
from foldwise.cli.data.splits import LabelledRows
from foldwise.cli.messages import UserError, listed, say, warn
from foldwise.reporting import words
from foldwise.store import Store, StoreError, fingerprint

FORMAT = 1
_SAME_SCALE = ("scoring", "folding", "n_splits")
# Column names are trimmed, so none can clash with these.
_TARGET, _GROUPS = " target", " groups"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.argument = shlex.quote(str(path))
        self.store = path / "store.db"
        self.record = path / "record.json"
        self.report = path / "report.html"
        self.results = path / "results.csv"
        self.model = path / "model.skops"
        self.development = path / "development.parquet"
        self.sealed = path / "sealed.parquet"
        self.earlier = path / "earlier"
        self._outputs = self.report, self.results, self.model
        self.files = self.record, self.store, self.development, self.sealed, *self._outputs

    def read_record(self) -> dict[str, Any]:
        try:
            record = json.loads(self.record.read_bytes())
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise UserError(f"{self.path} is not a run's folder: cannot read {self.record.name} ({reason}).") from error
        if not isinstance(record, dict) or record.get("foldwise_run") != FORMAT:
            raise UserError(f"{self.record} was not written by this version of foldwise. Use another folder.")
        return record

    def write_record(self, record: Mapping[str, Any]) -> None:
        with replacing(self.record) as path:
            path.write_text(json.dumps({"foldwise_run": FORMAT, **record}, indent=2) + "\n", "utf-8")

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Keep other searches out. The system releases the lock of a process that is killed."""
        with ExitStack() as stack:
            with _explaining_failure(self.path):
                self.path.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self.path / ".tune.lock", timeout=0))
                except Timeout:
                    raise UserError(
                        f"Another `foldwise tune` is running in {self.path}. "
                        "Wait for it to end, or choose another folder with --out."
                    ) from None
            yield

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait until no other command uses the files, and delete any that a killed command left half written."""
        with ExitStack() as stack:
            with _explaining_failure(self.path):
                stack.enter_context(FileLock(self.path / ".files.lock"))
                for path in self.files:
                    for part in _parts_of(path).values():
                        part.unlink()
            yield

    def latest_search(self) -> str | None:
        """Identify the search that last began in the store."""
        if not self.store.exists():
            return None
        with Store(self.store) as store:
            try:
                return fingerprint(store.latest_search()[0])
            except StoreError:
                return None

    def check_belongs_to(self, data: Mapping[str, Any]) -> dict[str, Any] | None:
        """Make sure that the folder is free or holds this very data. Give its record, if it has one."""
        if not self.record.exists():
            if foreign := [path.name for path in self.files if path.exists()]:
                raise UserError(f"{self.path} already holds {listed(foreign)}. Choose another folder with --out.")
            return None
        record = self.read_record()
        if differences := [name for name, value in data.items() if record["data"].get(name) != value]:
            # The table is known by its rows that have a target, so another target can make it seem another table.
            what = "target" if "target" in differences else " and ".join(differences).replace("_", " ")
            raise UserError(
                f"{self.path} holds another search, with a different {what}. Choose another folder with --out."
            )
        return record

    def archive_results(self) -> None:
        """Move a search's results, if it has any, out of the way of the next search on the same rows."""
        if "winner" not in self.read_record() and not any(path.exists() for path in self._outputs):
            return
        earlier = next(path for number in count(1) if not (path := self.earlier / str(number)).exists())
        with _explaining_failure(earlier):
            earlier.mkdir(parents=True)
            # The record is copied, so that the folder is never left without one.
            (earlier / self.record.name).write_bytes(self.record.read_bytes())
            for path in filter(Path.exists, self._outputs):
                path.rename(earlier / path.name)
        say(f"The search has changed. The previous one's results are now in {earlier}.")

    def warn_of_a_better_model(self) -> None:
        """Say so if an earlier search scored better than the folder's model, by the same metric on the same folds."""
        latest = self.read_record()
        records = {path.parent: RunFolder(path.parent).read_record() for path in self.earlier.glob("*/record.json")}
        rivals = {
            path: record["result"]["best_score"]
            for path, record in records.items()
            if "result" in record and all(record["design"][key] == latest["design"][key] for key in _SAME_SCALE)
        }
        if not rivals or "result" not in latest:
            return
        best, score = max(sorted(rivals), key=rivals.__getitem__), latest["result"]["best_score"]
        if rivals[best] > score:
            metric = Metric.named(latest["design"]["scoring"])
            warn(
                f"The model in {self.path} is the latest search's, and worse than an earlier one: {metric.label} "
                f"{words.score(score, metric)} against {words.score(rivals[best], metric)}. For the better one, use "
                f"`foldwise predict {shlex.quote(str(best))} FILE`, or run its `tune` again, which repeats no fold."
            )


def write_rows(rows: LabelledRows, path: Path) -> None:
    groups = {} if rows.groups is None else {_GROUPS: rows.groups}
    with replacing(path) as temporary:
        pd.concat([rows.X, pd.DataFrame({_TARGET: rows.y, **groups})], axis=1).to_parquet(temporary, index=True)


def read_rows(path: Path) -> LabelledRows:
    try:
        frame = pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}. Run the same `foldwise tune` again, which writes it anew.") from error
    frame = frame.astype({name: object for name in frame if pd.api.types.is_string_dtype(frame[name])})
    groups = frame.pop(_GROUPS).to_numpy() if _GROUPS in frame else None
    y = frame.pop(_TARGET)
    return LabelledRows(frame, y, groups)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path, which takes the real one's place once it is safely written."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.part")
    with _explaining_failure(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        for process, part in _parts_of(path).items():
            if not psutil.pid_exists(process):
                part.unlink(missing_ok=True)
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def _parts_of(path: Path) -> dict[int, Path]:
    """Find a file's temporary copies, by the process that wrote each."""
    parts = {part.suffixes[-2][1:]: part for part in path.parent.glob(f".{glob.escape(path.name)}.*.part")}
    return {int(process): part for process, part in parts.items() if process.isdecimal()}


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error
