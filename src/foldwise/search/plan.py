"""`search.plan(X, y)`: what a search would do, for people to read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs

from foldwise.compat.mlflow import unlogged
from foldwise.compat.search import count_rows
from foldwise.execution import Batch, Split
from foldwise.execution.estimate import estimate_seconds
from foldwise.planning import Job, Plan, make_plan
from foldwise.planning.steps import Step, fit_params_of
from foldwise.rules.refusals import Refusal
from foldwise.search.config import MAX_CANDIDATES, SearchConfig
from foldwise.search.evaluation.parameter_names import plan_with_checked_names
from foldwise.search.evaluation.setup_warnings import find_setup_warnings
from foldwise.search.splits import keeping_global_generator, list_splits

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
        job, plan = config.job, plan_with_checked_names(config.job, candidates)
        with keeping_global_generator():
            splits = list_splits(config)
        self._config, self._plan, self._splits = config, plan, splits
        self.n_candidates, self.n_splits, self.refit = n_candidates, len(splits), bool(config.refit)
        self.n_distinct = plan.n_distinct if n_candidates <= MAX_LISTED else None
        self.duplicates = tuple(_causes_of_duplicates(plan))
        self.cautions = tuple(warning.message for warning in find_setup_warnings(config, splits, plan))
        shares = job.why_unshared is None
        self.shared = tuple(_shared_steps(plan, job)) if shares else ()
        self.declined = tuple(_declined_steps(plan, job)) if shares else (f"everything: {job.why_unshared}",)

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
            "Warnings": self.cautions,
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


def _shared_steps(plan: Plan, job: Job) -> Iterator[str]:
    users: Counter[str] = Counter()
    branches = defaultdict(set)
    phrases: dict[str, None] = {}
    for _, route in plan.candidates:
        for depth, step in enumerate(route[:-1], start=1):
            label = _label(step)
            users[label] += 1
            branches[label].add(route[:depth])
    for step, (_, reason) in _uses_and_reasons(plan, job).items():
        if step.rule is not None and reason is None:
            phrases[f"{_label(step)}: {step.rule.shares}"] = None
    for label, count in users.items():
        if (n_fits := len(branches[label])) < count:
            yield f"{label}: fitted {'once' if n_fits == 1 else f'{n_fits:,} times'} a fold for {count:,} candidates"
    yield from phrases
    yield "each fold is sliced once, and each prediction is made once for all metrics"


def _declined_steps(plan: Plan, job: Job) -> Iterator[str]:
    reasons: Counter[tuple[str, str]] = Counter()
    last_steps = {route[-1] for _, route in plan.candidates}
    for step, (count, reason) in _uses_and_reasons(plan, job).items():
        if reason is None and step.rule is None and step in last_steps:
            reason = "no rule knows this class"
        if reason is not None:
            reasons[_label(step), reason] += count
    for (label, reason), count in reasons.items():
        yield f"{label}, ordinary fits for {count:,} of {len(plan.candidates):,} candidates: {reason}"
    rules = dict.fromkeys(step.rule for _, route in plan.candidates for step in route if step.rule is not None)
    refusals = (shortcut.known_refusal() for rule in rules for shortcut in rule.shortcuts)
    yield from (f"{refusal.subject} is off: {refusal.reason}" for refusal in dict.fromkeys(refusals) if refusal)


def _uses_and_reasons(plan: Plan, job: Job) -> dict[Step, tuple[int, str | None]]:
    """For each step, how many candidates use it, and why its rule declines, if it does."""
    counts = Counter(step for _, route in plan.candidates for step in route)
    # Only first steps meet data that is known before anything is fitted.
    first = {(route[0].rule, route[0].slot): route[0] for _, route in plan.candidates}
    data_reasons = {key: _why_data_declined(step, job) for key, step in first.items()}
    return {
        step: (n, step.declined.reason if step.declined else data_reasons.get((step.rule, step.slot)))
        for step, n in counts.items()
    }


def _why_data_declined(step: Step, job: Job) -> str | None:
    try:
        if step.rule is not None:
            step.rule.check_data(job.X, job.y, fit_params_of(step.slot, job.fit_params))
    except Exception as error:
        return Refusal.of(step.name, error).reason
    return None


def _label(step: Step) -> str:
    return f"{step.path.removesuffix('__')} ({step.name})" if step.path else step.name
