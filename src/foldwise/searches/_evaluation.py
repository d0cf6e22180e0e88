"""One call of `fit`: batches of candidates go in, and `cv_results_` so far comes out."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise._sklearn.estimators import has_callbacks
from foldwise.planning import make_plan
from foldwise.running import Batch, Evaluator, Outcome, Settings, Split, Unit
from foldwise.searches._cautions import Caution, find_cautions
from foldwise.searches._inputs import Inputs
from foldwise.searches._ledger import Ledger
from foldwise.searches._messages import Narrator, announce_failures, repeat_warnings
from foldwise.searches._splits import NO_FITS, list_splits


class Evaluation:
    """The `evaluate_candidates` that scikit-learn's `_run_search` contract expects."""

    def __init__(self, search: Any, inputs: Inputs) -> None:
        self.inputs = inputs
        self.ledger = Ledger(search.n_splits_, list(inputs.job.scoring.scorers), search.error_score)
        self.evaluator = Evaluator(
            inputs.job, Settings(search.n_jobs, search.pre_dispatch, search.fit_timeout, search.time_budget)
        )
        self.splits: list[Split] = []
        """Those of the latest batch."""
        self.seed: int | None = None
        self.cautions: list[Caution] = []
        self._search = search
        self._own_splits: list[Split] | None = None
        self._results: dict[str, Any] | None = None

    def __call__(
        self,
        candidate_params: Iterable[Mapping[str, Any]],
        cv: Any = None,
        more_results: Mapping[str, Sequence[Any]] | None = None,
        callback_ctx: Any = None,
    ) -> dict[str, Any]:
        candidates = list(candidate_params)
        if not candidates:
            raise ValueError(f"{NO_FITS} Here the space holds no candidate: give at least one grid.")
        batch = self._batch(candidates, cv)
        narrator = Narrator(self._search.verbose, len(candidates), len(batch.splits), self._search.error_score)
        narrator.begin()
        rows = self.ledger.add(candidates, more_results or {})
        self._results = None
        callbacks = self._callbacks(callback_ctx, len(rows))
        units = [
            Unit(fold, range(len(rows)), callbacks[fold] if callbacks else {}) for fold in range(len(batch.splits))
        ]
        self.evaluator.evaluate(batch, units, _Clerk(self.ledger, rows, narrator))
        repeat_warnings(self.ledger, rows)
        announce_failures(self.ledger, rows, self._search.error_score)
        return self.results

    @property
    def results(self) -> dict[str, Any]:
        if self._results is None:
            self._results = self.ledger.cv_results(self._search)
        return self._results

    def _batch(self, candidates: Sequence[Mapping[str, Any]], cv: Any) -> Batch:
        self.splits = self._splits_of(cv)
        plan = make_plan(self.inputs.job, candidates)
        if self.seed is None:
            # Drawn last, so that the splits and the sample are those that scikit-learn would draw.
            self.seed = int(np.random.randint(2**31 - 1))
            self.cautions = find_cautions(self.inputs, self.splits, plan)
            for caution in self.cautions:
                if caution.warns:
                    warnings.warn(caution.message, stacklevel=2)
        return Batch(plan, self.splits, self.seed)

    def _splits_of(self, cv: Any) -> list[Split]:
        """An unseeded splitter is asked once, so that all batches see the same folds."""
        if cv is not None and cv is not self.inputs.cv:
            return list_splits(self.inputs, cv)
        if self._own_splits is None:
            self._own_splits = list_splits(self.inputs)
        return self._own_splits

    def _callbacks(self, context: Any, n_candidates: int) -> list[dict[int, tuple[Any, Any]]]:
        if context is None or not has_callbacks(self._search):
            return []
        n_splits = self.ledger.n_splits
        tasks = [
            (self._search, context.subcontext(task_name="candidate-split-evaluation", task_id=task))
            for task in range(n_candidates * n_splits)
        ]
        return [dict(enumerate(tasks[fold::n_splits])) for fold in range(n_splits)]


@dataclass(frozen=True)
class _Clerk:
    """Enters a batch's outcomes in the ledger as they come."""

    ledger: Ledger
    rows: range
    narrator: Narrator

    def started(self, fold: int, candidates: Sequence[int]) -> None:
        for candidate in candidates:
            self.narrator.started(fold, candidate, self.ledger.params[self.rows[candidate]])

    def finished(self, fold: int, candidate: int, outcome: Outcome) -> None:
        row = self.rows[candidate]
        self.ledger.rows[row][fold] = outcome
        self.narrator.finished(fold, candidate, self.ledger.params[row], outcome)
