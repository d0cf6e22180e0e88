"""When the corrected score is sound. To change the policy, change these two tables."""

from collections.abc import Callable

from foldwise.analysis.remedies import Remedy
from foldwise.analysis.table import ScoreTable

SMALL_FOLD_ROWS = 200
"""Below this, R² on a fold is biased downward by more than selection biases it upward."""

Sentences = tuple[str | Remedy, ...]
Condition = Callable[[ScoreTable], bool]


def _is_r2_on_small_folds(table: ScoreTable) -> bool:
    rows = table.folds.test_rows
    return table.metric.is_explained_share and rows is not None and rows < SMALL_FOLD_ROWS


# The first that applies is the reason given.
_DECLINED: tuple[tuple[Condition, *tuple[str | Remedy, ...]], ...] = (
    (lambda table: table.leader is None, "No candidate has a score on every fold."),
    (lambda table: len(table.excused_folds) > 0, "On some folds every candidate failed, so the means are not real."),
    (
        lambda table: "overlapping_splits" in table.cautions,
        "Test rows are also training rows, and no correction undoes that. Fix the splits.",
    ),
    (
        lambda table: "groups_ignored" in table.cautions,
        "The folds ignore the groups, and no correction undoes that. Use a group splitter.",
    ),
    (
        lambda table: table.n_splits == 1,
        "One split leaves no folds to resample. Use 5 or more folds, or assess on a test set.",
    ),
    (
        lambda table: table.folds.kind == "overlapping",
        "The test sets overlap, so the folds are not separate evidence. Use K-fold splits.",
        Remedy.NESTED_CV,
    ),
    (
        lambda table: table.folds.kind == "unknown",
        "The search did not keep its splits, and its splitter is not a known one. Pass the splits as a "
        "list, or use foldwise's search, which keeps them.",
    ),
    (lambda table: table.chosen_by_rule, "A refit rule, not the best score, chose the winner.", Remedy.NESTED_CV),
    (
        lambda table: table.halving is not None and table.halving.resource != "n_samples",
        "Halving chose the finalists by their scores on these same rows.",
        Remedy.NESTED_CV,
    ),
    (lambda table: len(table.dropped) > 0, "Racing dropped candidates by these same scores.", Remedy.NESTED_CV),
    (
        lambda table: table.method not in ("grid", "random", "halving"),
        "The search chose its candidates by the scores of earlier ones.",
        Remedy.NESTED_CV,
    ),
    (
        _is_r2_on_small_folds,
        f"On folds of under {SMALL_FOLD_ROWS} rows R² is already too low, and correcting makes it worse.",
        Remedy.SCORE_BY_ERROR,
    ),
    (
        lambda table: table.metric.is_explained_share and table.folds.test_rows is None,
        "Correcting R² is unsound on small folds, and the search did not keep their size. "
        "Pass n_samples to Report.from_search.",
    ),
)

_CAVEATS: tuple[tuple[Condition, *tuple[str | Remedy, ...]], ...] = (
    (
        lambda table: table.n_splits // table.folds.repeats < 4,
        "With under 4 folds the interval is very wide.",
        Remedy.MORE_FOLDS,
    ),
    (
        lambda table: table.folds.kind == "time",
        "For a time series it is approximate, and can stay too hopeful.",
        Remedy.TEST_ON_LATEST,
    ),
    (lambda table: table.metric.is_explained_share, "For R² it errs on the low side."),
    (lambda table: table.metric.name.startswith("roc_auc"), "For AUC on small samples it errs on the low side."),
    (lambda table: table.widened > 0, "Widening followed these same scores, so a little optimism may remain."),
    (
        lambda table: table.halving is not None,
        "It rests on halving's last round, and errs on the low side if that had only some of the rows.",
    ),
    (
        lambda table: bool((table.status != "complete").any()),
        "Candidates without a score on every fold are left out.",
    ),
)


def reason_to_decline(table: ScoreTable) -> Sentences:
    """Why no corrected score should be given, and what to do. Empty where it is sound."""
    return next((entry[1:] for entry in _DECLINED if entry[0](table)), ())


def caveats(table: ScoreTable) -> Sentences:
    """What a reader of the corrected score should also know."""
    return tuple(sentence for entry in _CAVEATS if entry[0](table) for sentence in entry[1:])
