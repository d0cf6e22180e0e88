"""One call of `fit`: batches of candidates go in, and `SearchResults` fill up."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from foldwise.analysis.reading import metric_named_by
from foldwise.assessment.guessing import score_guesses
from foldwise.compat.search import count_rows
from foldwise.execution import Batch, Evaluator, FitResult, Split, Task
from foldwise.execution.progress import Progress
from foldwise.planning import Plan
from foldwise.search.config import SearchConfig, check_size
from foldwise.search.evaluation.checkpoint import BatchWriter, Checkpoint
from foldwise.search.evaluation.messages import VerbosePrinter, announce_failures, announce_time_out, repeat_warnings
from foldwise.search.evaluation.parameter_names import plan_with_checked_names
from foldwise.search.evaluation.racing import Race
from foldwise.search.evaluation.setup_warnings import BLIND_TO_GROUPS, SetupWarning, find_setup_warnings
from foldwise.search.results.record import describe_search, plain
from foldwise.search.results.results import SearchResults
from foldwise.search.results.selection import Choice, choose
from foldwise.search.splits import PackedSplits, list_splits, pack_splits, random_state_of, recipe_for


class Evaluation:
    """The `evaluate_candidates` that scikit-learn's `_run_search` expects. Enter `evaluator` and `progress` first."""

    def __init__(self, config: SearchConfig, checkpoint: Checkpoint | None) -> None:
        job, n_splits = config.job, config.n_splits
        self.config, self._checkpoint = config, checkpoint
        self.evaluator = Evaluator(job, config.settings)
        self.progress = Progress(config.progress, n_splits, metric_named_by(config.refit))
        metrics = list(job.scoring.scorers)
        self.results = SearchResults(n_splits, metrics, config.error_score, job.train_scores, job.estimator)
        self.seed: int | None = None
        self.notes: dict[str, Any] = {"choice": None}
        """What the way of searching and of choosing adds to the record."""
        self._description: dict[str, Any] = {}
        self._setup_warnings: list[SetupWarning] = []
        self._n_reused = self._n_later = 0

    def __call__(
        self,
        candidate_params: Iterable[Mapping[str, Any]],
        cv: Any = None,
        more_results: Mapping[str, Sequence[Any]] | None = None,
        callback_ctx: Any = None,
    ) -> dict[str, Any]:
        check_size(len(candidates := list(candidate_params)))
        self.announce(self.evaluate(candidates, self.splits_of(cv), more_results or {}, callback_ctx))
        return self.results.cv_results

    def evaluate(
        self,
        candidates: Sequence[Mapping[str, Any]],
        splits: Sequence[Split],
        extra_columns: Mapping[str, Sequence[Any]],
        context: Any,
    ) -> range:
        """Add a batch to the results and return its rows, at a cost that does not grow with earlier batches."""
        config, batch, n_fits = self.config, self._batch(candidates, splits), len(candidates) * len(splits)
        checkpoint = self._checkpoint
        writer = checkpoint.open_batch(batch, self.splits, extra_columns, self.record) if checkpoint else None
        printer = VerbosePrinter(config.verbose, len(candidates), len(splits), config.error_score)
        owner, callbacks = config.callback_owner, []
        if context is not None and owner is not None:
            name = "candidate-split-evaluation"
            callbacks = [(owner, context.subcontext(task_name=name, task_id=n)) for n in range(n_fits)]
        rows = self.results.add([candidate.params for candidate in batch.plan.candidates], extra_columns)
        run = partial(self._run, BatchRun(batch, rows, self.results, printer, self.progress, writer, callbacks))
        printer.begin()
        self.progress.expect(n_fits)
        if config.race:
            race = Race(self.results, config.refit, run, self.progress.expect)
            race.run(batch, rows, in_chunks=config.settings.time_budget is not None)
        else:
            run(range(len(splits)), rows)
        return rows

    def announce(self, rows: range) -> None:
        """Warn of what went wrong with these candidates. Raise if all of their fits failed."""
        repeat_warnings(self.results, rows)
        announce_failures(self.results, rows, self.config.error_score)
        if self.evaluator.out_of_time:
            announce_time_out(self.results, self.config.settings.time_budget or 0)

    def expect_later(self, n_candidates: int) -> None:
        """Tell the progress bar about how many candidates will follow the next batch."""
        self.progress.expect((n_candidates - self._n_later) * self.results.n_splits)
        self._n_later = n_candidates

    @cached_property
    def splits(self) -> list[Split]:
        """The search's own. An unseeded splitter is asked once, so that all batches see the same folds."""
        self._state_before_splits = random_state_of(self.config.cv)
        return self._draw_splits(self.config.cv)

    def splits_of(self, cv: Any) -> list[Split]:
        return self.splits if cv is None or cv is self.config.cv else self._draw_splits(cv)

    def packed_splits(self) -> PackedSplits:
        config, splits, n_rows = self.config, self.splits, count_rows(self.config.job.X)
        groups = config.split_params.get("groups")
        recipe = recipe_for(splits, config.cv, self._state_before_splits, n_rows, config.job.y, groups)
        return pack_splits(splits, n_rows, recipe)

    def choose(self, select: Callable[..., int]) -> Choice:
        """Pick the winner, and note it for the record."""
        refit, hints = self.config.refit, [w.message for w in self._setup_warnings if w.kind == "undefined_metric"]
        if self.evaluator.out_of_time:
            hints.append("The time_budget ran out before any candidate was complete. Allow more time.")
        choice = choose(self.results, refit, select, hints)
        self.notes["choice"] = {
            "index": int(choice.row),
            "params": plain(self.results.params[choice.row]),
            "score": plain(choice.score),
            "rule": plain(refit) if callable(refit) else "the highest mean score",
            **choice.grounds,
        }
        return choice

    def record(self) -> dict[str, Any]:
        results = self.results
        return self._description | {
            "n_candidates": len(results),
            "seed": self.seed,
            "cautions": [warning._asdict() for warning in self._setup_warnings],
            "unfinished": results.unfinished,
            "dropped": sorted(results.dropped),
            "excused_folds": {name or "score": sorted(results.excused_folds(name)) for name in results.metrics},
            "work": self.evaluator.work.as_record(),
            "from_store": self._n_reused,
            **self.notes,
        }

    def _batch(self, candidates: Sequence[Mapping[str, Any]], splits: Sequence[Split]) -> Batch:
        plan = plan_with_checked_names(self.config.job, candidates)
        if self.seed is None:
            # Drawn last, so that the splits and the sample are those that scikit-learn would draw.
            seed = int(np.random.randint(2**31 - 1))
            self.seed = self._checkpoint.first_seed(seed) if self._checkpoint else seed
            self._description = describe_search(self.config, self.splits) | self._for_the_report(plan)
            self._setup_warnings = find_setup_warnings(self.config, self.splits, plan)
            for warning in self._setup_warnings:
                # The others are for the plan and the report, or scikit-learn warns of them itself.
                if warning.kind in ("overlapping_splits", "eval_set", "undefined_metric"):
                    warnings.warn(warning.message, stacklevel=2)
        return Batch(plan, splits, self.seed)

    def _for_the_report(self, plan: Plan) -> dict[str, Any]:
        """What only the data can tell, which the report no longer has."""
        config, last_step = self.config, plan.candidates[0].route[-1].blueprint.cls
        is_plain = config.params.get("groups") is None and not any(config.job.scoring.params.values())
        return {
            "baselines": score_guesses(config.job, last_step, self.splits),
            "independent_rows": is_plain and type(config.cv) in BLIND_TO_GROUPS,
        }

    def _draw_splits(self, cv: Any) -> list[Split]:
        return self._checkpoint.first_splits(cv) if self._checkpoint else list_splits(self.config, cv)

    def _run(self, run: "BatchRun", folds: Sequence[int], rows: Sequence[int]) -> bool:
        """Get the results that these rows lack on these folds, from the store or by fitting. False if time ran out."""
        known, first = self.results.rows, run.rows.start
        lacking = {fold: [row - first for row in rows if known[row][fold] is None] for fold in folds}
        tasks = [run.task_after_reuse(fold, wanted) for fold, wanted in lacking.items() if wanted]
        self._n_reused += sum(len(lacking[task.fold]) - len(task.candidates) for task in tasks)
        try:
            self.evaluator.evaluate(run.batch, [task for task in tasks if task.candidates], run)
        finally:
            if run.writer:
                run.writer.commit()
        return not self.evaluator.out_of_time


