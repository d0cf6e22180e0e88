"""Drive the SGD kernel: which candidates go in step, their seeds, and their models at each `max_iter`."""

from collections.abc import Iterator
from copy import deepcopy
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import unique_labels

from foldwise.compat.linear_model import checked_weights
from foldwise.compat.warning import warn_as
from foldwise.families.linear_model.base import CheckedFold
from foldwise.families.max_iter import Member, partition
from foldwise.families.validation import declining_bad_data
from foldwise.rules.base import Fit
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.identity import value_key

_SQUAD_SIZE = 4
_SEED_LIMIT = np.iinfo(np.int32).max
_SPARSE_INTERCEPT_RATE = 0.01  # scikit-learn damps the intercept, which moves more often than sparse weights
_COPIED = ("alpha", "eta0", "power_t", "epsilon", "n_iter_no_change")
_LARGEST_COUNT = 2**31 - 1


def can_run(blueprint: Blueprint) -> bool:
    """False for what the kernel lacks, and for settings that the estimator rejects or warns of."""
    schedule = blueprint["learning_rate"]
    return not (
        blueprint["average"]
        or blueprint["early_stopping"]
        or schedule not in ("constant", "optimal", "invscaling", "adaptive")
        or (schedule == "optimal" and blueprint["alpha"] == 0)
        or (blueprint["penalty"] == "elasticnet" and blueprint["l1_ratio"] is None)
        or blueprint["power_t"] < 0
        or max(blueprint["max_iter"], blueprint["n_iter_no_change"]) > _LARGEST_COUNT
    )


def has_l1(blueprint: Blueprint) -> bool:
    return blueprint["penalty"] in ("l1", "elasticnet")


def squads(members: list[Member]) -> list[list[Member]]:
    """Sets of candidates that meet the rows in one order, and need two to four runs. One alone gains nothing."""
    teams = []
    for alike in partition(members, lambda b: (b["shuffle"], value_key(b["random_state"]), has_l1(b))):
        # A squad lasts as long as its slowest run, and similar penalties take similar numbers of epochs.
        runs = sorted(_runs(alike), key=lambda run: run[0][1]["alpha"])
        for first in range(0, len(runs) - 1, _SQUAD_SIZE):
            teams.append([member for run in runs[first : first + _SQUAD_SIZE] for member in run])
    return teams


def _runs(members: list[Member]) -> list[list[Member]]:
    return partition(members, lambda blueprint: blueprint.key_without("max_iter"))


class _Outcome(NamedTuple):
    """One candidate's model for one target."""

    coef: np.ndarray
    intercept: float
    n_epochs: int
    has_overflowed: bool


