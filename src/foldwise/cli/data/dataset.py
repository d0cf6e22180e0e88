"""From a file and the options to a dataset: typed features, a target, and the sealed test rows."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from foldwise.cli.data.leaks import check_does_not_repeat, is_identifier, leak_warnings
from foldwise.cli.data.splits import LabelledRows, check_folds, split_off_test_rows
from foldwise.cli.data.target import Target, has_target, read_target
from foldwise.cli.messages import UserError, counted, listed, quoted, say
from foldwise.cli.options import DataOptions, FileOptions, TaskType
from foldwise.cli.tables.columns import PANDAS_MISSING, ColumnKind, ColumnReader, ColumnSpec
from foldwise.cli.tables.layout import TextTable, read_table

_IDENTIFIER = "an ID"


@dataclass(frozen=True)
class Dataset:
    options: DataOptions
    target: Target
    columns: list[ColumnSpec]
    rows: LabelledRows
    split: tuple[np.ndarray, np.ndarray]
    """The positions of the development rows and of the sealed rows."""
    headers: dict[str, str]
    """All the file's columns in order, each with the name that pandas reads."""
    identifiers: list[str]
    fingerprint: str

    @cached_property
    def development(self) -> LabelledRows:
        return self.rows.take(self.split[0])

    @cached_property
    def sealed(self) -> LabelledRows:
        return self.rows.take(self.split[1])

    @cached_property
    def warnings(self) -> list[str]:
        return leak_warnings(self.development, self.rows.X, self.target)

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides which rows are sealed. A run's folder is tied to it."""
        settings = {name: getattr(self.options, name) for name in ("target", "groups", "time", "test_size", "seed")}
        return {"table": self.fingerprint, "task": self.target.task, **settings}


def load_dataset(options: DataOptions, file_options: FileOptions) -> Dataset:
    """Read the table, choose the features and seal the test rows, with a note for each choice."""
    table, options = _load(options, file_options)
    name = str(options.target)
    every_row = ColumnReader(table, file_options)
    usable = table.rows(has_target(every_row, table.cells[name]))
    reader = ColumnReader(usable, file_options)
    target, y = read_target(reader, name, TaskType.CLASSIFICATION if name in options.category else options.task)
    groups = _groups(reader, options, y.index)
    left_out = _left_out(every_row, table, options)
    reader = ColumnReader(usable, file_options, PANDAS_MISSING)
    unused = {options.target, options.groups, *options.drop, *left_out}
    if not (features := [name for name in table.cells if name not in unused]):
        raise UserError(
            f"No column is left from which to predict {quoted(options.target)}. "
            "--keep brings one back; if the file has more columns, name its separator with --delimiter."
        )
    columns = [reader.as_category(name) if name in options.category else reader.infer(name) for name in features]
    X = pd.DataFrame({column.name: reader.read(column) for column in columns})
    rows = LabelledRows(X.reset_index(drop=True), y.reset_index(drop=True), groups)
    split = split_off_test_rows(rows, options, target)
    identifiers = [name for name, reason in left_out.items() if reason == _IDENTIFIER]
    headers = {name: table.headers.get(name, name) for name in table.cells}
    dataset = Dataset(options, target, columns, rows, split, headers, identifiers, _fingerprint(usable))
    check_folds(dataset.development, options, target)
    return dataset


def _load(options: DataOptions, file_options: FileOptions) -> tuple[TextTable, DataOptions]:
    if options.demo:
        if options.file is not None:
            raise UserError("--demo brings its own data. Give either a file or --demo.")
        table, options = _demo_table(), replace(options, target=options.target or "diagnosis")
    elif options.file is None or options.target is None:
        raise UserError("Give a file and the column to predict, as in: churn.csv --target Churn. Or try --demo.")
    else:
        table = read_table(options.file, file_options, expected=[options.target]).without_empty_rows()
    return table, _with_exact_names(options, table)


def _demo_table() -> TextTable:
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer(as_frame=True)
    cells = data.data.assign(diagnosis=data.target_names[data.target]).astype(str)
    return TextTable(cells.astype("string[pyarrow]").set_axis(cells.index + 2))


def _with_exact_names(options: DataOptions, table: TextTable) -> DataOptions:
    named = replace(
        options,
        target=table.find(str(options.target), "--target"),
        groups=options.groups and table.find(options.groups, "--groups"),
        time=options.time and table.find(options.time, "--time"),
        drop=[table.find(name, "--drop") for name in options.drop],
        keep=[table.find(name, "--keep") for name in options.keep],
        category=[table.find(name, "--category") for name in options.category],
    )
    if named.groups and named.time:
        raise UserError("Give --groups to predict for new groups or --time to predict the future, not both.")
    if named.target in (named.groups, named.time, *named.drop):
        raise UserError(f"{quoted(named.target)} is the target, so it cannot be --groups, --time or --drop too.")
    return named


def _groups(reader: ColumnReader, options: DataOptions, lines: pd.Index) -> np.ndarray | None:
    """Number each row's group, or rank its time."""
    if options.time:
        if reader.kind(options.time) not in (ColumnKind.NUMBER, ColumnKind.DATE):
            raise UserError(f"--time needs dates or numbers, and {quoted(options.time)} holds neither.")
        values = reader.read(reader.infer(options.time))
    elif options.groups:
        values = reader.filled(options.groups).reindex(lines)
    else:
        return None
    if values.isna().any():
        raise UserError(
            f"{quoted(values.name)} decides each row's fold, but is empty in {counted(values.isna().sum(), 'row')} "
            f"(line {listed(lines[values.isna()], 5)}). Fill them in or remove them."
        )
    return pd.factorize(values, sort=True)[0]


def _left_out(reader: ColumnReader, table: TextTable, options: DataOptions) -> dict[str, str]:
    """Give the columns that are no use as features, with the reason."""
    decided = {options.target, options.groups, *options.drop, *options.keep}
    reasons = {}
    for name in (name for name in table.cells if name not in decided):
        cells = reader.filled(name)
        if cells.empty:
            reasons[name] = "empty"
        elif cells.nunique() == 1 and len(cells) == len(table.cells):
            reasons[name] = "the same in every row"
        elif name not in options.category and is_identifier(name, cells):
            if name != options.time:
                check_does_not_repeat(name, cells, table.cells[options.groups] if options.groups else None)
            reasons[name] = _IDENTIFIER
    for reason in dict.fromkeys(reasons.values()):
        say(f"Left out, as {reason}: {listed(name for name in reasons if reasons[name] == reason)}.")
    return reasons


def _fingerprint(table: TextTable) -> str:
    digest = hashlib.sha256(repr(list(table.cells.columns)).encode())
    for name in table.cells:
        digest.update("\0".join(table.cells[name].tolist()).encode())
    return digest.hexdigest()
