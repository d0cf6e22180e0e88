"""Dot products and distances of sparse rows. As in libsvm, each is summed in the order of the columns."""

import numpy as np

from foldwise.jit.decorators import jit, step

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The data, indices and index pointers of a matrix in CSR or CSC format."""


@step
def dots_of_row(by_row: Compressed, row: int, by_column: Compressed, out: np.ndarray) -> None:
    """One row's dot products with all rows of a matrix. Only entries that share a column are visited."""
    (values, columns, starts), (other_values, other_rows, column_starts) = by_row, by_column
    for other in range(len(out)):
        out[other] = 0.0
    for entry in range(starts[row], starts[row + 1]):
        value, column = values[entry], columns[entry]
        for match in range(np.uintp(column_starts[column]), np.uintp(column_starts[column + 1])):
            out[np.uintp(other_rows[match])] += value * other_values[match]


@jit
def sparse_norms(points: Compressed) -> np.ndarray:
    """Each row's dot product with itself."""
    values, _, starts = points
    norms = np.zeros(len(starts) - 1)
    for row in range(len(norms)):
        for entry in range(starts[row], starts[row + 1]):
            norms[row] += values[entry] * values[entry]
    return norms


@jit
def sparse_dots(points: Compressed, rows: np.ndarray, queries_by_column: Compressed, out: np.ndarray) -> None:
    """Fill `out` with the dot products between some points and the queries."""
    for place, row in enumerate(rows):
        dots_of_row(points, row, queries_by_column, out[place])


@jit
def sparse_distances(points: Compressed, rows: np.ndarray, queries: Compressed, out: np.ndarray) -> None:
    """Fill `out` with the squared distances between some points and the queries."""
    for place, row in enumerate(rows):
        for query in range(len(queries[2]) - 1):
            out[place, query] = _sparse_distance(points, row, queries, query)


@step
def _sparse_distance(left: Compressed, left_row: int, right: Compressed, right_row: int) -> float:
    (values, columns, starts), (other_values, other_columns, other_starts) = left, right
    here, end = np.uintp(starts[left_row]), np.uintp(starts[left_row + 1])
    there, other_end = np.uintp(other_starts[right_row]), np.uintp(other_starts[right_row + 1])
    total = 0.0
    while here < end and there < other_end:
        # Arithmetic in place of branches, which no processor could predict here.
        takes_here, takes_there = columns[here] <= other_columns[there], other_columns[there] <= columns[here]
        difference = values[here] * takes_here - other_values[there] * takes_there
        total += difference * difference
        here, there = here + np.uintp(takes_here), there + np.uintp(takes_there)
    for rest in range(here, end):
        total += values[rest] * values[rest]
    for rest in range(there, other_end):
        total += other_values[rest] * other_values[rest]
    return total
