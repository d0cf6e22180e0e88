"""The two products with X that a linear model's loss needs, for several candidates in one pass over it.

A large X does not fit in the processor's cache, so reading it costs more than the arithmetic. But BLAS adds up in an
order that depends on the shapes, so each joint product is first compared with the plain one for the shape in hand.
"""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs
from threadpoolctl import threadpool_info

from foldwise.rules.memory import modest_memory
from foldwise.rules.workspace import Workspace

_MOST_CANDIDATES = 8
_FEWEST_BYTES, _FEWEST_FEATURES = 2**23, 16  # a smaller X stays in the cache; a narrower one costs less than the loss
_BLOCK_BYTES = 2**18
_ROW_MULTIPLE = 96  # of the rows that any of OpenBLAS's kernels takes at once
_FEATURES_AT_ONCE = 4
_TRIAL_SIZE = 2**20  # multiplications. OpenBLAS has other kernels for fewer
_N_TRIALS = 16  # one entry alone may be added up differently, and then agrees by chance in half of them


class Products:
    """As scikit-learn computes them. The first axis of each argument and result runs over the candidates."""

    width = 1
    """How many candidates are best taken at once."""

    def __init__(self, X: Any) -> None:
        self.X = X

    def raw_predictions(self, coefs: np.ndarray) -> np.ndarray:
        """`coefs` has a row for each feature and, with more than two classes, a column for each class."""
        return _stacked([self.X @ each for each in coefs])

    def gradients(self, grad_pointwise: np.ndarray) -> np.ndarray:
        """In the shape of `coefs`."""
        contiguous = map(np.ascontiguousarray, grad_pointwise)
        return _stacked([self._transposed @ each if each.ndim == 1 else (each.T @ self.X).T for each in contiguous])

    @cached_property
    def _transposed(self) -> Any:
        return self.X.T


def _stacked(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)


