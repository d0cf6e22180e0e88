"""The epochs of the Adam and SGD solvers, one at a time, with the estimator's arithmetic and random draws."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split
from sklearn.utils import gen_batches

from foldwise.compat.neural_network import begin_fit, decode_labels, new_optimiser, validation_score
from foldwise.families.neural_network.losses import LOSS_FOR_OUTPUT
from foldwise.families.neural_network.network import Network
from foldwise.rules.refusals import Decline

_AUTO_BATCH_SIZE = 200
_OUTPUTS_AT_ONCE = 2**16


class Rows(NamedTuple):
    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None


class Training:
    """A fit that can pause after any epoch, when the model is as `max_iter` would have left it."""

    def __init__(self, model: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self._model = model
        data, self._random = begin_fit(model, X, y, sample_weight)
        rows = Rows(*data)
        self._network = Network(model, _gradient_dtype(rows))
        self._optimiser = new_optimiser(model, self._network.weights)
        self._loss = LOSS_FOR_OUTPUT[model.out_activation_]
        self._held_out: Rows | None = None
        if model.early_stopping:
            rows, self._held_out = self._hold_out(rows)
        # Rows are gathered into C order anyway, and much sooner from C order.
        self._gathers = model.shuffle and not sparse.issparse(rows.X)
        self._rows = rows._replace(X=np.ascontiguousarray(rows.X)) if self._gathers else rows
        self._order = np.arange(len(rows.y))
        self._batches = list(gen_batches(len(rows.y), self._batch_size()))
        self._best_merit, self._epochs_without_gain = -np.inf, 0
        self._kept_weights = self._network.weights.copy() if model.early_stopping else self._network.weights
        self.n_epochs, self.has_converged = 0, False

    def _hold_out(self, rows: Rows) -> tuple[Rows, Rows]:
        model, arrays = self._model, [array for array in rows if array is not None]
        strata = rows.y if is_classifier(model) and model.n_outputs_ == 1 else None
        parts = train_test_split(
            *arrays, random_state=self._random, test_size=model.validation_fraction, stratify=strata
        )
        kept, held_out = Rows(*parts[::2]), Rows(*parts[1::2])
        if len(held_out.y) < 2:
            raise Decline("the validation set is too small")
        return kept, held_out._replace(y=decode_labels(model, held_out.y)) if is_classifier(model) else held_out

    def _batch_size(self) -> Any:
        # An explicit size becomes a NumPy integer, which makes a float32 loss add up in float64.
        size, n_rows = self._model.batch_size, len(self._order)
        return min(_AUTO_BATCH_SIZE, n_rows) if size == "auto" else np.clip(size, 1, n_rows)

    @property
    def clips_batch_size(self) -> bool:
        return self._model.batch_size != "auto" and self._model.batch_size > len(self._order)

    def run_until(self, max_iter: int) -> None:
        """Train on, and leave the model ready to predict."""
        self._network.show_model(self._network.weights)
        while self.n_epochs < max_iter and not self.has_converged:
            loss = self._run_epoch()
            self.n_epochs += 1
            self._judge(-loss if self._held_out is None else validation_score(self._model, *self._held_out))
        if not (np.isfinite(self._network.weights).all() and np.isfinite(self._kept_weights).all()):
            raise Decline("the weights overflow")
        self._network.show_model(self._kept_weights)

    def _run_epoch(self) -> Any:
        """Take a step for each batch, and return the mean loss."""
        if self._model.shuffle:
            self._random.shuffle(self._order)
        stretch = max(1, _OUTPUTS_AT_ONCE // self._rows.y[self._batches[0]].size)
        total = 0.0
        for first in range(0, len(self._batches), stretch):
            for loss in self._run_batches(self._batches[first : first + stretch]):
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
        terms = self._loss.terms(y, np.concatenate([outputs for outputs, _ in steps]))
        for part, row_weights, (_, penalty) in zip(parts, weights, steps, strict=True):
            yield (self._loss.of_batch(terms[part], row_weights) + penalty) * (part.stop - part.start)

    def _inputs(self, batch: slice) -> Any:
        if self._gathers:
            return self._rows.X.take(self._order[batch], axis=0)
        return self._rows.X[self._order[batch] if self._model.shuffle else batch]

    def _step(self, batch: Rows) -> tuple[np.ndarray, Any]:
        """Learn from one batch. Returns the outputs and the penalty, as they were before that."""
        network = self._network
        signals = network.forward(batch.X)
        errors, total_weight = signals[-1] - batch.y, len(batch.y)
        if batch.weights is not None:
            errors *= batch.weights[:, None]
            total_weight = batch.weights.sum()
        penalty = network.penalty(total_weight)
        network.backward(signals, errors, total_weight)
        self._optimiser.update_params([network.weights], [network.gradient])
        return signals[-1], penalty

    def _judge(self, merit: Any) -> None:
        """Keep the best weights, and slow down or stop after too many epochs that gain less than `tol`."""
        stalled = merit < self._best_merit + self._model.tol
        self._epochs_without_gain = self._epochs_without_gain + 1 if stalled else 0
        if merit > self._best_merit:
            self._best_merit = merit
            if self._held_out is not None:
                self._kept_weights = self._network.weights.copy()
        self._optimiser.iteration_ends(self.n_epochs * len(self._order))
        if self._epochs_without_gain > self._model.n_iter_no_change:
            self.has_converged = self._optimiser.trigger_stopping("", verbose=False)
            self._epochs_without_gain = 0


def _gradient_dtype(rows: Rows) -> np.dtype:
    dtype = np.result_type(rows.X.dtype, rows.y.dtype)
    if rows.weights is not None and np.result_type(dtype, rows.weights.dtype) != dtype:
        raise MixedPrecision
    return dtype


class MixedPrecision(Exception):
    """Weights more precise than the data give the intercepts' gradient a dtype of its own."""
