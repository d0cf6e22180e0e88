"""Scorers over cached predictions, and the common metrics without their overhead."""

from foldwise.scoring.scorers import SINGLE, Exam, Scoring, as_numbers
from foldwise.scoring.stand_in import AsksForMore, FailsOnPredictions, Model, NeedsRealEstimator

__all__ = [
    "SINGLE",
    "AsksForMore",
    "Exam",
    "FailsOnPredictions",
    "Model",
    "NeedsRealEstimator",
    "Scoring",
    "as_numbers",
]
