"""Branches that compute nothing: one notes what it is given, the other returns what it was told to."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from foldwise.utils.copies import copy_if_needed


class _StandIn:
    def __sklearn_clone__(self) -> Self:
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Any:
        raise NotImplementedError


@dataclass(eq=False)
class Recorder(_StandIn):
    inputs: list[Any] = field(default_factory=list)

    def transform(self, X: Any) -> Any:
        self.inputs.append(X)
        return np.empty((0, 0))


@dataclass(eq=False)
class Replay(_StandIn):
    """A fitted branch's outputs: for the training rows, then for each query. Its `X` is a `cue`."""

    outputs: list[Any]
    seconds: float

    def transform(self, X: Any) -> Any:
        return copy_if_needed(self.outputs[X[0, 0]], may_write=False)


def cue(output: int) -> np.ndarray:
    """The data that makes a `Replay` return this one of its outputs."""
    return np.array([[output]])
