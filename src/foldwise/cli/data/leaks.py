"""Find what would make the scores too good: ID columns, leaks of the target, and rows that repeat."""

import re

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise.cli.data.splits import LabelledRows
from foldwise.cli.data.target import Target
from foldwise.cli.messages import UserError, counted, listed, option, quoted
from foldwise.cli.options import TaskType

_ID_WORDS = {"id", "uid", "uuid", "guid", "pid", "identifier"}
_ENTITIES = {"subject", "patient", "participant", "respondent", "person", "user", "customer", "client"}
_ENTITIES |= {"student", "employee", "member", "account", "household", "subj"}
_NUMBERING_WORDS = {"no", "nr", "nbr", "num", "number", "code", "key", "name", "index", "idx", "row", "unnamed"}
_TIME_WORDS = {"year", "date", "timestamp"}
_SCREENED_ROWS = 4_000
_GIVES_AWAY = {TaskType.CLASSIFICATION: 0.98, TaskType.REGRESSION: 0.9}
_MOSTLY_COPIES = 0.5
_FEWEST_SUBJECTS = 20
_FEWEST_ROWS_EACH = 2
_REPEATING = 0.8  # of the values: a quantity has a tail of values that occur once
_ALIKE = 0.3  # the least share of the target's variance that a subject's rows have in common
_ORDERED = 0.35  # a correlation between neighbouring values' targets that marks a quantity
_CHANCE = 1e-6  # small, since every column is tested


def is_identifier(name: str, cells: pd.Series) -> bool:
    """Tell from a column's name and filled cells whether it names rows or subjects."""
    words = _words(name)
    n_distinct = cells.nunique()
    if n_distinct < 3 or cells.str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").mean() > 0.5:
        return False
    if n_distinct == len(cells) and (_counts_rows(cells) or words[-1] in _NUMBERING_WORDS - {"name"}):
        return True
    if len(words) > 1 and words[-2] in _ENTITIES and words[-1] in _ID_WORDS | _NUMBERING_WORDS:
        return bool(cells.str.count(" ").mean() < 2)
    if len(words) == 1 and words[0] in _ENTITIES:  # "subject" may hold a study's people, or a few school subjects
        return bool(cells.str.count(" ").mean() < 2 and (n_distinct >= 10 or cells.str.contains(r"\d").all()))
    # With few values, a "region_id" is a category by another name.
    if words[-1] in _ID_WORDS or (words[0] == "id" and len(words) == 2):
        return n_distinct >= 10 or len(words) == 1 or n_distinct == len(cells)
    return _is_serial_code(cells, n_distinct)


def check_does_not_repeat(name: str, cells: pd.Series, groups: pd.Series | None) -> None:
    """Stop if rows with one identifier could fall on both sides of a split."""
    if cells.is_unique or (groups is not None and groups[cells.index].groupby(cells).nunique().max() == 1):
        return
    raise UserError(
        f"{quoted(name)} looks like an ID that repeats ({counted(cells.nunique(), 'value')} in "
        f"{counted(len(cells), 'row')}), so its rows would leak across folds. Give {option('groups', name)} to "
        f"keep them together, or {option('drop', name)} if they are independent. "
        f"If it is an ordinary feature, give {option('keep', name)}."
    )


def _words(name: str) -> list[str]:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", name) or [name]
    words = [word.lower() for word in words]
    if words[-1].endswith("id") and words[-1][:-2] in _ENTITIES:
        return [*words[:-1], words[-1][:-2], "id"]
    return words


def _counts_rows(cells: pd.Series) -> bool:
    if len(cells) < 10 or not cells.str.fullmatch(r"[0-9]{1,15}(\.0)?").all():
        return False
    numbers = cells.astype(float)
    are_years = numbers.between(1500, 2200).all()
    return bool(numbers.max() - numbers.min() == len(numbers) - 1 and not are_years)


def _is_serial_code(cells: pd.Series, n_distinct: int) -> bool:
    """Recognise P001, P002, ... and one-word codes that differ in nearly every row."""
    if n_distinct < 20 or cells.str.contains(r"\s").any() or cells.str.contains("[A-Za-z]").mean() < 0.9:
        return False
    if n_distinct >= 0.95 * len(cells):
        return bool(cells.str.contains(r"\d").mean() > 0.9 and not cells.str.contains(r"[:.]\d|-[A-Za-z]{3}-").any())
    prefixes = cells.str.replace(r"\d{2,}$", "", regex=True)
    return n_distinct > 40 and prefixes.nunique() == 1


