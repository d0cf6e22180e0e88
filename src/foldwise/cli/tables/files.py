"""From a file to its cells, as text, and from a table to CSV. Libraries do the decoding and the sniffing."""

import csv
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from foldwise.cli.messages import UserError, listed, quoted, say, suggestion
from foldwise.cli.options import FileOptions
from foldwise.cli.tables.notations import plain_number

MAX_BYTES = 500_000_000
MAX_CELLS = 50_000_000
MAX_COLUMNS = 5_000

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Among all encodings a detector takes a few accents for Korean, so the rarer ones need --encoding.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_ARFF = re.compile(r"(?:\s|%.*\n)*+@relation\s", re.IGNORECASE)
_SNIFFED_CHARACTERS = 30_000
_ROWS_PER_BATCH = 20_000
_HEADER_CHARACTERS = 2_000_000
_STARTS_A_FORMULA = re.compile(r"[\s\x00-\x1f\ufeff]*[-+=@\uff0d\uff0b\uff1d\uff20]|[\t\r]")
_NUMBER = re.compile(plain_number(".,"))
# Whatever some reader takes for the end of a cell or of a line. The csv module quotes only its own dialect's.
_NEEDS_QUOTES = re.compile(r'[",;\x00-\x1f\x85\u2028\u2029]')


@dataclass(frozen=True)
class FileCells:
    """A file's cells, indexed by line. A cell is null where its line ended early."""

    grid: pd.DataFrame
    delimiter: str | None = None
    names: Sequence[str] | None = None
    text: str | None = None

    def headers(self, line: int) -> list[str]:
        """Give the names that pandas makes of a line: padding is kept, and repeats and blanks are numbered."""
        if self.text is None:
            text = self.grid.loc[[line]].to_csv(header=False, index=False)
        else:
            text = "".join(islice(io.StringIO(self.text, newline=""), line - 1, None))
        try:
            separator = r"\s+" if self.delimiter == " " else self.delimiter or ","
            return list(pd.read_csv(io.StringIO(text), sep=separator, nrows=0, index_col=False))
        except ValueError:  # pandas cannot read this file, so the model keeps our own names.
            return []


def read_cells(path: Path, file_options: FileOptions) -> FileCells:
    """Read a delimited, Parquet, spreadsheet or ARFF file, known by its content; ``-`` is standard input."""
    content = _read_bytes(path)
    if not content.strip():
        raise UserError(f"{'Standard input' if str(path) == '-' else path} is empty.")
    if content.startswith(_PARQUET) and content.endswith(_PARQUET):
        return _parquet_cells(content)
    if content.startswith(_WORKBOOKS):
        return _workbook_cells(content, file_options.sheet)
    text = _decode(content, file_options.encoding)
    return _arff_cells(text) if _ARFF.match(text) else _delimited_cells(text, file_options.delimiter)


def _read_bytes(path: Path) -> bytes:
    try:
        if str(path) == "-":
            content = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            _check_bytes(path.stat().st_size)
            content = path.read_bytes()
        if content.startswith(_GZIP):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    _check_bytes(len(content))
    return content


def _check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise _too_large(f"{MAX_BYTES // 10**6} MB, uncompressed")


def _check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise _too_large(f"{MAX_COLUMNS:,} columns")
    if rows * columns > MAX_CELLS:
        raise _too_large(f"{MAX_CELLS:,} cells")


def _too_large(limit: str) -> UserError:
    return UserError(f"The table is past the limit of {limit}. Use a part of it, or foldwise from Python.")


def _decode(content: bytes, encoding: str | None) -> str:
    from charset_normalizer import from_bytes

    allowed = [re.sub(r"(?i)[-_]sig$", "", encoding)] if encoding else _ENCODINGS  # it takes off any BOM itself
    # Tables look messier than prose, so none is refused for its mess.
    matches = from_bytes(content, cp_isolation=allowed, threshold=100, preemptive_behaviour=False)
    match = max(matches, key=lambda match: match.encoding == "utf_8", default=None)  # no text is UTF-8 by chance
    if match is None:
        raise UserError(
            f"Cannot read the file as {quoted(encoding) + ' ' if encoding else ''}text. Give a CSV, TSV, Parquet, "
            "xlsx or ARFF file, or name the text's encoding with --encoding."
        )
    if not encoding and match.encoding == "cp1252" and not content.isascii():
        say("Read the file as Western European text (Windows-1252); --encoding names another.")
    return str(match).removeprefix("\ufeff").replace("\0", "")


