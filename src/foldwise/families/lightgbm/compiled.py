"""LightGBM's commonest settings in a kernel, on the library's own bins.

On small data the library spends most of a round on bookkeeping. Every run must reproduce the
library's first rounds, or the library takes over.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import lightgbm
import numpy as np

from foldwise.families.boosting import StagedFit, kernel_for
from foldwise.families.boosting.binned import BinnedData, Replica, plain_matrices, replicates
from foldwise.families.lightgbm.bins import read_bins
from foldwise.families.lightgbm.native import BOOSTER_PARAMETERS, Prepared
from foldwise.jit.loading import MODULES
from foldwise.rules.fold import Fold
from foldwise.utils.blueprint import Blueprint

_KERNEL = "boosting_lightgbm"
_VERSIONS = ((4, 7),)  # another release may round differently, in ways that a few rounds do not show
_SECONDS_SAVED_PER_TREE = 3e-4
_MOST_VALUES = 400_000  # with more, the time goes into the histograms, and there the library is as fast
# The edges of the bins come out of the library byte by byte, which a short run repays only for few bins.
_FEW_BINS, _LEAVES_OF_A_LONG_RUN = 2000, 1500
_ROUNDS_CHECKED = 3
# With less, rounding residue in an empty bin could pass for a leaf's weight.
_LEAST_CHILD_WEIGHT = 1e-6
_UNDERSTOOD = {*lightgbm.LGBMModel().get_params(), *BOOSTER_PARAMETERS, "scale_pos_weight", "seed", "metric"}
_UNDERSTOOD |= {"verbose", "verbosity", "max_bin", "min_data_in_bin", "num_threads", "deterministic"}
_UNDERSTOOD |= {"force_col_wise", "force_row_wise"}
_OBJECTIVES: dict[type, tuple[str, ...]] = {
    lightgbm.LGBMRegressor: ("regression",),
    lightgbm.LGBMClassifier: ("binary", "multiclass"),
}
_RAREST_CLASS = 1e-12  # the library grows no trees for a class of almost no weight


@dataclass(frozen=True)
class _Problem:
    data: BinnedData
    commonest: np.ndarray
    usable: np.ndarray
    """The features that the library has not dropped as unsplittable."""
    start: np.ndarray
    row_seed: int
    feature_seed: int


def compiled_run(prepared: Prepared, blueprint: Blueprint, rounds: int, fold: Fold) -> StagedFit | None:
    if not _is_common(prepared, blueprint) or fold.fit_params.keys() - {"sample_weight"}:
        return None
    n_trees = rounds * prepared.native_params.get("num_class", 1)
    if "problem" not in prepared.memo and not _repays_reading(prepared.dataset, blueprint, n_trees):
        return None
    probe = _kernel_matches if n_trees == rounds else _kernel_matches_on_classes
    kernel = kernel_for(_KERNEL, fold, blueprint, _SECONDS_SAVED_PER_TREE * n_trees, probe)
    return _replicate(kernel, prepared, blueprint, rounds, fold) if kernel else None


def _kernel_matches(n_classes: int = 2) -> bool:
    options: dict[str, Any] = {"subsample": 0.8, "subsample_freq": 2, "colsample_bytree": 0.7, "reg_alpha": 0.01}
    model = lightgbm.LGBMClassifier(n_estimators=12, min_child_samples=2, n_jobs=1, verbose=-1, **options)
    return replicates(partial(_replicate, import_module(MODULES[_KERNEL])), Prepared.of, model, n_classes)


def _kernel_matches_on_classes() -> bool:
    return _kernel_matches(n_classes=3)


def _replicate(kernel: Any, prepared: Prepared, blueprint: Blueprint, rounds: int, fold: Fold) -> StagedFit | None:
    if (problem := _problem(prepared, fold)) is None:
        return None
    sample, _ = prepared.boost(blueprint, min(rounds, _ROUNDS_CHECKED))  # it also rejects invalid values
    replica = _boost(kernel, problem, blueprint, rounds, fold)
    if replica is None:
        return None
    theirs = sample.predict(problem.data.checked_rows, raw_score=True, num_threads=1)
    if not replica.reproduces(theirs, min(rounds, _ROUNDS_CHECKED)):
        prepared.memo["problem"] = None
        return None
    return replica.run(getattr(prepared.model, "classes_", None))


def is_known_release() -> bool:
    return tuple(map(int, lightgbm.__version__.split(".")[:2])) in _VERSIONS


def _is_common(prepared: Prepared, blueprint: Blueprint) -> bool:
    native, dataset = prepared.native_params, prepared.dataset
    return (
        is_known_release()
        and native["num_threads"] == 1  # more threads add in another order, which shows in double precision
        and native["objective"] in _OBJECTIVES[blueprint.cls]
        and blueprint["boosting_type"] == "gbdt"
        and blueprint.params.keys() <= _UNDERSTOOD
        and all(_is_number(blueprint.get(name, 0)) for name in (*BOOSTER_PARAMETERS, "scale_pos_weight"))
        and all(_is_number(blueprint[name]) for name in ("min_child_samples", "min_child_weight"))
        and blueprint["min_child_samples"] > 0
        and blueprint["min_child_weight"] >= _LEAST_CHILD_WEIGHT
        and dataset.num_data() * dataset.num_feature() <= _MOST_VALUES
    )


def _repays_reading(dataset: Any, blueprint: Blueprint, n_trees: int) -> bool:
    share = blueprint.get("feature_fraction", blueprint["colsample_bytree"])
    if n_trees * blueprint["num_leaves"] * share >= _LEAVES_OF_A_LONG_RUN:
        return True
    return sum(dataset.feature_num_bin(feature) for feature in range(dataset.num_feature())) <= _FEW_BINS


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and math.isfinite(value)


def _problem(prepared: Prepared, fold: Fold) -> _Problem | None:
    if "problem" not in prepared.memo:
        prepared.memo["problem"] = _pose(prepared, fold)
    problem: _Problem | None = prepared.memo["problem"]
    return problem


def _pose(prepared: Prepared, fold: Fold) -> _Problem | None:
    dataset, matrices = prepared.dataset, plain_matrices(fold)
    labels, weights = dataset.get_label().astype(np.float64), dataset.get_weight()
    weights = np.ones_like(labels) if weights is None else weights.astype(np.float64)
    if matrices is None or weights.min() < 0 or not weights.any():
        return None
    start, bins = _start(labels, weights, prepared.native_params), read_bins(dataset)
    usable = np.flatnonzero([len(own) for own in bins.edges])
    if not len(usable) or start is None:
        return None
    targets = np.column_stack([labels, np.ones_like(labels), weights])
    data = BinnedData.of([X.astype(np.float64) for X in matrices], bins.edges, "left", bins.commonest, targets)
    if data is None or bins.lose_values(data.table.codes):
        return None
    seeds = dict(re.findall(r"\[(\w+)_seed: (-?\d+)\]", prepared.model.booster_.model_to_string()))
    return _Problem(
        data, np.array(bins.commonest), usable, start, int(seeds["bagging"]), int(seeds["feature_fraction"])
    )


def _start(labels: np.ndarray, weights: np.ndarray, native: Mapping[str, Any]) -> np.ndarray | None:
    """Each output's score before any tree. Sums are added one by one, as in the library."""
    total = np.cumsum(weights)[-1]
    if native["objective"] == "multiclass":
        shares = np.bincount(labels.astype(np.intp), weights, native["num_class"]) / total
        return np.array([math.log(share) for share in shares]) if shares.min() > _RAREST_CLASS else None
    mean = np.cumsum(labels * weights)[-1] / total
    if native["objective"] == "binary":
        return np.array([math.log(mean / (1 - mean))]) if 0 < mean < 1 else None
    return np.array([mean])


