"""`Report`: the analyses of one search, as attributes, text, plots and HTML."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from foldwise.analysis.analysis import Analysis
from foldwise.analysis.edges import Edge
from foldwise.analysis.reading import read_search
from foldwise.analysis.remedies import Remedy, worded
from foldwise.analysis.table import ScoreTable
from foldwise.analysis.ties import Shape, near_best
from foldwise.reporting.findings import write_findings
from foldwise.reporting.text import make_columns, make_frame, write_text

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from sklearn.base import BaseEstimator


class Report:
    """How far to believe a search's result, judged from its scores with no further fits.

    Get one from ``search.report()`` or `Report.from_search`, and print it. Candidates go by their
    index in ``cv_results_``.

    Parameters
    ----------
    scores : ScoreTable
        The scores, and what is known about the search.
    wording : mapping of Remedy to str, optional
        Other words for advice that names Python's controls, for a front end that has its own.

    Examples
    --------
    >>> from foldwise.reporting import Report, ScoreTable
    >>> params = [{"C": 0.1}, {"C": 1.0}, {"C": 10.0}]
    >>> Report(ScoreTable(params, [[0.6, 0.7], [0.7, 0.8], [0.8, 0.9]])).edges
    [Edge(parameter='C', value=10.0, side='high', suggestion=[100.0, 1000.0])]
    """

    def __init__(self, scores: ScoreTable, *, wording: Mapping[Remedy, str] | None = None) -> None:
        if not isinstance(scores, ScoreTable):
            raise TypeError(
                f"Report takes a ScoreTable, got a {type(scores).__name__}. "
                "For a fitted search, use Report.from_search(search)."
            )
        self.scores = scores
        self._analysis = Analysis(scores)
        self._wording = wording or {}
        self._findings = write_findings(self._analysis, self._wording)

    @classmethod
    def from_search(cls, search: BaseEstimator, *, metric: str | None = None, n_samples: int | None = None) -> Self:
        """Report on a fitted search, scikit-learn's or foldwise's.

        Parameters
        ----------
        search : fitted search
        metric : str, optional
            Which of several metrics to judge by. By default that of `refit`, or else the first.
        n_samples : int, optional
            How many rows the search had. scikit-learn's searches do not keep it, and R² is
            corrected only where the folds are known to be large.

        Returns
        -------
        report : Report
        """
        return cls(read_search(search, metric, n_samples))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each candidate, best first, with losses as positive errors."""
        return make_frame(make_columns(self._analysis), self.scores.ranking)

    @property
    def best_index(self) -> int | None:
        """The winner. Never a failed or partly scored candidate; None if there is no other kind."""
        return self.scores.winner

    @property
    def best_params(self) -> dict[str, Any] | None:
        """The winner's parameters."""
        return None if self.best_index is None else dict(self.scores.params[self.best_index])

    @property
    def best_score(self) -> float | None:
        """The winner's mean score, negated for a loss as ``best_score_`` is."""
        return None if self.best_index is None else float(self.scores.means[self.best_index])

    @property
    def corrected_score(self) -> float | None:
        """The score that the winner can expect on fresh data, on ``best_score_``'s scale.

        It is the best score less the optimism of having picked the best, by a bootstrap of the
        folds. None where that is unsound: see `correction_reason`.
        """
        return self._analysis.correction.score

    @property
    def interval(self) -> tuple[float, float] | None:
        """A 95% interval (low, high) for `corrected_score`, on its scale. It errs on the wide side."""
        return self._analysis.correction.interval

    @property
    def correction_reason(self) -> str | None:
        """Why `corrected_score` or `interval` is None, and what to do instead."""
        return worded(self._analysis.correction.reason, self._wording) or None

    @property
    def edges(self) -> list[Edge]:
        """Where the winner is at the end of a range: `parameter`, `value`, `side` and `suggestion`."""
        return list(self._analysis.edges)

    @property
    def ties(self) -> list[int]:
        """The best and those not distinguishable from it by a corrected paired t test, best first."""
        return list(self._analysis.ties)

    @property
    def lead(self) -> float | None:
        """The best mean less that of the runner-up, the next candidate whose fold scores differ."""
        return self._analysis.lead.margin if self._analysis.lead else None

    @property
    def shape(self) -> Shape:
        """Whether the best lies on a "plateau" or is a "spike", or else "unknown"."""
        return self._analysis.shape

    @property
    def importance(self) -> dict[str, float]:
        """Each varied parameter's share of the score's variance. Interactions make up the rest."""
        return {effect.parameter: effect.share for effect in self._analysis.effects}

    @property
    def findings(self) -> list[str]:
        """Plain sentences, most important first, each with what to do next."""
        return [str(finding) for finding in self._findings]

    @property
    def alarms(self) -> list[str]:
        """The findings that put the result in doubt. A healthy search has none."""
        return [str(finding) for finding in self._findings if finding.is_alarm]

    def near_best(self, distance: float) -> list[int]:
        """The candidates whose mean score is within `distance` of the best, best first.

        Parameters
        ----------
        distance : float
            In the metric's own units.

        Returns
        -------
        indices : list of int
        """
        return near_best(self.scores, distance)

    def plot(self) -> list[Figure]:
        """Draw the heatmaps, a curve for each parameter, and the best score so far.

        Returns
        -------
        figures : list of matplotlib.figure.Figure
            Labelled "heatmap", "curves" and "best so far".
        """
        from foldwise.reporting.plots import make_figures

        return make_figures(self._analysis)

    def to_html(self, path: str | os.PathLike[str] | None = None, *, title: str = "Search report") -> str:
        """Make one page that needs no other file and no network.

        Parameters
        ----------
        path : path-like, optional
            Where to write it.
        title : str

        Returns
        -------
        html : str
        """
        from foldwise.reporting.page import write_page

        html = write_page(self._analysis, self._findings, title)
        if path is not None:
            Path(path).write_text(html, encoding="utf-8", errors="replace")
        return html

    def __repr__(self) -> str:
        return write_text(self._analysis, self._findings)

    def _repr_html_(self) -> str:
        from foldwise.reporting.page import write_fragment

        return write_fragment(self._analysis, self._findings)
