"""The epochs of the Adam and SGD solvers, one at a time, with the estimator's arithmetic and random draws.

Follows `_fit_stochastic` in sklearn/neural_network/_multilayer_perceptron.py, releases 1.9 and 1.10.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split
from sklearn.utils import gen_batches

from foldwise.compat.neural_network import begin_fit, decode_labels, new_optimizer, validation_score
from foldwise.families.neural_network.network import Network, batch_loss, loss_terms
from foldwise.rules import Decline, Fold

_AUTO_BATCH_SIZE = 200
_OUTPUTS_AT_ONCE = 2**16


class Rows(NamedTuple):
    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None


class Training:
    """A fit that can pause after any epoch, when the model is as `max_iter` would have left it."""

    def __init__(self, model: Any, fold: Fold) -> None:
        self.model, self._stopwatch = model, fold.workspace.stopwatch
        elapsed, (X, y, fit_params) = self._stopwatch(), fold.fit_arguments()
        data, self._random = begin_fit(model, X, y, fit_params.get("sample_weight"))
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
            yield (batch_loss(self.model.out_activation_, terms[part], row_weights) + penalty) * len(y[part])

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
