"""Successive halving: many candidates on little of a resource, then fewer on more."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from itertools import islice
from math import ceil, floor, log
from os import PathLike
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone

from foldwise.compat import halving as originals
from foldwise.compat.callbacks import run_search
from foldwise.compat.halving import SHOWS_LAST_ROUND_ONLY, best_of_round
from foldwise.compat.search import InvalidParameterError, count_rows
from foldwise.execution import Split
from foldwise.scoring import SINGLE
from foldwise.search.base import OPTION_CONSTRAINTS, SharedSearch
from foldwise.search.config import SearchConfig, check_size
from foldwise.search.docstrings import documented
from foldwise.search.evaluation.evaluation import Evaluation
from foldwise.search.plan import MAX_LISTED, HalvingPlan, Round
from foldwise.search.splits import keeping_global_generator
from foldwise.utils.public import public

Params = Mapping[str, Any]
Columns = Mapping[str, Any]


class HalvingEvaluator:
    """The `evaluate_candidates` of scikit-learn's loop. It shows the loop only those who may advance."""

    def __init__(self, evaluation: Evaluation, schedule: Sequence[Round], factor: float, is_unseeded: bool) -> None:
        self._evaluation, self._schedule, self._factor, self._is_unseeded = evaluation, schedule, factor, is_unseeded
        self.n_begun = 0
        """How many rounds began before any time budget ran out."""

    def __call__(
        self, candidates: Iterable[Params], cv: Any, more_results: Columns, callback_ctx: Any = None
    ) -> Columns:
        evaluation, results = self._evaluation, self._evaluation.results
        if evaluation.evaluator.out_of_time:
            size = len(more_results["iter"])  # standings that let the loop end without any fit
            return {"iter": more_results["iter"], "mean_test_score": np.zeros(size), "params": np.full(size, {})}
        self.n_begun += 1
        evaluation.expect_later(sum(later.n_candidates for later in self._schedule[self.n_begun :]))
        candidates, splits = list(candidates), self._splits_of(cv)
        # Unseeded subsamples come from the global generator, and must not depend on where the fits ran.
        with keeping_global_generator() if self._is_unseeded else nullcontext():
            rows = evaluation.evaluate(candidates, splits, more_results, callback_ctx)
        if results.final_round is None or not any(map(results.n_missing, rows)):
            results.final_round = rows
        evaluation.announce(rows)
        if results.metrics != [SINGLE]:
            raise ValueError(f"Halving needs one metric, but `scoring` returned {results.metrics}. Return one number.")
        return self._standings(rows)

    def _splits_of(self, cv: Any) -> list[Split]:
        try:
            return self._evaluation.splits_of(cv)
        except InvalidParameterError as error:  # scikit-learn's subsample of a side has come to no rows
            n_rows, splits = count_rows(self._evaluation.config.job.X), self._evaluation.splits
            smallest, amount = min(len(side) for split in splits for side in split), self._schedule[0][1]
            if not 0 < amount * smallest < n_rows:
                raise
            raise ValueError(
                f"Halving's first round has {amount:,} of the {n_rows:,} rows, which leaves none of a split's "
                f"{smallest:,}. Set min_resources to {n_rows // smallest + 1:,} or, better, several times that."
            ) from error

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


