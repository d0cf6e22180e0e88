"""Scorers over cached predictions, and the common metrics without their overhead."""

from foldwise.scoring.prediction_proxy import AsksForMore, FittedCandidate, NeedsRealEstimator
from foldwise.scoring.scorers import SINGLE, FoldScorer, Scoring, as_numbers

__all__ = ["SINGLE", "AsksForMore", "FittedCandidate", "FoldScorer", "NeedsRealEstimator", "Scoring", "as_numbers"]
