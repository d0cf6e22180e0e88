"""``foldwise plan``: the task, the data, the folds and the work ahead. `tune` begins by saying the same."""

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import cross_val_score

from foldwise.cli.data.dataset import Dataset, load_dataset
from foldwise.cli.data.splits import LabelledRows
from foldwise.cli.messages import counted, explaining, listed, quoted, show, show_facts, warn
from foldwise.cli.models.search_spec import SearchSpec, make_search_spec
from foldwise.cli.options import DataOptions, FileOptions, RunOptions, SearchOptions
from foldwise.search.base import SharedSearch
from foldwise.search.plan import SearchPlan


@dataclass(frozen=True)
class PlanResult:
    facts: dict[str, Any]
    plan: SearchPlan
    n_searches: int
    """Nested cross-validation repeats the search on the training rows of each fold."""

    def to_json(self) -> dict[str, Any]:
        counts = {name: getattr(self.plan, name) for name in ("n_candidates", "n_distinct", "n_fits")}
        return self.facts | counts | {"shared": self.plan.shared, "declined": self.plan.declined}

    def show(self) -> None:
        with explaining("A sample fit failed"):
            seconds = self.plan.estimate() * self.n_searches
        show(f"Estimated time: {_duration(seconds)}, judging by a few sample fits.", "bold")


def run(
    data_options: DataOptions, file_options: FileOptions, search_options: SearchOptions, run_options: RunOptions
) -> PlanResult:
    dataset = load_dataset(data_options, file_options)
    spec = make_search_spec(dataset, search_options)
    plan = show_overview(dataset, spec, spec.search(run_options))
    return PlanResult(describe_dataset(dataset, spec), plan, spec.n_splits if search_options.nested else 1)


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60), ("seconds", 1)):
        if seconds >= 2 * size:
            return f"about {seconds / size:,.0f} {unit}"
    return "under 2 seconds"


def show_overview(dataset: Dataset, spec: SearchSpec, search: SharedSearch) -> SearchPlan:
    """Say what is about to happen, and give the search's plan."""
    rows, target = dataset.development, spec.target
    classes = f" ({listed(dataset.target.labels, 6)})" if target.labels else ""
    kinds = Counter(column.kind for column in spec.columns)
    direction = "lower" if spec.metric.is_loss else "higher"
    facts = {
        "Task": f"{target.task} of {quoted(target.name)}{classes}",
        "Metric": f"{spec.metric.label}; {direction} is better",
        "Columns": ", ".join(f"{kind} x {count}" for kind, count in kinds.most_common()),
        "Rows": _rows(dataset),
        "Models": f"{', '.join(model.name for model in spec.models)}; by {spec.method} search",
    }
    show_facts(facts)
    with explaining("Cannot plan this search"):
        plan = search.plan(rows.X, target.encode(rows.y), **rows.fit_params)
    show(f"{plan}\n", "dim")
    for warning in dataset.warnings:
        warn(warning)
    return plan


def _rows(dataset: Dataset) -> str:
    options = dataset.options
    how = "stratified" if dataset.target.labels else "at random"
    if options.time or options.groups:
        how = f"{'in order of' if options.time else 'grouped by'} {quoted(options.time or options.groups)}"
    return (
        f"{len(dataset.rows):,}: {len(dataset.sealed):,} sealed and "
        f"{len(dataset.development):,} in {counted(options.cv, 'fold')}, {how}"
    )


def describe_dataset(dataset: Dataset, spec: SearchSpec) -> dict[str, Any]:
    return {
        "rows": len(dataset.rows),
        "sealed_rows": len(dataset.sealed),
        "columns": {column.name: column.kind for column in spec.columns},
        "identifiers": dataset.identifiers,
        "target": spec.target.name,
        "task": spec.target.task,
        "scoring": spec.scoring,
        "method": spec.method,
        "warnings": dataset.warnings,
    }


def dummy(spec: SearchSpec) -> DummyClassifier | DummyRegressor:
    """A model that ignores the columns."""
    if spec.target.labels:
        return DummyClassifier()
    return DummyRegressor(strategy="median" if "absolute" in spec.scoring else "mean")


def baseline_scores(rows: LabelledRows, spec: SearchSpec) -> list[float]:
    """Score the dummy on the search's folds. It stays out of the search, whose statistics it would distort."""
    X, y = np.zeros((len(rows), 1)), spec.target.encode(rows.y)
    with warnings.catch_warnings(action="ignore"), explaining(f"Cannot measure {spec.metric.label} here"):
        scores = cross_val_score(
            dummy(spec), X, y, groups=rows.groups, scoring=spec.scoring, cv=spec.splitter, error_score="raise"
        )
    return scores.tolist()
