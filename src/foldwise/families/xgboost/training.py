"""Prepare the arguments of XGBoost's kernel. Column sampling follows src/common/random.{h,cc} of 3.2 and 3.4."""

import json
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from foldwise.compat import xgboost as compat
from foldwise.families.boosting.training import KernelModel, KernelTrainer
from foldwise.families.xgboost import kernel
from foldwise.rules import Blueprint, Decline, Fold

_BINS_IN_ANY_CACHE = 50_000  # of 16 bytes each. The library counts on 0.8 MiB where it cannot ask the processor


class XGBoostTrainer(KernelTrainer):
    def __init__(self, matrix: Any, fold: Fold, matrices: list[Any]) -> None:
        self._labels, weights = matrix.get_label(), matrix.get_weight()
        if self._labels.shape != (matrix.num_row(),):
            raise Decline("y has several columns")
        self._weights = weights if len(weights) else np.ones_like(self._labels)
        cut_ptrs, cut_values = matrix.get_quantile_cut()
        if compat.SUMS_LARGE_HISTOGRAMS_IN_BLOCKS and len(cut_values) > _BINS_IN_ANY_CACHE:
            raise Decline(f"with more than {_BINS_IN_ANY_CACHE:,} bins, XGBoost's sums depend on the processor")
        # A feature's cuts are a lower bound, then each bin's upper bound, which the bin excludes.
        edges = np.split(cut_values, cut_ptrs[1:-1].astype(np.intp))
        X, *queries = map(_with_nan, matrices)
        X = X.clip([own[0] for own in edges], [np.nextafter(own[-1], -np.inf) for own in edges])  # as `SearchBin` does
        super().__init__(fold, [X, *queries], edges, "right", [-1] * len(edges))

    def train(self, blueprint: Blueprint, rounds: int, booster: Any) -> KernelModel:
        config = json.loads(booster.save_config())["learner"]  # the parameters as the library has parsed them
        tree, objective = config["gradient_booster"]["tree_train_param"], config["objective"]
        param = kernel.TrainParam(
            compat.GAIN_GIVEN_WEIGHT,
            compat.ZEROES_LIGHT_ROOT,
            objective["name"] == "binary:logistic",
            int(tree["max_depth"]),
            *(float(np.float32(tree[name])) for name in kernel.TrainParam._fields[4:]),
        )
        base_scores = np.array(json.loads(config["learner_model_param"]["base_score"]), np.float32)
        if param.is_logistic:
            base_scores[0] = kernel.prob_to_margin(base_scores[0])
        weights = self._weights.copy()
        if "reg_loss_param" in objective:
            weights[self._labels == 1] *= np.float32(objective["reg_loss_param"]["scale_pos_weight"])
        seed, n_trees = int(config["generic_param"]["seed"]) % 2**32, rounds * len(base_scores)
        colsample = np.float32(tree["colsample_bytree"])
        row_seeds, features = _draws(seed, n_trees, param.subsample < 1, self.n_features, colsample)
        features = np.resize(features, (n_trees, features.shape[1]))
        boost = partial(kernel.boost, param, np.column_stack([self._labels, weights]), row_seeds, features)
        return self._run(boost, base_scores, rounds, 2**param.max_depth, param.max_depth + 2)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return kernel.pred_transform(scores)


def _with_nan(X: Any) -> np.ndarray:
    """In single precision. To XGBoost, what a sparse matrix does not store is missing, and not zero."""
    if not issparse(X):
        return X.astype(np.float32)
    dense, entries = np.full(X.shape, np.nan, np.float32, order="F"), X.tocoo()
    dense[entries.row, entries.col] = entries.data
    return dense


@lru_cache(maxsize=32)
def _draws(
    seed: int, n_trees: int, samples_rows: bool, n_features: int, colsample: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """Each tree's seed for its rows, and its features."""
    generator, n_kept = np.random.RandomState(seed), max(1, int(colsample * np.float32(n_features)))
    numbers = generator.randint(2**32, size=2 * n_trees, dtype=np.int64)
    if compat.SEEDS_EACH_COLUMN_SAMPLE:
        row_seeds, column_seeds = (numbers[::2], numbers[1::2]) if samples_rows and colsample < 1 else [numbers] * 2
    else:
        row_seeds, column_seeds = numbers[1:], numbers[:1]
    if colsample == 1:
        return row_seeds[:n_trees].copy(), np.arange(n_features, dtype=np.int64)[np.newaxis]  # one row for all trees
    if compat.SEEDS_EACH_COLUMN_SAMPLE:
        orders = [_shuffled(n_features, _mt19937(generator, own)) for own in column_seeds[:n_trees]]
    else:
        stream = _mt19937(generator, column_seeds[0])
        _, *orders = (_shuffled(n_features, stream) for _ in range(n_trees + 1))  # it draws once while it sets up
    return row_seeds[:n_trees].copy(), np.array([sorted(order[:n_kept]) for order in orders], np.int64)


def _mt19937(generator: np.random.RandomState, seed: int) -> Iterator[int]:
    """The numbers of `std::mt19937(seed)`. Seeding `generator` again is far quicker than making a new one."""
    generator.seed(seed)
    while True:
        yield from generator.randint(2**32, size=128, dtype=np.int64).tolist()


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
