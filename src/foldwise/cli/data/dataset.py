"""From a file and the options to a dataset: typed features, a target, and the sealed test rows."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from foldwise.cli.data.dependence import (
    by_subject,
    by_subject_or_time,
    by_time,
    find_dependence,
    first_copies,
    in_stretches,
    rank_in_time,
)
from foldwise.cli.data.leaks import check_does_not_repeat, is_identifier, leak_warnings
from foldwise.cli.data.splits import Folding, LabelledRows, SplitChoice, is_sealed_apart, split_off_test_rows
from foldwise.cli.data.target import Target, has_common_class, has_target, read_target
from foldwise.cli.messages import UserError, counted, listed, option, quoted, say, warn
from foldwise.cli.options import DataOptions, FileOptions, SplitMethod, TaskType
from foldwise.cli.tables.columns import PANDAS_MISSING, ColumnReader, ColumnSpec, marker_values
from foldwise.cli.tables.errors import ReadingErrors
from foldwise.cli.tables.faults import find_sentinel, without_broken_rows
from foldwise.cli.tables.layout import FEW_ROWS, TextTable, read_table

_IDENTIFIER = "an ID"
_NEARLY_UNIQUE = 0.95  # distinct IDs for each row, from which an ID names rows rather than subjects


@dataclass(frozen=True)
class Dataset:
    options: DataOptions
    target: Target
    columns: list[ColumnSpec]
    rows: LabelledRows
    dependence: SplitChoice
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
        warnings = leak_warnings(self.development, self.target)
        if not is_sealed_apart(self.development, self.sealed, self.dependence.folding):
            warnings.append(
                f"This folder keeps the rows that it first sealed, which were not split {self.dependence.description}, "
                "so their score may be too good. To seal anew, choose another folder with --out."
            )
        return warnings

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides which rows are sealed. A run's folder is tied to it."""
        settings = {name: getattr(self.options, name) for name in ("target", "groups", "time", "test_size", "seed")}
        return {"table": self.fingerprint, "task": self.target.task, **settings}


def load_dataset(options: DataOptions, file_options: FileOptions) -> Dataset:
    """Read the table, choose the features and seal the test rows, with a note for each choice."""
    table, options = _load(options, file_options)
    name, reader = str(options.target), ColumnReader(table, file_options)
    table = without_broken_rows(table, reader, table.cells.columns.difference([*options.drop, *options.category]))
    every_row = ColumnReader(table, file_options)
    usable = table.rows(has_target(every_row, table.cells[name]))
    left_out = _left_out(every_row, table, options)
    unused = {options.target, options.groups, *options.drop, *left_out}
    if not (features := [name for name in table.cells if name not in unused]):
        raise UserError(
            f"No column is left from which to predict {quoted(options.target)}. "
            "--keep brings one back; if the file has more columns, name its separator with --delimiter."
        )
    target, y, columns, X = _read_typed(usable, features, options, file_options)
    if not (is_common := has_common_class(y, target, options)).all():
        usable, X = usable.rows(is_common), X[is_common]
        target, y = read_target(ColumnReader(usable, file_options), name, target.task)
    _point_out_sentinels(X, y.rename(name), file_options)
    identifiers = [name for name, reason in left_out.items() if reason == _IDENTIFIER]
    rows = LabelledRows(X.reset_index(drop=True), y.reset_index(drop=True))
    dependences = _dependences(ColumnReader(usable, file_options), usable, rows, options, identifiers)
    dependence, split = _first_that_splits(dependences, rows, options, target)
    if dependence.identifier and dependence.identifier in features:
        identifiers.append(dependence.identifier)
        columns = [column for column in columns if column.name != dependence.identifier]
    rows = LabelledRows(rows.X[[column.name for column in columns]], rows.y, dependence.groups)
    headers = {name: table.headers.get(name, name) for name in table.cells}
    return Dataset(options, target, columns, rows, dependence, split, headers, identifiers, _fingerprint(usable))


def _read_typed(
    table: TextTable, features: Sequence[str], options: DataOptions, file_options: FileOptions
) -> tuple[Target, pd.Series, list[ColumnSpec], pd.DataFrame]:
    """Read the target and the features, or name everything that stands in the way."""
    task = TaskType.CLASSIFICATION if options.target in options.category else options.task
    reader, columns, values = ColumnReader(table, file_options, PANDAS_MISSING), [], {}
    with ReadingErrors() as errors:
        with errors.collected():
            target, y = read_target(ColumnReader(table, file_options), str(options.target), task)
        for name in features:
            with errors.collected():
                columns.append(reader.as_category(name) if name in options.category else reader.infer(name))
                values[name] = reader.read(columns[-1])
    return target, y, columns, pd.DataFrame(values)


def _point_out_sentinels(X: pd.DataFrame, y: pd.Series, file_options: FileOptions) -> None:
    """A model can learn its way around a sentinel in a feature, but one in the target spoils every score."""
    names = defaultdict(list)
    for name, values in pd.concat([X, y], axis=1).select_dtypes("number").items():
        if (value := find_sentinel(values)) is not None and value not in marker_values(file_options.not_missing):
            names[f"{value:.12g}"].append(name)
    for text, found in sorted(names.items(), key=lambda item: y.name in item[1]):
        message = (
            f"{text} lies far outside the other values of {listed(found[::-1])}. Give {option('missing', text)} if it "
            f"means no value, or {option('not-missing', text)} if it is real."
        )
        if y.name in found:
            raise UserError(message)
        warn(message)


