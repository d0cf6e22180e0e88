"""Prepare the arguments of LightGBM's kernel."""

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from foldwise.compat.lightgbm import read_bins
from foldwise.families.boosting.training import KernelModel, KernelTrainer
from foldwise.families.lightgbm import kernel
from foldwise.families.lightgbm.rule import LightGBMDataset
from foldwise.rules import Blueprint, Decline, Fold

_MIN_CLASS_SHARE = 1e-12  # the library grows no trees for a class of almost no weight


class LightGBMTrainer(KernelTrainer):
    def __init__(self, dataset: LightGBMDataset, fold: Fold, matrices: list[np.ndarray]) -> None:
        labels, weights = dataset.train_set.get_label(), dataset.train_set.get_weight()
        self._labels = np.array(labels, np.float64)
        self._weights = np.ones_like(self._labels) if weights is None else np.array(weights, np.float64)
        if self._weights.min() < 0 or not self._weights.any():
            raise Decline("sample_weight has negative values, or only zeros")
        self._is_binary = dataset.params["objective"] == "binary"
        self._init_scores = _boost_from_score(self._labels, self._weights, dataset.params)
        bins = read_bins(dataset.train_set)
        self._valid_features = np.flatnonzero([len(edges) for edges in bins.edges])
        if not len(self._valid_features):
            raise Decline("no feature can be split")
        super().__init__(fold, [X.astype(np.float64) for X in matrices], bins.edges, "left", bins.most_freq_bin)
        if bins.lose_values(self.data.codes):
            raise Decline("LightGBM bundles sparse features here in a way that drops some of their values")
        self._seeds = dict(re.findall(r"\[(\w+)_seed: (-?\d+)\]", dataset.estimator.booster_.model_to_string()))

    def train(self, blueprint: Blueprint, rounds: int, booster: Any) -> KernelModel:
        config = self._config(blueprint)
        label_weights = np.where(self._labels == 1, _atof(blueprint.get("scale_pos_weight", 1)), 1.0)
        targets = np.column_stack([self._labels, label_weights, self._weights])
        bagging_rands = int(self._seeds["bagging"]) + np.arange(self.n_rows // kernel.BAGGING_RAND_BLOCK + 1)
        rands = np.append(bagging_rands, int(self._seeds["feature_fraction"]))
        boost = partial(kernel.boost, config, targets, self._valid_features, rands)
        return self._run(boost, self._init_scores, rounds, config.num_leaves, config.num_leaves)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return kernel.convert_output(scores)

    def _config(self, blueprint: Blueprint) -> kernel.TreeConfig:
        def number(name: str, alias: str = "") -> float:
            return _atof(blueprint[name if name in blueprint else alias])

        bagging_freq = int(number("bagging_freq", "subsample_freq"))
        return kernel.TreeConfig(
            self._is_binary,
            max_depth=int(blueprint["max_depth"]) if blueprint["max_depth"] > 0 else self.n_rows,
            num_leaves=min(int(blueprint["num_leaves"]), self.n_rows),
            learning_rate=number("learning_rate"),
            min_gain_to_split=number("min_gain_to_split", "min_split_gain"),
            min_data_in_leaf=int(blueprint["min_child_samples"]),
            min_sum_hessian_in_leaf=number("min_child_weight"),
            lambda_l1=number("lambda_l1", "reg_alpha"),
            lambda_l2=number("lambda_l2", "reg_lambda"),
            feature_fraction=number("feature_fraction", "colsample_bytree"),
            bagging_fraction=number("bagging_fraction", "subsample") if bagging_freq > 0 else 1.0,
            bagging_freq=max(bagging_freq, 1),
        )


def _boost_from_score(labels: np.ndarray, weights: np.ndarray, params: Mapping[str, Any]) -> np.ndarray:
    """Each output's score before any tree. Sums are added one by one, as in the library."""
    total = np.cumsum(weights)[-1]
    if params["objective"] == "regression":
        return np.cumsum(labels * weights)[-1:] / total
    shares = np.bincount(labels.astype(np.intp), weights, params.get("num_class", 2)) / total
    if not shares.min() > _MIN_CLASS_SHARE:
        raise Decline("a class has no weight in this fold")
    odds = [shares[1] / (1 - shares[1])] if params["objective"] == "binary" else shares
    return np.array(list(map(math.log, odds)))


def _atof(value: Any) -> float:
    """A parameter reaches the library as text, and `Common::Atof` rounds after every digit."""
    mantissa, _, exponent = f"{value}".partition("e")
    whole, _, decimals = mantissa.partition(".")
    numerator = 0.0
    for digit in decimals:
        numerator = 10 * numerator + int(digit)
    number, power = int(whole) + numerator / 10.0 ** len(decimals), int(exponent or 0)
    return number * 10.0**power if power >= 0 else number / 10.0**-power
