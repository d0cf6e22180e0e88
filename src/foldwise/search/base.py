"""The one `fit` that every search shares."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from inspect import signature
from numbers import Integral, Real
from os import PathLike
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

from sklearn import get_config
from sklearn.exceptions import NotFittedError
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_is_fitted

from foldwise.assessment.plain_fits import configured, fit_safely
from foldwise.assessment.refit_metric import RefitMetric, metric_named_by
from foldwise.assessment.training_row_hashes import OwnRows
from foldwise.compat.callbacks import callback_metadata
from foldwise.compat.mlflow import autologged, unlogged
from foldwise.compat.scorers import named_scorers
from foldwise.compat.search import BaseSearchCV, Interval, StrOptions, count_rows, fit_context
from foldwise.execution import Evaluator, Settings
from foldwise.execution.fit_warnings import listening
from foldwise.execution.progress import Progress
from foldwise.execution.slicing import pairwise_part
from foldwise.scoring import SINGLE
from foldwise.search.config import Inputs, check_scorer_names, read_inputs
from foldwise.search.evaluation.checkpoint import Checkpoint, journal_of
from foldwise.search.evaluation.evaluation import Evaluation
from foldwise.search.plan import SearchPlan
from foldwise.search.results.record import describe_choice
from foldwise.search.results.results import Failure, RepeatedWarning, SearchResults
from foldwise.search.results.selection import check_refit_rule, choose
from foldwise.search.splits.packing import Pair, pack_splits, recipe_for, unpack_splits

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
RACE_CONSTRAINTS = {"race": ["boolean"]}
WIDEN_CONSTRAINTS = {"widen": [Interval(Integral, 0, None, closed="left")]}

_CHOICE = (
    "best_index_",
    "best_score_",
    "best_params_",
    "best_estimator_",
    "refit_time_",
    "feature_names_in_",
)
_PICKLED_AS_DICTS = {"failures_": Failure, "warnings_": RepeatedWarning}


class SharedSearch(BaseSearchCV):
    """Subclasses propose candidates in `_run_search`, as scikit-learn's do."""

    _method: str
    """The kind of search, for the record."""
    _is_inner = False
    """Whether this is one of the searches that `nested_cv` runs."""

    def _keep_arguments(self, arguments: Mapping[str, Any]) -> None:
        """Store a constructor's `locals()`. scikit-learn reads the signature, so each class spells it out."""
        self.__dict__.update({name: value for name, value in arguments.items() if name not in ("self", "__class__")})

    @property
    def _space(self) -> Any:
        """The grid or the distributions."""
        raise NotImplementedError

    def _proposals(self) -> tuple[int, Sequence[Mapping[str, Any]]]:
        """For the plan: how many candidates there are, and all of them or, if too many, a sample."""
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
            inputs = self._read(X, y, params)
            task = _as_task(self, inputs)
            context = self._init_callback_context(max_subtasks=1 + (self.refit is not False))
            context.call_on_fit_task_begin(**task)
            self._checked_cv_orig = inputs.cv
            self._check_input_parameters(X=inputs.job.X, y=inputs.job.y, split_params=inputs.split_params)
            self.n_splits_ = inputs.n_splits
            check_refit_rule(self, inputs)
            with journal_of(self, inputs, is_listed=not self._is_inner) as journal:
                self._choose(self._search(inputs, journal, context))
            if self.refit:
                self._refit(inputs, context)
            context.call_on_fit_task_end(**task)
        return self

    def plan(self, X: Any, y: Any = None, **params: Any) -> SearchPlan:
        """Say what `fit` would do with the same arguments, without fitting anything.

        Returns
        -------
        plan : SearchPlan
            Print it for the counts, the duplicates, and what is shared or declined.
        """
        self._validate_params()
        return SearchPlan.of(self, self._read(X, y, params))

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

        A test set that is largely the search's own rows is refused.

        Parameters
        ----------
        X, y : array-like
            The test rows.
        train : (X, y) or (X, y, fit_params), optional
            The search's rows. With them, the untuned estimator is fitted as a baseline.
        sample_weight : array-like, optional
            The test rows' weights in the score.
        groups : array-like, optional
            The test rows' groups. The bootstrap then draws whole groups.
        n_resamples : int, optional
            By default 1,000, and down to 200 where each is costly.
        random_state : int, default=0
            Seeds the bootstrap.

        Returns
        -------
        assessment : Assessment
        """
        from foldwise.assessment.assessment import assess

        return assess(self, X, y, train, sample_weight, groups, n_resamples, random_state)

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
        from foldwise.assessment.out_of_fold import predict_out_of_fold

        if not hasattr(self, "best_params_"):
            raise NotFittedError("There is no winner to predict with yet. Call `fit` first.")
        return predict_out_of_fold(self, self._read(X, y, params).job, method)

    @fit_context(prefer_skip_nested_validation=False)
    def refit_best(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit `best_estimator_` without searching again, for instance after the refit has failed.

        Returns
        -------
        self
        """
        if not hasattr(self, "best_params_"):
            raise NotFittedError("There is no winner to refit yet. Call `fit` first.")
        self._refit(self._read(X, y, params), self._init_callback_context(max_subtasks=1))
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Score `best_estimator_` with the search's metric.

        Returns
        -------
        score : float
        """
        if not (callable(self.refit) and getattr(self, "multimetric_", False)):
            return super().score(X, y, **params)
        decider = RefitMetric.of(self, "score")
        check_is_fitted(self)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).scorer["score"]
        return decider.score(self.best_estimator_, X, y, params)

    @cached_property
    def splits_(self) -> list[Pair]:
        """The row positions of each fold, as (train, test). They take memory only once they are asked for."""
        if "_packed_splits" not in vars(self):
            raise NotFittedError("There are no `splits_` yet. Call `fit` first.")
        return unpack_splits(self._packed_splits)

    def __getstate__(self) -> dict[str, Any]:
        """Small, and without inner classes, which a later release may move."""
        state = dict(super().__getstate__())
        if (splits := state.pop("splits_", None)) and "_packed_splits" not in state:
            state["_packed_splits"] = pack_splits(splits, self.record_["data"]["rows"])
        if own_rows := state.pop("_own_rows", None):
            state["_packed_rows"] = own_rows.pack()
        return state | {name: [vars(each) for each in state[name]] for name in _PICKLED_AS_DICTS if name in state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if packed_rows := self.__dict__.pop("_packed_rows", None):
            self._own_rows: OwnRows | None = OwnRows.unpack(packed_rows)
        for name, cls in _PICKLED_AS_DICTS.items():
            if name in state:  # 0.1.0 pickled the objects themselves
                setattr(self, name, [cls(**each) if isinstance(each, dict) else each for each in state[name]])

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
        super()._validate_params()

    def _keep_splits(self) -> None:
        """A generator is used up after one pass and cannot be copied or pickled; a list serves alike."""
        self.cv: Any = list(self.cv) if isinstance(self.cv, Iterator) else self.cv

    def _read(self, X: Any, y: Any, params: Mapping[str, Any]) -> Inputs:
        self._keep_splits()
        return read_inputs(self, X, y, params)

    @unlogged()
    def _search(self, inputs: Inputs, journal: Checkpoint | None, context: Any) -> Evaluation:
        settings = Settings(self.n_jobs, self.pre_dispatch, self.fit_timeout, self.time_budget)
        metric = metric_named_by(self.refit)
        arguments = {"callback_ctx": context} if "callback_ctx" in signature(self._run_search).parameters else {}
        with Evaluator(inputs.job, settings) as evaluator, Progress(self.progress, self.n_splits_, metric) as progress:
            evaluation = Evaluation(self, inputs, evaluator, journal, progress)
            try:
                self._run_search(evaluation, **arguments)
            finally:
                if evaluator.out_of_time or any(evaluation.ledger.outcomes()):
                    self._publish(evaluation)
                    self._own_rows = None if self._is_inner else OwnRows.of(inputs.job.X, inputs.job.y)
        return evaluation

    def _publish(self, evaluation: Evaluation) -> None:
        for name in (*_CHOICE, "splits_"):
            self.__dict__.pop(name, None)
        with warnings.catch_warnings(action="ignore"):  # an error may be on its way, and must not be replaced
            self._show(evaluation.ledger, evaluation.results)
        self.scorer_ = named_scorers(evaluation.inputs.scorer) or evaluation.inputs.scorer
        self._packed_splits = _packed_splits(evaluation)
        self.seed_ = evaluation.seed
        self.record_ = evaluation.record()

    def _show(self, ledger: SearchResults, results: dict[str, Any]) -> None:
        self.cv_results_ = results
        self.multimetric_ = ledger.metrics != [SINGLE]
        self.failures_ = ledger.failures()
        self.warnings_ = ledger.repeated_warnings()

    def _choose(self, evaluation: Evaluation) -> None:
        if self.multimetric_:
            self._check_refit_for_multimetric(evaluation.ledger.metrics)
            if not self.refit:
                return
        self.best_index_, score, grounds = choose(self, evaluation)
        if score is not None:
            self.best_score_ = score
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.record_["choice"] = {**describe_choice(self), **grounds}

    def _refit(self, inputs: Inputs, context: Any) -> None:
        job, task = inputs.job, _as_task(self, inputs)
        estimator = configured(job.estimator, self.best_params_)
        subcontext = context.subcontext(task_name="refit-with-best-params")
        with subcontext.propagate_callback_context(estimator):
            subcontext.call_on_fit_task_begin(**task)
            start = perf_counter()
            fit_safely(estimator, job.X, job.y, job.fit_params)
            self.refit_time_ = perf_counter() - start
        self.best_estimator_ = estimator
        if hasattr(estimator, "feature_names_in_"):
            self.feature_names_in_ = estimator.feature_names_in_
        subcontext.call_on_fit_task_end(**task)


def _packed_splits(evaluation: Evaluation) -> dict[str, Any]:
    inputs, splits, n_rows = evaluation.inputs, evaluation.splits, count_rows(evaluation.inputs.job.X)
    groups = inputs.split_params.get("groups")
    recipe = recipe_for(splits, inputs.cv, evaluation.state_before_splits, n_rows, inputs.job.y, groups)
    return pack_splits(splits, n_rows, recipe)


def _as_task(search: SharedSearch, inputs: Inputs) -> dict[str, Any]:
    """What scikit-learn's callbacks are told of a task on all rows."""
    metadata = callback_metadata(inputs.params.get("sample_weight"))
    return {"estimator": search, "X": inputs.job.X, "y": inputs.job.y, "metadata": metadata}
