"""The self-check sees what another compiler, C library or BLAS could do to a last bit."""

import math
from types import SimpleNamespace

import pytest
from scipy.linalg.blas import ddot
from uncompiled import inject, run_uncompiled

from foldwise.families.svm.kernels import argmax, gram, solver, sparse
from foldwise.families.svm.rule import kernel_matches

DENSE_CHANGES = {
    "fused gradient, few variables": (
        solver._update_G,
        "Q_i[rows[k]] * delta_i + Q_j[rows[k]] * delta_j",
        "fma(Q_i[rows[k]], delta_i, Q_j[rows[k]] * delta_j)",
    ),
    "fused gradient, many variables": (
        solver._update_G,
        "active_Q_i[k] * delta_i + active_Q_j[k] * delta_j",
        "fma(active_Q_i[k], delta_i, active_Q_j[k] * delta_j)",
    ),
    "fused G_bar": (solver._update_alpha, "-= change * Q_i[rows[k]]", "= fma(-change, Q_i[rows[k]], table[G_BAR, k])"),
    "fused reconstruction": (
        solver._reconstruct_gradient,
        "-= coef * Q_i[rows[j]]",
        "= fma(-coef, Q_i[rows[j]], table[G, j])",
    ),
    "reordered rho": (solver._calculate_rho, "range(active_size)", "reversed(range(active_size))"),
    "fused prediction": (
        gram.add_support_vectors,
        "+= coef * kvalues[slot, query]",
        "= fma(coef, kvalues[slot, query], dec_values[query])",
    ),
    "fused coef0": (
        gram.k_function,
        "function.gamma * argument + function.coef0",
        "fma(function.gamma, argument, function.coef0)",
    ),
    "pow for powi": (gram.k_function, "_powi(affine, function.degree)", "affine ** function.degree"),
    "reordered distance": (
        gram._round_rbf,
        "own_square + x_square[j] - 2 * dots[j]",
        "own_square - 2 * dots[j] + x_square[j]",
    ),
    "another dot in training": (
        gram._fill_row,
        "_dot(gram.points.blas_arguments, X, point, X, other)",
        "sum(X[point] * X[other])",
    ),
    "products rounded in another precision": (
        gram.fill_rbf_from_products,
        "dots[row - first], values",
        "dots[row - first].astype(np.float32).astype(float), values",
    ),
    "another dot in prediction": (
        gram.fill_distances,
        "_dot(points.blas_arguments, differences, query, differences, query)",
        "sum(differences[query] ** 2)",
    ),
}
SPARSE_CHANGES = {
    "fused sparse dot": (
        sparse.sparse_dots,
        "+= value * other_values[match]",
        "= fma(value, other_values[match], out[other_rows[match]])",
    ),
    "fused sparse norm": (sparse.add_squares, "+= value * value", "= fma(value, value, total)"),
    "fused sparse distance": (
        sparse.sparse_distance,
        "+= difference * difference",
        "= fma(difference, difference, total)",
    ),
}


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    run_uncompiled(monkeypatch, argmax, gram, solver, sparse)
    monkeypatch.setattr(argmax, "_largest_in_block", lambda scores, start: scores[start : start + argmax.BLOCK].max())
    monkeypatch.setattr(gram, "_dot", lambda _, X, i, Y, j: ddot(X[i], Y[j]))
    monkeypatch.setattr(gram, "fast_exp", math.exp)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_the_unchanged_kernel_passes(layout):
    assert kernel_matches(layout)


@pytest.mark.parametrize("name", DENSE_CHANGES | SPARSE_CHANGES)
def test_other_rounding_is_caught(monkeypatch, name):
    inject(monkeypatch, *(DENSE_CHANGES | SPARSE_CHANGES)[name])
    assert not kernel_matches("dense" if name in DENSE_CHANGES else "sparse")


@pytest.mark.parametrize("name", ["exp", "tanh"])
def test_a_c_library_that_differs_once_in_a_hundred_is_caught(monkeypatch, name):
    def changed(x):
        exact = getattr(math, name)(x)
        return exact if hash(exact) % 101 else math.nextafter(exact, 0)

    monkeypatch.setattr(gram, "math", SimpleNamespace(**vars(math) | {name: changed}))
    assert not kernel_matches("dense")
