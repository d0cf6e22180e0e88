"""The few facts with which every form of the report opens."""

from dataclasses import dataclass

from foldwise.analysis.judgement import Judgement
from foldwise.analysis.table import ScoreTable
from foldwise.reporting import words

_METHODS = {"grid": "Grid", "random": "Randomized", "halving": "Halving", "bayes": "Bayesian"}
_MOST_RIVALS = 8


@dataclass(frozen=True)
class Verdict:
    """Each part is ready to print, and empty where there is nothing to say."""

    scope: str
    metric: str
    winner: list[tuple[str, str]]
    best: str
    corrected: str
    interval: str
    rivals: list[tuple[str, str]]
    """The best score of each grid of a union, and the dummy's."""


def make_verdict(judgement: Judgement) -> Verdict:
    table, correction, metric = judgement.table, judgement.correction, judgement.table.metric
    params = {} if table.winner is None else table.params[table.winner]
    return Verdict(
        scope=_scope(table),
        metric=words.value(metric.label) + (" (lower is better)" if metric.is_loss else ""),
        winner=[(words.value(name), words.value(value)) for name, value in params.items()],
        best="" if table.winner is None else words.score(table.means[table.winner], metric),
        corrected="" if correction.score is None else words.score(correction.score, metric),
        interval="" if correction.interval is None else words.interval(correction.interval, metric),
        rivals=_rivals(table),
    )


def qualified_score(table: ScoreTable, candidate: int) -> str:
    """A mean score, marked if it rests on fewer folds or rows than the winner's."""
    return ("" if candidate in table.finalists else "(partial) ") + words.score(table.means[candidate], table.metric)


def _rivals(table: ScoreTable) -> list[tuple[str, str]]:
    leaders = table.best_of_each(table.families)[:_MOST_RIVALS]
    rivals = [(_branch_name(table, row), qualified_score(table, row)) for row in leaders if table.branches]
    return rivals if table.baseline is None else [*rivals, ("dummy", words.score(table.baseline, table.metric))]


def _branch_name(table: ScoreTable, candidate: int) -> str:
    params = table.params[candidate]
    return ", ".join(words.value(params[axis.name]) for axis in table.branches if axis.name in params) or "the rest"


def _scope(table: ScoreTable) -> str:
    method = f"{_METHODS[table.method]} search" if table.method in _METHODS else "Search"
    candidates = words.count(int((table.rounds == 0).sum()), "candidate")
    folds = "one split" if table.n_splits == 1 else words.count(table.n_splits, "fold")
    rounds = f" in {words.count(int(table.rounds.max()) + 1, 'round')}" if table.halving else ""
    raced = f"; racing dropped {len(table.dropped):,}" if len(table.dropped) else ""
    return f"{method} of {candidates} on {folds}{rounds}{raced}"
