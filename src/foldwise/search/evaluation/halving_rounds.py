"""Evaluate the rounds of successive halving, whose sizes scikit-learn's loop decides."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from foldwise.compat.halving import best_of_round
from foldwise.scoring import SINGLE
from foldwise.search.evaluation.evaluation import Evaluation
from foldwise.search.plan import Round
from foldwise.search.splits.drawing import keeping_global_generator

Params = Mapping[str, Any]
Columns = Mapping[str, Any]


class HalvingEvaluator:
    """The `evaluate_candidates` of scikit-learn's loop. It shows the loop only those who may advance."""

    def __init__(self, evaluation: Evaluation, schedule: Sequence[Round], factor: float, is_unseeded: bool) -> None:
        self._evaluation, self._schedule, self._factor, self._is_unseeded = evaluation, schedule, factor, is_unseeded
        self.n_begun = 0
        """How many rounds began before any time budget ran out."""

    def __call__(self, candidates: Iterable[Params], cv: Any, more_results: Columns, callback_ctx: Any) -> Columns:
        evaluation, results = self._evaluation, self._evaluation.results
        if evaluation.evaluator.out_of_time:
            size = len(more_results["iter"])  # standings that let the loop end without any fit
            return {"iter": more_results["iter"], "mean_test_score": np.zeros(size), "params": np.full(size, {})}
        self.n_begun += 1
        evaluation.foresee(sum(later.n_candidates for later in self._schedule[self.n_begun :]))
        candidates, splits = list(candidates), evaluation.splits_of(cv)
        # Unseeded subsamples come from the global generator, and must not depend on where the fits ran.
        with keeping_global_generator() if self._is_unseeded else nullcontext():
            rows = evaluation.evaluate(candidates, splits, more_results, callback_ctx)
        if results.final_round is None or not any(map(results.n_missing, rows)):
            results.final_round = rows
        evaluation.announce(rows)
        if results.metrics != [SINGLE]:
            raise ValueError(f"Halving needs one metric, but `scoring` returned {results.metrics}. Return one number.")
        return self._standings(rows)

    def _standings(self, rows: range) -> Columns:
        """The whole round unless that would advance a failure, since the order of ties depends on all rows."""
        table = self._evaluation.results.cv_results
        numbered = {"iter": table["iter"], "mean_test_score": table["mean_test_score"], "params": range(rows.stop)}
        chosen = best_of_round(numbered, math.ceil(len(rows) / self._factor), self.n_begun - 1)
        eligible = self._eligible(rows)
        if np.isin(chosen, eligible).all():
            return table
        return {name: [table[name][row] for row in eligible] for name in numbered}

    def _eligible(self, rows: range) -> np.ndarray:
        """A subsample can be too small for anyone to score. Then those with the fewest failures go on."""
        results = self._evaluation.results
        if (can_win := results.can_win(SINGLE, rows)).any():
            return np.flatnonzero(can_win)
        failed = [failure.candidate - rows.start for failure in results.failures(rows)]
        n_failures = np.bincount(np.array(failed, dtype=int), minlength=len(rows))
        return rows.start + np.flatnonzero(n_failures == n_failures.min())
