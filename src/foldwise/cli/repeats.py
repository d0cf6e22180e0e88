"""Find rows that are not separate evidence, though no column's name says so."""

import numpy as np
import pandas as pd
from scipy import stats

from foldwise.cli.messages import counted, listed, option, quoted
from foldwise.cli.options import Task

_MOSTLY_COPIES = 0.5
_FEWEST_SUBJECTS = 20
_FEWEST_ROWS_EACH = 2
_REPEATING = 0.8  # of the values: a quantity has a tail of values that occur once
_ALIKE = 0.3  # the least share of the target's variance that a subject's rows have in common
_ORDERED = 0.35  # a correlation between neighbouring values' targets that marks a quantity
_CHANCE = 1e-6  # small, since every column is tested


def copied_rows(X: pd.DataFrame) -> list[str]:
    """Warn if most rows have a copy. Columns of few values make copies by chance, so those are discounted."""
    share = X.duplicated(keep=False).mean()
    if share < _MOSTLY_COPIES:
        return []
    rng = np.random.default_rng(0)
    shuffled = pd.DataFrame({name: rng.permutation(X[name].to_numpy()) for name in X})
    if share - shuffled.duplicated(keep=False).mean() < _MOSTLY_COPIES:
        return []
    return [
        f"{share:.0%} of the rows have an exact copy. If they are repeats of one record, models are tested on rows "
        "that they were trained on, and the scores are too good: remove the copies, or give --groups."
    ]


def hidden_subjects(X: pd.DataFrame, y: np.ndarray, task: Task) -> list[str]:
    """Warn of whole numbers that behave as a repeating ID, whatever their column is called."""
    is_class = task is Task.CLASSIFICATION
    outcome = (y == pd.Series(y).mode()[0]).astype(float) if is_class else stats.rankdata(y)
    suspects = [name for name in X.select_dtypes("number") if _acts_as_label(X[name], outcome)]
    if not suspects:
        return []
    name = max(suspects, key=lambda name: X[name].nunique())
    others = [other for other in suspects if other != name]
    return [
        f"{quoted(name)} may be an ID that repeats: rows that share one of its {counted(X[name].nunique(), 'value')} "
        "have like targets, and neighbouring values do not. If you will predict for new ones, the scores are too "
        f"good; give {option('groups', name)}. If the same ones will come again, give {option('category', name)}."
        + (f" Check {listed(others)} too." if others else "")
    ]


def _acts_as_label(column: pd.Series, outcome: np.ndarray) -> bool:
    """A quantity's effect changes gradually from value to value. A label's jumps about."""
    values = column.dropna()
    if not _FEWEST_SUBJECTS <= values.nunique() <= len(values) / _FEWEST_ROWS_EACH or (values % 1).any():
        return False
    groups = pd.Series(outcome, column.index).groupby(column).agg(["size", "mean", "var"]).query("size > 1")
    if len(groups) < _REPEATING * values.nunique():
        return False
    return _are_alike_within(groups) and groups["mean"].autocorr() < _ORDERED


def _are_alike_within(groups: pd.DataFrame) -> bool:
    """One-way analysis of variance: whether the intraclass correlation is both large and beyond chance."""
    sizes, means = groups["size"], groups["mean"]
    freedom = len(groups) - 1, sizes.sum() - len(groups)
    between = (sizes * (means - np.average(means, weights=sizes)) ** 2).sum() / freedom[0]
    within = ((sizes - 1) * groups["var"]).sum() / freedom[1]
    shared = (between - within) / sizes.mean()
    return bool(shared > _ALIKE * (shared + within) and between > stats.f.isf(_CHANCE, *freedom) * within)
