"""Everything that the analyses say about one table."""

from dataclasses import dataclass

from foldwise.analysis.diagnostics import Shortfall, find_odd_fold, find_train_gap
from foldwise.analysis.edges import Edge, find_edges, searched_linearly
from foldwise.analysis.failures import Cause, convergence_causes, failure_causes, other_metric_cause
from foldwise.analysis.importance import Effect, find_effects
from foldwise.analysis.optimism import Correction, correct
from foldwise.analysis.shape import Shape, find_shape
from foldwise.analysis.table import ScoreTable
from foldwise.analysis.ties import Lead, find_lead, find_ties


@dataclass(frozen=True)
class Judgement:
    table: ScoreTable
    correction: Correction
    ties: list[int]
    lead: Lead | None
    shape: Shape
    edges: list[Edge]
    linear: list[str]
    effects: list[Effect]
    odd_fold: tuple[int, Shortfall] | None
    train_gap: Shortfall | None
    failures: list[Cause]
    other_metric_failure: Cause | None
    convergence: list[Cause]


def judge(table: ScoreTable) -> Judgement:
    ties = find_ties(table)
    return Judgement(
        table=table,
        correction=correct(table),
        ties=ties,
        lead=find_lead(table, ties),
        shape=find_shape(table, ties),
        edges=find_edges(table),
        linear=searched_linearly(table),
        effects=find_effects(table),
        odd_fold=find_odd_fold(table),
        train_gap=find_train_gap(table),
        failures=failure_causes(table),
        other_metric_failure=other_metric_cause(table),
        convergence=convergence_causes(table),
    )
