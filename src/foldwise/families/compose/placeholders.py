"""Branches that compute nothing: one records its input, the other returns outputs that were made before."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from foldwise.rules.memory import Reservation
from foldwise.utils.copies import copy_if_needed


class _Placeholder:
    def __sklearn_clone__(self) -> Self:
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Any:
        raise NotImplementedError


@dataclass(eq=False)
class InputRecorder(_Placeholder):
    inputs: list[Any] = field(default_factory=list)

    def transform(self, X: Any) -> Any:
        self.inputs.append(X)
        return np.empty((0, 0))


@dataclass(eq=False)
class StoredOutputs(_Placeholder):
    """A fitted branch's outputs: for the training rows, then for each query. Its `X` is an `output_selector`."""

    outputs: list[Any]
    seconds: float
    reservation: Reservation | None = None

    def transform(self, X: Any) -> Any:
        return copy_if_needed(self.outputs[X[0, 0]], may_write=False)


def output_selector(output: int) -> np.ndarray:
    """The data that makes `StoredOutputs` return this one."""
    return np.array([[output]])
