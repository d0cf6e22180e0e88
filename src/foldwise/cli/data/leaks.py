"""Find what would make the scores too good: ID columns, and columns that give the target away."""

import re

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise.cli.data.splits import LabelledRows
from foldwise.cli.data.target import Target
from foldwise.cli.messages import UserError, counted, listed, option, quoted
from foldwise.cli.options import TaskType

_ID_WORDS = {"id", "uid", "uuid", "guid", "pid", "identifier"}
_ENTITIES = {"subject", "patient", "participant", "respondent", "person", "user", "customer", "client"}
_ENTITIES |= {"student", "employee", "member", "account", "household", "subj"}
_NUMBERING_WORDS = {"no", "nr", "nbr", "num", "number", "code", "key", "name", "index", "idx", "row", "unnamed"}
_SCREENED_ROWS = 4_000
_GIVES_AWAY = {TaskType.CLASSIFICATION: 0.98, TaskType.REGRESSION: 0.9}


def is_identifier(name: str, cells: pd.Series) -> bool:
    """Tell from a column's name and filled cells whether it names rows or subjects."""
    words = words_of(name)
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


def names_people(name: str) -> bool:
    return not _ENTITIES.isdisjoint(words_of(name))


def check_does_not_repeat(name: str, cells: pd.Series, groups: pd.Series) -> None:
    """Stop if rows with one identifier could fall on both sides of a split."""
    if cells.is_unique or groups[cells.index].groupby(cells).nunique().max() == 1:
        return
    raise UserError(
        f"{quoted(name)} looks like an ID that repeats ({counted(cells.nunique(), 'value')} in "
        f"{counted(len(cells), 'row')}), so its rows would leak across folds. Give {option('groups', name)} to "
        f"keep them together, or {option('drop', name)} if they are independent. "
        f"If it is an ordinary feature, give {option('keep', name)}."
    )


def words_of(name: str) -> list[str]:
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


def leak_warnings(development: LabelledRows, target: Target) -> list[str]:
    """Warn of each column from which a small tree predicts the target of other rows almost perfectly."""
    X, y, task = development.X, target.encode(development.y), target.task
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
