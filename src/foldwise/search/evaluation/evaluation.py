"""One call of `fit`: batches of candidates go in, and `cv_results_` so far comes out."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.compat.estimators import has_callbacks
from foldwise.execution import Batch, Evaluator, FitResult, Split, Task
from foldwise.execution.progress import Progress
from foldwise.planning import make_plan
from foldwise.search.config import Inputs
from foldwise.search.evaluation.checkpoint import Checkpoint, Page
from foldwise.search.evaluation.messages import VerbosePrinter, announce_failures, announce_time_out, repeat_warnings
from foldwise.search.evaluation.setup_warnings import SetupWarning, find_cautions
from foldwise.search.results.record import describe_search, describe_splits
from foldwise.search.results.results import SearchResults
from foldwise.search.splits.drawing import NO_FITS, list_splits, random_state_of


class Evaluation:
    """The `evaluate_candidates` that scikit-learn's `_run_search` contract expects."""

    def __init__(
        self, search: Any, inputs: Inputs, evaluator: Evaluator, journal: Checkpoint | None, progress: Progress
    ) -> None:
        self.inputs, self.evaluator = inputs, evaluator
        self.ledger = SearchResults(search.n_splits_, list(inputs.job.scoring.scorers), search.error_score)
        self.seed: int | None = None
        self.cautions: list[SetupWarning] = []
        self.final_round: range | None = None
        """In a search by rounds, the only rows that may win."""
        self.notes: dict[str, Any] = {}
        """What the way of searching adds to the record."""
        self._search, self._journal, self._progress = search, journal, progress
        self._results: dict[str, Any] | None = None
        self._n_recalled = self._n_foreseen = 0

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
        self.announce(self.evaluate(candidates, self.splits_of(cv), more_results or {}, callback_ctx))
        return self.results

    def evaluate(
        self,
        candidates: Sequence[Mapping[str, Any]],
        splits: Sequence[Split],
        extra_columns: Mapping[str, Sequence[Any]],
        context: Any,
    ) -> range:
        """Enter a batch in the ledger and return its rows, at a cost that does not grow with earlier batches."""
        sitting = self._open(self._batch(candidates, splits), extra_columns, context)
        sitting.narrator.begin()
        self._progress.expect(len(candidates) * len(splits))
        if getattr(self._search, "race", False):
            self._race(sitting)
        else:
            self._run(sitting, range(len(splits)), range(len(candidates)))
        return sitting.rows

    def announce(self, rows: range) -> None:
        """Warn of what went wrong with these candidates. Raise if all of their fits failed."""
        repeat_warnings(self.ledger, rows)
        announce_failures(self.ledger, rows, self._search.error_score)
        if self.evaluator.out_of_time:
            announce_time_out(self.ledger, self._search.time_budget)

    def foresee(self, n_candidates: int) -> None:
        """Tell the progress bar about how many candidates will follow the next batch."""
        self._progress.expect((n_candidates - self._n_foreseen) * self.ledger.n_splits)
        self._n_foreseen = n_candidates

    @cached_property
    def splits(self) -> list[Split]:
        """The search's own. An unseeded splitter is asked once, so that all batches see the same folds."""
        self.state_before_splits = random_state_of(self.inputs.cv)
        return self._draw_splits(self.inputs.cv)

    def splits_of(self, cv: Any) -> list[Split]:
        return self.splits if cv is None or cv is self.inputs.cv else self._draw_splits(cv)

    @property
    def results(self) -> dict[str, Any]:
        if self._results is None:
            self._results = self.ledger.cv_results(self._search)
        return self._results

    def record(self) -> dict[str, Any]:
        return describe_search(self._search, self.inputs) | {
            "n_candidates": len(self.ledger.rows),
            "splits": describe_splits(self._search, self.inputs, self.splits),
            "seed": self.seed,
            "cautions": [caution._asdict() for caution in self.cautions],
            "unfinished": self.ledger.unfinished,
            "dropped": sorted(self.ledger.dropped),
            "work": self.evaluator.work.as_record(),
            "from_store": self._n_recalled,
            "choice": None,
            **self.notes,
        }

    def _batch(self, candidates: Sequence[Mapping[str, Any]], splits: Sequence[Split]) -> Batch:
        plan = make_plan(self.inputs.job, candidates)
        if self.seed is None:
            # Drawn last, so that the splits and the sample are those that scikit-learn would draw.
            seed = int(np.random.randint(2**31 - 1))
            self.seed = self._journal.settle_seed(seed) if self._journal else seed
            self.cautions = find_cautions(self.inputs, self.splits, plan)
            for caution in self.cautions:
                if caution.warns:
                    warnings.warn(caution.message, stacklevel=2)
        return Batch(plan, splits, self.seed)

    def _draw_splits(self, cv: Any) -> list[Split]:
        if self._journal is None:
            return list_splits(self.inputs, cv)
        return self._journal.settle_splits(cv, lambda: list_splits(self.inputs, cv))

    def _open(self, batch: Batch, extra_columns: Mapping[str, Sequence[Any]], context: Any) -> "BatchRun":
        search, params = self._search, [candidate.params for candidate in batch.plan.candidates]
        page = self._journal.open_page(batch, self.splits, extra_columns, self.record) if self._journal else None
        narrator = VerbosePrinter(search.verbose, len(params), len(batch.splits), search.error_score)
        callbacks = _callback_tasks(search, context, len(params) * len(batch.splits))
        self._results = None
        rows = self.ledger.add(params, extra_columns)
        return BatchRun(batch, rows, self.ledger, narrator, self._progress, page, callbacks)

    def _race(self, sitting: "BatchRun") -> None:
        from foldwise.search.evaluation.racing import OutOfTime, Race

        def run(folds: Sequence[int], rows: Sequence[int]) -> None:
            self._run(sitting, folds, [row - sitting.rows.start for row in rows])
            if self.evaluator.out_of_time:
                raise OutOfTime

        race = Race(self.ledger, self._search.refit, run, self._progress.expect)
        with suppress(OutOfTime):
            race.hold(sitting.batch, sitting.rows, in_heats=self._search.time_budget is not None)

    def _run(self, sitting: "BatchRun", folds: Sequence[int], candidates: Sequence[int]) -> None:
        """Get the outcomes that these candidates lack on these folds: from the store, or else by fitting."""
        lacking = {fold: sitting.lacking(fold, candidates) for fold in folds}
        units = [sitting.unit_after_recall(fold, wanted) for fold, wanted in lacking.items() if wanted]
        self._n_recalled += sum(len(lacking[unit.fold]) - len(unit.candidates) for unit in units)
        try:
            self.evaluator.evaluate(sitting.batch, [unit for unit in units if unit.candidates], sitting)
        finally:
            if sitting.page:
                sitting.page.commit()


