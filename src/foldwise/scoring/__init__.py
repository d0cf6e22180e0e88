"""Scorers over cached predictions, and the common metrics without their overhead."""

from foldwise.scoring.scorers import SINGLE, Exam, Scoring, as_numbers
from foldwise.scoring.stand_in import AsksForMore, Model, NeedsRealEstimator

__all__ = ["SINGLE", "AsksForMore", "Exam", "Model", "NeedsRealEstimator", "Scoring", "as_numbers"]
