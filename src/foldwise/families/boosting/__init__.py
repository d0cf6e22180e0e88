"""What the rules for all ensembles that grow round by round have in common."""

from foldwise.families.boosting.reuse import reused, with_arrays
from foldwise.families.boosting.rule import RoundsRule, RunningScores, StagedFit, is_count

__all__ = ["RoundsRule", "RunningScores", "StagedFit", "is_count", "reused", "with_arrays"]
