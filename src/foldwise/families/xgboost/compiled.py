"""XGBoost's commonest settings in a kernel, on the library's own bins.

On small data the library spends most of a round on bookkeeping. Every run must reproduce the
library's first rounds, or the library takes over.
"""

import json
from collections.abc import Iterator
from functools import lru_cache, partial
from importlib import import_module
from itertools import chain, count
from typing import Any

import numpy as np
import xgboost

from foldwise.compat.threads import openmp_threads
from foldwise.families.boosting import StagedFit, is_count, kernel_for
from foldwise.families.boosting.binned import BinnedData, Replica, plain_matrices, replicates
from foldwise.families.xgboost.native import BOOSTER_PARAMETERS, Prepared
from foldwise.jit.loading import MODULES
from foldwise.rules.fold import Fold
from foldwise.utils.blueprint import Blueprint

_KERNEL = "boosting_xgboost"
_VERSIONS = ((3, 2),)  # the gain's rounding differs between releases, in ways that a few rounds may not show
_SECONDS_SAVED_PER_TREE = 3e-4
# With more values, the time goes into the histograms, and there the library is as fast.
_MOST_VALUES, _MOST_VALUES_AGAINST_THREADS = 400_000, 100_000
_DEEPEST = 30
_ROUNDS_CHECKED = 2
# With less, rounding residue in an empty bin could pass for a leaf's weight.
_LEAST_CHILD_WEIGHT = 1e-3
_OBJECTIVES: dict[type, tuple[str, ...]] = {
    xgboost.XGBRegressor: ("reg:squarederror",),
    xgboost.XGBClassifier: ("binary:logistic", "multi:softprob"),
}
_HARMLESS = {"objective", "n_estimators", "n_jobs", "verbosity", "eval_metric", "max_bin", "use_label_encoder"}
_HARMLESS |= {"booster", "device", "enable_categorical", "missing", "tree_method", "validate_parameters"}
_FIXED = {
    "colsample_bylevel": "1",
    "colsample_bynode": "1",
    "max_delta_step": "0",
    "max_leaves": "0",
    "grow_policy": "depthwise",
}


def compiled_run(prepared: Prepared, blueprint: Blueprint, rounds: int, fold: Fold) -> StagedFit | None:
    if not _is_common(prepared, blueprint) or fold.fit_params.keys() - {"sample_weight", "verbose"}:
        return None
    n_trees = rounds * prepared.native_params.get("num_class", 1)
    probe = _kernel_matches if n_trees == rounds else _kernel_matches_on_classes
    kernel = kernel_for(_KERNEL, fold, blueprint, _SECONDS_SAVED_PER_TREE * n_trees, probe)
    return _replicate(kernel, prepared, blueprint, rounds, fold) if kernel else None


def _kernel_matches(n_classes: int = 2) -> bool:
    options = {"subsample": 0.8, "colsample_bytree": 0.7, "reg_alpha": 0.01, "min_child_weight": 0.1}
    model = xgboost.XGBClassifier(n_estimators=12, n_jobs=1, **options)
    return replicates(partial(_replicate, import_module(MODULES[_KERNEL])), Prepared.of, model, n_classes)


def _kernel_matches_on_classes() -> bool:
    return _kernel_matches(n_classes=3)


def _replicate(kernel: Any, prepared: Prepared, blueprint: Blueprint, rounds: int, fold: Fold) -> StagedFit | None:
    if (data := _binned(prepared, fold)) is None:
        return None
    sample = prepared.boost(blueprint, min(rounds, _ROUNDS_CHECKED))
    replica = _boost(kernel, data, json.loads(sample.save_config())["learner"], rounds, fold)
    if replica is None:
        return None
    theirs = sample.inplace_predict(data.checked_rows, predict_type="margin", validate_features=False)
    if not replica.reproduces(theirs, min(rounds, _ROUNDS_CHECKED)):
        prepared.memo["data"] = None
        return None
    return replica.run(getattr(prepared.model, "classes_", None))


def is_known_release() -> bool:
    return tuple(map(int, xgboost.__version__.split(".")[:2])) in _VERSIONS


def _is_common(prepared: Prepared, blueprint: Blueprint) -> bool:
    matrix, missing = prepared.matrix, blueprint["missing"]
    set_names = {name for name, value in blueprint.params.items() if value is not None}
    threads = blueprint["n_jobs"] if is_count(blueprint["n_jobs"]) else openmp_threads()
    return (
        is_known_release()
        and prepared.native_params["objective"] in _OBJECTIVES[blueprint.cls]
        and set_names <= {*_HARMLESS, *BOOSTER_PARAMETERS}
        and isinstance(matrix, xgboost.QuantileDMatrix)
        and missing != missing
        and matrix.num_row() * matrix.num_col() <= (_MOST_VALUES if threads == 1 else _MOST_VALUES_AGAINST_THREADS)
    )