def _boost(kernel: Any, problem: _Problem, blueprint: Blueprint, rounds: int, fold: Fold) -> Replica | None:
    data, params = problem.data, blueprint.params
    n_trees, is_multiclass = rounds * len(problem.start), len(problem.start) > 1
    is_logistic = blueprint.cls is lightgbm.LGBMClassifier and not is_multiclass
    settings = _settings(kernel, params, is_logistic, len(data.targets))
    ensemble = data.new_ensemble(n_trees, settings.max_leaves, settings.max_leaves, fold)
    if ensemble is None:
        return None
    targets = data.targets.copy()
    if is_logistic:
        targets[targets[:, 0] == 1, 1] = _parsed(params.get("scale_pos_weight", 1))
    generators = problem.row_seed + np.arange(len(targets) // kernel.ROWS_PER_GENERATOR + 1, dtype=np.int64)
    share = _parsed(params.get("feature_fraction", params["colsample_bytree"]))
    draws = kernel.Draws(generators, _feature_masks(problem, share, n_trees))
    scores = kernel.boost(data.table, problem.commonest, targets, problem.start, settings, draws, ensemble)
    if not np.isfinite(scores).all():  # how a fit diverges is the library's affair
        return None
    probabilities = kernel.class_probabilities if is_multiclass else kernel.probabilities if is_logistic else None
    return Replica(data, ensemble, problem.start, probabilities)


def _settings(kernel: Any, params: Mapping[str, Any], is_logistic: bool, n_rows: int) -> Any:
    def number(wrapper_name: str, native_name: str = "") -> float:
        return _parsed(params.get(native_name, params[wrapper_name]))

    rounds_per_sample = int(number("subsample_freq", "bagging_freq"))
    return kernel.Settings(
        is_logistic,
        max_depth=int(params["max_depth"]) if params["max_depth"] > 0 else n_rows,
        max_leaves=min(int(params["num_leaves"]), n_rows),
        learning_rate=number("learning_rate"),
        min_gain=number("min_split_gain", "min_gain_to_split"),
        min_rows=int(params["min_child_samples"]),
        min_hessian=number("min_child_weight"),
        l1=number("reg_alpha", "lambda_l1"),
        l2=number("reg_lambda", "lambda_l2"),
        subsample=number("subsample", "bagging_fraction") if rounds_per_sample > 0 else 1.0,
        rounds_per_sample=max(rounds_per_sample, 1),
    )


def _parsed(value: Any) -> float:
    """A parameter reaches the library as text, and its parser rounds after every digit."""
    mantissa, _, exponent = f"{value}".partition("e")
    whole, _, decimals = mantissa.partition(".")
    numerator = 0.0
    for digit in decimals:
        numerator = 10 * numerator + int(digit)
    number, power = int(whole) + numerator / 10.0 ** len(decimals), int(exponent or 0)
    return number * 10.0**power if power >= 0 else number / 10.0**-power


def _feature_masks(problem: _Problem, share: float, n_trees: int) -> np.ndarray:
    masks, n_usable = np.zeros((n_trees, len(problem.commonest)), bool), len(problem.usable)
    n_kept, stream = max(int(n_usable * share + 0.5), 1), _congruential(problem.feature_seed)
    if n_kept == n_usable:
        masks[:, problem.usable] = True
        return masks
    _choose(n_usable, n_kept, stream)  # the library draws once while it sets up
    for mask in masks:
        mask[problem.usable[_choose(n_usable, n_kept, stream)]] = True
    return masks


def _congruential(state: int) -> Iterator[int]:
    while True:
        state = (214013 * state + 2531011) % 2**32
        yield state


def _choose(n_items: int, n_chosen: int, stream: Iterator[int]) -> list[int]:
    """Selection sampling for many items, and Floyd's method for few."""
    chosen: set[int] = set()
    if n_chosen > 1 and n_chosen > n_items / math.log2(n_chosen):
        for item in range(n_items):
            if (next(stream) >> 16 & 0x7FFF) / 32768 < (n_chosen - len(chosen)) / (n_items - item):
                chosen.add(item)
    else:
        for last in range(n_items - n_chosen, n_items):
            item = (next(stream) & 0x7FFFFFFF) % (last + 1)
            chosen.add(last if item in chosen else item)
    return list(chosen)
