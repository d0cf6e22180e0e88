"""From a file and a question to a problem: typed features, a target, and rows that are sealed."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from foldwise.cli import repeats, screening, sealing
from foldwise.cli.messages import UserError, counted, listed, quoted, say
from foldwise.cli.options import Question, Reading, Task
from foldwise.cli.sealing import Rows
from foldwise.cli.tables.columns import PANDAS_MISSING, Column, ColumnReader, Kind
from foldwise.cli.tables.layout import Table, read_table
from foldwise.cli.target import Target, has_target, read_target

_IDENTIFIER, _EMPTY, _CONSTANT = "an ID", "empty", "the same in every row"


@dataclass(frozen=True)
class Problem:
    question: Question
    target: Target
    columns: list[Column]
    rows: Rows
    split: tuple[np.ndarray, np.ndarray]
    """The positions of the development rows and of the sealed rows."""
    headers: dict[str, str]
    """All the file's columns in order, each with the name that pandas reads."""
    identifiers: list[str]
    fingerprint: str

    @cached_property
    def development(self) -> Rows:
        return self.rows.take(self.split[0])

    @cached_property
    def sealed(self) -> Rows:
        return self.rows.take(self.split[1])

    @cached_property
    def warnings(self) -> list[str]:
        rows = self.development
        y = self.target.encode(rows.y)
        warnings = screening.giveaways(rows.X, y, self.target.task)
        if rows.groups is not None:
            return warnings
        warnings += repeats.copied_rows(self.rows.X) or repeats.hidden_subjects(rows.X, y, self.target.task)
        if time := screening.time_order(self.rows.X):
            warnings.append(
                f"The rows are in order of {quoted(time)}, but the folds mix past and future. "
                "If the model is to predict later rows, name the column that orders them with --time."
            )
        return warnings

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides which rows are sealed. A run's folder is tied to it."""
        settings = {name: getattr(self.question, name) for name in ("target", "groups", "time", "test_size", "seed")}
        return {"table": self.fingerprint, "task": self.target.task, **settings}


def pose(question: Question, reading: Reading) -> Problem:
    """Read the table and decide, aloud, what is learnt from what."""
    table, question = _load(question, reading)
    name = str(question.target)
    every_row = ColumnReader(table, reading)
    usable = table.rows(has_target(every_row, table.cells[name]))
    reader = ColumnReader(usable, reading)
    target, y = read_target(reader, name, Task.CLASSIFICATION if name in question.category else question.task)
    groups = _groups(reader, question, y.index)
    left_out = _left_out(every_row, table, question)
    reader = ColumnReader(usable, reading, PANDAS_MISSING)
    columns = _features(reader, table, question, left_out)
    X = pd.DataFrame({column.name: reader.read(column) for column in columns})
    rows = Rows(X.reset_index(drop=True), y.reset_index(drop=True), groups)
    split = sealing.seal(rows, question, target)
    identifiers = [name for name, reason in left_out.items() if reason == _IDENTIFIER]
    headers = {name: table.headers.get(name, name) for name in table.cells}
    problem = Problem(question, target, columns, rows, split, headers, identifiers, _fingerprint(usable))
    sealing.check_folds(problem.development, question, target)
    return problem


def _load(question: Question, reading: Reading) -> tuple[Table, Question]:
    if question.demo:
        if question.file is not None:
            raise UserError("--demo brings its own data. Give either a file or --demo.")
        table, question = _demo_table(), replace(question, target=question.target or "diagnosis")
    elif question.file is None or question.target is None:
        raise UserError("Give a file and the column to predict, as in: churn.csv --target Churn. Or try --demo.")
    else:
        table = read_table(question.file, reading, expected=[question.target]).without_empty_rows()
    return table, _with_exact_names(question, table)


def _demo_table() -> Table:
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer(as_frame=True)
    cells = data.data.assign(diagnosis=data.target_names[data.target]).astype(str)
    return Table(cells.astype("string[pyarrow]").set_axis(cells.index + 2))


def _with_exact_names(question: Question, table: Table) -> Question:
    named = replace(
        question,
        target=table.find(str(question.target), "--target"),
        groups=question.groups and table.find(question.groups, "--groups"),
        time=question.time and table.find(question.time, "--time"),
        drop=[table.find(name, "--drop") for name in question.drop],
        keep=[table.find(name, "--keep") for name in question.keep],
        category=[table.find(name, "--category") for name in question.category],
    )
    if named.groups and named.time:
        raise UserError("Give --groups to predict for new groups or --time to predict the future, not both.")
    if named.target in (named.groups, named.time, *named.drop):
        raise UserError(f"{quoted(named.target)} is the target, so it cannot be --groups, --time or --drop too.")
    return named


def _groups(reader: ColumnReader, question: Question, lines: pd.Index) -> np.ndarray | None:
    """Number each row's group, or rank its time."""
    if question.time:
        if reader.kind(question.time) not in (Kind.NUMBER, Kind.DATE):
            raise UserError(f"--time needs dates or numbers, and {quoted(question.time)} holds neither.")
        values = reader.read(reader.infer(question.time))
    elif question.groups:
        values = reader.filled(question.groups).reindex(lines)
    else:
        return None
    if values.isna().any():
        raise UserError(
            f"{quoted(values.name)} decides each row's fold, but is empty in {counted(values.isna().sum(), 'row')} "
            f"(line {listed(lines[values.isna()], 5)}). Fill them in or remove them."
        )
    return pd.factorize(values, sort=True)[0]


def _left_out(reader: ColumnReader, table: Table, question: Question) -> dict[str, str]:
    """Give the columns that are no use as features, with the reason."""
    decided = {question.target, question.groups, *question.drop, *question.keep}
    reasons = {
        name: reason
        for name in table.cells
        if name not in decided and (reason := _why_useless(reader, table, name, question))
    }
    for reason in dict.fromkeys(reasons.values()):
        say(f"Left out, as {reason}: {listed(name for name in reasons if reasons[name] == reason)}.")
    return reasons


def _why_useless(reader: ColumnReader, table: Table, name: str, question: Question) -> str | None:
    cells = reader.filled(name)
    if cells.empty:
        return _EMPTY
    if cells.nunique() == 1 and len(cells) == len(table.cells):
        return _CONSTANT
    if name in question.category or not screening.is_identifier(name, cells):
        return None
    if name != question.time:
        screening.check_does_not_repeat(name, cells, table.cells[question.groups] if question.groups else None)
    return _IDENTIFIER


def _features(reader: ColumnReader, table: Table, question: Question, left_out: dict[str, str]) -> list[Column]:
    unused = {question.target, question.groups, *question.drop, *left_out}
    names = [name for name in table.cells if name not in unused]
    if not names:
        raise UserError(
            f"No column is left from which to predict {quoted(question.target)}. "
            "--keep brings one back; if the file has more columns, name its separator with --delimiter."
        )
    return [reader.as_category(name) if name in question.category else reader.infer(name) for name in names]


def _fingerprint(table: Table) -> str:
    digest = hashlib.sha256(repr(list(table.cells.columns)).encode())
    for name in table.cells:
        digest.update("\0".join(table.cells[name].tolist()).encode())
    return digest.hexdigest()
