"""``foldwise plan``: what `tune` would do, without a search and without writing anything."""

from dataclasses import dataclass
from typing import Any

from foldwise.cli.data.dataset import load_dataset
from foldwise.cli.messages import explaining, show
from foldwise.cli.models.search_spec import make_search_spec
from foldwise.cli.options import DataOptions, FileOptions, RunOptions, SearchOptions
from foldwise.cli.runs.overview import describe_dataset, show_overview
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
