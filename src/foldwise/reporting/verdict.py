"""The few facts with which every form of the report opens."""

from dataclasses import dataclass

from foldwise.analysis.judgement import Judgement
from foldwise.analysis.table import ScoreTable
from foldwise.reporting import words

_METHODS = {"grid": "Grid", "random": "Randomized", "halving": "Halving", "bayes": "Bayesian"}


@dataclass(frozen=True)
class Verdict:
    """Each part is ready to print, and empty where there is nothing to say."""

    scope: str
    metric: str
    winner: list[tuple[str, str]]
    best: str
    corrected: str
    interval: str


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
    )


def _scope(table: ScoreTable) -> str:
    method = f"{_METHODS[table.method]} search" if table.method in _METHODS else "Search"
    candidates = words.count(int((table.rounds == 0).sum()), "candidate")
    folds = "one split" if table.n_splits == 1 else words.count(table.n_splits, "fold")
    rounds = f" in {words.count(int(table.rounds.max()) + 1, 'round')}" if table.halving else ""
    return f"{method} of {candidates} on {folds}{rounds}"
