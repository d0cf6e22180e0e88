"""Prepare the arguments of XGBoost's kernel. Column sampling follows src/common/random.h of XGBoost 3.2."""

import json
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain, count
from typing import Any

import numpy as np

from foldwise.families.boosting.training import KernelModel, KernelTrainer
from foldwise.families.xgboost import kernel
from foldwise.rules import Blueprint, Decline, Fold


class XGBoostTrainer(KernelTrainer):
    def __init__(self, matrix: Any, fold: Fold, matrices: list[np.ndarray]) -> None:
        self._labels, weights = matrix.get_label(), matrix.get_weight()
        if self._labels.shape != (matrix.num_row(),):
            raise Decline("y has several columns")
        self._weights = weights if len(weights) else np.ones_like(self._labels)
        cut_ptrs, cut_values = matrix.get_quantile_cut()
        # A feature's cuts are a lower bound, then each bin's upper bound, which the bin excludes.
        edges = [own[1:-1] for own in np.split(cut_values, cut_ptrs[1:-1].astype(np.intp))]
        super().__init__(fold, [X.astype(np.float32) for X in matrices], edges, "right", [-1] * len(edges))

    def train(self, blueprint: Blueprint, rounds: int, booster: Any) -> KernelModel:
        config = json.loads(booster.save_config())["learner"]  # the parameters as the library has parsed them
        tree, objective = config["gradient_booster"]["tree_train_param"], config["objective"]
        numbers = (float(np.float32(tree[name])) for name in kernel.TrainParam._fields[2:])
        param = kernel.TrainParam(objective["name"] == "binary:logistic", int(tree["max_depth"]), *numbers)
        base_scores = np.array(json.loads(config["learner_model_param"]["base_score"]), np.float32)
        if param.is_logistic:
            base_scores[0] = kernel.prob_to_margin(base_scores[0])
        weights = self._weights.copy()
        if "reg_loss_param" in objective:
            weights[self._labels == 1] *= np.float32(objective["reg_loss_param"]["scale_pos_weight"])
        seed, n_trees = int(config["generic_param"]["seed"]) % 2**32, rounds * len(base_scores)
        row_seeds, features = _draws(seed, n_trees, self.n_features, np.float32(tree["colsample_bytree"]))
        features = np.resize(features, (n_trees, features.shape[1]))
        boost = partial(kernel.boost, param, np.column_stack([self._labels, weights]), row_seeds, features)
        return self._run(boost, base_scores, rounds, 2**param.max_depth, param.max_depth + 2)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return kernel.pred_transform(scores)


@lru_cache(maxsize=32)
def _draws(seed: int, n_trees: int, n_features: int, colsample: np.float32) -> tuple[np.ndarray, np.ndarray]:
    """Each tree's seed for its rows, and its features. The first number seeds the features' own generator."""
    numbers = np.random.RandomState(seed).randint(2**32, size=n_trees + 1, dtype=np.int64)
    if colsample == 1:
        return numbers[1:], np.arange(n_features, dtype=np.int64)[np.newaxis]  # one row for all trees
    generator, n_kept = np.random.RandomState(numbers[0]), max(1, int(colsample * np.float32(n_features)))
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
