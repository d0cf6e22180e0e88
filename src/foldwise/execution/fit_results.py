"""What comes back from a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from traceback import format_exception
from typing import Literal, NamedTuple

Stage = Literal["fit", "score", "crash", "timeout"]


@dataclass(frozen=True)
class FitFailure:
    stage: Stage
    message: str
    details: str
    step: str = ""
    """The name of the pipeline step that failed, where it is known."""
    cause: str = ""
    """The name of the exception's class, or of the signal that ended the worker."""

    @classmethod
    def of(cls, stage: Stage, error: BaseException, step: str = "") -> "FitFailure":
        cause = type(error).__name__
        return cls(stage, f"{cause}: {error}", "".join(format_exception(error)), step, cause)


class FitWarning(NamedTuple):
    """A warning that was raised during a fit."""

    category: type[Warning]
    message: str
    filename: str
    lineno: int


@dataclass(frozen=True)
class FitResult:
    """One candidate on one fold. A score that could not be had is absent, and a failure says why."""

    test: Mapping[str, float] = field(default_factory=dict)
    train: Mapping[str, float] = field(default_factory=dict)
    fit_seconds: float = 0.0
    score_seconds: float = 0.0
    failures: tuple[FitFailure, ...] = ()
    warnings: tuple[FitWarning, ...] = ()
