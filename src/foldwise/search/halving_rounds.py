"""The rounds of successive halving. scikit-learn's loop decides their sizes; these evaluate and preview them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from foldwise.compat.halving import best_of_round
from foldwise.execution import Batch, Split
from foldwise.planning import make_plan
from foldwise.scoring import SINGLE
from foldwise.search.config import Inputs
from foldwise.search.evaluation.evaluation import Evaluation
from foldwise.search.plan import SearchPlan
from foldwise.search.splits.drawing import keeping_global_generator, list_splits

Params = Mapping[str, Any]
Columns = Mapping[str, Any]


class Round(NamedTuple):
    n_candidates: int
    n_resources: int
    cv: Any


class HalvingEvaluator:
    """The `evaluate_candidates` of scikit-learn's loop. It shows the loop only those who may advance."""

    def __init__(self, evaluation: Evaluation, search: Any, schedule: Sequence[Round]) -> None:
        self._evaluation, self._search, self._schedule = evaluation, search, schedule
        self.n_held = 0
        """How many rounds began before any time budget ran out."""

    def __call__(self, candidates: Iterable[Params], cv: Any, more_results: Columns, callback_ctx: Any) -> Columns:
        evaluation = self._evaluation
        if evaluation.evaluator.out_of_time:
            return _all_alike(more_results)
        self.n_held += 1
        evaluation.foresee(sum(later.n_candidates for later in self._schedule[self.n_held :]))
        candidates, splits = list(candidates), evaluation.splits_of(cv)
        # Unseeded subsamples come from the global generator, and must not depend on where the fits ran.
        is_drawn = self._search.random_state is None and self._search.resource == "n_samples"
        with keeping_global_generator() if is_drawn else nullcontext():
            rows = evaluation.evaluate(candidates, splits, more_results, callback_ctx)
        if evaluation.final_round is None or not any(map(evaluation.ledger.n_missing, rows)):
            evaluation.final_round = rows
        evaluation.announce(rows)
        if evaluation.ledger.metrics != [SINGLE]:
            raise ValueError(
                f"Halving needs one metric, but `scoring` returned {evaluation.ledger.metrics}. Return one number."
            )
        return self._standings(rows)

    def _standings(self, rows: range) -> Columns:
        """The whole round unless that would advance a failure, since the order of ties depends on all rows."""
        results = self._evaluation.results
        numbered = {"iter": results["iter"], "mean_test_score": results["mean_test_score"], "params": range(rows.stop)}
        chosen = best_of_round(numbered, math.ceil(len(rows) / self._search.factor), self.n_held - 1)
        eligible = self._eligible(rows, results["mean_test_score"])
        if np.isin(chosen, eligible).all():
            return results
        return {name: [results[name][row] for row in eligible] for name in numbered}

    def _eligible(self, rows: range, means: np.ndarray) -> np.ndarray:
        """A subsample can be too small for anyone to score. Then those with the fewest faults go on."""
        ledger = self._evaluation.ledger
        if (can_win := ledger.can_win(SINGLE, means, rows)).any():
            return np.flatnonzero(can_win)
        failed = [failure.candidate - rows.start for failure in ledger.failures(rows)]
        n_faults = np.bincount(np.array(failed, dtype=int), minlength=len(rows))
        return rows.start + np.flatnonzero(n_faults == n_faults.min())


def _all_alike(columns: Columns) -> Columns:
    """Standings that let the loop go on without any candidate being evaluated."""
    size = len(columns["iter"])
    return {"iter": columns["iter"], "mean_test_score": np.zeros(size), "params": np.full(size, {})}


class _NoCallbacks:
    """A callback context that tells nobody."""

    def subcontext(self, **_: Any) -> Self:
        return self

    call_on_fit_task_begin = call_on_fit_task_end = subcontext


def understudy_of(search: Any) -> Any:
    """A silent copy, whose draws and fitted attributes leave the search as it is."""
    understudy = copy(search)
    understudy.verbose, understudy.random_state = 0, deepcopy(search.random_state)
    return understudy


def rehearse(search: Any, n_candidates: int) -> list[Round]:
    """The rounds that a search with checked inputs will hold if no candidate fails."""
    rounds = []

    def note(candidates: Sequence[Params], cv: Any, more_results: Columns, callback_ctx: Any) -> Columns:
        rounds.append(Round(len(candidates), more_results["n_resources"][0], cv))
        return _all_alike(more_results)

    understudy = understudy_of(search)
    understudy._generate_candidate_params = lambda: [{}] * n_candidates
    understudy._hold_rounds(note, _NoCallbacks())
    return rounds


@dataclass(frozen=True, repr=False)
class HalvingPlan(SearchPlan):
    """What a halving search would do. `n_candidates` and `n_distinct` are those of the first round.

    Attributes
    ----------
    rounds : tuple of Round
        The `n_candidates` and `n_resources` of each.
    resource : str
    """

    rounds: tuple[Round, ...] = ()
    resource: str = "n_samples"
    _splits_by_round: tuple[Sequence[Split], ...] = ()

    def in_rounds(self, rounds: Sequence[Round], resource: str, inputs: Inputs) -> Self:
        splits = tuple(list_splits(inputs, each.cv) for each in rounds)
        return replace(self, rounds=tuple(rounds), resource=resource, _splits_by_round=splits)

    @property
    def n_fits(self) -> int:
        return sum(each.n_candidates for each in self.rounds) * self.n_splits + self.refit

    def estimate(self) -> float:
        """The seconds that `fit` would take, if the survivors cost what others do. Expect a factor of two."""
        return sum(self._plan_of(number).estimate() for number in range(len(self.rounds)))

    def _plan_of(self, number: int) -> SearchPlan:
        n_candidates, n_resources, _ = self.rounds[number]
        listed = self._batch.plan.candidates
        amount = {} if self.resource == "n_samples" else {self.resource: n_resources}
        sample = [{**params, **amount} for params, _ in listed[:: max(len(listed) // n_candidates, 1)]]
        batch = Batch(make_plan(self._job, sample), self._splits_by_round[number], seed=0)
        refit = self.refit and number == len(self.rounds) - 1
        return SearchPlan(n_candidates, self.n_splits, None, (), (), (), (), refit, self._job, batch, self._n_jobs)

    def _counts(self) -> Iterator[str]:
        refit = " + 1 refit" if self.refit else ""
        yield f"{self.n_candidates:,} candidates, halved over {self.n_splits:,} folds{refit} = {self.n_fits:,} fits"
        for number, (n_candidates, n_resources, _) in enumerate(self.rounds):
            yield f"  round {number}: {n_candidates:,} candidates with {self.resource}={n_resources:,}"
