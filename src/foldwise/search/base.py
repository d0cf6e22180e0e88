"""The one `fit` that every search shares."""

import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from numbers import Real
from os import PathLike
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

from sklearn import get_config
from sklearn.exceptions import NotFittedError
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_is_fitted

from foldwise.assessment.dependence import RowStructure
from foldwise.assessment.plain_fits import check_same_rows, predict_out_of_fold
from foldwise.assessment.refit_metric import RefitMetric
from foldwise.assessment.row_hashes import RowHashes
from foldwise.compat.callbacks import root_context, run_search
from foldwise.compat.mlflow import autologged, unlogged
from foldwise.compat.scorers import named_scorers
from foldwise.compat.search import BaseSearchCV, Interval, StrOptions, check_inputs, fit_context
from foldwise.execution.fit_warnings import listening
from foldwise.execution.slicing import pairwise_part
from foldwise.rules import Blueprint
from foldwise.search.config import SearchConfig, check_not_a_metric, check_scorer_names
from foldwise.search.evaluation.checkpoint import open_checkpoint
from foldwise.search.evaluation.evaluation import Evaluation
from foldwise.search.observers import SearchSummary, notify
from foldwise.search.pickling import pack_state, unpack_state
from foldwise.search.plan import SearchPlan
from foldwise.search.refit import refit
from foldwise.search.results.selection import check_refit_rule
from foldwise.search.splits import Pair, unpack_splits
from foldwise.search.stand_in import StandIn

if TYPE_CHECKING:
    from foldwise.assessment.assessment import Assessment
    from foldwise.reporting import Report

_SECONDS = [Interval(Real, 0, None, closed="neither"), None]
OPTION_CONSTRAINTS = {
    "share": ["boolean"],
    "progress": [StrOptions({"auto"}), "boolean"],
    "store": [str, PathLike, None],
    "fit_timeout": _SECONDS,
    "time_budget": _SECONDS,
}

# What a new fit makes untrue, and may not get as far as replacing.
_STALE: tuple[str, ...] = ("best_index_", "best_score_", "best_params_", "best_estimator_", "refit_time_")
_STALE += ("feature_names_in_", "splits_", "all_cv_results_")


