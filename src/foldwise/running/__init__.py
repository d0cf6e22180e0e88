"""Runs a plan: units of work, and where they run."""

from foldwise.running.evaluator import Evaluator, Settings
from foldwise.running.outcomes import Fault, Notice, Outcome, Work
from foldwise.running.runner import Batch, Listener, Unit
from foldwise.running.slicing import Split

__all__ = ["Batch", "Evaluator", "Fault", "Listener", "Notice", "Outcome", "Settings", "Split", "Unit", "Work"]
