"""``foldwise plan``: the task, the data, the folds and the work ahead. `tune` begins by saying the same."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from foldwise.cli.data.dataset import Dataset, load_dataset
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
    how = dataset.dependence.description or ("stratified" if target.labels else "at random")
    folds = f"{len(rows):,} in {counted(spec.n_splits, 'fold')}, {how}"
    facts = {
        "Task": f"{target.task} of {quoted(target.name)}{classes}",
        "Metric": f"{spec.metric.label}; {direction} is better",
        "Columns": ", ".join(f"{kind} x {count}" for kind, count in kinds.most_common()),
        "Rows": f"{len(dataset.rows):,}: {len(dataset.sealed):,} sealed and {folds}",
        "Models": f"{', '.join(model.name for model in spec.models)}; by {spec.method} search",
    }
    show_facts(facts)
    with explaining("Cannot plan this search"):
        plan = search.plan(rows.X, target.encode(rows.y), **rows.fit_params)
    show(f"{plan}\n", "dim")
    for warning in dataset.warnings:
        warn(warning)
    return plan


def describe_dataset(dataset: Dataset, spec: SearchSpec) -> dict[str, Any]:
    return {
        "rows": len(dataset.rows),
        "sealed_rows": len(dataset.sealed),
        "columns": {column.name: column.kind for column in spec.columns},
        "identifiers": dataset.identifiers,
        "target": spec.target.name,
        "task": spec.target.task,
        "scoring": spec.scoring,
        "split": spec.folding,
        "method": spec.method,
        "warnings": dataset.warnings,
    }
