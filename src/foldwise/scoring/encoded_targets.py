"""A fold's true values, checked and encoded once for all of its candidates."""

from functools import cached_property
from typing import Any

import numpy as np

from foldwise.compat.releases import SINCE_1_10


class UnsupportedInput(Exception):
    """Input that scikit-learn's own metric should handle, with its errors and warnings."""


def expect(condition: object) -> None:
    if not condition:
        raise UnsupportedInput


def _label_type(labels: np.ndarray) -> str:
    if labels.dtype.kind in "biuf":
        return "number"
    expect(labels.dtype.kind == "U" or (labels.dtype.kind == "O" and set(map(type, labels.tolist())) == {str}))
    return "text"


class EncodedTargets:
    """Each property raises `UnsupportedInput` unless the targets are one plain, finite column."""

    def __init__(self, y: Any, sample_weight: Any) -> None:
        self._y = y
        self._sample_weight = sample_weight

    @cached_property
    def values(self) -> np.ndarray:
        # Nullable and categorical pandas columns go through conversions of scikit-learn's own.
        expect(isinstance(self._y, (np.ndarray, list)) or type(self._y).__name__ == "Series")
        expect(not isinstance(self._y, np.ma.MaskedArray))
        values = np.asarray(self._y)
        expect(values.ndim == 1 and len(values) > 1)
        expect(values.dtype.kind != "f" or np.isfinite(values).all())
        return values

    @cached_property
    def weights(self) -> np.ndarray | None:
        if self._sample_weight is None:
            return None
        weights = np.asarray(self._sample_weight)
        expect(weights.shape == self.values.shape and weights.dtype in (np.float64, np.int64))
        expect(np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0)
        return weights

    @cached_property
    def label_type(self) -> str:
        return _label_type(self.values)

    @cached_property
    def labels(self) -> np.ndarray:
        expect(self.label_type == "text" or (self.values == self.values.astype(np.int64)).all())
        labels = np.unique(self.values)
        expect(len(labels) <= max(2, len(self.values) // 2))  # else scikit-learn asks if this is regression
        return labels

    @cached_property
    def codes(self) -> np.ndarray:
        return np.searchsorted(self.labels, self.values)

    def encode(self, predicted: np.ndarray) -> np.ndarray:
        """Predicted labels as positions in `labels`. All of them must occur among the true ones."""
        expect(predicted.shape == self.values.shape and _label_type(predicted) == self.label_type)
        codes = np.searchsorted(self.labels, predicted).clip(max=len(self.labels) - 1)
        expect((self.labels[codes] == predicted).all())
        return codes

    def columns(self, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """True values, predictions and weights in the precision that regression metrics compute in."""
        expect(self.label_type == "number" and hasattr(self._y, "dtype"))
        expect(predicted.shape == self.values.shape and predicted.dtype in (np.float32, np.float64))
        expect(np.isfinite(predicted).all())
        arrays = [self.values, predicted]
        if self.weights is not None and hasattr(self._sample_weight, "dtype"):  # a list has no say
            arrays.append(self.weights)
        widest = np.result_type(*(array.dtype for array in arrays if array.dtype.kind == "f"))
        dtype = predicted.dtype if SINCE_1_10 else widest
        true, predicted = (array.astype(dtype, copy=False)[:, None] for array in arrays[:2])
        expect(dtype == widest or np.isfinite(true).all())
        return true, predicted, None if self.weights is None else self.weights.astype(dtype, copy=False)