def leak_warnings(development: LabelledRows, all_features: pd.DataFrame, target: Target) -> list[str]:
    """Warn of whatever may make the scores too good. The sealed rows' targets are never looked at."""
    X, y = development.X, target.encode(development.y)
    warnings = _target_leaks(X, y, target.task)
    if development.groups is not None:
        return warnings
    return warnings + (_copied_rows(all_features) or _hidden_groups(X, y, target.task)) + _time_order(all_features)


def _time_order(X: pd.DataFrame) -> list[str]:
    for name in X.select_dtypes(["number", "datetime"]):
        is_time = X[name].dtype.kind == "M" or _words(name)[-1] in _TIME_WORDS
        if is_time and X[name].is_monotonic_increasing and X[name].nunique() > 2:
            return [
                f"The rows are in order of {quoted(name)}, but the folds mix past and future. "
                "If the model is to predict later rows, name the column that orders them with --time."
            ]
    return []


def _target_leaks(X: pd.DataFrame, y: np.ndarray, task: TaskType) -> list[str]:
    """Warn of each column from which a small tree predicts the target of other rows almost perfectly."""
    rows = np.random.default_rng(0).permutation(len(y))[:_SCREENED_ROWS]
    scores = {name: _score_alone(X[name].iloc[rows], y[rows], task) for name in X} if len(rows) >= 40 else {}
    suspects = sorted((name for name in scores if scores[name] >= _GIVES_AWAY[task]), key=lambda name: -scores[name])
    if not suspects:
        return []
    worst, measure = suspects[0], "balanced accuracy" if task is TaskType.CLASSIFICATION else "R2"
    others = f" Check {listed(suspects[1:])} too." if suspects[1:] else ""
    return [
        f"{quoted(worst)} may give away the target: alone it predicts it with {measure} {scores[worst]:.2f}. "
        "If it is not known when you predict, that is a leak and the scores are too good; "
        f"give {option('drop', worst)}.{others}"
    ]


def _score_alone(column: pd.Series, y: np.ndarray, task: TaskType) -> float:
    # Ranks serve numbers, dates and categories alike. Being missing can be the giveaway, so it stays so.
    ranks = np.where(column.isna(), np.nan, pd.factorize(column, sort=True)[0]).reshape(-1, 1)
    tree = DecisionTreeClassifier if task is TaskType.CLASSIFICATION else DecisionTreeRegressor
    model = tree(max_leaf_nodes=256, min_samples_leaf=2, random_state=0).fit(ranks[::2], y[::2])
    if task is TaskType.REGRESSION:
        return float(model.score(ranks[1::2], y[1::2]))
    return float(pd.Series(model.predict(ranks[1::2]) == y[1::2]).groupby(y[1::2]).mean().mean())


def _copied_rows(X: pd.DataFrame) -> list[str]:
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


def _hidden_groups(X: pd.DataFrame, y: np.ndarray, task: TaskType) -> list[str]:
    """Warn of whole numbers that behave as a repeating ID, whatever their column is called."""
    is_class = task is TaskType.CLASSIFICATION
    target = (y == pd.Series(y).mode()[0]).astype(float) if is_class else stats.rankdata(y)
    suspects = [name for name in X.select_dtypes("number") if _acts_as_id(X[name], target)]
    if not suspects:
        return []
    name = max(suspects, key=lambda name: X[name].nunique())
    others = [other for other in suspects if other != name]
    return [
        f"{quoted(name)} may be an ID that repeats: rows that share one of its {counted(X[name].nunique(), 'value')} "
        "have similar targets, and neighbouring values do not. If you will predict for new ones, the scores are too "
        f"good; give {option('groups', name)}. If the same ones will come again, give {option('category', name)}."
        + (f" Check {listed(others)} too." if others else "")
    ]


def _acts_as_id(column: pd.Series, target: np.ndarray) -> bool:
    """The target changes gradually along a quantity's values, but jumps about between IDs."""
    values = column.dropna()
    if not _FEWEST_SUBJECTS <= values.nunique() <= len(values) / _FEWEST_ROWS_EACH or (values % 1).any():
        return False
    groups = pd.Series(target, column.index).groupby(column).agg(["size", "mean", "var"]).query("size > 1")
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