class ProductsByBlock(Products):
    """For two classes: each block of rows meets all candidates while it is in the cache."""

    def raw_predictions(self, coefs: np.ndarray) -> np.ndarray:
        raw = np.empty((len(coefs), len(self.X)), self.X.dtype)
        for rows in self._blocks:
            np.matmul(self.X[rows], coefs[:, :, None], out=raw[:, rows, None])
        return raw

    def gradients(self, grad_pointwise: np.ndarray) -> np.ndarray:
        gradients = np.zeros((len(grad_pointwise), self.X.shape[1]), self.X.dtype)
        gemv, totals = get_blas_funcs("gemv", [self.X]), list(gradients)
        for rows in self._blocks:
            block = self.X[rows].T
            for factors, total in zip(grad_pointwise[:, rows], totals, strict=True):
                gemv(1.0, block, factors, 1.0, total, overwrite_y=True)
        if self.X.shape[1] % _FEATURES_AT_ONCE:
            gradients[:, -self._last_columns.X.shape[1] :] = self._last_columns.gradients(grad_pointwise)
        return gradients

    @cached_property
    def _blocks(self) -> list[slice]:
        step = max(_BLOCK_BYTES // self.X[:_ROW_MULTIPLE].nbytes, 1) * _ROW_MULTIPLE
        starts = range(0, max(len(self.X) - _ROW_MULTIPLE, 1), step)  # NumPy has another routine for a lone row
        return list(map(slice, starts, [*starts[1:], None]))

    @cached_property
    def _last_columns(self) -> Products:
        """BLAS adds up the features that are left over from its groups in one go, so blocks cannot serve them."""
        return Products(self.X[:, -_FEATURES_AT_ONCE - self.X.shape[1] % _FEATURES_AT_ONCE :].copy())


class ProductsSideBySide(Products):
    """For more classes: the candidates' columns form one matrix."""

    def raw_predictions(self, coefs: np.ndarray) -> np.ndarray:
        return _split_columns(self.X @ _join_columns(coefs), len(coefs))

    def gradients(self, grad_pointwise: np.ndarray) -> np.ndarray:
        return _split_columns((_join_columns(grad_pointwise).T @ self.X).T, len(grad_pointwise))


def _join_columns(tables: np.ndarray) -> np.ndarray:
    return tables.swapaxes(0, 1).reshape(tables.shape[1], -1)


def _split_columns(table: np.ndarray, n_candidates: int) -> np.ndarray:
    return table.reshape(len(table), n_candidates, -1).swapaxes(0, 1)


class _Verdicts(dict[Hashable, bool]):
    """Whether a joint product has matched the plain one, by the shapes involved."""


class CheckedProducts(Products):
    """The joint products where they match, and elsewhere the plain ones."""

    def __init__(self, joint: Products, width: int, verdicts: dict[Hashable, bool]) -> None:
        super().__init__(joint.X)
        self.width, self._joint, self._plain, self._verdicts = width, joint, Products(joint.X), verdicts

    def raw_predictions(self, coefs: np.ndarray) -> np.ndarray:
        return self._choose("raw_predictions", coefs.shape)(coefs)

    def gradients(self, grad_pointwise: np.ndarray) -> np.ndarray:
        return self._choose("gradients", grad_pointwise.shape)(grad_pointwise)

    def _choose(self, product: str, shape: tuple[int, ...]) -> Callable[[np.ndarray], np.ndarray]:
        n_candidates, _, *per_class = shape
        is_joint = n_candidates > 1 and self._is_exact(product, n_candidates, tuple(per_class))
        return getattr(self._joint if is_joint else self._plain, product)

    def _is_exact(self, product: str, n_candidates: int, per_class: tuple[int, ...]) -> bool:
        """Many trials on a short table that ends as X does, and one on X itself."""
        n_rows, n_features = self.X.shape
        n_groups = _TRIAL_SIZE // (n_features * max(per_class, default=1) * _ROW_MULTIPLE) + 1
        trial_shape = n_groups * _ROW_MULTIPLE + n_rows % _ROW_MULTIPLE, n_features
        kind, verdicts = (product, self.X.dtype, per_class), self._verdicts
        # By blocks, a candidate's calls are the same beside any number of others.
        trial_width = n_candidates if per_class else 1
        if (trials := (kind, trial_shape, trial_width)) not in verdicts:
            joint = type(self._joint)(_noise(np.random.default_rng(0), trial_shape, self.X.dtype))
            verdicts[trials] = _matches(joint, product, trial_width, per_class, _N_TRIALS)
        if verdicts[trials] and (kind, self.X.shape) not in verdicts:
            verdicts[kind, self.X.shape] = _matches(self._joint, product, trial_width, per_class, n_trials=1)
        return verdicts[trials] and verdicts[kind, self.X.shape]


def _noise(random: np.random.Generator, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    return random.random(shape, dtype) - 0.3


def _matches(joint: Products, product: str, n_candidates: int, per_class: tuple[int, ...], n_trials: int) -> bool:
    random, plain = np.random.default_rng(1), Products(joint.X)
    shape = 1, joint.X.shape[0 if product == "gradients" else 1], *per_class
    return all(
        (getattr(joint, product)(factor.repeat(n_candidates, axis=0)) == getattr(plain, product)(factor)).all()
        for factor in (_noise(random, shape, joint.X.dtype) for _ in range(n_trials))
    )


def products_for(X: Any, n_classes: int, workspace: Workspace) -> Products:
    if not isinstance(X, np.ndarray) or X.nbytes < _FEWEST_BYTES or X.shape[1] < _FEWEST_FEATURES:
        return Products(X)
    # Several threads share out the rows in their own way, and have several caches.
    libraries = [each for each in threadpool_info() if each["user_api"] == "blas"]
    if {(each["internal_api"], each["num_threads"]) for each in libraries} != {("openblas", 1)}:
        return Products(X)
    n_bytes_each = 2 * len(X) * (1 if n_classes == 2 else n_classes) * X.itemsize
    width = min(max(modest_memory(X, workspace.memory) // n_bytes_each, 1), _MOST_CANDIDATES)
    joint = ProductsByBlock(X) if n_classes == 2 else ProductsSideBySide(X)
    return CheckedProducts(joint, width, workspace.cache(_Verdicts))
