"""Files as people have them give the clean file's table, or a message that names the cause."""

import csv
import gzip
import io
from pathlib import Path

import pandas as pd
import pytest

from foldwise.cli.messages import UserError
from foldwise.cli.options import DateOrder, DecimalMark, FileOptions
from foldwise.cli.tables import files
from foldwise.cli.tables.columns import ColumnReader
from foldwise.cli.tables.files import to_csv
from foldwise.cli.tables.layout import read_table

CLEAN = pd.DataFrame(
    {
        "size": [1234.5, -2.25, None, 40.0, 7.125, 3.0],
        "city": ["Köln", "São Paulo", "Köln", "Orléans", "Köln", "Orléans"],
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-15", "2024-04-02", "2024-05-06", "2024-06-07"]),
        "label": ["yes", "no", "yes", "no", "no", "yes"],
    }
)
TEXT = CLEAN.to_csv(index=False)
HEADER, *LINES = TEXT.splitlines(keepends=True)


def read(content, **options):
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    reading = FileOptions(**options)
    table = read_table(Path("file"), reading, expected=["LABEL"]).without_empty_rows()
    reader = ColumnReader(table, reading)
    return {name: reader.read(reader.infer(name)).tolist() for name in table.cells}


def column(*cells, delimiter=",", **options):
    lines = [f'"{cell}"{delimiter}{"ab"[row % 2]}\n' for row, cell in enumerate(cells)]
    return read(f"x{delimiter}label\n" + "".join(lines), **options)["x"]


def workbook(**sheets):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=1, startcol=1)
    return buffer.getvalue()


VARIANTS = {
    "tabs": lambda: CLEAN.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": lambda: CLEAN.to_csv(index=False, sep=";", decimal=","),
    "quoted": lambda: CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "gzip": lambda: gzip.compress(TEXT.encode()),
    "parquet": lambda: CLEAN.to_parquet(),
    "xlsx": lambda: workbook(notes=pd.DataFrame({"About": ["Sales"]}), data=CLEAN),
    "BOM": lambda: TEXT.encode("utf-8-sig"),
    "Latin-1": lambda: TEXT.encode("latin-1"),
    "UTF-16": lambda: TEXT.encode("utf-16"),
    "decomposed accents": lambda: TEXT.replace("ö", "o\u0308", 1),
    "CRLF": lambda: TEXT.replace("\n", "\r\n"),
    "CR": lambda: TEXT.replace("\n", "\r"),
    "title": lambda: "Sales by label\n\n" + TEXT,
    "title that is a column's name": lambda: "Label,,,\n" + TEXT,
    "empty rows": lambda: HEADER + LINES[0] + ",,,\n\n" + "".join(LINES[1:]) + ",,,\n",
    "empty columns": lambda: "".join(f",{line},\n" for line in TEXT.splitlines()),
    "padding": lambda: TEXT.replace(",", " , "),
    "question marks": lambda: CLEAN.to_csv(index=False, na_rep="?"),
    "day first": lambda: CLEAN.to_csv(index=False, date_format="%d/%m/%Y"),
    "month first": lambda: CLEAN.to_csv(index=False, date_format="%m/%d/%y"),
    "month names": lambda: CLEAN.to_csv(index=False, date_format="%d %b %Y"),
    "label in capitals": lambda: TEXT[:-4] + "YES\n",
    "two tables": lambda: HEADER + "".join(LINES[:3]) + "South,,,\n" + HEADER + "".join(LINES[3:]),
    "padding commas": lambda: CLEAN.to_csv(index=False, sep=";", decimal=",", lineterminator=",,\n"),
    "aligned": lambda: CLEAN.replace("São Paulo", '"São Paulo"').to_string(index=False) + "\n",
    "totals": lambda: TEXT + "1282.375,Total,,\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_gives_the_clean_table(variant):
    assert repr(read(VARIANTS[variant]())) == repr(CLEAN.to_dict("list"))


def test_arff():
    header = "% A, B\n@RELATION r\n@attribute 'the size' numeric\n@attribute label {no, yes}\n@data\n"
    assert repr(read(header + "1.5,no\n?,yes\n")) == "{'the size': [1.5, nan], 'label': ['no', 'yes']}"


def test_file_without_a_header_keeps_its_first_row():
    table = read("".join(LINES))
    assert list(table) == ["column_1", "column_2", "column_3", "column_4"]
    assert table["column_4"] == list(CLEAN["label"])


def test_header_option_overrules_the_guess():
    assert read("2020,2021\n1,2\n3,4\n", header=1) == {"2020": [1, 3], "2021": [2, 4]}
    assert read("a,b\nc,d\n", header=0) == {"column_1": ["a", "c"], "column_2": ["b", "d"]}


def test_other_encodings_and_sheets_are_named():
    assert read("x,label\n1,да\n2,нет\n".encode("cp1251"), encoding="cp1251")["label"] == ["да", "нет"]
    assert read("label,x\nsí,1\nno,2\n".encode("utf-8-sig"), encoding="utf-8-sig")["label"] == ["sí", "no"]
    assert read(workbook(long=CLEAN, short=CLEAN[:2]), sheet="short")["label"] == ["yes", "no"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1\u00a0234,5", "7,25"], [1234.5, 7.25]),
        (["(3.5)", "2-", "\u22121", "1e3"], [-3.5, -2, -1, 1000]),
        (["$67,349", "$0"], [67349, 0]),
        (["1,23,456", "5"], [123456, 5]),
        (["$5.50", "-$2", "12%"], [5.5, -2, 12]),
        (["0.30000000000000004", "1.234"], [0.1 + 0.2, 1.234]),
    ],
)
def test_numbers_in_every_notation(cells, numbers):
    assert column(*cells) == numbers


