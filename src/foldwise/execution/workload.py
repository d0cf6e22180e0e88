"""What a batch's estimators allow: where they may run, and beside what."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from foldwise.compat.scorers import calls_own_score, scorer_spec
from foldwise.compat.search import count_rows
from foldwise.execution.resources import size_in_bytes, threads_for_one_of
from foldwise.planning import Job, Plan, Step
from foldwise.utils.copies import holds_user_code, is_library_code
from foldwise.utils.identity import is_estimator, walk

_BOOSTERS = {"xgboost": (None, 1), "lightgbm": (1,)}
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
_TINY_BYTES = 2**16
_MANY_ROWS = 10_000  # for a kernel machine, whose time grows with their square or cube
_MOST_SETTINGS = 100  # a longer list is data


class Workload:
    def __init__(self, job: Job, plan: Plan, has_callbacks: bool = False) -> None:
        self._job, self._plan, self._has_callbacks = job, plan, has_callbacks

    @cached_property
    def has_user_code(self) -> bool:
        """Whether anything will run that comes from outside the libraries whose habits we know."""
        scorers = [scorer for scorer in self._job.scoring.scorers.values() if not calls_own_score(scorer)]
        metrics = [recipe.metric if (recipe := scorer_spec(scorer)) else scorer for scorer in scorers]
        settings = [value for value in self._job.fit_params.values() if not _is_long_list(value)]
        rules = {type(step.rule) for step in self._steps if step.rule is not None}
        return (
            self._has_callbacks
            or holds_user_code([*self._values, *metrics, *settings])
            or not all(map(is_library_code, metrics))
            or any(not rule.__module__.startswith("foldwise.") for rule in rules)
        )

    @cached_property
    def gains_from_threads(self) -> bool:
        """Whether the last steps release the GIL, and all steps are safe beside each other."""
        last_steps = {route[-1] for _, route in self._plan.candidates}
        return self.is_thread_safe and all(step.rule is not None for step in last_steps)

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
    def sets_own_threads(self) -> bool:
        """Whether an estimator takes OpenMP threads in a way that only a new process can limit."""
        asks = any(name.endswith(("n_jobs", "nthread")) for params, _ in self._plan.candidates for name in params)
        for part in self._estimators():
            # The values of `n_jobs` with which it keeps to OpenMP's setting.
            modest = _BOOSTERS.get(type(part).__module__.partition(".")[0])
            if modest and (asks or getattr(part, "n_jobs", None) not in modest):
                return True
        return False

    @cached_property
    def may_stay_native(self) -> bool:
        """Whether one call of compiled code, which no interrupt reaches, may well last minutes."""
        if self.data_bytes < _MANY_ROWS or count_rows(self._job.X) < _MANY_ROWS:
            return False
        return any(map(_is_kernel_machine, self._estimators()))

    @property
    def has_tiny_data(self) -> bool:
        """So little that BLAS uses no threads on it, and that most fits are over in a moment."""
        return self.data_bytes <= _TINY_BYTES

    @cached_property
    def data_bytes(self) -> int:
        return size_in_bytes(self._job.X)

    @cached_property
    def uses_rules(self) -> bool:
        return self._job.why_unshared is None and any(step.rule is not None for step in self._steps)

    @cached_property
    def _steps(self) -> set[Step]:
        return {step for _, route in self._plan.candidates for step in route}

    @cached_property
    def _values(self) -> list[Any]:
        """The estimator and the grid's values, but for numbers and strings."""
        values = (value for params, _ in self._plan.candidates for value in params.values())
        return [self._job.estimator, *{id(v): v for v in values if not isinstance(v, (int, float, str))}.values()]

    def _estimators(self) -> Iterator[Any]:
        return filter(is_estimator, walk(self._values))


def _is_known_thread_safe(cls: type) -> bool:
    uses_liblinear = any(base.__module__ == "sklearn.linear_model._logistic" for base in cls.__mro__)
    return cls.__module__.startswith(_THREAD_SAFE_MODULES) and not uses_liblinear


def _is_kernel_machine(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn.svm") and hasattr(estimator, "kernel")


def _is_long_list(value: Any) -> bool:
    return isinstance(value, list) and len(value) > _MOST_SETTINGS
