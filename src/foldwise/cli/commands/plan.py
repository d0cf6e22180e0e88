"""``foldwise plan``: what `tune` would do, without a search and without writing anything."""

from dataclasses import dataclass
from typing import Any

from foldwise.cli.briefing import brief, describe_problem
from foldwise.cli.design import draw_up
from foldwise.cli.messages import explaining, show
from foldwise.cli.options import Question, Reading, Resources, Strategy
from foldwise.cli.problem import pose


@dataclass(frozen=True)
class Forecast:
    facts: dict[str, Any]
    plan: Any
    n_searches: int
    """Nested cross-validation repeats the search on the training rows of each fold."""

    def to_json(self) -> dict[str, Any]:
        counts = {name: getattr(self.plan, name) for name in ("n_candidates", "n_distinct", "n_fits")}
        return self.facts | counts | {"shared": self.plan.shared, "declined": self.plan.declined}

    def show(self) -> None:
        with explaining("A sample fit failed"):
            seconds = self.plan.estimate() * self.n_searches
        show(f"Estimated time: {_duration(seconds)}, judging by a few sample fits.", "bold")


def run(question: Question, reading: Reading, strategy: Strategy, resources: Resources) -> Forecast:
    problem = pose(question, reading)
    design = draw_up(problem, strategy)
    plan = brief(problem, design, design.search(resources))
    return Forecast(describe_problem(problem, design), plan, design.n_splits if strategy.nested else 1)


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60), ("seconds", 1)):
        if seconds >= 2 * size:
            return f"about {seconds / size:,.0f} {unit}"
    return "under 2 seconds"
