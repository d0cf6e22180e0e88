"""What the rules for all ensembles that grow round by round have in common."""

from foldwise.families.boosting.loading import kernel_for, roomy_fold
from foldwise.families.boosting.reuse import kept, with_arrays
from foldwise.families.boosting.rule import RoundsRule, Run, RunningScores, is_count

__all__ = ["RoundsRule", "Run", "RunningScores", "is_count", "kept", "kernel_for", "roomy_fold", "with_arrays"]
