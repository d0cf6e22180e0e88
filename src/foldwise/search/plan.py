"""`search.plan(X, y)`: what a search would do, for people to read."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs

from foldwise.compat.mlflow import unlogged
from foldwise.compat.search import count_rows
from foldwise.execution import Batch, Split
from foldwise.execution.estimate import estimate_seconds
from foldwise.planning import Plan, make_plan
from foldwise.planning.summary import declined_steps, shared_steps
from foldwise.search.config import MAX_CANDIDATES, SearchConfig
from foldwise.search.evaluation.setup_warnings import find_setup_warnings
from foldwise.search.splits.drawing import keeping_global_generator, list_splits

MAX_LISTED = 100_000
SAMPLE_SIZE = 1000

Candidates = Sequence[Mapping[str, Any]]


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

    def __init__(self, config: SearchConfig, n_candidates: int, candidates: Candidates) -> None:
        """`candidates` are all of them or, if too many, a sample."""
        job, plan = config.job, make_plan(config.job, candidates)
        with keeping_global_generator():
            splits = list_splits(config)
        self._config, self._plan, self._splits = config, plan, splits
        self.n_candidates, self.n_splits, self.refit = n_candidates, len(splits), bool(config.refit)
        self.n_distinct = plan.n_distinct if n_candidates <= MAX_LISTED else None
        self.duplicates = tuple(_causes_of_duplicates(plan))
        self.cautions = tuple(warning.message for warning in find_setup_warnings(config, splits, plan))
        shares = job.why_unshared is None
        self.shared = tuple(shared_steps(plan, job)) if shares else ()
        self.declined = tuple(declined_steps(plan, job)) if shares else (f"everything: {job.why_unshared}",)

    @property
    def n_fits(self) -> int:
        return self.n_candidates * self.n_splits + self.refit

    def estimate(self) -> float:
        """The seconds that `fit` would take, from a few sample fits on one fold. Expect a factor of two."""
        return self._seconds(self._plan, self._splits, self.n_candidates, self.refit)

    def _seconds(self, sample: Plan, splits: Sequence[Split], n_candidates: int, has_refit: bool) -> float:
        with keeping_global_generator(), unlogged():
            search, refit = estimate_seconds(self._config.job, Batch(sample, splits, seed=0))
        workers = min(effective_n_jobs(self._config.settings.n_jobs), n_candidates * self.n_splits)
        return search * n_candidates / len(sample.candidates) / workers + refit * has_refit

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
            yield f"Too many to list, so what follows rests on a sample of {len(self._plan.candidates):,}."
        elif self.n_distinct < self.n_candidates:
            yield f"{self.n_distinct:,} are distinct models: {self.n_distinct * self.n_splits + self.refit:,} fits"
        if self.n_candidates > MAX_CANDIDATES:
            yield f"`fit` refuses more than {MAX_CANDIDATES:,} candidates: sample them with RandomizedSearchCV."


class Round(NamedTuple):
    n_candidates: int
    n_resources: int


class HalvingPlan(SearchPlan):
    """What a halving search would do, in `rounds`. `n_candidates` and `n_distinct` are those of the first."""

    def __init__(self, config: SearchConfig, rounds: Sequence[Round], resource: str, candidates: Candidates) -> None:
        super().__init__(config, rounds[0].n_candidates, candidates)
        self.rounds, self.resource = tuple(rounds), resource

    @property
    def n_fits(self) -> int:
        return sum(each.n_candidates for each in self.rounds) * self.n_splits + self.refit

    def estimate(self) -> float:
        """The seconds that `fit` would take, if the survivors cost what others do. Expect a factor of two."""
        *earlier, last = self.rounds
        return sum(self._seconds_of(each, False) for each in earlier) + self._seconds_of(last, self.refit)

    def _seconds_of(self, size: Round, has_refit: bool) -> float:
        job, listed, splits = self._config.job, self._plan.candidates, self._splits
        sample = [params for params, _ in listed[:: max(len(listed) // size.n_candidates, 1)]]
        if self.resource == "n_samples":
            share, shuffled = size.n_resources / count_rows(job.X), np.random.default_rng(0).permutation
            splits = [Split(*(shuffled(rows)[: int(share * len(rows))] for rows in split)) for split in splits]
        else:
            sample = [{**params, self.resource: size.n_resources} for params in sample]
        return self._seconds(make_plan(job, sample), splits, size.n_candidates, has_refit)

    def _counts(self) -> Iterator[str]:
        refit = " + 1 refit" if self.refit else ""
        yield f"{self.n_candidates:,} candidates, halved over {self.n_splits:,} folds{refit} = {self.n_fits:,} fits"
        for number, (n_candidates, n_resources) in enumerate(self.rounds):
            yield f"  round {number}: {n_candidates:,} candidates with {self.resource}={n_resources:,}"


def _causes_of_duplicates(plan: Plan) -> Iterator[str]:
    for parameter, owner in plan.merged_parameters:
        yield f"some candidates differ only in values of {parameter} that are all the same to {owner}"

    if not plan.merged_parameters and plan.n_distinct < len(plan.candidates):
        yield "the same settings are listed more than once"
