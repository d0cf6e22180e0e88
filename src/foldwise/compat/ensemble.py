"""The private parts of scikit-learn's boosters and baggers.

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
from sklearn.utils.validation import validate_data

from foldwise.compat.rebinding import rebound
from foldwise.compat.releases import SINCE_1_7, SINCE_1_8, SINCE_1_9, SINCE_1_10
from foldwise.compat.threads import openmp_threads

SEED_LIMIT = 2**31 - 1
"""A tree's splitter, and an ensemble for each member, draws one seed below this."""

GRADIENT_CRITERIA = ("squared_error",) if SINCE_1_9 else ("squared_error", "friedman_mse")
BAGGING_DRAWS_BY_WEIGHT = SINCE_1_8
"""Before, all rows were as likely to be drawn, and the members got their weights."""
ROOT_SUMS_HISTOGRAM = SINCE_1_7
"""A histogram booster's root adds up the first feature's bins. Before, it added up the rows."""
INTERLEAVES_HISTOGRAMS = SINCE_1_10
"""Every other row goes into a second histogram, which is then added to the first."""
SCANS_MISSING_FIRST = SINCE_1_10
"""Splits that send missing values left are scanned from those values up. Before, from the last bin down."""

_NO_CATEGORIES = np.zeros((0, 8), dtype=np.uint32)

FitArguments = tuple[Any, Any, Mapping[str, Any]]
Build = Callable[[np.ndarray, np.ndarray | None, int], Any]
"""Builds a `tree_` from targets, weights and the splitter's seed."""
Stages = tuple[np.ndarray, Callable[[np.ndarray, slice], None]]
"""A booster's raw scores on some rows before any round, and a function that adds a slice of the rounds."""


def gradient_criterion(params: Mapping[str, Any]) -> str:
    """What a gradient booster's trees split by. From 1.9 on, its `criterion` has no effect."""
    return "squared_error" if SINCE_1_9 else params["criterion"]


def gradient_stages(model: Any, X: Any) -> Stages:
    X = validate_data(model, X, dtype=np.float32, order="C", accept_sparse="csr", reset=False)

    def add(total: np.ndarray, rounds: slice) -> None:
        if len(stages := model.estimators_[rounds]):
            predict_stages(stages, X, model.learning_rate, total)

    return model._raw_predict_init(X), add


class _StageTree:
    """What gradient boosting uses of a DecisionTreeRegressor."""

    def __init__(self, builder: Callable[[Any], Build], random_state: np.random.RandomState, **_: Any) -> None:
        self._builder, self._seed = builder, random_state.randint(0, SEED_LIMIT)

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray, check_input: bool) -> None:
        self.tree_ = self._builder(X)(y, sample_weight, self._seed)

    def _validate_X_predict(self, X: Any, check_input: bool) -> Any:
        return checked_indices(X)  # the booster has checked all else


def checked_indices(X: Any) -> Any:
    if sparse.issparse(X) and not X.indices.dtype == X.indptr.dtype == np.intc:
        raise ValueError("Trees take only sparse matrices with 32-bit indices.")
    return X


def fit_gradient_booster(
    model: Any, data: FitArguments, new_builder: Callable[[Any], Build], newton_steps: Callable[..., None] | None
) -> None:
    """Fit with `newton_steps` for the leaves of log loss. `new_builder` gets the validated rows that trees see."""
    X, y, fit_params = data
    # From 1.10 on the library's own steps are quick, and are summed in another order.
    update = partial(_update_leaves, newton_steps) if newton_steps and not SINCE_1_10 else _update_terminal_regions
    tree = partial(_StageTree, _once(new_builder))
    stage = rebound(type(model)._fit_stage, DecisionTreeRegressor=tree, _update_terminal_regions=update)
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
    loss, tree, X, y, neg_gradient, raw_scores, weights, in_bag = arguments
    if type(loss) not in (HalfBinomialLoss, HalfMultinomialLoss) or weights.dtype != np.float64:
        _update_terminal_regions(*arguments, learning_rate=learning_rate, k=k)
        return
    leaves, values, proba = tree.apply(X), tree.value.ravel(), y - neg_gradient
    terms = np.array([weights, neg_gradient * weights, proba * (1 - proba) * weights])
    factor = (loss.n_classes - 1) / loss.n_classes if loss.is_multiclass else 1.0
    newton_steps(leaves, in_bag, terms, factor, values)
    raw_scores[:, k] += learning_rate * values.take(leaves)


def fit_with_members(model: Any, data: FitArguments, make_member: Callable[[int], Any]) -> None:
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
    model: Any, data: FitArguments, keep_bins: Callable[..., Any], new_grower: Callable[[Mapping[str, Any]], Any]
) -> None:
    """Fit on the bins that `keep_bins(make)` hands out.

    `new_grower` gets the first tree's TreeGrower arguments. It gives None, or what to call in place of TreeGrower.
    """
    X, y, fit_params = data
    bin_data, grower = model._bin_data, _once(lambda arguments: new_grower(arguments) or TreeGrower)

    def shared_bins(*rows: Any, is_training_data: bool) -> Any:  # X, and from 1.9 on the weights
        if not is_training_data:
            return bin_data(*rows, False)
        binned, model._bin_mapper = keep_bins(lambda: (bin_data(*rows, True), model._bin_mapper))
        return binned

    def new_tree(**arguments: Any) -> Any:
        return grower(arguments)(**arguments)

    fit = rebound(type(model).fit, TreeGrower=new_tree, _update_raw_predictions=_add_tree)
    with _exchanged(model, _bin_data=shared_bins):
        fit(model, X, y, **fit_params)


def _add_tree(raw_scores: np.ndarray, grower: Any, n_threads: int) -> None:
    if isinstance(grower, TreeGrower):
        _update_raw_predictions(raw_scores, grower, n_threads)
    else:
        grower.update_raw_predictions(raw_scores)


def histogram_predictor(nodes: np.ndarray, fields: list[str]) -> Any:
    """scikit-learn's predictor for a tree without categorical splits, from these fields of the records."""
    records = np.zeros(len(nodes), dtype=PREDICTOR_RECORD_DTYPE)
    records[fields] = nodes[fields]
    return TreePredictor(records, _NO_CATEGORIES, _NO_CATEGORIES)


def draw_bag(model: Any, generator: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """The columns and the rows that a fitted Bagging model would draw for a member."""
    sizes = model.n_features_in_, model._n_samples, model._max_features, model._max_samples
    weights = [model._sample_weight] if BAGGING_DRAWS_BY_WEIGHT else []
    return _generate_bagging_indices(generator, model.bootstrap_features, model.bootstrap, *sizes, *weights)


def first_members(model: Any, members: list[Any], count: int) -> Any:
    """An AdaBoost or Bagging model as it would be with `n_estimators=count`, made of `members`."""
    shorter = copy.copy(model)
    shorter.n_estimators, shorter.estimators_ = count, members[:count]
    for name in vars(model).keys() & {"estimator_weights_", "estimators_features_"}:
        setattr(shorter, name, getattr(model, name)[:count])
    return shorter


def _once(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Gives the result of the first call again, whatever the later arguments."""
    results: list[Any] = []

    def first_result(argument: Any) -> Any:
        if not results:
            results.append(function(argument))
        return results[0]

    return first_result


@contextmanager
def _exchanged(model: Any, **methods: Any) -> Iterator[None]:
    """Shadow methods on one instance. They refer back to it, so leaving them would delay freeing it."""
    vars(model).update(methods)
    try:
        yield
    finally:
        for name in methods:
            del vars(model)[name]