def test_ambiguous_numbers_and_dates_ask_and_obey():
    with pytest.raises(UserError, match="Line 2: '1,234'.*--decimal point for 1234 or --decimal comma for 1.234"):
        column("1,234", "5")
    with pytest.raises(UserError, match="--decimal"):
        column("1.234", "5", delimiter=";")
    with pytest.raises(UserError, match="'01/02/2024'.*--dates day-first for 2024-02-01"):
        column("01/02/2024", "03/04/2024")
    assert column("1,234", "5", decimal=DecimalMark.COMMA) == [1.234, 5]
    assert column("01/02/2024", "03/04/2024", dates=DateOrder.DAY_FIRST)[0] == pd.Timestamp("2024-02-01")


def test_another_column_settles_the_decimal_mark():
    assert read("a;b;label\n1.234;0,5;x\n2.500;1,5;y\n")["a"] == [1234, 2500]


@pytest.mark.parametrize("cell", ["about 5", "7,25", "inf"])
def test_one_bad_cell_does_not_turn_numbers_into_categories(cell):
    cells = ["1.5", "2.5", cell, "4.5", "5.5", "6.5"]
    with pytest.raises(UserError, match=f"Line 4: '{cell}' in 'x' cannot be read as a number.*--missing"):
        column(*cells)
    assert pd.isna(column(*cells, missing=[cell])[2])


def test_a_common_word_does_not_hide_a_column_of_numbers():
    with pytest.raises(UserError, match="--missing unknown"):
        column(*range(20), *["unknown"] * 30)


def test_quantities_are_numbers_if_they_share_one_unit(capsys):
    assert column(*(f"{weight} kg" for weight in range(12))) == list(range(12))
    assert column(*(f"R$ {price},50" for price in range(12))) == [price + 0.5 for price in range(12)]
    column(*(f"{weight} {'kg' if weight % 2 else 'lb'}" for weight in range(12)))
    assert "'x' is not read as numbers, since it holds '0 lb'" in capsys.readouterr().err


@pytest.mark.parametrize(("usual", "other"), [("K", ""), ("m", "ms")])
def test_numbers_on_two_scales_are_not_read_as_one(usual, other):
    cells = column(*(f"{number}{usual if number % 4 else other}" for number in range(1, 13)))
    assert all(isinstance(cell, str) for cell in cells)


def test_a_missing_marker_is_a_value_and_a_spreadsheet_error_is_missing():
    cells = column("-200", "-200,0", "#DIV/0!", "2,5", "-200,5", delimiter=";", missing=["-200"])
    assert repr(cells) == "[nan, nan, nan, 2.5, -200.5]"


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("20141013T093000", "2014-10-13 09:30"),
        ("20141013", "2014-10-13"),
        ("41925.5", "2014-10-13 12:00"),
        ("Mon, October 13th, 2014", "2014-10-13"),
        ("13OCT2014", "2014-10-13"),
        ("1:08 PM", "2000-01-01 13:08"),
        *((month, "2014-10-01") for month in ["201410", "10/2014", "2014/10", "Oct-14", "2014 Oct", "2014Q4"]),
    ],
)
def test_dates_in_every_notation(cell, expected):
    assert read(f'saleDate,label\n"{cell}",a\n"{cell}",b\n')["saleDate"][0] == pd.Timestamp(expected)


def test_numbers_and_durations_are_no_dates():
    assert read("pay per month,label\n41925,a\n41926,b\n")["pay per month"] == [41925, 41926]
    assert column("3:45", "25:10", "1:00", "2:00", "3:00", "4:00")[0] == "3:45"


def test_a_header_may_be_dates_or_years():
    assert list(read("area,2019,2020,2021\nN,1,2,3\nS,4,5,6\n")) == ["area", "2019", "2020", "2021"]


def test_na_can_be_a_category():
    assert column("EU", "NA", "EU") == ["EU", "", "EU"]
    assert column("EU", "NA", "EU", not_missing=["NA"]) == ["EU", "NA", "EU"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (",,\n,,\n", "no rows"),
        (TEXT + "1,Washington, DC,2024-01-01,no\n", "Line 8 has 5 cells where the table has 4"),
        (HEADER + '1,"Köln,2024-01-01,no\n' + "".join(LINES), "Line 2 has a quotation mark"),
        (gzip.compress(TEXT.encode())[:-20], "Cannot read"),
        (b"PK\x03\x04 not a workbook", "Cannot read the file as a workbook"),
        (b"PAR1 not a table PAR1", "Cannot read the Parquet file"),
    ],
)
def test_broken_file_names_the_cause(content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS", "MAX_COLUMNS"])
def test_table_past_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(files, limit, 3)
    with pytest.raises(UserError, match="past the limit"):
        read(TEXT)


def test_written_cells_are_never_formulas():
    frame = pd.DataFrame({"=name": ["=1+1", "@x", "-2+3", " +a", "-1", "-2.5e3"], "n": [-1.5] * 6})
    header, *rows = csv.reader(io.StringIO(to_csv(frame).decode()))
    assert header == ["'=name", "n"]
    assert rows == [[cell, "-1.5"] for cell in ["'=1+1", "'@x", "'-2+3", "' +a", "-1", "-2.5e3"]]
