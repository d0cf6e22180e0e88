"""A fold's data as trees see it, validated once for all candidates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from foldwise.families.common import checked_queries, checked_weights, sortable_labels
from foldwise.families.tree.kernels.ranks import Features, PackedRanks, pack_ranks, rank_features
from foldwise.rules import Decline, Fold

_CHECKS = {"dtype": np.float32, "accept_large_sparse": False, "ensure_all_finite": False}


@dataclass(frozen=True)
class TreeData:
    X: Any  # float32, dense or CSC
    labels: np.ndarray  # [row, output], as given
    y: np.ndarray  # [row, output]: targets or class numbers, as float64
    classes: list[np.ndarray] | None  # of each output
    sample_weight: np.ndarray | None
    queries: Any  # the rows of all queries, float32, dense or CSR
    query_starts: np.ndarray

    @classmethod
    def of(cls, fold: Fold, estimator: Any) -> "TreeData":
        """Raises what the estimator's `fit` or `predict` would raise, or `Decline`."""
        X, y, _ = fold.fit_arguments()
        X, y = validate_data(estimator, X, y, multi_output=True, accept_sparse="csc", **_CHECKS)
        labels = y.reshape(len(y), -1)
        classes, numbers = _encode(labels) if is_classifier(estimator) else (None, labels)
        targets = np.ascontiguousarray(numbers, dtype=np.float64)
        if not np.isfinite(targets).all():
            raise Decline("the target has missing or infinite values")
        query = checked_queries(estimator, fold, accept_sparse="csr", **_CHECKS)
        queries = [_in_order(query(index)) for index in range(len(fold.queries))]
        if not all(map(_has_usable_values, (X, *queries))):
            raise Decline("the data has infinite values, or missing ones in a sparse matrix")
        starts = np.cumsum([0, *(query.shape[0] for query in queries)])
        weights = checked_weights(fold.sample_weight, X)
        return cls(_in_order(X), labels, targets, classes, weights, _stack(queries), starts)

    @classmethod
    def of_validated(cls, X: Any, y: np.ndarray, n_classes: list[int] | None) -> "TreeData":
        """From what a tree's `fit` hands to its builder. There are no queries."""
        classes = None if n_classes is None else [np.arange(count) for count in n_classes]
        return cls(_in_order(X), y, y, classes, None, np.empty((0, X.shape[1]), np.float32), np.zeros(1, np.intp))

    def of_columns(self, columns: np.ndarray) -> "TreeData":
        return replace(self, X=_in_order(self.X[:, columns]), queries=_in_order(self.queries[:, columns]))

    @cached_property
    def n_classes(self) -> list[int]:
        """Of each output, and 1 for regression."""
        return [1] * self.y.shape[1] if self.classes is None else [len(known) for known in self.classes]

    @cached_property
    def prediction_shape(self) -> tuple[int, int, int]:
        return self.queries.shape[0], len(self.n_classes), max(self.n_classes)

    @cached_property
    def has_missing(self) -> bool:
        return has_missing(self.X)

    @cached_property
    def features(self) -> Features:
        return rank_features(dense(self.X))

    @cached_property
    def packed_ranks(self) -> PackedRanks:
        return pack_ranks(self.features)

    def respond(self, predictions: np.ndarray, method: str, query: int) -> Any:
        """What a method returns, given `predictions[row, output, class]` for the rows of all queries."""
        if method not in ("predict", "predict_proba", "predict_log_proba"):
            raise AttributeError(f"{method} needs a fitted estimator")
        rows = predictions[self.query_starts[query] : self.query_starts[query + 1]]
        if self.classes is None:
            return (rows[:, 0, 0] if len(self.n_classes) == 1 else rows[:, :, 0]).copy()
        shares = [rows[:, output, :count] for output, count in enumerate(self.n_classes)]
        if method == "predict":
            labels = [known.take(part.argmax(axis=1)) for known, part in zip(self.classes, shares, strict=True)]
            return labels[0] if len(labels) == 1 else np.column_stack(labels)
        outputs = [np.log(part) if method == "predict_log_proba" else part.copy() for part in shares]
        return outputs[0] if len(outputs) == 1 else outputs

    @property
    def classes_(self) -> Any:
        return self.classes[0] if self.classes is not None and len(self.classes) == 1 else self.classes


def dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def has_missing(X: Any) -> bool:
    return not sparse.issparse(X) and bool(np.isnan(X).any())


def _has_usable_values(X: Any) -> bool:
    """Only dense data may have gaps. A data frame may turn out sparse, and `assume_finite` may be set."""
    return bool(np.isfinite(X.data).all() if sparse.issparse(X) else not np.isinf(X).any())


def _encode(labels: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    columns = [sortable_labels(column) for column in labels.T]
    check_classification_targets(columns[0] if len(columns) == 1 else labels)
    classes, numbers = zip(*(np.unique(column, return_inverse=True) for column in columns), strict=True)
    return [known.astype(labels.dtype) for known in classes], np.column_stack(numbers)


def _in_order(X: Any) -> Any:
    if sparse.issparse(X):
        X.sort_indices()
        if not X.has_canonical_format:
            raise Decline("the sparse matrix stores some cells twice")
    return X


def _stack(queries: list[Any]) -> Any:
    if len(queries) == 1:
        return queries[0]
    if all(map(sparse.issparse, queries)):
        return sparse.vstack(queries, format="csr")
    return np.concatenate([dense(query) for query in queries])
