"""Dot products and distances of sparse rows. As in libsvm, each is summed in the order of the columns."""

import numpy as np

from foldwise.jit.decorators import step

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The data, indices and index pointers of a matrix in CSR or CSC format."""


@step
def sparse_dots(by_row: Compressed, row: int, by_column: Compressed, out: np.ndarray) -> None:
    """One row's dot products with all rows of a matrix. Only entries that share a column are visited."""
    (values, columns, starts), (other_values, other_rows, column_starts) = by_row, by_column
    for other in range(len(out)):
        out[other] = 0.0
    for entry in range(starts[row], starts[row + 1]):
        value, column = values[entry], columns[entry]
        for match in range(np.uintp(column_starts[column]), np.uintp(column_starts[column + 1])):
            out[np.uintp(other_rows[match])] += value * other_values[match]


@step
def add_squares(total: float, values: np.ndarray) -> float:
    for value in values:
        total += value * value
    return total


@step
def sparse_distance(left: Compressed, left_row: int, right: Compressed, right_row: int) -> float:
    """The squared distance between two rows."""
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
    return add_squares(add_squares(total, values[here:end]), other_values[there:other_end])
