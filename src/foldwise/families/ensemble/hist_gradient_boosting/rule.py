"""HistGradientBoostingClassifier and HistGradientBoostingRegressor."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from foldwise.compat.ensemble import fit_histogram_booster, histogram_stages, histogram_trees
from foldwise.compat.releases import Releases
from foldwise.families.boosting import FoldCache, StagedFit, with_arrays
from foldwise.families.ensemble.common import EnsembleRule, staged_by_scores
from foldwise.families.ensemble.hist_gradient_boosting.grower import KERNEL_MODULE, CompiledGrower
from foldwise.families.ensemble.hist_gradient_boosting.self_check import kernel_matches
from foldwise.families.ensemble.self_check import matches_shorter_fit
from foldwise.families.self_checks import small_fold
from foldwise.families.validation import at_defaults
from foldwise.rules import Blueprint, Decline, Fold, Needs
from foldwise.rules.shortcuts import Shortcut

_AFTER_BINNING = (
    *("learning_rate", "max_iter", "n_iter_no_change", "tol", "quantile", "l2_regularization"),
    *("max_leaf_nodes", "max_depth", "min_samples_leaf", "max_features", "monotonic_cst", "interaction_cst"),
)
_SECONDS_SAVED_PER_TREE = 1e-3
_MAX_VALUES_AGAINST_THREADS = 200_000  # past this, scikit-learn's threads can outrun the kernel, which has one
_MAX_ROWS = 2**24  # scikit-learn counts the rows of a root in single precision


def _self_check() -> bool:
    model = HistGradientBoostingClassifier(max_iter=1, min_samples_leaf=3)
    return matches_shorter_fit(_fit_staged, model, small_fold(n_classes=2), "max_iter")


SHARED_BINS = Shortcut("histogram boosting on shared bins", _self_check)
# scikit-learn 1.10 adds up histograms, and scans missing values, in another order.
KERNEL = Shortcut(
    "the histogram boosting kernel", kernel_matches, releases=(Releases("sklearn", ("1.9",)),), kernel=KERNEL_MODULE
)


class HistGradientBoostingRule(EnsembleRule):
    estimators = (HistGradientBoostingClassifier, HistGradientBoostingRegressor)
    shares = "one fit for all max_iter and for limits never reached; bins across candidates"
    rounds = "max_iter"
    free = ("max_iter",)
    limits = ("max_depth", "max_leaf_nodes")
    fit_params = ("sample_weight", "X_val", "y_val", "sample_weight_val")
    shortcuts = (SHARED_BINS, KERNEL)

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        unused = ["warm_start"]
        if blueprint["early_stopping"] is False:
            unused += ["tol", "validation_fraction", "n_iter_no_change"]
        if "quantile" in blueprint and blueprint["loss"] != "quantile":
            unused.append("quantile")
        changes = at_defaults(blueprint, unused)
        depth, leaves = blueprint["max_depth"], blueprint["max_leaf_nodes"]
        if depth and leaves and depth >= leaves:
            changes["max_depth"] = None
        elif depth and leaves and depth < int(leaves).bit_length():
            changes["max_leaf_nodes"] = None
        return changes

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        fold.workspace.require(SHARED_BINS)
        has_categories = not isinstance(blueprint["categorical_features"], str | None)
        if not (has_categories or blueprint["monotonic_cst"] is not None or "X_val" in fold.fit_params):
            fold = with_arrays(fold)  # nothing refers to a column by its name
        return _fit_staged(blueprint, fold, partial(_compiled_grower, blueprint, fold))


class _BinnedRowsCache(FoldCache[Any]):
    pass


def _fit_staged(blueprint: Blueprint, fold: Fold, new_grower: Callable[[Any], Any] = lambda _: None) -> StagedFit:
    model = blueprint.build()
    keep_bins = partial(_BinnedRowsCache.get, fold, blueprint.key_without(*_AFTER_BINNING), bytes_per_value=1)
    fit_histogram_booster(model, fold.fit_arguments(), keep_bins, new_grower)
    return staged_by_scores(model, fold, histogram_stages, partial(_tree_sizes, model))


def _compiled_grower(blueprint: Blueprint, fold: Fold, arguments: Mapping[str, Any]) -> CompiledGrower | None:
    """For TreeGrower's `arguments`, where it applies and is the faster one."""
    binned, unsupported = arguments["X_binned"], (blueprint["monotonic_cst"], blueprint["interaction_cst"])
    try:
        if blueprint["verbose"] or blueprint["max_features"] < 1 or any(each is not None for each in unsupported):
            raise Decline("it does not cover monotonic_cst, interaction_cst, max_features or verbose")
        if arguments["is_categorical"] is not None:
            raise Decline("it does not cover categorical features")
        if len(binned) > _MAX_ROWS or (arguments["n_threads"] > 1 and binned.size > _MAX_VALUES_AGAINST_THREADS):
            raise Decline("the table is so large that scikit-learn's own code may be faster")
        fold.workspace.require(KERNEL, seconds_saved=_SECONDS_SAVED_PER_TREE * blueprint["max_iter"], key=blueprint.key)
        return CompiledGrower(arguments, fold.workspace.account)
    except Decline as decline:
        fold.workspace.skip(KERNEL, decline)
        return None


def _tree_sizes(model: Any, rounds: int) -> dict[str, float]:
    trees = histogram_trees(model, rounds)
    return {
        "max_depth": max(tree.get_max_depth() for tree in trees),
        "max_leaf_nodes": max(tree.get_n_leaf_nodes() for tree in trees),
    }
