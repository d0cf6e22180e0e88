"""Every analysis of one table of scores."""

from foldwise.analysis.diagnostics import (
    find_blind_round,
    find_odd_fold,
    find_train_gap,
    group_convergence_warnings,
    group_failures,
    group_other_metric_failures,
    is_like_guessing,
)
from foldwise.analysis.edges import find_edges, searched_linearly
from foldwise.analysis.importance import find_effects
from foldwise.analysis.optimism import correct
from foldwise.analysis.table import ScoreTable
from foldwise.analysis.ties import find_lead, find_shape, find_ties


class Analysis:
    def __init__(self, table: ScoreTable) -> None:
        self.table = table
        self.correction = correct(table)
        self.ties = find_ties(table)
        self.lead = find_lead(table, self.ties)
        self.shape = find_shape(table, self.ties)
        self.edges = find_edges(table)
        self.linear = searched_linearly(table)
        self.effects = find_effects(table)
        self.odd_fold = find_odd_fold(table)
        self.train_gap = find_train_gap(table)
        self.is_like_guessing = is_like_guessing(table)
        self.blind_round = find_blind_round(table)
        self.failures = group_failures(table)
        self.other_metric_failure = group_other_metric_failures(table)
        self.convergence = group_convergence_warnings(table)