def _binned(prepared: Prepared, fold: Fold) -> BinnedData | None:
    if "data" not in prepared.memo:
        prepared.memo["data"] = _bin(prepared.matrix, fold)
    data: BinnedData | None = prepared.memo["data"]
    return data


def _bin(matrix: Any, fold: Fold) -> BinnedData | None:
    matrices, labels, weights = plain_matrices(fold), matrix.get_label(), matrix.get_weight()
    if matrices is None or labels.shape != (matrix.num_row(),):
        return None
    bounds, cuts = matrix.get_quantile_cut()
    # A feature's cuts are a lower bound, then each bin's upper bound, which the bin excludes.
    edges = [own[1:-1] for own in np.split(cuts, bounds[1:-1].astype(np.intp))]
    targets = np.column_stack([labels, weights if len(weights) else np.ones_like(labels)])
    return BinnedData.of([X.astype(np.float32) for X in matrices], edges, "right", [-1] * len(edges), targets)


def _boost(kernel: Any, data: BinnedData, config: dict[str, Any], rounds: int, fold: Fold) -> Replica | None:
    """`config` holds the parameters as the library has parsed them."""
    tree = config["gradient_booster"]["tree_train_param"]
    is_logistic = config["objective"]["name"] == "binary:logistic"
    numbers = ("learning_rate", "min_split_loss", "min_child_weight", "reg_alpha", "reg_lambda", "subsample")
    settings = kernel.Settings(is_logistic, int(tree["max_depth"]), *(float(np.float32(tree[n])) for n in numbers))
    if not (_FIXED.items() <= tree.items() and 0 < settings.max_depth <= _DEEPEST):
        return None
    start, probabilities = _link(kernel, config)
    n_trees = rounds * start.size
    ensemble = data.new_ensemble(n_trees, 2**settings.max_depth, settings.max_depth + 2, fold)
    if ensemble is None or settings.min_child_weight < _LEAST_CHILD_WEIGHT:
        return None
    targets = data.targets.copy()
    if "reg_loss_param" in config["objective"]:
        targets[targets[:, 0] == 1, 1] *= np.float32(config["objective"]["reg_loss_param"]["scale_pos_weight"])
    seed, share = int(config["generic_param"]["seed"]) % 2**32, np.float32(tree["colsample_bytree"])
    draws = kernel.Draws(*_draws(seed, n_trees, len(data.table.codes), share))
    scores = kernel.boost(data.table, targets, start, settings, draws, ensemble)
    if not np.isfinite(scores).all():  # how a fit diverges is the library's affair
        return None
    return Replica(data, ensemble, start, probabilities)


def _link(kernel: Any, config: dict[str, Any]) -> tuple[np.ndarray, Any]:
    """Each output's score before any tree, and what turns scores into probabilities."""
    start = np.array(json.loads(config["learner_model_param"]["base_score"]), np.float32)
    if config["objective"]["name"] == "binary:logistic":
        return np.array([kernel.log_odds(*start)], np.float32), kernel.probabilities
    return start, kernel.class_probabilities if len(start) > 1 else None


@lru_cache(maxsize=32)
def _draws(seed: int, n_trees: int, n_features: int, share: np.float32) -> tuple[np.ndarray, np.ndarray]:
    """Each tree's seed for its rows, and its features. The first number seeds the features' own generator."""
    numbers = np.random.RandomState(seed).randint(2**32, size=n_trees + 1, dtype=np.int64)
    if share == 1:
        return numbers[1:], np.tile(np.arange(n_features, dtype=np.int64), (n_trees, 1))
    generator, n_kept = np.random.RandomState(numbers[0]), max(1, int(share * np.float32(n_features)))
    stream = chain.from_iterable(generator.randint(2**32, size=1024, dtype=np.int64).tolist() for _ in count())
    _shuffled(n_features, stream)  # the library draws once while it sets up
    return numbers[1:], np.array([sorted(_shuffled(n_features, stream)[:n_kept]) for _ in range(n_trees)], np.int64)


def _shuffled(n_items: int, stream: Iterator[int]) -> list[int]:
    """The GNU C++ library's shuffle, which places two items with each draw."""
    places = [0] if n_items % 2 else [0, _below(2, stream)]
    for item in range(len(places), n_items, 2):
        places += divmod(_below((item + 1) * (item + 2), stream), item + 2)
    items = list(range(n_items))
    for item, place in enumerate(places):
        items[item], items[place] = items[place], items[item]
    return items


def _below(limit: int, stream: Iterator[int]) -> int:
    """Lemire's unbiased draw from 32-bit numbers."""
    products = (number * limit for number in stream)
    return next(product for product in products if product % 2**32 >= 2**32 % limit) >> 32
