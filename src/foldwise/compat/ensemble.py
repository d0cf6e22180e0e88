"""The joints at which scikit-learn's boosters and baggers can be taken apart.

A model is always fitted by its own `fit`, so validation, subsampling and early stopping stay the library's.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn._loss import HalfBinomialLoss, HalfMultinomialLoss
from sklearn.ensemble._bagging import _generate_bagging_indices
from sklearn.ensemble._gb import _update_terminal_regions
from sklearn.ensemble._gradient_boosting import _random_sample_mask, predict_stages
from sklearn.ensemble._hist_gradient_boosting._gradient_boosting import _update_raw_predictions
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.grower import TreeGrower
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.tree._tree import NODE_DTYPE
from sklearn.utils.validation import validate_data

from foldwise.compat.rebinding import rebound
from foldwise.compat.releases import SINCE_1_10
from foldwise.compat.threads import openmp_threads
from foldwise.compat.tree import empty_tree

TREE_NODE = NODE_DTYPE
SEED_LIMIT = 2**31 - 1
"""A tree's splitter, and an ensemble for each member, draws one seed below this."""

_NO_CATEGORIES = np.zeros((0, 8), dtype=np.uint32)
_PREDICTOR_FIELDS = [
    "value",
    "feature_idx",
    "num_threshold",
    "bin_threshold",
    "missing_go_to_left",
    "left",
    "right",
    "depth",
    "is_leaf",
]


Stages = tuple[np.ndarray, Callable[[np.ndarray, slice], None]]
"""A booster's raw scores on some rows before any round, and a function that adds a slice of the rounds."""


def gradient_stages(model: Any, X: Any) -> Stages:
    X = validate_data(model, X, dtype=np.float32, order="C", accept_sparse="csr", reset=False)

    def add(total: np.ndarray, rounds: slice) -> None:
        if len(stages := model.estimators_[rounds]):
            predict_stages(stages, X, model.learning_rate, total)

    return model._raw_predict_init(X), add


