"""When the corrected score is sound. To change the policy, change these two tables."""

from collections.abc import Callable

from foldwise.analysis.table import ScoreTable

SMALL_FOLD_ROWS = 200
"""Below this, R² on a fold is biased downward by more than selection biases it upward."""

_NEST = "Use nested_cv to measure the optimism."
Condition = Callable[[ScoreTable], bool]


def _is_r2_on_small_folds(table: ScoreTable) -> bool:
    rows = table.folds.test_rows
    return table.metric.is_explained_share and rows is not None and rows < SMALL_FOLD_ROWS


# The first that applies is the reason given.
_DECLINED: tuple[tuple[Condition, str], ...] = (
    (lambda table: table.leader is None, "No candidate has a score on every fold."),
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
        f"The test sets overlap, so the folds are not separate evidence. Use K-fold splits. {_NEST}",
    ),
    (
        lambda table: table.folds.kind == "unknown",
        "The search did not keep its splits, and its splitter is not a known one. Pass the splits as a "
        "list, or use foldwise's search, which keeps them.",
    ),
    (lambda table: table.chosen_by_rule, f"A refit rule, not the best score, chose the winner. {_NEST}"),
    (
        lambda table: table.halving is not None and table.halving.resource != "n_samples",
        f"Halving chose the finalists by their scores on these same rows. {_NEST}",
    ),
    (lambda table: len(table.dropped) > 0, f"Racing dropped candidates by these same scores. {_NEST}"),
    (
        lambda table: table.method not in ("grid", "random", "halving"),
        f"The search chose its candidates by the scores of earlier ones. {_NEST}",
    ),
    (
        _is_r2_on_small_folds,
        f"On folds of under {SMALL_FOLD_ROWS} rows R² is already too low, and correcting makes it worse. "
        "Score by neg_mean_squared_error or neg_mean_absolute_error, or use nested_cv.",
    ),
    (
        lambda table: table.metric.is_explained_share and table.folds.test_rows is None,
        "Correcting R² is unsound on small folds, and the search did not keep their size. "
        "Pass n_samples to Report.from_search.",
    ),
)

_CAVEATS: tuple[tuple[Condition, str], ...] = (
    (
        lambda table: table.n_splits // table.folds.repeats < 4,
        "With under 4 folds the interval is very wide: use 5 or more.",
    ),
    (
        lambda table: table.folds.kind == "time",
        "For a time series it is approximate, and can stay too hopeful: confirm it on the latest rows.",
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


def reason_to_decline(table: ScoreTable) -> str | None:
    """Why no corrected score should be given, and what to do. None where it is sound."""
    return next((reason for applies, reason in _DECLINED if applies(table)), None)


def caveats(table: ScoreTable) -> tuple[str, ...]:
    """What a reader of the corrected score should also know."""
    return tuple(caveat for applies, caveat in _CAVEATS if applies(table))
