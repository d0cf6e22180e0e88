"""What stays the same for every fit of a search."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from foldwise.scoring import Scoring


@dataclass(frozen=True)
class Job:
    estimator: Any
    X: Any
    y: Any
    fit_params: Mapping[str, Any]
    scoring: Scoring
    train_scores: bool
    raise_errors: bool
    why_unshared: str | None
    """Why every candidate gets an ordinary fit of its own; None where work is shared."""
