"""`search.plan(X, y)`: what a search would do, for people to read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from joblib import effective_n_jobs

from foldwise.compat.mlflow import unlogged
from foldwise.execution import Batch
from foldwise.execution.estimate import estimate_seconds
from foldwise.planning import Job, Plan, make_plan
from foldwise.planning.summary import declined_steps, shared_steps
from foldwise.search.config import MAX_CANDIDATES, Inputs
from foldwise.search.evaluation.setup_warnings import find_cautions
from foldwise.search.splits.drawing import keeping_global_generator, list_splits

MAX_LISTED = 100_000
SAMPLE_SIZE = 1000


@dataclass(frozen=True, repr=False)
class SearchPlan:
    """What a search would do. Print it.

    Attributes
    ----------
    n_candidates, n_splits : int
    n_fits : int
        Folds times candidates, plus the refit: what scikit-learn would run.
    n_distinct : int or None
        How many of the candidates are different models. None above 100,000 candidates, which are
        counted without being listed; the rest of the plan then rests on a sample.
    duplicates, shared, declined, cautions : tuple of str
        Why candidates are the same model, what work is shared, what gets ordinary fits and why, and
        what is doubtful about the set-up.
    """

    n_candidates: int
    n_splits: int
    n_distinct: int | None
    duplicates: tuple[str, ...]
    shared: tuple[str, ...]
    declined: tuple[str, ...]
    cautions: tuple[str, ...]
    refit: bool
    _job: Job = field(compare=False)
    _batch: Batch = field(compare=False)
    _n_jobs: int | None = field(compare=False)

    @classmethod
    def of(cls, search: Any, inputs: Inputs) -> "SearchPlan":
        return cls.of_proposals(search, inputs, *search._proposals())

    @classmethod
    def of_proposals(cls, search: Any, inputs: Inputs, n_candidates: int, proposals: Sequence[Any]) -> Self:
        job, is_listed = inputs.job, n_candidates <= MAX_LISTED
        plan = make_plan(job, proposals)
        with keeping_global_generator():
            splits = list_splits(inputs)
        shares = job.why_unshared is None
        work = getattr(search, "record_", {}).get("work", {})
        earlier = [f"in the last fit, {reason}" for key in ("crashes", "mismatches") for reason in work.get(key, ())]
        return cls(
            n_candidates=n_candidates,
            n_splits=len(splits),
            n_distinct=plan.n_distinct if is_listed else None,
            duplicates=tuple(_causes_of_duplicates(plan)),
            shared=tuple(shared_steps(plan, job)) if shares else (),
            declined=(*declined_steps(plan, job), *earlier) if shares else (f"everything: {job.why_unshared}",),
            cautions=tuple(caution.message for caution in find_cautions(inputs, splits, plan)),
            refit=bool(search.refit),
            _job=job,
            _batch=Batch(plan, splits, seed=0),
            _n_jobs=search.n_jobs,
        )

    @property
    def n_fits(self) -> int:
        return self.n_candidates * self.n_splits + self.refit

    def estimate(self) -> float:
        """The seconds that `fit` would take, from a few sample fits on one fold. Expect a factor of two."""
        with keeping_global_generator(), unlogged():
            search, refit = estimate_seconds(self._job, self._batch)
        scale = self.n_candidates / len(self._batch.plan.candidates)
        workers = min(effective_n_jobs(self._n_jobs), self.n_candidates * self.n_splits)
        return search * scale / workers + refit * self.refit

    def __repr__(self) -> str:
        sections = {
            "Duplicates": self.duplicates,
            "Shared": self.shared,
            "Declined": self.declined,
            "Mind": self.cautions,
        }
        lines = list(self._counts())
        for title, items in sections.items():
            lines += [f"{title}:", *(f"  - {item}" for item in items)] if items else []
        return "\n".join(lines)

    def _counts(self) -> Iterator[str]:
        refit = " + 1 refit" if self.refit else ""
        yield f"{self.n_candidates:,} candidates x {self.n_splits:,} folds{refit} = {self.n_fits:,} fits"
        if self.n_distinct is None:
            yield f"Too many to list, so what follows rests on a sample of {len(self._batch.plan.candidates):,}."
        elif self.n_distinct < self.n_candidates:
            yield f"{self.n_distinct:,} are distinct models: {self.n_distinct * self.n_splits + self.refit:,} fits"
        if self.n_candidates > MAX_CANDIDATES:
            yield f"`fit` refuses more than {MAX_CANDIDATES:,} candidates: sample them with RandomizedSearchCV."


def _causes_of_duplicates(plan: Plan) -> Iterator[str]:
    for parameter, owner in plan.merged_parameters:
        yield f"some candidates differ only in values of {parameter} that are all the same to {owner}"

    if not plan.merged_parameters and plan.n_distinct < len(plan.candidates):
        yield "the same settings are listed more than once"
