"""The report: findings in words, as text, in a notebook, as plots and as one HTML page."""

from foldwise.analysis.folds import Folds
from foldwise.analysis.metrics import Metric
from foldwise.analysis.remedies import Remedy
from foldwise.analysis.table import Failure, Halving, Nested, RepeatedWarning, ScoreTable
from foldwise.reporting.report import Report

__all__ = ["Failure", "Folds", "Halving", "Metric", "Nested", "Remedy", "RepeatedWarning", "Report", "ScoreTable"]
