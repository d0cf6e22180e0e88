"""The common metrics, to scikit-learn's last digit.

Nearly all of a metric's time in scikit-learn goes into checking the same true values again for each
candidate. `EncodedTargets` does that once; what is left here is the arithmetic, in the order that rounds alike.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn import metrics

from foldwise.compat import metrics as release
from foldwise.compat.mlflow import unpatched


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
        dtype = predicted.dtype if release.REGRESSION_IN_PRECISION_OF_PREDICTIONS else widest
        true, predicted = (array.astype(dtype, copy=False)[:, None] for array in arrays[:2])
        expect(dtype == widest or np.isfinite(true).all())
        return true, predicted, None if self.weights is None else self.weights.astype(dtype, copy=False)


MetricFunction = Callable[[EncodedTargets, np.ndarray], float]


def accuracy(targets: EncodedTargets, predicted: np.ndarray) -> float:
    correct = targets.encode(predicted) == targets.codes
    if targets.weights is None:
        return np.count_nonzero(correct) / len(correct)
    return float(np.average(correct, weights=targets.weights))


def _class_counts(targets: EncodedTargets, predicted: np.ndarray) -> np.ndarray:
    """Rows of hits, predicted and true counts, with a column for each class."""
    codes, weights, n_classes = targets.encode(predicted), targets.weights, len(targets.labels)
    correct = codes == targets.codes
    hits = np.bincount(codes[correct], None if weights is None else weights[correct], n_classes)
    totals = np.array([np.bincount(side, weights, n_classes) for side in (codes, targets.codes)])
    # scikit-learn goes through a confusion matrix, which rounds weighted totals once more.
    return np.vstack([hits, hits + (totals - hits)])


def balanced_accuracy(targets: EncodedTargets, predicted: np.ndarray) -> float:
    expect(targets.weights is None and len(targets.labels) > 1)
    hits, _, true = _class_counts(targets, predicted)
    return float(np.mean(hits / true))


def _class_ratio(
    of_predicted: int,
    of_true: int,
    targets: EncodedTargets,
    predicted: np.ndarray,
    average: str = "binary",
    pos_label: Any = 1,
) -> float:
    """Hits over predicted counts (precision), true counts (recall) or the mean of the two (F1)."""
    counts = _class_counts(targets, predicted)
    if average == "binary":
        labels = targets.labels.tolist()
        expect(len(labels) == 2 and pos_label in labels)
        counts = counts[:, [labels.index(pos_label)]]
    else:
        expect(average in ("micro", "macro", "weighted") and pos_label in (None, 1))
    hits, n_predicted, n_true = [row.sum(keepdims=True) for row in counts] if average == "micro" else counts
    denominator = of_true * n_true + of_predicted * n_predicted
    expect(denominator.all())
    ratios = (of_true + of_predicted) * hits / denominator
    return float(np.average(ratios, weights=n_true if average == "weighted" else None))


def _confusion(targets: EncodedTargets, predicted: np.ndarray) -> np.ndarray:
    """Counts, with a row for each true class and a column for each predicted one."""
    n_classes = len(targets.labels)
    expect(targets.weights is None and n_classes > 1)
    cells = targets.codes * n_classes + targets.encode(predicted)
    return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, -1).astype(np.float64)


def cohen_kappa(targets: EncodedTargets, predicted: np.ndarray, weights: str | None = None) -> float:
    observed = _confusion(targets, predicted)
    by_chance = np.outer(observed.sum(axis=0), observed.sum(axis=1)) / len(predicted)
    ranks = np.arange(len(observed))
    gaps = np.abs(ranks - ranks[:, None])
    costs = {None: gaps > 0, "linear": gaps, "quadratic": gaps**2}[weights]
    return float(1 - (costs * observed).sum() / (costs * by_chance).sum())


def matthews(targets: EncodedTargets, predicted: np.ndarray) -> float:
    expect(targets.weights is None and len(targets.labels) > 1)
    hits, n_predicted, n_true = _class_counts(targets, predicted).astype(np.float64)
    total = n_true.sum()
    spread = (total**2 - n_predicted @ n_predicted) * (total**2 - n_true @ n_true)
    expect(spread != 0)
    return float((hits.sum() * total - n_true @ n_predicted) / np.sqrt(spread))


def _counts_by_threshold(targets: EncodedTargets, scores: np.ndarray) -> np.ndarray:
    """Rows of false and true positives, with a column for each distinct score from the highest down."""
    expect(len(targets.labels) == 2 and scores.shape == targets.values.shape and scores.dtype.kind == "f")
    expect(np.isfinite(scores).all() and (targets.weights is None or targets.weights.all()))
    order = release.descending_order(scores)
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    positive = targets.codes[order].astype(np.float64)
    weights = 1.0 if targets.weights is None else targets.weights[order]
    return np.cumsum([(1 - positive) * weights, positive * weights], axis=1)[:, ends]


def average_precision(targets: EncodedTargets, scores: np.ndarray) -> float:
    expect(targets.label_type == "number" and targets.labels[-1] == 1)
    expect(scores.dtype == np.float64 or not release.CURVES_IN_PRECISION_OF_SCORES)
    false, true = _counts_by_threshold(targets, scores)[:, ::-1]
    recall = np.append(true / true[0], 0.0)
    return float(-np.sum(np.diff(recall) * (true / (true + false))))


def roc_auc(targets: EncodedTargets, scores: np.ndarray) -> float:
    curve = _counts_by_threshold(targets, scores)
    if curve.shape[1] > 2:  # points on a straight line change nothing but the rounding
        curve = curve[:, np.concatenate([[True], np.diff(curve, 2).any(axis=0), [True]])]
    false_rate, true_rate = (np.append(0.0, counts) / counts[-1] for counts in curve)
    return float(np.trapezoid(true_rate, false_rate))


def log_loss(targets: EncodedTargets, probabilities: np.ndarray) -> float:
    expect(probabilities.dtype in (np.float32, np.float64))
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    eps = np.finfo(probabilities.dtype).eps
    expect(probabilities.shape == (len(targets.values), len(targets.labels)) and len(targets.labels) > 1)
    expect(probabilities.min() >= 0 and probabilities.max() <= 1)
    expect(np.abs(probabilities.sum(axis=1) - 1).max() < np.sqrt(eps) / 2)
    of_targets = probabilities[np.arange(len(probabilities)), targets.codes].clip(eps, 1 - eps)
    return float(np.average(-release.log_probabilities(of_targets), weights=targets.weights))


def mean_absolute_error(targets: EncodedTargets, predicted: np.ndarray) -> float:
    true, predicted, weights = targets.columns(predicted)
    return float(np.average(np.abs(predicted - true), axis=0, weights=weights)[0])


def _mean_square(targets: EncodedTargets, predicted: np.ndarray) -> np.floating:
    true, predicted, weights = targets.columns(predicted)
    return np.average((true - predicted) ** 2, axis=0, weights=weights)[0]


def mean_squared_error(targets: EncodedTargets, predicted: np.ndarray) -> float:
    return float(_mean_square(targets, predicted))


def root_mean_squared_error(targets: EncodedTargets, predicted: np.ndarray) -> float:
    return float(np.sqrt(_mean_square(targets, predicted)))


def r2(targets: EncodedTargets, predicted: np.ndarray) -> float:
    true, predicted, weights = targets.columns(predicted)
    row_weights = 1.0 if weights is None else weights[:, None]
    unexplained = (row_weights * (true - predicted) ** 2).sum(axis=0)[0]
    total = (row_weights * (true - np.average(true, axis=0, weights=weights)) ** 2).sum(axis=0)[0]
    expect(total != 0)
    return float(1 - unexplained / total)


_WITHOUT_OPTIONS: dict[Callable[..., Any], MetricFunction] = {
    metrics.accuracy_score: accuracy,
    metrics.balanced_accuracy_score: balanced_accuracy,
    metrics.matthews_corrcoef: matthews,
    metrics.average_precision_score: average_precision,
    metrics.roc_auc_score: roc_auc,
    metrics.log_loss: log_loss,
    metrics.mean_absolute_error: mean_absolute_error,
    metrics.mean_squared_error: mean_squared_error,
    metrics.root_mean_squared_error: root_mean_squared_error,
    metrics.r2_score: r2,
}
_CLASS_RATIOS = {metrics.precision_score: (1, 0), metrics.recall_score: (0, 1), metrics.f1_score: (1, 1)}


def quick_version(metric: Callable[..., Any], options: Mapping[str, Any]) -> MetricFunction | None:
    """Our version of one of scikit-learn's metrics with these options, if we have one."""
    if not options and (found := next((q for m, q in _WITHOUT_OPTIONS.items() if unpatched(m) is metric), None)):
        return found
    if metric is unpatched(metrics.cohen_kappa_score) and options.keys() <= {"weights"}:
        return partial(cohen_kappa, **options)
    ratio = next((shares for known, shares in _CLASS_RATIOS.items() if unpatched(known) is metric), None)
    if ratio is None or options.keys() - {"average", "pos_label", "zero_division"}:
        return None
    # `zero_division` never matters here: such a fold is `UnsupportedInput`.
    return partial(_class_ratio, *ratio, **{n: value for n, value in options.items() if n != "zero_division"})
