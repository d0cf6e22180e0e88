"""What a batch's estimators allow: where they may run, and beside what."""

import math
from collections.abc import Iterator
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin

from foldwise.compat.scorers import calls_own_score, scorer_spec
from foldwise.compat.search import count_rows
from foldwise.execution.resources import size_in_bytes, threads_for_one_of
from foldwise.planning import Job, Plan, Step
from foldwise.utils.copies import holds_user_code, is_library_code
from foldwise.utils.identity import is_estimator, walk

# Modules whose estimators fit with no state outside themselves. Not so: `svm` and `linear_model._logistic`, as libsvm
# and liblinear each keep one random generator for the process, and `calibration`, whose default is a LinearSVC.
_SKLEARN_WITHOUT_GLOBAL_STATE = """
    cluster compose covariance cross_decomposition decomposition discriminant_analysis dummy ensemble
    feature_extraction feature_selection impute isotonic kernel_approximation kernel_ridge linear_model mixture
    multiclass multioutput naive_bayes neighbors neural_network pipeline preprocessing random_projection tree
"""
_THREAD_SAFE_MODULES = (
    *(f"sklearn.{name}" for name in _SKLEARN_WITHOUT_GLOBAL_STATE.split()),
    *("imblearn.pipeline", "xgboost", "lightgbm"),
)
# Modules whose estimators need memory only in step with the table and their settings. Not so: steps that
# widen the table, such as PolynomialFeatures, and ensembles of other estimators, whose sizes multiply.
_SKLEARN_WITH_MODEST_MEMORY = """
    compose decomposition._pca discriminant_analysis dummy ensemble._forest feature_selection._univariate impute._base
    linear_model naive_bayes neighbors pipeline preprocessing._data svm tree
"""
_MODEST_MODULES = tuple(f"sklearn.{name}" for name in _SKLEARN_WITH_MODEST_MEMORY.split())
_SMALL_TABLE_VALUES = 2**17
_SMALL_SIZE = 2_000  # of rows, of columns, and of any setting that may be a size
_NOT_SIZES = ("random_state", "max_iter", "C", "alpha", "gamma")
_FEW_CLASSES = 20  # a tree keeps a number for each class in each node
_MANY_ROWS = 10_000  # for a kernel machine, whose time grows with their square or cube
_SECONDS_FOR_A_BYTE = 5e-8  # slicing a fold should take a fortieth of the time spent on it
_MOST_SETTINGS = 100  # a longer list is data


class Workload:
    def __init__(self, job: Job, plan: Plan, has_callbacks: bool = False) -> None:
        self.job, self._plan, self._has_callbacks = job, plan, has_callbacks

    @cached_property
    def has_user_code(self) -> bool:
        """Whether anything will run that comes from outside the libraries that we know."""
        scorers = [scorer for scorer in self.job.scoring.scorers.values() if not calls_own_score(scorer)]
        metrics = [recipe.metric if (recipe := scorer_spec(scorer)) else scorer for scorer in scorers]
        settings = [value for value in self.job.fit_params.values() if not _is_long_list(value)]
        rules = {type(step.rule) for step in self._steps if step.rule is not None}
        return (
            self._has_callbacks
            or holds_user_code([*self._values, *metrics, *settings])
            or not all(map(is_library_code, metrics))
            or any(not rule.__module__.startswith("foldwise.") for rule in rules)
        )

    @cached_property
    def is_thread_safe(self) -> bool:
        """Whether fits in the threads of one process give the results that they give alone. Unknown means no."""
        if self.has_user_code:
            return False
        last_steps = {route[-1] for _, route in self._plan.candidates}
        if any(step.rule is not None and not step.rule.thread_safe for step in last_steps):
            return False
        vouched = {step.blueprint.cls for step in last_steps if step.rule is not None}
        unvouched = {step.blueprint.cls for step in self._steps if step.rule is None or step not in last_steps}
        classes = {type(part) for part in self._estimators()} - (vouched - unvouched)
        return all(map(_is_known_thread_safe, classes)) and not any(
            step.blueprint.get("probability") is True for step in last_steps
        )

    def inner_threads(self, n_workers: int) -> int:
        """The most threads for an estimator's own joblib loops, which may otherwise have had a process each."""
        return threads_for_one_of(n_workers) if self.is_thread_safe else 1

    @cached_property
    def has_long_native_fits(self) -> bool:
        """Whether one call of compiled code, which no interrupt reaches, may well last minutes."""
        if size_in_bytes(self.job.X) < _MANY_ROWS or count_rows(self.job.X) < _MANY_ROWS:
            return False
        return any(map(_is_kernel_machine, self._estimators()))

    @cached_property
    def is_small(self) -> bool:
        """Whether no fit can be expected to crash or to exhaust the memory. Unknown means no."""
        shape = getattr(self.job.X, "shape", ())
        if not shape or max(shape) > _SMALL_SIZE or math.prod(shape) > _SMALL_TABLE_VALUES or self.has_user_code:
            return False
        if sparse.issparse(self.job.X):  # compiled code trusts its indices
            return False
        targets = np.asarray(self.job.y, dtype=object)
        classifies = any(isinstance(part, ClassifierMixin) for part in self._estimators())
        if targets.ndim > 1 or (classifies and len(set(map(str, targets.flat))) > _FEW_CLASSES):
            return False
        if not all(type(part).__module__.startswith(_MODEST_MODULES) for part in self._estimators()):
            return False
        settings = [part.get_params(deep=False) for part in self._estimators()]
        settings += [params for params, _ in self._plan.candidates]
        return not any(_is_large_size(*setting) for params in settings for setting in params.items())

    @property
    def seconds_on_fold(self) -> float:
        """The least time that a worker should spend on a fold before it slices another."""
        # Rules keep tables of their fold from one group to the next.
        uses_rules = self.job.why_unshared is None and any(step.rule is not None for step in self._steps)
        return max(2.0 if uses_rules else 0.2, _SECONDS_FOR_A_BYTE * size_in_bytes(self.job.X))

    @cached_property
    def _steps(self) -> set[Step]:
        return {step for _, route in self._plan.candidates for step in route}

    @cached_property
    def _values(self) -> list[Any]:
        """The estimator and the grid's values, but for numbers and strings."""
        values = (value for params, _ in self._plan.candidates for value in params.values())
        return [self.job.estimator, *{id(v): v for v in values if not isinstance(v, (int, float, str))}.values()]

    def _estimators(self) -> Iterator[Any]:
        return filter(is_estimator, walk(self._values))


def _is_known_thread_safe(cls: type) -> bool:
    uses_liblinear = any(base.__module__ == "sklearn.linear_model._logistic" for base in cls.__mro__)
    return cls.__module__.startswith(_THREAD_SAFE_MODULES) and not uses_liblinear


def _is_large_size(name: str, value: object) -> bool:
    return isinstance(value, Real) and float(value) > _SMALL_SIZE and name.rpartition("__")[2] not in _NOT_SIZES


def _is_kernel_machine(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn.svm") and hasattr(estimator, "kernel")


def _is_long_list(value: Any) -> bool:
    return isinstance(value, list) and len(value) > _MOST_SETTINGS