@dataclass(frozen=True)
class BatchRun:
    """One batch being evaluated. It passes each result to all who keep or show it."""

    batch: Batch
    rows: range
    """The batch's candidates in the results."""
    results: SearchResults
    printer: VerbosePrinter
    progress: Progress
    writer: BatchWriter | None
    callbacks: Sequence[tuple[Any, Any]]

    def task_after_reuse(self, fold: int, candidates: Sequence[int]) -> Task:
        """Enter what the store has on a fold, and return the work that is left."""
        reused = self.writer.reusable(fold, candidates) if self.writer else {}
        for candidate, fit in reused.items():
            self._enter(fold, candidate, fit)
        left = [candidate for candidate in candidates if candidate not in reused]
        tasks = self.callbacks[fold :: len(self.batch.splits)]
        return Task(fold, left, {candidate: tasks[candidate] for candidate in left} if tasks else {})

    def started(self, fold: int, candidates: Sequence[int]) -> None:
        if self.writer:
            self.writer.started(fold, candidates)
        for candidate in candidates:
            self.printer.started(fold, candidate, self.batch.plan.candidates[candidate].params)

    def finished(self, fold: int, candidate: int, fit: FitResult) -> None:
        self._enter(fold, candidate, fit)
        if self.writer:
            self.writer.finished(fold, candidate, fit)
        self.printer.finished(fold, candidate, self.batch.plan.candidates[candidate].params, fit)

    def _enter(self, fold: int, candidate: int, fit: FitResult) -> None:
        self.results.rows[self.rows[candidate]][fold] = fit
        self.progress.record(self.rows[candidate], fit)
