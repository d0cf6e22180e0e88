"""Which candidates are the same machine, and which solver each one gets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from time import perf_counter
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from foldwise.compat.warning import warn_as
from foldwise.families.svm import self_check as probes
from foldwise.families.svm.direct import solve_directly
from foldwise.families.svm.matrices import share_in_memory
from foldwise.families.svm.problem import Kernel, Model, Problem, Settings
from foldwise.families.svm.responses import as_fit
from foldwise.families.svm.shared import SharedSolver, is_worth_sharing
from foldwise.families.validation import declining_bad_data, warnings_may_raise
from foldwise.jit import loading as kernels
from foldwise.rules.base import Fit, Needs, Rule
from foldwise.rules.fold import Fold
from foldwise.rules.probes import passes, require
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint

_NEUTRAL = {"gamma": "scale", "coef0": 0.0, "degree": 3}
_IGNORED_BY: dict[str, Mapping[str, Any]] = {
    "linear": _NEUTRAL,
    "precomputed": _NEUTRAL,
    "rbf": {"coef0": 0.0, "degree": 3},
    "sigmoid": {"degree": 3},
}
_CLASSIFIER_METHODS = ("predict", "decision_function")
_PROBABILITY_METHODS = ("predict_proba", "predict_log_proba")
_NO_PROBABILITY = getattr(SVC(), "probability", None)
_LARGEST_C_INT = 2**31 - 1
# Users filter this warning by its text, so it is scikit-learn's.
_UNFINISHED = (
    "Solver terminated early (max_iter={}).  Consider pre-processing your data with StandardScaler or MinMaxScaler."
)
_SHARE_SAVED = 0.7  # of libsvm's time, by the compiled solver


class SupportVectors(Rule):
    estimators = (SVC, SVR, NuSVC, NuSVR)
    shares = "kernel matrices, and the solver's steps until C first binds"
    thread_safe = True  # calibration alone draws from libsvm's global generator, and it is declined

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        if callable(blueprint["kernel"]) or _overflows(blueprint):
            return {}
        changes = dict(_IGNORED_BY.get(blueprint["kernel"], {}))
        if blueprint.cls in (SVR, NuSVR):
            return changes
        if blueprint.get("probability") != _NO_PROBABILITY and warnings_may_raise():
            raise Decline("the settings may draw a warning that is set to raise")
        methods = needs.methods(_CLASSIFIER_METHODS + (_PROBABILITY_METHODS if _calibrates(blueprint) else ()))
        if methods.isdisjoint(_PROBABILITY_METHODS):
            changes["random_state"] = 0
            if "probability" in blueprint:
                changes["probability"] = _NO_PROBABILITY
        if "decision_function" not in methods and not blueprint["break_ties"]:
            changes["decision_function_shape"] = "ovr"
        return changes

    def group(self, blueprint: Blueprint) -> Hashable:
        if callable(blueprint["kernel"]):
            raise Decline("the kernel is a function")
        if _calibrates(blueprint):
            raise Decline("a scorer may read the calibrated probabilities")
        if blueprint["verbose"]:
            raise Decline("verbose asks for libsvm's own output")
        if _overflows(blueprint):
            raise Decline("degree or max_iter is too large for libsvm")
        if blueprint.get("break_ties") and blueprint["decision_function_shape"] == "ovo":
            raise Decline("break_ties needs decision_function_shape='ovr'")
        return blueprint.cls, blueprint["kernel"] == "precomputed"

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        require(probes.DIRECT_MATCHES[group[0].cls], "the direct call of libsvm")
        with declining_bad_data():
            problem = Problem(group[0], fold)
        members = sorted(_valid_settings(problem, group))
        with closing(_Solvers(problem, [settings.kernel for settings, _ in members])) as solvers:
            for settings, position in members:
                try:
                    fit = solvers.fit(group[position], settings)
                except (Decline, ValueError, Warning):  # the ordinary fit has the last word on this candidate
                    continue
                yield position, fit


class _Solvers:
    """The compiled solver where it applies and repays its loading, and libsvm otherwise."""

    def __init__(self, problem: Problem, wanted: Sequence[Kernel]) -> None:
        self._problem, self._wanted = problem, wanted
        self._shared: SharedSolver | None = None
        self._may_share = (
            problem.cls in (SVC, SVR)
            and all(kernel.kernel != "precomputed" for kernel in wanted)
            and is_worth_sharing(problem)
            and share_in_memory(problem, len(problem.y)) > 0
        )
        self._start_sharing(seconds_saved=0.0)

    def fit(self, blueprint: Blueprint, settings: Settings) -> Fit:
        if self._shared is not None and self._shared.takes(settings):
            return self._answer(self._shared.solve(settings), blueprint)
        start = perf_counter()
        if self._problem.is_sparse:
            fit = self._problem.fold.fit(blueprint)
        else:
            fit = self._answer(solve_directly(self._problem, settings), blueprint)
        self._foresee(blueprint, perf_counter() - start)
        return fit

    def close(self) -> None:
        if self._shared is not None:
            self._shared.matrices.release()

    def _answer(self, model: Model, blueprint: Blueprint) -> Fit:
        if not model.converged:
            warn_as(blueprint.cls, _UNFINISHED.format(blueprint["max_iter"]), ConvergenceWarning)
        return as_fit(model, blueprint, self._problem.classes)

    def _foresee(self, blueprint: Blueprint, seconds: float) -> None:
        """No formula predicts libsvm's time, but a candidate's first fold tells what the rest will cost."""
        workspace = self._problem.fold.workspace
        times_fitted = workspace.memo.setdefault("svm: fits by libsvm", Counter())
        if times_fitted[blueprint.key] % workspace.n_folds == 0:
            self._start_sharing(_SHARE_SAVED * seconds * (workspace.n_folds - 1))
        times_fitted[blueprint.key] += 1

    def _start_sharing(self, seconds_saved: float) -> None:
        if not self._may_share or (compiled := kernels.load_by_old_name("svm", seconds_saved)) is None:
            return
        self._may_share = False
        problem = self._problem
        if passes(probes.shared_matches_on_sparse if problem.is_sparse else probes.shared_matches_on_dense):
            self._shared = SharedSolver(problem, compiled, self._wanted)


def _valid_settings(problem: Problem, group: Sequence[Blueprint]) -> Iterator[tuple[Settings, int]]:
    for position, blueprint in enumerate(group):
        with suppress(Decline, ValueError):  # class weights that do not suit this fold
            yield problem.settings(blueprint), position


def _calibrates(blueprint: Blueprint) -> bool:
    probability = blueprint.get("probability")
    return bool(probability) and not isinstance(probability, str)


def _overflows(blueprint: Blueprint) -> bool:
    return max(blueprint["degree"], blueprint["max_iter"]) > _LARGEST_C_INT