class _Halving(SharedSearch):
    """Our `fit` around scikit-learn's rounds. It must come before scikit-learn's class among the bases."""

    _method = "halving"
    pre_dispatch = "2*n_jobs"

    def _plan(self, config: SearchConfig) -> HalvingPlan:
        checked = clone(self)  # checking sets fitted attributes, and sampling moves `random_state`
        checked._check_config(config)
        rounds = checked._rounds()
        with keeping_global_generator():
            candidates = list(islice(checked._generate_candidate_params(), MAX_LISTED))
        return HalvingPlan(config, rounds, self.resource, candidates)

    def _rounds(self) -> list[Round]:
        """The sizes that scikit-learn's `_run_search` will arrive at, if no candidate fails."""
        n_candidates = self._generate_candidate_params().__len__()  # `len` itself overflows
        check_size(n_candidates)
        factor, least, most = self.factor, self.min_resources_, self.max_resources_
        n_required = 1 + floor(log(n_candidates, factor))
        if self.min_resources == "exhaust":
            least = max(least, most // factor ** (n_required - 1))
        n_growing = min(1 + floor(log(most // least, factor)), n_required)
        n_repeats = n_required - n_growing if self.aggressive_elimination else 0
        rounds = []
        for power in [0] * n_repeats + list(range(n_growing)):
            rounds.append(Round(n_candidates, min(int(factor**power * least), most)))
            n_candidates = ceil(n_candidates / factor)
        return rounds

    def _check_input_parameters(self, X: Any, y: Any, split_params: Mapping[str, Any]) -> None:
        self._n_samples_orig = count_rows(X)
        super()._check_input_parameters(X, y, split_params)

    def _run_search(self, evaluate_candidates: Evaluation, *, callback_ctx: Any = None) -> None:
        evaluate_candidates.notes["resource"] = self.resource
        is_unseeded = self.random_state is None and self.resource == "n_samples"
        evaluator = HalvingEvaluator(evaluate_candidates, self._rounds(), self.factor, is_unseeded)
        run_search(super()._run_search, evaluator, callback_ctx)
        if (n_begun := evaluator.n_begun) < self.n_iterations_:
            self.n_iterations_: int = n_begun
            self.n_remaining_candidates_ = self.n_candidates_[n_begun - 1]
            del self.n_candidates_[n_begun:], self.n_resources_[n_begun:]

    def _choose(self, evaluation: Evaluation) -> None:
        super()._choose(evaluation)
        if SHOWS_LAST_ROUND_ONLY:
            self._show_last_round()

    def _show_last_round(self) -> None:
        """Move the whole table to `all_cv_results_`. If time cut a round short, start from the winner's."""
        table, rounds = self.cv_results_, self.cv_results_["iter"]
        self.all_cv_results_ = {key: column for key, column in table.items() if key != "rank_test_score"}
        first = int(np.searchsorted(rounds, rounds[self.best_index_]))
        self.cv_results_ = {key: column[first:] for key, column in self.all_cv_results_.items()}
        self.cv_results_["rank_test_score"] = rankdata(table["rank_test_score"][first:], "min").astype(np.int32)
        self.best_index_ -= first


@public
@documented
class HalvingGridSearchCV(_Halving, originals.HalvingGridSearchCV):
    """Search a grid by successive halving: scikit-learn's rounds and answer, with work shared.

    A failed candidate never advances. If `time_budget` runs out, the best of the last complete round wins.

    Parameters
    ----------
    {estimator}
    param_grid : dict or list of dicts
        The values to try for each parameter. A list of grids is their union.
    {halving}
    {search_options}
    {run_options}

    {attributes}
    {halving_attributes}
    """

    _original = originals.HalvingGridSearchCV
    _parameter_constraints = {**originals.HalvingGridSearchCV._parameter_constraints, **OPTION_CONSTRAINTS}

    def __init__(
        self,
        estimator: Any,
        param_grid: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        factor: float = 3,
        resource: str = "n_samples",
        max_resources: int | str = "auto",
        min_resources: int | str = "exhaust",
        aggressive_elimination: bool = False,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        error_score: float | str = np.nan,
        return_train_score: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        share: bool = True,
        progress: bool | str = "auto",
        store: str | PathLike[str] | None = None,
        fit_timeout: float | None = None,
        time_budget: float | None = None,
    ) -> None:
        self._keep_arguments(locals())


@public
@documented
class HalvingRandomSearchCV(_Halving, originals.HalvingRandomSearchCV):
    """Search a sample by successive halving: scikit-learn's rounds and answer, with work shared.

    A failed candidate never advances. If `time_budget` runs out, the best of the last complete round wins.

    Parameters
    ----------
    {estimator}
    param_distributions : dict or list of dicts
        For each parameter, a list of values or a distribution with an `rvs` method.
    n_candidates : int or "exhaust", default="exhaust"
        How many candidates to draw. "exhaust" draws enough for the last round to use all of the resource.
    {halving}
    {search_options}
    {run_options}

    {attributes}
    {halving_attributes}
    """

    _original = originals.HalvingRandomSearchCV
    _parameter_constraints = {**originals.HalvingRandomSearchCV._parameter_constraints, **OPTION_CONSTRAINTS}

    def __init__(
        self,
        estimator: Any,
        param_distributions: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        n_candidates: int | str = "exhaust",
        factor: float = 3,
        resource: str = "n_samples",
        max_resources: int | str = "auto",
        min_resources: int | str = "smallest",
        aggressive_elimination: bool = False,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        error_score: float | str = np.nan,
        return_train_score: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        share: bool = True,
        progress: bool | str = "auto",
        store: str | PathLike[str] | None = None,
        fit_timeout: float | None = None,
        time_budget: float | None = None,
    ) -> None:
        self._keep_arguments(locals())
