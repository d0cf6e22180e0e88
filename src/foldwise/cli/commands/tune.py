"""``foldwise tune``: search, and leave a model, a report and a record in the run's folder."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline

import foldwise
from foldwise.cli.commands.plan import describe_dataset, show_overview
from foldwise.cli.commands.report import RunSummary, read_scores
from foldwise.cli.data.dataset import Dataset, load_dataset
from foldwise.cli.data.splits import LabelledRows
from foldwise.cli.messages import UserError, explaining, say
from foldwise.cli.models.model_spec import to_plain
from foldwise.cli.models.search_spec import SearchSpec, make_search_spec, settings_of
from foldwise.cli.options import DataOptions, FileOptions, RunOptions, SearchOptions
from foldwise.cli.runs.folder import RunFolder, read_rows, write_rows
from foldwise.cli.runs.model_file import library_versions, save_model, with_cleaning
from foldwise.cli.tables.columns import PANDAS_MISSING, empty_shares
from foldwise.search.base import SharedSearch

_CONNECTION_SECONDS = 10
_RESULT_KEYS = ("best_model", "best_params", "best_score", "n_candidates", "n_unfinished")


def run(
    data_options: DataOptions, file_options: FileOptions, search_options: SearchOptions, run_options: RunOptions
) -> RunSummary:
    dataset = load_dataset(data_options, file_options)
    folder = RunFolder(run_options.out or _default_folder(dataset.options))
    if folder.check_belongs_to(dataset.identity) and folder.development.exists() and folder.sealed.exists():
        # Keep the rows that were sealed the first time, whatever a newer library would draw.
        development, sealed = (read_rows(path).y.index.to_numpy() for path in (folder.development, folder.sealed))
        dataset = replace(dataset, split=(development, sealed))
    spec = make_search_spec(dataset, search_options)
    search = spec.search(run_options, folder.store)
    show_overview(dataset, spec, search)
    record = _first_record(dataset, spec, file_options)
    rows = dataset.development
    with _cluster(run_options.scheduler), folder.reserved(), _resumable(folder), explaining("The search failed"):
        _begin(folder, dataset, record)
        _fit(search, rows, spec)
        model = with_cleaning(search.best_estimator_, spec, file_options, dataset.headers, rows.X)
        winner = {"model": spec.model_names([search.best_params_])[0], "settings": settings_of(search.best_params_)}
        record |= {"winner": to_plain(winner), "search": search.record_}
        summary = _publish(RunSummary(folder, spec, record, read_scores(search, spec)), model)
        if search_options.nested:
            say("Repeating the whole search inside each fold, to measure its optimism.")
            found = foldwise.nested_cv(search, rows.X, spec.target.encode(rows.y), cv=spec.splitter, groups=rows.groups)
            nested = {name: float(getattr(found, name)) for name in ("mean", "tuning_score", "optimism")}
            summary = _publish(replace(summary, record=record | {"nested": nested}), model)
        folder.warn_of_a_better_model()
    return summary


def _default_folder(data_options: DataOptions) -> Path:
    source = "demo" if data_options.demo else Path(str(data_options.file)).name.partition(".")[0]
    return Path("-".join(re.findall(r"\w+", f"{source} {data_options.target} run")))


def _first_record(dataset: Dataset, spec: SearchSpec, file_options: FileOptions) -> dict[str, Any]:
    return {
        "data": dataset.identity,
        "problem": describe_dataset(dataset, spec),
        "reading": {
            "names": list(dataset.headers),
            "missing": list(file_options.missing),
            "not_missing": list(file_options.not_missing),
            "also_missing": PANDAS_MISSING,
            "empty": empty_shares(dataset.development.X),
        },
        "design": spec.to_json(),
        "baseline": _baseline_scores(dataset.development, spec),
        "versions": library_versions(),
    }


def _baseline_scores(rows: LabelledRows, spec: SearchSpec) -> list[float]:
    """Score the dummy on the search's folds. It stays out of the search, whose statistics it would distort."""
    X, y = np.zeros((len(rows), 1)), spec.target.encode(rows.y)
    with warnings.catch_warnings(action="ignore"), explaining(f"Cannot measure {spec.metric.label} here"):
        return cross_val_score(
            spec.dummy, X, y, groups=rows.groups, scoring=spec.scoring, cv=spec.splitter, error_score="raise"
        ).tolist()


def _begin(folder: RunFolder, dataset: Dataset, record: dict[str, Any]) -> None:
    """Write what `report` needs. The same search's earlier results stay usable until they are replaced."""
    with folder.locked():
        earlier = folder.check_belongs_to(dataset.identity)
        if earlier and _search_of(earlier) == _search_of(record):
            say(f"Resuming the search in {folder.path}; finished fits are not repeated.")
        else:
            if earlier:
                folder.archive_results()
            folder.write_record(record | {"previous_search": folder.latest_search()})
        write_rows(dataset.development, folder.development)
        write_rows(dataset.sealed, folder.sealed)


def _search_of(record: Mapping[str, Any]) -> tuple[Any, ...]:
    return (
        SearchSpec.from_json(record["design"]).to_json(),
        record["reading"]["missing"],
        record["reading"]["not_missing"],
    )


def _fit(search: SharedSearch, rows: LabelledRows, spec: SearchSpec) -> None:
    try:
        search.fit(rows.X, spec.target.encode(rows.y), **rows.fit_params)
    except (ValueError, TypeError) as error:
        if hasattr(search, "best_params_"):
            raise UserError(f"The winner could not be fitted on all the unsealed rows: {error}") from error
        if failures := getattr(search, "failures_", None):
            ((cause, _),) = Counter(failure.message for failure in failures).most_common(1)
            raise UserError(f"No candidate has a score on every fold. The commonest cause: {cause}") from error
        if search.time_budget and getattr(search, "record_", {}).get("unfinished"):
            raise UserError(
                "The --budget ran out before any candidate was complete. Raise it, or run the same command again "
                "to carry on from here."
            ) from error
        raise


def _publish(summary: RunSummary, model: Pipeline) -> RunSummary:
    """Write the results. Earlier results that differ move to `earlier/`; equal ones keep their nested score."""
    folder = summary.folder
    with folder.locked():
        earlier, result = folder.read_record(), to_plain(summary.to_json())
        nested = result["nested"] or earlier.get("nested")
        if "winner" in earlier:
            is_equal = all(earlier["result"][name] == result[name] for name in _RESULT_KEYS)
            if not is_equal or earlier.get("nested", nested) != nested:
                folder.archive_results()
                folder.write_record({name: item for name, item in summary.record.items() if name != "winner"})
            elif nested:
                summary = replace(summary, record={**summary.record, "nested": nested})
        if not (result["nested"] and folder.model.exists()):
            save_model(model, folder.model)
        folder.write_record({**summary.record, "result": summary.to_json()})
        summary.write()
    return summary


@contextmanager
def _resumable(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(f"Interrupted. The finished fits are in {folder.path}: the same command resumes from them.")
        raise


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    from joblib import parallel_config

    try:
        from distributed import Client

        client = Client(address, timeout=_CONNECTION_SECONDS)
    except ImportError as error:
        raise UserError("--scheduler needs Dask. Install foldwise with its `dask` extra.") from error
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client, parallel_config(backend="dask"):
        yield