class SharedSearch(BaseSearchCV, metaclass=StandIn):
    """Subclasses propose candidates in `_run_search`, as scikit-learn's do."""

    _method: str
    """The kind of search, for the record."""
    _is_inner = False
    """Whether `nested_cv` runs it. Its store then does not list it, and it keeps no hashes of its rows."""
    store: str | PathLike[str] | None = None
    """A default, as a subclass that was written for scikit-learn's search may store the arguments itself."""
    _row_hashes: RowHashes | None = None
    _dependence = RowStructure()
    cv_results_: dict[str, Any]

    def _keep_arguments(self, arguments: Mapping[str, Any]) -> None:
        """Store a constructor's `locals()`. scikit-learn reads the signature, so each class spells it out."""
        self.__dict__.update({name: value for name, value in arguments.items() if name not in ("self", "__class__")})

    def _plan(self, config: SearchConfig) -> SearchPlan:
        raise NotImplementedError

    @autologged
    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Evaluate the candidates, choose the best and, if `refit` says so, fit it on all rows.

        If anything goes wrong, Ctrl-C included, the results that were finished are on the search
        when the error reaches the caller.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or list
            The rows. For a precomputed kernel or distance, a square matrix.
        y : array-like, default=None
            The targets.
        **params
            `groups`, `sample_weight` and other metadata, routed as scikit-learn routes them.

        Returns
        -------
        self
        """
        with listening():
            config = self._configure(X, y, params)
            task = self._as_task(config)
            context = root_context(self, max_subtasks=1 + (self.refit is not False))
            context.call_on_fit_task_begin(**task, metadata=config.job.callback_metadata.begin)
            self._check_config(config)
            check_refit_rule(config)
            with open_checkpoint(config, is_listed=not self._is_inner) as checkpoint:
                self._choose(self._search(Evaluation(config, checkpoint), context))
            if self.refit:
                self._refit(config, context)
            context.call_on_fit_task_end(**task, metadata=config.job.callback_metadata.end)
        return self

    def plan(self, X: Any, y: Any = None, **params: Any) -> SearchPlan:
        """Say what `fit` would do with the same arguments, without fitting anything.

        Returns
        -------
        plan : SearchPlan
            Print it for the counts, the duplicates, what is shared or declined, and halving's rounds.
        """
        self._validate_params()
        plan, work = self._plan(self._configure(X, y, params)), getattr(self, "record_", {}).get("work", {})
        defects = [*work.get("crashes", ()), *work.get("mismatches", ())]  # these show only in a fit
        plan.declined += tuple(f"in the last fit, {reason}" for reason in defects)
        return plan

    def report(self) -> "Report":
        """Say how far to believe the result. Nothing more is fitted.

        Returns
        -------
        report : Report
        """
        from foldwise.reporting import Report

        return Report.from_search(self)

    def assess(
        self,
        X: Any,
        y: Any = None,
        *,
        train: tuple[Any, ...] | None = None,
        sample_weight: Any = None,
        groups: Any = None,
        n_resamples: int | None = None,
        random_state: int = 0,
    ) -> "Assessment":
        """Score the winner on a test set by the search's metric, with an interval, and count the look.

        A test set that is largely the search's own rows is refused, and so is one that shares its groups.
        After a search by time, give the rows in their order: the bootstrap draws stretches of them.

        Parameters
        ----------
        X, y : array-like
            The test rows.
        train : (X, y) or (X, y, fit_params), optional
            The search's rows. With them, the untuned estimator is fitted as a baseline.
        sample_weight : array-like, optional
            The test rows' weights in the score.
        groups : array-like, optional
            The test rows' groups, which a grouped search needs. The bootstrap then draws whole groups.
        n_resamples : int, optional
            By default 1,000, and down to 200 where each is costly.
        random_state : int, default=0
            Seeds the bootstrap.

        Returns
        -------
        assessment : Assessment
        """
        from foldwise.assessment.assessment import Winner, assess, count_look

        if not hasattr(self, "best_estimator_"):
            raise NotFittedError("There is no fitted winner to assess. Call `fit` with `refit` on, or `refit_best`.")
        count = partial(count_look, self.record_, self.__dict__.setdefault("_looks", {}), self.store)
        metric = RefitMetric.of(self, "assess")
        winner = Winner(self.best_estimator_, metric, self._row_hashes, self.estimator, count, self._dependence)
        return assess(winner, X, y, train, sample_weight, groups, n_resamples, random_state)

    def cross_val_predict(self, X: Any, y: Any = None, *, method: str = "predict", **params: Any) -> Any:
        """Predict each row with the winner's settings, fitted on the search's own split that held it out.

        These folds chose the winner, so the predictions are as optimistic as `best_score_`.

        Parameters
        ----------
        X, y, **params
            As given to `fit`.
        method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}, default="predict"

        Returns
        -------
        predictions : ndarray
            In the order of `X`. A row that no split tests has NaN or, among text labels, None.
        """
        if not hasattr(self, "best_params_"):
            raise NotFittedError("There is no winner to predict with yet. Call `fit` first.")
        job = self._configure(X, y, params).job
        check_same_rows(job, self.record_["data"]["rows"], self._row_hashes)
        return predict_out_of_fold(job, self.best_params_, self.splits_, method, self.n_jobs)

    @fit_context(prefer_skip_nested_validation=False)
    def refit_best(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit `best_estimator_` without searching again, for instance after the refit has failed.

        Returns
        -------
        self
        """
        if not hasattr(self, "best_params_"):
            raise NotFittedError("There is no winner to refit yet. Call `fit` first.")
        self._refit(self._configure(X, y, params), root_context(self, max_subtasks=1))
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Score `best_estimator_` with the search's metric.

        Returns
        -------
        score : float
        """
        if not (callable(self.refit) and getattr(self, "multimetric_", False)):
            return super().score(X, y, **params)
        metric = RefitMetric.of(self, "score")
        check_is_fitted(self)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).scorer["score"]
        return metric.score(self.best_estimator_, X, y, params)

    @cached_property
    def splits_(self) -> list[Pair]:
        """The row positions of each fold, as (train, test). They take memory only once they are asked for."""
        if "_packed_splits" not in vars(self):
            raise NotFittedError("There are no `splits_` yet. Call `fit` first.")
        return unpack_splits(self._packed_splits)

    def __getstate__(self) -> dict[str, Any]:
        return pack_state(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unpack_state(state))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_estimator_" if self.refit else "cv_results_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = pairwise_part(self.estimator) is not None
        return tags

    def __sklearn_clone__(self) -> Self:
        self._keep_splits()
        return super().__sklearn_clone__()

    def _validate_params(self) -> None:
        check_scorer_names(self.scoring, type(self).__name__)
        check_not_a_metric(self.scoring, self.refit)
        super()._validate_params()

    def _keep_splits(self) -> None:
        """A generator is used up after one pass and cannot be copied or pickled; a list serves alike."""
        self.cv: Any = list(self.cv) if isinstance(self.cv, Iterator) else self.cv

    def _configure(self, X: Any, y: Any, params: Mapping[str, Any]) -> SearchConfig:
        self._keep_splits()
        return SearchConfig.of(self, X, y, params, self._method)

    def _check_config(self, config: SearchConfig) -> None:
        """Run scikit-learn's checks, and set what its `_run_search` reads."""
        check_inputs(self, config.cv, config.job.X, config.job.y, config.split_params)
        self.n_splits_ = config.n_splits

    @unlogged()
    def _search(self, evaluation: Evaluation, context: Any) -> Evaluation:
        with evaluation.evaluator, evaluation.progress:
            try:
                run_search(self._run_search, evaluation, context)
            finally:
                if evaluation.evaluator.out_of_time or any(evaluation.results.fits()):
                    self._publish(evaluation)
        return evaluation

    def _publish(self, evaluation: Evaluation) -> None:
        config = evaluation.config
        for name in _STALE:
            self.__dict__.pop(name, None)
        with warnings.catch_warnings(action="ignore"):  # an error may be on its way, and must not be replaced
            self.__dict__.update(evaluation.results.attributes())
        self.scorer_ = named_scorers(config.scorer) or config.scorer
        self.seed_, self.record_, self._packed_splits = evaluation.seed, evaluation.record(), evaluation.packed_splits()
        if not self._is_inner:
            self._row_hashes = config.sorted_row_hashes
            self._dependence = RowStructure.of(
                config.cv, evaluation.splits, config.split_params.get("groups"), config.job.fit_params
            )
        n_fits = len(evaluation.results) * config.n_splits
        notify(SearchSummary(type(self).__name__, type(self.estimator).__name__, n_fits, evaluation.evaluator.work))

    def _choose(self, evaluation: Evaluation) -> None:
        if self.multimetric_:
            self._check_refit_for_multimetric(evaluation.results.metrics)
            if not self.refit:
                return
        self.best_index_, score, _ = evaluation.choose(self._select_best_index)
        if score is not None:
            self.best_score_ = score
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.record_["choice"] = evaluation.notes["choice"]

    def _refit(self, config: SearchConfig, context: Any) -> None:
        job, task = config.job, self._as_task(config)
        estimator = Blueprint.of(job.estimator).build(**self.best_params_)
        subcontext = context.subcontext(task_name="refit-with-best-params")
        with subcontext.propagate_callback_context(estimator):
            subcontext.call_on_fit_task_begin(**task, metadata=config.job.callback_metadata.begin)
            start = perf_counter()
            work = refit(estimator, config)
            self.refit_time_ = perf_counter() - start
        self.best_estimator_, self.record_["refit_work"] = estimator, work.as_record()
        if hasattr(estimator, "feature_names_in_"):
            self.feature_names_in_ = estimator.feature_names_in_
        subcontext.call_on_fit_task_end(**task, metadata=config.job.callback_metadata.end)

    def _as_task(self, config: SearchConfig) -> dict[str, Any]:
        """What scikit-learn's callbacks are told of a task on all rows."""
        return {"estimator": self, "X": config.job.X, "y": config.job.y}
