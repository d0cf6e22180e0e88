"""``foldwise tune``: search, and leave a model, a report and a record in the run's folder."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

import foldwise
from foldwise.cli.briefing import baseline_scores, brief, describe_problem
from foldwise.cli.design import Design, draw_up
from foldwise.cli.folder import RunFolder, read_rows, write_rows
from foldwise.cli.messages import UserError, explaining, say
from foldwise.cli.options import Question, Reading, Resources, Strategy
from foldwise.cli.problem import Problem, pose
from foldwise.cli.recipes import plain
from foldwise.cli.saving import library_versions, save_model
from foldwise.cli.scores import read_scores, recipes_of, settings_of
from foldwise.cli.sealing import Rows
from foldwise.cli.standalone import standalone
from foldwise.cli.summary import Summary
from foldwise.cli.tables.columns import PANDAS_MISSING

_CONNECTION_SECONDS = 10
_OUTCOME = ("best_model", "best_params", "best_score", "n_candidates", "n_unfinished")


def run(question: Question, reading: Reading, strategy: Strategy, resources: Resources) -> Summary:
    problem = pose(question, reading)
    folder = RunFolder(resources.out or _default_folder(problem.question))
    earlier = folder.claim(problem.identity)
    problem = _with_sealed_rows_of(folder, problem) if earlier else problem
    design = draw_up(problem, strategy)
    search = design.search(resources, folder.store)
    brief(problem, design, search)
    record = _first_record(problem, design, reading)
    rows = problem.development
    with _cluster(resources.scheduler), folder.reserved(), _resumable(folder), explaining("The search failed"):
        _begin(folder, problem, record)
        _fit(search, rows, design)
        model = standalone(search.best_estimator_, design, reading, problem.headers, rows.X)
        record |= {"winner": _winner(search, design), "search": search.record_}
        summary = _publish(Summary(folder, design, record, read_scores(search, design)), model)
        if strategy.nested:
            nested = _nested_scores(search, rows, design)
            summary = _publish(replace(summary, record=record | {"nested": nested}), model)
    return summary


def _default_folder(question: Question) -> Path:
    source = "demo" if question.demo else Path(str(question.file)).name.partition(".")[0]
    return Path("-".join(re.findall(r"\w+", f"{source} {question.target} run")))


def _with_sealed_rows_of(folder: RunFolder, problem: Problem) -> Problem:
    """Keep the rows that were sealed the first time, whatever a newer library would draw."""
    if not (folder.development.exists() and folder.sealed.exists()):
        return problem
    development, sealed = (read_rows(path).y.index.to_numpy() for path in (folder.development, folder.sealed))
    return replace(problem, split=(development, sealed))


def _first_record(problem: Problem, design: Design, reading: Reading) -> dict[str, Any]:
    return {
        "data": problem.identity,
        "problem": describe_problem(problem, design),
        "reading": {
            "names": list(problem.headers),
            "missing": list(reading.missing),
            "not_missing": list(reading.not_missing),
            "also_missing": PANDAS_MISSING,
        },
        "design": design.to_json(),
        "baseline": baseline_scores(problem.development, design),
        "versions": library_versions(),
    }


def _begin(folder: RunFolder, problem: Problem, record: dict[str, Any]) -> None:
    """Write what `report` needs. The same search's earlier results stay usable until they are replaced."""
    with folder.locked():
        earlier = folder.claim(problem.identity)
        if earlier and _question_of(earlier) == _question_of(record):
            say(f"Resuming the search in {folder.path}; finished fits are not repeated.")
        else:
            if earlier:
                folder.set_aside()
            folder.write_record(record | {"previous_search": folder.latest_search()})
        write_rows(problem.development, folder.development)
        write_rows(problem.sealed, folder.sealed)


def _question_of(record: Mapping[str, Any]) -> tuple[Any, ...]:
    return record["design"], record["reading"]["missing"], record["reading"]["not_missing"]


def _fit(search: Any, rows: Rows, design: Design) -> None:
    try:
        search.fit(rows.X, design.target.encode(rows.y), **rows.fit_params)
    except (ValueError, TypeError) as error:
        if hasattr(search, "best_params_"):
            raise UserError(f"The winner could not be fitted on all the unsealed rows: {error}") from error
        if failures := getattr(search, "failures_", None):
            ((cause, _),) = Counter(failure.message for failure in failures).most_common(1)
            raise UserError(f"No candidate has a score on every fold. The commonest cause: {cause}") from error
        if "time_budget" in str(error):
            raise UserError(
                "The --budget ran out before any candidate was complete. Raise it, or run the same command again "
                "to carry on from here."
            ) from error
        raise


def _winner(search: Any, design: Design) -> dict[str, Any]:
    (recipe,) = recipes_of([search.best_params_], design)
    return {"model": recipe.name, "settings": plain(settings_of(search.best_params_))}


def _publish(summary: Summary, model: Pipeline) -> Summary:
    """Write the results. Earlier ones are replaced only by their equals, whose nested score then still holds."""
    folder = summary.folder
    with folder.locked():
        earlier, result = folder.read_record(), plain(summary.to_json())
        nested = result["nested"] or earlier.get("nested")
        if "winner" in earlier:
            is_equal = all(earlier["result"][name] == result[name] for name in _OUTCOME)
            if not is_equal or earlier.get("nested", nested) != nested:
                folder.set_aside()
                folder.write_record({name: item for name, item in summary.record.items() if name != "winner"})
            elif nested:
                summary = replace(summary, record={**summary.record, "nested": nested})
        if not (result["nested"] and folder.model.exists()):
            save_model(model, folder.model)
        folder.write_record({**summary.record, "result": summary.to_json()})
        summary.write()
    return summary


def _nested_scores(search: Any, rows: Rows, design: Design) -> dict[str, float]:
    say("Repeating the whole search inside each fold, to measure its optimism.")
    nested = foldwise.nested_cv(search, rows.X, design.target.encode(rows.y), cv=design.splitter, groups=rows.groups)
    return {name: float(getattr(nested, name)) for name in ("mean", "tuning_score", "optimism")}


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