def _delimited_cells(text: str, delimiter: str | None) -> FileCells:
    import clevercsv

    delimiter = {"tab": "\t", "\\t": "\t"}.get(delimiter or "", delimiter)
    if delimiter is not None and len(delimiter) != 1:
        raise UserError(f"--delimiter takes one character or 'tab', not {quoted(delimiter)}.")
    sample = text[:_SNIFFED_CHARACTERS]
    dialect = clevercsv.Detector().detect(sample, delimiters=delimiter or ",;\t|")
    detected = dialect.delimiter if dialect else ""
    if delimiter == " " or (delimiter is None and detected in ("", "\t") and _is_aligned(sample, detected)):
        delimiter, text = " ", text.replace("\t", " ")
    delimiter, as_saved = delimiter or detected or ",", text[:_HEADER_CHARACTERS]
    if delimiter != "," and re.search(r",,\r?$", sample, re.MULTILINE):
        # A spreadsheet that split the lines at their decimal commas has padded them to one length.
        text = re.sub(r",++(?=\r?$)", "", text, flags=re.MULTILINE)
    # Tab-separated files often hold quotation marks as plain text.
    bare_quotes = delimiter == "\t" and '"' in sample and dialect is not None and dialect.quotechar != '"'
    grid = _grid(_records(text, delimiter, csv.QUOTE_NONE if bare_quotes else csv.QUOTE_MINIMAL))
    return FileCells(grid, delimiter, text=as_saved)


def _is_aligned(sample: str, delimiter: str) -> bool:
    """Tell whether spaces cut every line into as many cells, and into more than a tab does."""
    lines = [line.strip() for line in sample.splitlines()[:-1] if line.strip()]
    rows = list(csv.reader((line.replace("\t", " ") for line in lines), delimiter=" ", skipinitialspace=True))
    widths = [len(row) for row in rows]
    if not rows or (delimiter and ("  " not in sample or len(set(widths)) > 1)):
        return False
    is_regular = widths.count(width := max(set(widths), key=widths.count)) >= 0.9 * len(rows) and widths[0] > 1
    return is_regular and width > lines[-1].count("\t") + 1 and any(map(_NUMBER.fullmatch, rows[-1]))


def _records(text: str, delimiter: str, quoting: Any) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_BYTES)
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            yield line, record
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"Line {line} has a quotation mark that is not closed at the end of its cell ({error}). "
            "Close it, or double a mark that belongs to the text."
        ) from error


def _grid(records: Iterable[tuple[int, list[str]]]) -> pd.DataFrame:
    """Gather rows a batch at a time, since Python's strings take ten times the room of Arrow's."""
    records, batches, n_rows = iter(records), [], 0
    while batch := dict(islice(records, _ROWS_PER_BATCH)):
        n_rows += len(batch)
        width = max(map(len, batch.values()))
        _check_shape(n_rows, width)
        rows = [row + [None] * (width - len(row)) for row in batch.values()]
        batches.append(pd.DataFrame(rows, index=list(batch), dtype="string[pyarrow]"))
    return pd.concat(batches) if batches else pd.DataFrame()


def _parquet_cells(content: bytes) -> FileCells:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        _check_shape(file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read().to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"Cannot read the Parquet file: {error}") from error
    return _frame_cells(frame.loc[:, ~frame.columns.str.startswith("__index_level_")])  # pandas' own row labels


def _arff_cells(text: str) -> FileCells:
    from scipy.io import arff

    try:
        frame = pd.DataFrame(arff.loadarff(io.StringIO(text, newline=None))[0])
    except (OSError, ValueError, NotImplementedError, IndexError, StopIteration, csv.Error) as error:
        raise UserError(f"Cannot read this ARFF file ({error}). Save it as CSV.") from error
    _check_shape(*frame.shape)
    return _frame_cells(frame.map(lambda cell: cell.decode() if isinstance(cell, bytes) else _as_text(cell)))


def _frame_cells(frame: pd.DataFrame) -> FileCells:
    names = list(frame.columns)
    grid = frame.astype(str).mask(frame.isna(), "").astype("string[pyarrow]")
    return FileCells(grid.set_axis(range(len(names)), axis=1).set_axis(range(1, len(grid) + 1)), names=names)


def _workbook_cells(content: bytes, sheet_name: str | None) -> FileCells:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = _choose_sheet(workbook, sheet_name)
        _check_shape(sheet.height, sheet.width)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise UserError(f"Cannot read the file as a workbook: {error}. Save it as xlsx or CSV.") from error
    return FileCells(_grid(enumerate(([_as_text(cell) for cell in row] for row in rows), start=1)))


def _choose_sheet(workbook: Any, wanted: str | None) -> Any:
    if wanted is not None and wanted not in workbook.sheet_names:
        raise UserError(f"There is no sheet {quoted(wanted)}. {suggestion(wanted, workbook.sheet_names)}")
    names = workbook.sheet_names if wanted is None else [wanted]
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    longest = max(sheets, key=lambda sheet: sheet.height)
    if others := [sheet.name for sheet in sheets if sheet.height and sheet is not longest]:
        say(f"Read the longest sheet, {quoted(longest.name)}, and not {listed(others)}; --sheet names another.")
    return longest


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(float(cell)).removesuffix(".0")
    return str(getattr(cell, "value", cell))  # An error such as #DIV/0! has its text in `value`.


def to_csv(frame: pd.DataFrame) -> bytes:
    """Give a table as UTF-8 CSV, with an apostrophe before any text that a spreadsheet would evaluate."""
    rows = [frame.columns, *frame.astype(object).mask(frame.isna().to_numpy(), "").to_numpy()]
    return "".join((",".join(map(_field, row)) or '""') + "\n" for row in rows).encode()


def _field(cell: object) -> str:
    text = str(cell)
    if not isinstance(cell, float) and _STARTS_A_FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
