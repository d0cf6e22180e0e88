"""A bar with the time left and the best score so far."""

import math
import sys
import threading
from collections import defaultdict
from datetime import timedelta
from time import monotonic
from typing import Any, Literal, Self

from foldwise.execution.fit_results import FitResult

QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.25
_BAR_WIDTH = 24


class Progress:
    """Counts results, and draws from a thread of its own so that the clock moves during a long fit.

    With mode "auto" the bar appears only in a terminal or notebook, once the search has lasted two
    seconds. `metric` names the score to show; None, or a name that no result has, means the first.
    """

    def __init__(self, mode: bool | Literal["auto"], n_splits: int, metric: str | None) -> None:
        self._is_shown = _is_watched() if mode == "auto" else bool(mode)
        self._delay = QUIET_SECONDS if mode == "auto" else 0.0
        self._n_splits, self._metric = n_splits, metric
        self._total = self._done = self._failed = 0
        self._scores: defaultdict[int, list[float]] = defaultdict(list)
        self._best = -math.inf
        self._start = monotonic()
        self._over = threading.Event()
        self._painter = threading.Thread(target=self._paint, name="foldwise-progress", daemon=True)

    def __enter__(self) -> Self:
        if self._is_shown:
            self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_shown:
            self._over.set()
            self._painter.join()

    def expect(self, n_results: int) -> None:
        """Add to the total. A negative number withdraws work that has been dropped."""
        self._total += n_results

    def record(self, candidate_row: int, result: FitResult) -> None:
        if not self._is_shown:
            return
        self._done += 1
        self._failed += bool(result.failures)
        first = next(iter(result.test.values()), math.nan)
        scores = self._scores[candidate_row]
        scores.append(first if self._metric is None else result.test.get(self._metric, first))
        if len(scores) == self._n_splits:
            mean = sum(self._scores.pop(candidate_row)) / self._n_splits
            self._best = mean if mean > self._best else self._best

    def _caption(self) -> str:
        elapsed = monotonic() - self._start
        parts = [f"{self._done:,}/{self._total:,} fits", _clock(elapsed)]
        if 0 < self._done < self._total:
            parts.append(f"{_clock(elapsed * (self._total - self._done) / self._done)} left")
        if self._best > -math.inf:
            parts.append(f"best {self._best:.4g}")
        if self._failed:
            parts.append(f"{self._failed:,} failed")
        return "  ".join(parts)

    def _paint(self) -> None:
        if self._delay and self._over.wait(self._delay):
            return
        with _NotebookLine() if _in_notebook() else _terminal_line() as line:
            while True:
                is_last = self._over.is_set()
                line.update(self._picture(), refresh=True)
                if is_last:
                    return
                self._over.wait(_REDRAW_SECONDS)

    def _picture(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        row = Table.grid(padding=(0, 2))
        row.add_row(ProgressBar(max(self._total, 1), self._done, _BAR_WIDTH), Text(self._caption()))
        return row


def _terminal_line() -> Any:
    from rich.console import Console
    from rich.live import Live

    # What is printed to a terminal goes above the bar. What is printed to a file stays in the file.
    shares_screen = _is_terminal(sys.stdout) and _is_terminal(sys.stderr)
    return Live(console=Console(file=sys.stderr), auto_refresh=False, redirect_stdout=shares_screen)


class _NotebookLine:
    """An output that is updated in place. rich's own needs ipywidgets, which many notebooks lack."""

    def __enter__(self) -> Self:
        self._handle: Any = None
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def update(self, picture: Any, refresh: bool) -> None:
        if self._handle is None:
            self._handle = sys.modules["IPython.display"].display(picture, display_id=True)
        else:
            self._handle.update(picture)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _is_watched() -> bool:
    return _is_terminal(sys.stderr) or _in_notebook()


def _is_terminal(stream: Any) -> bool:
    try:
        return bool(stream.isatty())
    except (AttributeError, ValueError):  # no stream, or a closed one
        return False


def _in_notebook() -> bool:
    return "IPython.display" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
