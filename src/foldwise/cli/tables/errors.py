"""One message for all the cells of a table that cannot be read, with the options that get past them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pandas as pd

from foldwise.cli.messages import UserError, counted, option, quoted
from foldwise.cli.tables.layout import skip_option

_MOST_SPELT_OUT = 20


class UnreadableCells(UserError):
    """Filled cells that are not of their columns' types. One message names them all."""

    def __init__(self, cells: Mapping[tuple[str, str], pd.Series]) -> None:
        self.cells = cells
        causes = [
            f"Line {bad.index[0]}: {quoted(bad.iloc[0])} in {quoted(name)} cannot be read as a {kind}"
            + (f" (nor can {counted(len(bad) - 1, 'other cell')})." if len(bad) > 1 else ".")
            for (name, kind), bad in cells.items()
        ]
        every = pd.concat(cells.values())
        values, lines = every.unique(), every.index.unique()
        remedies = ["Correct the file, or set the notation with --decimal or --dates."]
        if len(values) <= _MOST_SPELT_OUT:
            remedies.append(f"For no value, give {' '.join(option('missing', value) for value in values)}.")
        if len(lines) <= _MOST_SPELT_OUT:
            remedies.append(f"To leave the rows out, give {skip_option(lines)}.")
        remedies.append(f"When tuning, {' '.join(option('category', name) for name, _ in cells)} reads categories.")
        super().__init__(" ".join(causes + remedies))


class ReadingErrors:
    """Gathers the errors of several columns, and raises them as one on leaving."""

    def __init__(self) -> None:
        self._unreadable: dict[tuple[str, str], pd.Series] = {}
        self._others: list[str] = []

    def __enter__(self) -> "ReadingErrors":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        causes = self._others + ([str(UnreadableCells(self._unreadable))] if self._unreadable else [])
        if causes and kind is None:
            raise UserError(" ".join(causes))

    @contextmanager
    def collected(self) -> Iterator[None]:
        try:
            yield
        except UnreadableCells as error:
            self._unreadable.update(error.cells)
        except UserError as error:
            self._others.append(str(error))
