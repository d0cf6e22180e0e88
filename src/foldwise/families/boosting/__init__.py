"""What the rules for all ensembles that grow round by round have in common."""

from foldwise.families.boosting.reuse import FoldCache, with_arrays
from foldwise.families.boosting.rule import RoundsRule, RunningScores, StagedFit, is_count

__all__ = ["FoldCache", "RoundsRule", "RunningScores", "StagedFit", "is_count", "with_arrays"]
