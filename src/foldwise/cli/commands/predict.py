"""``foldwise predict``: one prediction for each row of a file."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pandas as pd
from sklearn.pipeline import Pipeline

from foldwise.cli.data.target import Target
from foldwise.cli.messages import UserError, counted, explaining, listed, nearest, quoted, say, warn
from foldwise.cli.models.search_spec import SearchSpec
from foldwise.cli.options import FileOptions, OutputOptions
from foldwise.cli.runs.folder import RunFolder, replacing
from foldwise.cli.runs.model_file import load_model
from foldwise.cli.tables.columns import ColumnReader, ColumnSpec, empty_shares
from foldwise.cli.tables.errors import ReadingErrors
from foldwise.cli.tables.files import to_csv
from foldwise.cli.tables.layout import TextTable, read_table

_ROWS_PER_BATCH = 50_000
_FAR_EMPTIER = 0.25
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".json", ".tsv", ".gz", ".zip")


def run(path: Path, file: Path, file_options: FileOptions, output: OutputOptions, trust: Sequence[str]) -> None:
    folder = RunFolder(path)
    record = folder.read_record()
    spec = SearchSpec.from_json(record["design"])
    _check_destination(output.out, [file, *folder.files, *folder.earlier.glob("*/*")])
    # The markers that were given in tuning still hold.
    markers = {name: [*record["reading"][name], *getattr(file_options, name)] for name in ("missing", "not_missing")}
    file_options = replace(file_options, missing=markers["missing"], not_missing=markers["not_missing"])
    table = read_table(file, file_options, expected=[column.name for column in spec.columns])
    if not table.has_header:
        table = _named_by_position(table, record["reading"]["names"], spec.target.name)
    X = _features(table, spec.columns, ColumnReader(table, file_options, record["reading"].get("also_missing", ())))
    kept = table.cells[[table.find(name, "--keep") for name in output.keep]]
    model = load_model(folder, record, trust)
    folder.warn_of_a_better_model()
    _warn_of_empty_columns(X, record["reading"].get("empty", {}))
    batches = (X.iloc[start : start + _ROWS_PER_BATCH] for start in range(0, len(X), _ROWS_PER_BATCH))
    with explaining("The model cannot predict these rows"):
        predictions = pd.concat(_predict(model, batch, spec.target, output) for batch in batches)
    _write(pd.concat([kept, predictions], axis=1), output.out)


def _check_destination(path: Path | None, protected: Sequence[Path]) -> None:
    if path and path.resolve() in [other.resolve() for other in protected]:
        raise UserError(f"--out would overwrite {path}, which is the input or part of the run. Name another file.")
    if path and path.suffix.lower() in _OTHER_FORMATS:
        raise UserError(f"Predictions are written as CSV, not as {path.suffix}. Give --out {path.with_suffix('.csv')}.")


def _named_by_position(table: TextTable, names: Sequence[str], target: str) -> TextTable:
    """Give a file without a header the names of the tuned file's columns, with or without its target."""
    for candidates in (names, [name for name in names if name != target]):
        if len(candidates) == table.cells.shape[1]:
            say(f"Its columns are taken in the order of the file that was tuned on: {listed(candidates)}.")
            return replace(table, cells=table.cells.set_axis(candidates, axis=1))
    raise UserError(
        f"The file has no header and {counted(table.cells.shape[1], 'column')}, where the one that was tuned on "
        f"had {len(names)}: {listed(names)}. Add a line of column names."
    )


def _features(table: TextTable, columns: Sequence[ColumnSpec], reader: ColumnReader) -> pd.DataFrame:
    found = {column.name: table.lookup(column.name) for column in columns}
    if missing := [name for name, match in found.items() if match is None]:
        similar = nearest(missing[0], [name for name in table.cells if name not in found.values()], cutoff=0.75)
        hint = f" Should {quoted(similar)} be called {quoted(missing[0])}?" if similar else ""
        raise UserError(
            f"The file lacks {counted(len(missing), 'column')} that the model needs: {listed(missing, 20)}.{hint}"
        )
    values = {}
    with ReadingErrors() as errors:
        for column in columns:
            with errors.collected():
                values[column.name] = reader.read(replace(column, name=str(found[column.name])))
    return pd.DataFrame(values)


def _warn_of_empty_columns(X: pd.DataFrame, in_tuning: Mapping[str, float]) -> None:
    """The model fills gaps without a word, though it has learnt nothing about those that tuning did not have."""
    for name, share in empty_shares(X).items():
        before = in_tuning.get(name)
        is_new = share > 0 if before == 0 else share > (before or 0) + _FAR_EMPTIER
        if is_new or share == 1:
            where = "every row" if share == 1 else f"{round(share * len(X)):,} of {counted(len(X), 'row')}"
            contrast = "" if before is None else f" ({f'{before:.1%}' if before else 'none'} in tuning)"
            warn(f"The model uses {quoted(name)}, which is empty in {where}{contrast}. Those predictions may be poor.")


def _predict(model: Pipeline, X: pd.DataFrame, target: Target, output: OutputOptions) -> pd.DataFrame:
    predictions = pd.DataFrame({"prediction": target.decode(model.predict(X))}, index=X.index)
    if output.probabilities:
        if not hasattr(model, "predict_proba"):
            raise UserError(f"{type(model[-1]).__name__} gives no probabilities. Leave out --probabilities.")
        predictions[[f"probability_{label}" for label in target.decode(model.classes_)]] = model.predict_proba(X)
    return predictions


def _write(predictions: pd.DataFrame, path: Path | None) -> None:
    if path is None or str(path) == "-":
        sys.stdout.buffer.write(to_csv(predictions))
        return
    # A pipe or a device is written to, never replaced.
    is_special = path.is_fifo() or path.is_char_device()
    with nullcontext(path) if is_special else replacing(path.resolve()) as destination:
        destination.write_bytes(to_csv(predictions))
    say(f"Wrote {counted(len(predictions), 'prediction')} to {path}.")
