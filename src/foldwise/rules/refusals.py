"""The one way to say no to a shortcut, and the form in which that is recorded and logged."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from traceback import format_exception

logger = logging.getLogger("foldwise")
_announced: set[str] = set()


class Cause(Enum):
    UNSUITED = auto()
    """The shortcut does not cover these parameters or this data, or would not pay."""
    UNAVAILABLE = auto()
    """It is off for every search here: an unverified release or platform, or a missing library."""
    MISMATCH = auto()
    """A comparison with the library found a difference."""
    CRASH = auto()
    """Our code raised an error where the library's own did not."""


class Decline(Exception):
    """Raised by a rule that is unsure, with the reason that the user will read. Ordinary fits then run."""


@dataclass(frozen=True)
class Refusal:
    """Why an estimator class got ordinary fits, or why a shortcut was not used. `Decline` can carry one."""

    subject: str
    reason: str
    cause: Cause = Cause.UNSUITED
    details: str = field(default="", compare=False)
    """A crash's traceback."""
    unverified: str = ""
    """The library's release, such as "sklearn 1.11.0", if that is the cause."""

    @classmethod
    def of(cls, subject: str, error: Exception, culprit: str = "the rule") -> Refusal:
        """Any error is a crash, except `Decline` and a warning that the user's filters turn into an error."""
        if isinstance(error, Warning):
            return cls(subject, f"a filter raises {type(error).__name__} as an error")
        if not isinstance(error, Decline):
            first_line = str(error).partition("\n")[0]
            reason = f"{culprit} failed with {type(error).__name__}: {first_line}"
            return cls(subject, reason, Cause.CRASH, "".join(format_exception(error)))
        if error.args and isinstance(carried := error.args[0], Refusal):
            return carried if carried.subject == subject else replace(carried, subject=subject, reason=str(carried))
        return cls(subject, str(error))

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}"

    def log(self) -> None:
        """A mismatch or a crash is a fault of foldwise, so it is a warning. The scores are right regardless."""
        is_fault = self.cause in (Cause.MISMATCH, Cause.CRASH)
        logger.log(logging.WARNING if is_fault else logging.INFO, "foldwise did without a shortcut. %s", self)
        if self.details:
            logger.debug(self.details)
        if self.unverified and self.unverified not in _announced:
            _announced.add(self.unverified)
            logger.warning(
                "foldwise's shortcuts that were not verified on %s are off, such as %s. Searches give the same "
                "scores, but may take longer. foldwise.show_versions() lists what is off.",
                self.unverified,
                self.subject,
            )
