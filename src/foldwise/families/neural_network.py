"""Multi-layer perceptrons: one training run serves every `max_iter`. A warm start could not: it resets the optimizer.

The epochs of the Adam and SGD solvers run one at a time, with the estimator's arithmetic and random draws. They follow
`_fit_stochastic` in sklearn/neural_network/_multilayer_perceptron.py, releases 1.6 to 1.10.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from operator import add, attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils import gen_batches

from foldwise.compat.estimators import warn_as
from foldwise.compat.neural_network import (
    AVERAGES_EACH_OUTPUT,
    activation,
    begin_fit,
    decode_labels,
    derivative,
    new_optimizer,
    validation_score,
)
from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.families.common import NumpyRule, at_defaults, fit_until_converged, require_silence
from foldwise.families.self_checks import are_identical, small_fold
from foldwise.rules import Blueprint, Decline, Fit, Fold, Needs
from foldwise.rules.shortcuts import Shortcut

_ALIGNMENT = 16  # items; some BLAS kernels sum in another order when an array starts off a boundary

_AUTO_BATCH_SIZE = 200
_OUTPUTS_AT_ONCE = 2**16

_ADAM_ONLY = ("beta_1", "beta_2", "epsilon")
_SGD_ONLY = ("learning_rate", "momentum", "nesterovs_momentum", "power_t")
_EPOCHS_ONLY = ("learning_rate_init", "batch_size", "shuffle", "early_stopping", "n_iter_no_change")
_UNREAD = {
    "adam": (*_SGD_ONLY, "max_fun"),
    "sgd": (*_ADAM_ONLY, "max_fun"),
    "lbfgs": (*_ADAM_ONLY, *_SGD_ONLY, *_EPOCHS_ONLY, "validation_fraction"),
}


class Network:
    """A model's weights in one flat array, so that one optimizer step serves all layers. `gradient` is alike."""

    def __init__(self, model: Any, gradient_dtype: Any) -> None:
        self._model = model
        initial = [*model.coefs_, *model.intercepts_]
        self._shapes = [array.shape for array in initial]
        self._starts = [0, *accumulate(array.size + -array.size % _ALIGNMENT for array in initial)]
        self.weights = np.zeros(self._starts[-1], initial[0].dtype)
        self.gradient = np.zeros(self._starts[-1], gradient_dtype)
        coefs, intercepts = self._unpack(self.weights)
        for view, values in zip([*coefs, *intercepts], initial, strict=True):
            view[...] = values
        self._layers = list(zip(coefs, intercepts, strict=True))
        self._layer_gradients = list(zip(*self._unpack(self.gradient), strict=True))
        self._flat_coefs = [coef.ravel() for coef in coefs]
        self._functions = [activation(model.activation)] * (len(coefs) - 1) + [activation(model.out_activation_)]
        self._derivative = _relu_derivative if model.activation == "relu" else derivative(model.activation)

    def _unpack(self, flat: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        views = [
            flat[start : start + np.prod(shape)].reshape(shape)
            for start, shape in zip(self._starts, self._shapes, strict=False)
        ]
        return views[: len(views) // 2], views[len(views) // 2 :]

    def set_model_weights(self, weights: np.ndarray) -> None:
        """Make the model predict with these weights."""
        self._model.coefs_, self._model.intercepts_ = self._unpack(weights)

    def forward(self, X: Any) -> list[Any]:
        """The input, and each layer's output."""
        activations = [X]
        for (coef, intercept), activate in zip(self._layers, self._functions, strict=True):
            output = activations[-1] @ coef
            output += intercept
            activate(output)
            activations.append(output)
        return activations

    def backward(self, activations: Sequence[Any], deltas: np.ndarray, sw_sum: Any) -> None:
        """Fill `gradient`, given the weighted deltas of the output layer."""
        for depth in reversed(range(len(self._layers))):
            coef, (coef_gradient, intercept_gradient) = self._layers[depth][0], self._layer_gradients[depth]
            np.add(activations[depth].T @ deltas, self._model.alpha * coef, out=coef_gradient)
            np.add.reduce(deltas, out=intercept_gradient)
            if depth:
                # With one output nothing is summed, so the quicker product rounds alike.
                deltas = np.dot(deltas, coef.T) if coef.shape[1] == 1 else deltas @ coef.T
                self._derivative(activations[depth], deltas)
        self.gradient /= sw_sum

    def penalty(self, sw_sum: Any) -> Any:
        """The L2 term of a batch's loss."""
        squares = 0
        for coef in self._flat_coefs:
            squares += coef.dot(coef)
        return 0.5 * self._model.alpha * squares / sw_sum


def _relu_derivative(activated: np.ndarray, deltas: np.ndarray) -> None:
    deltas *= activated != 0  # several times quicker than assigning through a mask


def loss_terms(out_activation: str, y: np.ndarray, outputs: np.ndarray) -> list[np.ndarray]:
    """The terms of the training loss, for each row and output. A logistic output has two."""
    if out_activation == "identity":
        return [(y - outputs) ** 2]
    if out_activation == "exp":
        return [xlogy(y, y / outputs) - y + outputs]
    eps = np.finfo(outputs.dtype).eps
    probabilities = outputs.clip(eps, 1 - eps)
    terms = [-xlogy(y, probabilities)]
    return terms if out_activation == "softmax" else [*terms, -xlogy(1 - y, 1 - probabilities)]


def batch_loss(out_activation: str, terms: list[np.ndarray], row_weights: np.ndarray | None) -> Any:
    if not AVERAGES_EACH_OUTPUT:
        total = reduce(add, (term.sum() for term in terms))
        return total / terms[0].size / 2 if out_activation == "identity" else total / len(terms[0])
    losses = reduce(add, terms)
    means = np.add.reduce(losses) / len(losses) if row_weights is None else np.average(losses, 0, row_weights)
    return 0.5 * (means.sum() / len(means)) if out_activation == "identity" else means.sum()


class Rows(NamedTuple):
    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None


class Training:
    """A fit that can pause after any epoch, when the model is as `max_iter` would have left it."""

    def __init__(self, model: Any, fold: Fold) -> None:
        self.model, self._stopwatch = model, fold.workspace.stopwatch
        elapsed, (X, y, fit_params) = self._stopwatch(), fold.fit_arguments()
        data, self._random = begin_fit(model, X, y, **fit_params)
        rows = Rows(*data)
        dtype = np.result_type(rows.X.dtype, rows.y.dtype)
        if rows.weights is not None and np.result_type(dtype, rows.weights.dtype) != dtype:
            # The intercepts' gradient would then have a dtype of its own.
            raise Decline("sample_weight is more precise than the data")
        self._network = Network(model, dtype)
        self._optimizer = new_optimizer(model, self._network.weights)
        self._validation: Rows | None = None
        if model.early_stopping:
            rows, self._validation = self._split_off_validation(rows)
        # Rows are gathered into C order anyway, and much sooner from C order.
        self._gathers = model.shuffle and not sparse.issparse(rows.X)
        self._rows = rows._replace(X=np.ascontiguousarray(rows.X)) if self._gathers else rows
        self._order = np.arange(len(rows.y))
        self._batches = list(gen_batches(len(rows.y), self._batch_size()))
        self._best_score, self._no_improvement_count = -np.inf, 0
        self._best_weights = self._network.weights.copy() if model.early_stopping else self._network.weights
        self.n_epochs, self.has_converged, self.seconds = 0, False, elapsed()

    def _split_off_validation(self, rows: Rows) -> tuple[Rows, Rows]:
        model, arrays = self.model, [array for array in rows if array is not None]
        strata = rows.y if is_classifier(model) and model.n_outputs_ == 1 else None
        parts = train_test_split(
            *arrays, random_state=self._random, test_size=model.validation_fraction, stratify=strata
        )
        kept, validation = Rows(*parts[::2]), Rows(*parts[1::2])
        if len(validation.y) < 2:
            raise Decline("the validation set is too small")
        return kept, validation._replace(y=decode_labels(model, validation.y)) if is_classifier(model) else validation

    def _batch_size(self) -> Any:
        # An explicit size becomes a NumPy integer, which makes a float32 loss add up in float64.
        size, n_rows = self.model.batch_size, len(self._order)
        return min(_AUTO_BATCH_SIZE, n_rows) if size == "auto" else np.clip(size, 1, n_rows)

    @property
    def clips_batch_size(self) -> bool:
        return self.model.batch_size != "auto" and self.model.batch_size > len(self._order)

    def run_until(self, max_iter: int) -> None:
        """Train on, and leave the model ready to predict."""
        elapsed = self._stopwatch()
        self._network.set_model_weights(self._network.weights)
        while self.n_epochs < max_iter and not self.has_converged:
            self.model.loss_curve_.append(loss := self._run_epoch())
            self.n_epochs += 1
            self._end_epoch(-loss if self._validation is None else validation_score(self.model, *self._validation))
        if not (np.isfinite(self._network.weights).all() and np.isfinite(self._best_weights).all()):
            raise Decline("the weights overflow")
        self._network.set_model_weights(self._best_weights)
        self.seconds += elapsed()

    def _run_epoch(self) -> Any:
        """Take a step for each batch, and return the mean loss."""
        if self.model.shuffle:
            self._random.shuffle(self._order)
        n_batches = max(1, _OUTPUTS_AT_ONCE // self._rows.y[self._batches[0]].size)
        total = 0.0
        for first in range(0, len(self._batches), n_batches):
            for loss in self._run_batches(self._batches[first : first + n_batches]):
                total += loss
        return total / len(self._order)

    def _run_batches(self, batches: list[slice]) -> Iterator[Any]:
        """Each batch's summed loss. Its terms are worked out for all together, which is quicker."""
        start = batches[0].start
        order = self._order[start : batches[-1].stop]
        parts = [slice(batch.start - start, batch.stop - start) for batch in batches]
        y = self._rows.y[order]
        weights = [None if self._rows.weights is None else self._rows.weights[order[part]] for part in parts]
        steps = [
            self._step(Rows(self._inputs(batch), y[part], row_weights))
            for batch, part, row_weights in zip(batches, parts, weights, strict=True)
        ]
        terms = loss_terms(self.model.out_activation_, y, np.concatenate([outputs for outputs, _ in steps]))
        for part, row_weights, (_, penalty) in zip(parts, weights, steps, strict=True):
            loss = batch_loss(self.model.out_activation_, [term[part] for term in terms], row_weights)
            yield (loss + penalty) * len(y[part])

    def _inputs(self, batch: slice) -> Any:
        if self._gathers:
            return self._rows.X.take(self._order[batch], axis=0)
        return self._rows.X[self._order[batch] if self.model.shuffle else batch]

    def _step(self, batch: Rows) -> tuple[np.ndarray, Any]:
        """Learn from one batch. Returns the outputs and the penalty, as they were before that."""
        network = self._network
        activations = network.forward(batch.X)
        deltas, sw_sum = activations[-1] - batch.y, len(batch.y)
        if batch.weights is not None:
            deltas *= batch.weights[:, None]
            sw_sum = batch.weights.sum()
        penalty = network.penalty(sw_sum)
        network.backward(activations, deltas, sw_sum)
        self._optimizer.update_params([network.weights], [network.gradient])
        return activations[-1], penalty

    def _end_epoch(self, score: Any) -> None:
        """Keep the best weights, and slow down or stop after too many epochs that gain less than `tol`."""
        stalled = score < self._best_score + self.model.tol
        self._no_improvement_count = self._no_improvement_count + 1 if stalled else 0
        if score > self._best_score:
            self._best_score = score
            if self._validation is not None:
                self._best_weights = self._network.weights.copy()
        self._optimizer.iteration_ends(self.n_epochs * len(self._order))
        if self._no_improvement_count > self.model.n_iter_no_change:
            self.has_converged = self._optimizer.trigger_stopping("", verbose=False)
            self._no_improvement_count = 0


def _self_check(cls: type) -> bool:
    """The fits stop by themselves within a few epochs. Each weight and each epoch's loss is compared."""
    quick = {"batch_size": 14, "learning_rate_init": 0.05, "tol": 0.05, "n_iter_no_change": 3, "random_state": 0}
    fitted_values = attrgetter("coefs_", "intercepts_", "loss_curve_")
    for n_classes, settings in ((2, {}), (3, {"solver": "sgd", "early_stopping": True})):
        fold = small_fold(n_classes if cls is MLPClassifier else 0)
        ours = cls(hidden_layer_sizes=(4, 3), alpha=0.3, **quick, **settings)
        theirs = clone(ours).fit(fold.X, fold.y)
        Training(ours, fold).run_until(ours.max_iter)
        if not are_identical(fitted_values(ours), fitted_values(theirs)):
            return False
    return True


TRAINING_LOOP = Shortcut(
    "the MLP training loop", _self_check, cases=((MLPClassifier,), (MLPRegressor,)), releases=(SKLEARN_RELEASES,)
)


class MlpRule(NumpyRule):
    estimators = (MLPClassifier, MLPRegressor)
    shares = "one training run for all max_iter"
    free = ("max_iter",)
    shortcuts = (TRAINING_LOOP,)

    def needs_seed(self, blueprint: Blueprint) -> bool:
        return True

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        unread = [*_UNREAD[blueprint["solver"]], "warm_start"]
        if not blueprint["early_stopping"]:
            unread.append("validation_fraction")
        if blueprint["learning_rate"] != "invscaling":
            unread.append("power_t")
        return at_defaults(blueprint, unread)

    def group(self, blueprint: Blueprint) -> Hashable:
        require_silence(blueprint)
        return super().group(blueprint)

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        def fit_ordinarily(blueprint: Blueprint) -> tuple[Fit, int]:
            fitted = fold.fit(blueprint)
            return replace(fitted, estimator=None), fitted.estimator.n_iter_

        if group[0]["solver"] != "lbfgs":
            with fold.workspace.trying(TRAINING_LOOP):
                fold.workspace.require(TRAINING_LOOP, group[0].cls)
                return _fit_by_epochs(group, fold, Training(group[0].build(), fold))
        return fit_until_converged(group, fit_ordinarily)


def _fit_by_epochs(group: Sequence[Blueprint], fold: Fold, training: Training) -> Iterator[tuple[int, Fit]]:
    for position, blueprint in sorted(enumerate(group), key=lambda member: member[1]["max_iter"]):
        training.run_until(blueprint["max_iter"])
        _warn_as_the_estimator_would(training)
        yield position, replace(fold.wrap(training.model, training.seconds), estimator=None)


def _warn_as_the_estimator_would(training: Training) -> None:
    # Users filter these warnings by their text, so it is scikit-learn's.
    if training.clips_batch_size:
        message = "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped"
        warn_as(MLPClassifier, message)
    if not training.has_converged:
        message = (
            f"Stochastic Optimizer: Maximum iterations ({training.n_epochs}) reached and the optimization "
            "hasn't converged yet."
        )
        warn_as(MLPClassifier, message, ConvergenceWarning)


RULES = (MlpRule(),)