class Lockstep:
    """Fits squads on one fold. A classifier has one target for two classes, and else one for each."""

    def __init__(self, kernel: Any, data: CheckedFold, is_classifier: bool) -> None:
        self._kernel, self._data = kernel, data
        with declining_bad_data():
            self._row_weights = checked_weights(data.sample_weight, data.X)
            self._classes = unique_labels(np.unique(data.y)) if is_classifier else None
            self._y = data.y if is_classifier else data.y.astype(np.float64)
        if self._classes is not None and len(self._classes) < 2:
            raise Decline("the fold has one class")
        self._entries = _entries(data.X)

    def fit(self, squad: list[Member]) -> Iterator[tuple[int, Fit]]:
        start, runs = perf_counter(), _runs(squad)
        with declining_bad_data():
            class_weights = [self._class_weights(run[0][1]) for run in runs]
        by_target = []
        for target, (y, seed) in enumerate(zip(self._targets(), self._seeds(squad[0][1]), strict=True)):
            lanes = np.zeros(self._kernel.WIDTH, self._kernel.LANE)
            for lane, run, weights in zip(lanes, runs, class_weights, strict=False):
                self._set_up(lane, run, weights[target])
            by_target.append(dict(self._descend(runs, lanes, y, seed)))
        outcomes = {position: [results[position] for results in by_target] for position, _ in squad}
        epochs = {position: sum(outcome.n_epochs for outcome in own) for position, own in outcomes.items()}
        seconds_per_epoch = (perf_counter() - start) / max(epochs.values())
        for position, blueprint in squad:
            if not any(outcome.has_overflowed for outcome in outcomes[position]):
                with declining_bad_data():
                    model = self._model(blueprint, outcomes[position])
                yield position, self._data.wrap(model, self._data.seconds + seconds_per_epoch * epochs[position])

    def _targets(self) -> Iterator[np.ndarray]:
        if self._classes is None:
            return iter([self._y])
        positives = self._classes[1:] if len(self._classes) == 2 else self._classes
        return (np.where(self._y == positive, 1.0, -1.0) for positive in positives)

    def _class_weights(self, blueprint: Blueprint) -> list[tuple[float, float]]:
        """For each target, the weights of its positive and its negative rows."""
        if self._classes is None:
            return [(1.0, 1.0)]
        weights = compute_class_weight(blueprint["class_weight"], classes=self._classes, y=self._y)
        return [(weights[1], weights[0])] if len(weights) == 2 else [(weight, 1.0) for weight in weights]

    def _seeds(self, blueprint: Blueprint) -> list[int]:
        """For each target, the seed of its shuffling, drawn as the estimator draws it."""
        random = deepcopy(check_random_state(blueprint["random_state"]))
        if self._classes is None:
            return [random.randint(_SEED_LIMIT)]
        if len(self._classes) == 2:
            return [_second_draw(random)]
        seeds = random.randint(_SEED_LIMIT, size=len(self._classes))
        return [_second_draw(np.random.RandomState(seed)) for seed in seeds]

    def _set_up(self, lane: Any, run: list[Member], class_weights: tuple[float, float]) -> None:
        blueprint, penalty = run[0][1], run[0][1]["penalty"]
        for name in _COPIED:
            lane[name] = blueprint[name]
        lane["loss"] = self._kernel.LOSSES.index(blueprint["loss"])
        lane["schedule"] = self._kernel.SCHEDULES.index(blueprint["learning_rate"])
        lane["penalty"] = 0.0 if penalty is None else blueprint["alpha"]
        lane["l1_ratio"] = blueprint["l1_ratio"] if penalty == "elasticnet" else penalty == "l1"
        lane["tol"] = -np.inf if blueprint["tol"] is None else blueprint["tol"]
        if blueprint["fit_intercept"]:
            lane["intercept_rate"] = _SPARSE_INTERCEPT_RATE if sparse.issparse(self._data.X) else 1.0
        lane["positive_weight"], lane["negative_weight"] = class_weights
        lane["max_iter"] = max(member["max_iter"] for _, member in run)
        lane["is_running"] = True

    def _descend(
        self, runs: list[list[Member]], lanes: np.ndarray, y: np.ndarray, seed: int
    ) -> Iterator[tuple[int, _Outcome]]:
        kernel, leader, n_features = self._kernel, runs[0][0][1], self._data.X.shape[1]
        weights, l1_paid = _table(n_features, kernel.WIDTH), _table(n_features * has_l1(leader), kernel.WIDTH)
        scalars = _table(kernel.N_SCALARS, kernel.WIDTH)
        scalars[kernel.SCALE] = 1.0
        rows, order = (*self._entries, y, self._row_weights), np.arange(len(y))
        shuffling = kernel.shuffling(len(y), int(seed)) if leader["shuffle"] else order
        epoch, is_running = 0, True
        stops = [(member["max_iter"], index, position) for index, run in enumerate(runs) for position, member in run]
        for max_iter, index, position in sorted(stops):
            while is_running and epoch < max_iter:
                order = order[shuffling]
                is_running = kernel.run_epoch(rows, order, epoch, lanes, (weights, l1_paid, scalars))
                epoch += 1
            lane, coef = lanes[index], weights[:, index] * scalars[kernel.SCALE, index]
            yield position, _Outcome(coef, lane["intercept"], lane["n_epochs"], lane["has_overflowed"])

    def _model(self, blueprint: Blueprint, outcomes: list[_Outcome]) -> Any:
        """An estimator that can predict, after the warning that its fit would have raised."""
        if blueprint["tol"] is not None and max(each.n_epochs for each in outcomes) == blueprint["max_iter"]:
            message = (  # users filter the warning by its text, so it is scikit-learn's
                "Maximum number of iteration reached before convergence. "
                "Consider increasing max_iter to improve the fit."
            )
            warn_as(blueprint.cls, message, ConvergenceWarning)
        model = blueprint.cls(loss=blueprint["loss"])
        model.intercept_ = np.array([each.intercept for each in outcomes])
        if self._classes is None:
            model.coef_ = outcomes[0].coef
        else:
            model.coef_, model.classes_ = np.array([each.coef for each in outcomes]), self._classes
        return model


def _second_draw(random: np.random.RandomState) -> int:
    random.randint(1, _SEED_LIMIT)  # the estimator spends one on a generator that it never uses
    return random.randint(_SEED_LIMIT)


def _entries(X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values, columns and row starts, always of the same types so that the kernel compiles once."""
    if sparse.issparse(X):
        values, columns, starts = X.data, X.indices, X.indptr
    else:
        values, columns, starts = X.ravel(), np.arange(X.shape[1]), np.arange(len(X) + 1) * X.shape[1]
    return np.require(values, None, ["C", "W"]), np.require(columns, np.int32, ["C", "W"]), starts.astype(np.int64)


def _table(n_rows: int, width: int) -> np.ndarray:
    """Zeros, placed so that no row straddles two cache lines."""
    spare = np.zeros((n_rows + 1) * width)
    skipped = -spare.ctypes.data // spare.itemsize % width
    return spare[skipped : skipped + n_rows * width].reshape(n_rows, width)
