"""Successive halving: many candidates on little of a resource, then fewer on more."""

from collections.abc import Mapping, Sequence
from itertools import islice
from os import PathLike
from typing import Any

import numpy as np
from scipy.stats import rankdata

from foldwise.compat import halving as originals
from foldwise.compat.releases import SINCE_1_10
from foldwise.compat.search import count_rows
from foldwise.search.base import OPTION_CONSTRAINTS, SharedSearch
from foldwise.search.config import check_size
from foldwise.search.docstrings import documented
from foldwise.search.evaluation.evaluation import Evaluation
from foldwise.search.halving_rounds import HalvingEvaluator, HalvingPlan, rehearse, understudy_of
from foldwise.search.plan import MAX_LISTED
from foldwise.search.splits.drawing import NO_FITS, keeping_global_generator
from foldwise.utils.public import public


class _Halving(SharedSearch):
    """Our `fit` around scikit-learn's rounds. It must come before scikit-learn's class among the bases."""

    _method = "halving"
    pre_dispatch = "2*n_jobs"

    def plan(self, X: Any, y: Any = None, **params: Any) -> HalvingPlan:
        """Say what `fit` would do with the same arguments, round by round, without fitting anything.

        Returns
        -------
        plan : HalvingPlan
        """
        self._validate_params()
        inputs, understudy = self._read(X, y, params), understudy_of(self)
        understudy._checked_cv_orig, understudy.n_splits_ = inputs.cv, inputs.n_splits
        understudy._check_input_parameters(inputs.job.X, inputs.job.y, inputs.split_params)
        rounds = rehearse(understudy, understudy._count_candidates())
        with keeping_global_generator():
            first_round = HalvingPlan.of_proposals(understudy, inputs, *understudy._proposals())
            return first_round.in_rounds(rounds, self.resource, inputs)

    def _proposals(self) -> tuple[int, Sequence[Mapping[str, Any]]]:
        return self._count_candidates(), list(islice(self._generate_candidate_params(), MAX_LISTED))

    def _count_candidates(self) -> int:
        n_candidates = self._generate_candidate_params().__len__()  # `len` itself overflows
        check_size(n_candidates)
        if not n_candidates:
            raise ValueError(f"{NO_FITS} Here the space holds no candidate: give at least one grid.")
        return n_candidates

    def _check_input_parameters(self, X: Any, y: Any, split_params: Mapping[str, Any]) -> None:
        self._n_samples_orig = count_rows(X)
        super()._check_input_parameters(X, y, split_params)

    def _run_search(self, evaluate_candidates: Any, *, callback_ctx: Any = None) -> None:
        evaluate_candidates.notes["resource"] = self.resource
        referee = HalvingEvaluator(evaluate_candidates, self, rehearse(self, self._count_candidates()))
        self._hold_rounds(referee, callback_ctx)
        if referee.n_held < self.n_iterations_:
            self.n_iterations_: int = referee.n_held
            self.n_remaining_candidates_ = self.n_candidates_[referee.n_held - 1]
            del self.n_candidates_[referee.n_held :], self.n_resources_[referee.n_held :]

    def _publish(self, evaluation: Evaluation) -> None:
        self.__dict__.pop("all_cv_results_", None)
        super()._publish(evaluation)

    def _choose(self, evaluation: Evaluation) -> None:
        super()._choose(evaluation)
        if SINCE_1_10:
            self._show_last_round()

    def _show_last_round(self) -> None:
        """Move the whole table to `all_cv_results_`. If time cut a round short, start from the winner's."""
        table, rounds = self.cv_results_, self.cv_results_["iter"]
        self.all_cv_results_ = {key: column for key, column in table.items() if key != "rank_test_score"}
        first = int(np.searchsorted(rounds, rounds[self.best_index_]))
        self.cv_results_ = {key: column[first:] for key, column in self.all_cv_results_.items()}
        self.cv_results_["rank_test_score"] = rankdata(table["rank_test_score"][first:], "min").astype(np.int32)
        self.best_index_ -= first

    def _hold_rounds(self, evaluate_candidates: Any, context: Any) -> None:
        super()._run_search(evaluate_candidates, callback_ctx=context)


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

    @property
    def _space(self) -> Any:
        return self.param_grid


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

    @property
    def _space(self) -> Any:
        return self.param_distributions