def _load(options: DataOptions, file_options: FileOptions) -> tuple[TextTable, DataOptions]:
    if options.demo:
        if options.file is not None:
            raise UserError("--demo brings its own data. Give either a file or --demo.")
        table, options = _demo_table(), replace(options, target=options.target or "diagnosis")
    elif options.file is None or options.target is None:
        raise UserError("Give a file and the column to predict, as in: churn.csv --target Churn. Or try --demo.")
    else:
        table = read_table(options.file, file_options, expected=[options.target], may_skip=True).without_empty_rows()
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
        time=options.time and ",".join(_time_columns(table, options.time)),
        drop=[table.find(name, "--drop") for name in options.drop],
        keep=[table.find(name, "--keep") for name in options.keep],
        category=[table.find(name, "--category") for name in options.category],
    )
    if named.groups and named.time:
        raise UserError("Give --groups to predict for new groups or --time to predict the future, not both.")
    if named.split and (named.groups or named.time):
        raise UserError("--groups and --time each decide the split. Leave out --split.")
    if named.target in (named.groups, named.time, *named.drop):
        raise UserError(f"{quoted(named.target)} is the target, so it cannot be --groups, --time or --drop too.")
    return named


def _time_columns(table: TextTable, wanted: str) -> list[str]:
    """Give the column that --time names, or the several that hold a date's parts."""
    return [table.find(name, "--time") for name in ([wanted] if table.lookup(wanted) else wanted.split(","))]


def _dependences(
    reader: ColumnReader, table: TextTable, rows: LabelledRows, options: DataOptions, identifiers: Sequence[str]
) -> Iterable[SplitChoice]:
    """Give the split that the options ask for, or else those that the IDs and the rows call for, best first."""
    if options.split is SplitMethod.STRETCHES:
        return [in_stretches(first_copies(rows.X))]
    if options.split is SplitMethod.RANDOM:
        return [SplitChoice()]
    ids = (reader.filled(name) for name in identifiers if name != options.time)
    repeating, lines = sorted((cells for cells in ids if not cells.is_unique), key=pd.Series.nunique), table.cells.index
    if options.time:
        names = _time_columns(table, options.time)
        times = pd.concat([_complete(reader.read_time(name)) for name in names], axis=1)
        if repeating:
            say(f"The ID {quoted(repeating[0].name)} repeats: the scores hold for later rows of the same ones.")
        return [by_time(names, rank_in_time(times))]
    if options.groups:
        dependence = by_subject(_complete(reader.filled(options.groups).reindex(lines)))
    elif subjects := [cells for cells in repeating if cells.nunique() < _NEARLY_UNIQUE * len(cells)]:
        sign = f"Rows share the ID {quoted(subjects[0].name)}"
        dependence = by_subject_or_time(subjects[0].reindex(lines), sign, rows.X, rows.y)
    elif options.demo:
        return [SplitChoice()]
    else:
        may_be_ids = [name for name in rows.X if name not in options.keep] if rows.X.shape[1] > 1 else []
        return find_dependence(rows.X, rows.y, may_be_ids, [cells.reindex(lines) for cells in repeating])
    if dependence.folding is not Folding.TIME:
        for cells in repeating:
            check_does_not_repeat(str(cells.name), cells, pd.Series(dependence.groups, lines))
    return [dependence]


def _complete(values: pd.Series) -> pd.Series:
    if len(empty := values.index[values.isna()]):
        raise UserError(
            f"{quoted(values.name)} decides each row's fold, but is empty in {counted(len(empty), 'row')} "
            f"(line {listed(empty, 5)}). Fill them in or remove them."
        )
    return values


def _first_that_splits(
    dependences: Iterable[SplitChoice], rows: LabelledRows, options: DataOptions, target: Target
) -> tuple[SplitChoice, tuple[np.ndarray, np.ndarray]]:
    refusals = []
    for dependence in dependences:
        try:
            split = split_off_test_rows(replace(rows, groups=dependence.groups), dependence, options, target)
        except UserError as error:
            refusals.append(f"{dependence.reason} {error}".strip())
            continue
        if dependence.reason:
            say(dependence.reason)
        return dependence, split
    raise UserError(refusals[0])


def _left_out(reader: ColumnReader, table: TextTable, options: DataOptions) -> dict[str, str]:
    """Give the columns that are no use as features, with the reason."""
    decided = {options.target, options.groups, *options.drop, *options.keep}
    reasons = {}
    for name in (name for name in table.cells if name not in decided):
        cells = reader.filled(name)
        if cells.empty:
            reasons[name] = "empty"
        elif name.startswith("unnamed_") and len(cells) <= FEW_ROWS * len(table.cells):
            reasons[name] = "the overflow of a few rows"
        elif cells.nunique() == 1 and len(cells) == len(table.cells):
            reasons[name] = "the same in every row"
        elif name not in options.category and is_identifier(name, cells):
            reasons[name] = _IDENTIFIER
    for reason in dict.fromkeys(reasons.values()):
        say(f"Left out, as {reason}: {listed(name for name in reasons if reasons[name] == reason)}.")
    return reasons


def _fingerprint(table: TextTable) -> str:
    digest = hashlib.sha256(repr(list(table.cells.columns)).encode())
    for name in table.cells:
        digest.update("\0".join(table.cells[name].tolist()).encode())
    return digest.hexdigest()