def assemble_tree(n_features: int, nodes: np.ndarray, values: np.ndarray, depth: int) -> Any:
    """A single-output `tree_` that holds copies of the arrays."""
    tree = empty_tree(n_features, np.array(values.shape[2:], dtype=np.intp))
    tree.__setstate__({"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values})
    return tree


class _StageTree:
    """What gradient boosting uses of a DecisionTreeRegressor."""

    def __init__(self, build: Callable[..., Any], random_state: np.random.RandomState, **_: Any) -> None:
        self._build = build
        self._seed = random_state.randint(0, SEED_LIMIT)

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray, check_input: bool) -> None:
        self.tree_ = self._build(X, y, sample_weight, self._seed)

    def _validate_X_predict(self, X: Any, check_input: bool) -> Any:
        return checked_indices(X)  # the booster has checked all else


def checked_indices(X: Any) -> Any:
    if sparse.issparse(X) and not X.indices.dtype == X.indptr.dtype == np.intc:
        raise ValueError("Trees take only sparse matrices with 32-bit indices.")
    return X


def fit_gradient_booster(
    model: Any,
    data: tuple[Any, Any, Mapping[str, Any]],
    build: Callable[..., Any],
    newton_steps: Callable[..., None] | None,
) -> None:
    """Fit with trees from `build(X, y, weights, seed)`, and with `newton_steps` for the leaves of log loss."""
    X, y, fit_params = data
    # From 1.10 on the library's own steps are quick, and are summed in another order.
    update = partial(_update_leaves, newton_steps) if newton_steps and not SINCE_1_10 else _update_terminal_regions
    stage = rebound(
        type(model)._fit_stage, DecisionTreeRegressor=partial(_StageTree, build), _update_terminal_regions=update
    )
    methods = {"_fit_stage": partial(stage, model)}
    # Some weights make the losses fail, and the fit with them.
    if model.n_iter_no_change is None and not model.verbose and "sample_weight" not in fit_params:
        methods["_fit_stages"] = partial(_fit_stages_unscored, model)
    with _exchanged(model, **methods):
        model.fit(X, y, **fit_params)


def _fit_stages_unscored(model: Any, X: Any, y: Any, raw_scores: Any, weights: Any, random: Any, *_: Any) -> int:
    """The rounds, without the training losses that only early stopping and the user would look at."""
    formats = (sparse.csc_array(X), sparse.csr_array(X)) if sparse.issparse(X) else ()
    in_bag, bag_size = np.ones(len(y), bool), max(1, int(model.subsample * len(y)))
    for stage in range(model.n_estimators):
        if model.subsample < 1:
            in_bag = _random_sample_mask(len(y), bag_size, random)
        model._fit_stage(stage, X, y, raw_scores, weights, in_bag, random, *formats)
    return int(model.n_estimators)


def _update_leaves(newton_steps: Callable[..., None], *arguments: Any, learning_rate: float, k: int) -> None:
    loss, tree, X, y, slopes, raw_scores, weights, in_bag = arguments
    if type(loss) not in (HalfBinomialLoss, HalfMultinomialLoss) or weights.dtype != np.float64:
        _update_terminal_regions(*arguments, learning_rate=learning_rate, k=k)
        return
    leaves, steps, probabilities = tree.apply(X), tree.value.ravel(), y - slopes
    terms = np.array([weights, slopes, probabilities * (1 - probabilities)])
    factor = (loss.n_classes - 1) / loss.n_classes if loss.is_multiclass else 1.0
    newton_steps(leaves, in_bag, terms, factor, steps)
    raw_scores[:, k] += learning_rate * steps.take(leaves)


def fit_with_members(model: Any, data: tuple[Any, Any, Mapping[str, Any]], make_member: Callable[[int], Any]) -> None:
    """Fit AdaBoost with members from `make_member(seed)` in place of seeded clones of its estimator."""
    X, y, fit_params = data

    def add_member(random_state: np.random.RandomState) -> Any:
        model.estimators_.append(make_member(random_state.randint(SEED_LIMIT)))
        return model.estimators_[-1]

    with _exchanged(model, _make_estimator=add_member):
        model.fit(X, y, **fit_params)


def histogram_stages(model: Any, X: Any) -> Stages:
    X = np.require(model._preprocess_X(X, reset=False), requirements=["C", "W"])  # one layout to compile for
    start = np.zeros((len(X), model.n_trees_per_iteration_), order="F")
    start += model._baseline_prediction

    def add(total: np.ndarray, rounds: slice) -> None:
        model._predict_iterations(X, model._predictors[rounds], total, False, openmp_threads())

    return start, add


def respond_from_scores(model: Any, scores: np.ndarray, method: str, X: Any) -> Any:
    """What `model.method(X)` gives if its trees add up to `scores`."""
    with _exchanged(model, _raw_predict=lambda _: scores):
        return getattr(model, method)(X)


def histogram_trees(model: Any, rounds: int) -> list[Any]:
    return [tree for trees in model._predictors[:rounds] for tree in trees]


def fit_histogram_booster(
    model: Any, data: tuple[Any, Any, Mapping[str, Any]], keep_bins: Callable[..., Any], grower: Any
) -> None:
    """Fit on the bins that `keep_bins(make)` hands out.

    Unless it is None, `grower(TreeGrower, **arguments)` is called in place of `TreeGrower(**arguments)`.
    """
    X, y, fit_params = data
    bin_data = model._bin_data

    def shared_bins(X: np.ndarray, weights: Any, is_training_data: bool) -> Any:
        if not is_training_data:
            return bin_data(X, weights, False)
        binned, model._bin_mapper = keep_bins(lambda: (bin_data(X, weights, True), model._bin_mapper))
        return binned

    fit = type(model).fit
    if grower is not None:
        fit = rebound(fit, TreeGrower=partial(grower, TreeGrower), _update_raw_predictions=_add_tree)
    with _exchanged(model, _bin_data=shared_bins):
        fit(model, X, y, **fit_params)


def _add_tree(raw_scores: np.ndarray, tree: Any, n_threads: int) -> None:
    if isinstance(tree, TreeGrower):
        _update_raw_predictions(raw_scores, tree, n_threads)
    else:
        tree.add_to(raw_scores)


def histogram_predictor(nodes: np.ndarray) -> Any:
    """scikit-learn's predictor for a tree without categorical splits, from records with its field names."""
    records = np.zeros(len(nodes), dtype=PREDICTOR_RECORD_DTYPE)
    records[_PREDICTOR_FIELDS] = nodes[_PREDICTOR_FIELDS]
    return TreePredictor(records, _NO_CATEGORIES, _NO_CATEGORIES)


def bag_size(model: Any) -> int:
    """How many rows a fitted Bagging model draws for each member."""
    return int(model._max_samples)


def draw_bag(model: Any, generator: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """The columns and the rows that a fitted Bagging model would draw for a member."""
    sizes = model.n_features_in_, model._n_samples, model._max_features, model._max_samples
    return _generate_bagging_indices(generator, model.bootstrap_features, model.bootstrap, *sizes, model._sample_weight)


def first_members(model: Any, members: list[Any], count: int) -> Any:
    """An AdaBoost or Bagging model as it would be with `n_estimators=count`, made of `members`."""
    shorter = copy.copy(model)
    shorter.n_estimators, shorter.estimators_ = count, members[:count]
    for name in vars(model).keys() & {"estimator_weights_", "estimators_features_"}:
        setattr(shorter, name, getattr(model, name)[:count])
    return shorter


@contextmanager
def _exchanged(model: Any, **methods: Any) -> Iterator[None]:
    """Shadow methods on one instance. They refer back to it, so leaving them would delay freeing it."""
    vars(model).update(methods)
    try:
        yield
    finally:
        for name in methods:
            del vars(model)[name]