def _callback_tasks(search: Any, context: Any, n_fits: int) -> list[tuple[Any, Any]]:
    if context is None or not has_callbacks(search):
        return []
    return [(search, context.subcontext(task_name="candidate-split-evaluation", task_id=n)) for n in range(n_fits)]


@dataclass(frozen=True)
class BatchRun:
    """One batch being evaluated. It passes each outcome to all who keep or show it."""

    batch: Batch
    rows: range
    """The batch's candidates in the ledger."""
    ledger: SearchResults
    narrator: VerbosePrinter
    progress: Progress
    page: Page | None
    callbacks: Sequence[tuple[Any, Any]]

    def lacking(self, fold: int, candidates: Sequence[int]) -> list[int]:
        return [candidate for candidate in candidates if self.ledger.rows[self.rows[candidate]][fold] is None]

    def unit_after_recall(self, fold: int, candidates: Sequence[int]) -> Task:
        """Enter what the store has on a fold, and return the work that is left."""
        recalled = self.page.recall(fold, candidates) if self.page else {}
        for candidate, outcome in recalled.items():
            self._enter(fold, candidate, outcome)
        left = [candidate for candidate in candidates if candidate not in recalled]
        tasks = self.callbacks[fold :: len(self.batch.splits)]
        return Task(fold, left, {candidate: tasks[candidate] for candidate in left} if tasks else {})

    def started(self, fold: int, candidates: Sequence[int]) -> None:
        if self.page:
            self.page.started(fold, candidates)
        for candidate in candidates:
            self.narrator.started(fold, candidate, self.batch.plan.candidates[candidate].params)

    def finished(self, fold: int, candidate: int, outcome: FitResult) -> None:
        self._enter(fold, candidate, outcome)
        if self.page:
            self.page.finished(fold, candidate, outcome)
        self.narrator.finished(fold, candidate, self.batch.plan.candidates[candidate].params, outcome)

    def _enter(self, fold: int, candidate: int, outcome: FitResult) -> None:
        self.ledger.rows[self.rows[candidate]][fold] = outcome
        self.progress.record(self.rows[candidate], outcome)
