"""Runs a plan: its tasks, and where they run."""

from foldwise.execution.evaluator import Evaluator, Settings
from foldwise.execution.fit_results import FitFailure, FitResult, FitWarning
from foldwise.execution.slicing import Split
from foldwise.execution.task import Batch, Listener, Task

__all__ = [
    "Batch",
    "Evaluator",
    "FitFailure",
    "FitResult",
    "FitWarning",
    "Listener",
    "Settings",
    "Split",
    "Task",
]
