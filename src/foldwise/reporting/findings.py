"""The analyses in plain sentences, most important first, each with what to do next."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from foldwise.analysis.analysis import Analysis
from foldwise.analysis.diagnostics import FailureGroup
from foldwise.analysis.optimism import Sentences
from foldwise.analysis.remedies import Remedy, worded
from foldwise.analysis.ties import Lead
from foldwise.reporting import words

_MOST_GROUPS = 3
_LONGEST_MESSAGE = 240
_SLIGHT = 0.1  # of a standard error
_HARMLESS_SETUP = "unseeded"
_HOW_IT_FAILED = {"score": "failed in scoring", "crash": "crashed", "timeout": "ran out of time"}
_ADVICE_BY_STAGE = {
    "score": "Check that the metric suits the model and every fold.",
    "crash": "Check the memory that they need, or take them out of the search.",
    "timeout": "Raise fit_timeout, or take them out of the search.",
}

Writer = Callable[[Analysis], Iterator[Sentences]]


@dataclass(frozen=True)
class Finding:
    statement: str
    advice: str
    is_alarm: bool

    def __str__(self) -> str:
        return f"{self.statement} {self.advice}".strip()


def write_findings(analysis: Analysis, wording: Mapping[Remedy, str]) -> list[Finding]:
    """Alarms put the result in doubt. The rest help to read it, or to search better next time."""
    alarms: tuple[Writer, ...] = (_no_winner, _upside_down, _setup, _unfinished, _blind_round, _failures)
    alarms += (_no_skill, _unconverged_winner, _edges, _odd_fold)
    context: tuple[Writer, ...] = (_other_metrics, _choice_by_rule, _optimism, _nested, _train_gap, _lead, _spike)
    tips: tuple[Writer, ...] = (_linear_scale, _flat, _unconverged_others, partial(_setup, harmless=True))
    return [
        Finding(statement, worded(advice, wording), is_alarm=write in alarms)
        for write in (*alarms, *context, *tips)
        for statement, *advice in write(analysis)
    ]


def _no_winner(analysis: Analysis) -> Iterator[Sentences]:
    table = analysis.table
    if table.winner is None:
        yield "No candidate has a score on every fold, so there is no winner.", "Rely on no score here yet."
    elif table.chosen not in (None, table.winner):
        yield (
            "The search chose a candidate that failed, was not fully scored, or has an infinite score.",
            f"Do not use its best_estimator_: fit {words.settings(table.params[table.winner])} instead.",
        )


def _upside_down(analysis: Analysis) -> Iterator[Sentences]:
    if analysis.table.is_upside_down:
        metric = analysis.table.metric
        yield (
            f"The search {'minimised' if metric.is_loss else 'maximised'} the {metric.label}, so the winner is the "
            "worst candidate.",
            f"Give make_scorer greater_is_better={metric.is_loss}, or name the scorer, and search again.",
        )


def _setup(analysis: Analysis, harmless: bool = False) -> Iterator[Sentences]:
    """Each is a whole paragraph, too long to stand out as a statement does."""
    for kind, message in analysis.table.cautions.items():
        if (kind == _HARMLESS_SETUP) == harmless:
            yield "", words.one_line(message, 4 * _LONGEST_MESSAGE)


def _unfinished(analysis: Analysis) -> Iterator[Sentences]:
    table = analysis.table
    if number := int((table.status == "unfinished").sum()):
        yield (
            f"The search is incomplete, with {number:,} of {words.count(len(table), 'candidate')} unfinished.",
            "Those rank last, and one of them may be better.",
            Remedy.RESUME,
        )


def _blind_round(analysis: Analysis) -> Iterator[Sentences]:
    table, number = analysis.table, analysis.blind_round
    if number is not None and table.halving:
        amount = table.halving.amounts[table.rounds.tolist().index(number)]
        yield (
            f"Round {number} of halving, with {table.halving.resource}={amount:,}, told no candidates apart.",
            "It dropped them by their place in the list, and the best may be among those.",
            Remedy.LARGER_ROUNDS,
        )


def _failures(analysis: Analysis) -> Iterator[Sentences]:
    for group in analysis.failures[:_MOST_GROUPS]:
        how = _HOW_IT_FAILED.get(group.stage, "failed" if group.message else "failed or scored NaN")
        where = f" in {words.value(group.step)}" if group.step and group.stage == "fit" else ""
        advice = _ADVICE_BY_STAGE.get(group.stage, "Correct those values, or take them out of the search.")
        if not group.message:
            advice = Remedy.SEE_ERROR
        yield f"{_who(group, analysis)} {how}{where}.", _quoted(group), advice
    if rest := analysis.failures[_MOST_GROUPS:]:
        number = len({row for group in rest for row in group.candidates})
        yield f"{words.count(number, 'candidate')} failed for other reasons.", Remedy.SEE_FAILURES


def _other_metrics(analysis: Analysis) -> Iterator[Sentences]:
    if group := analysis.other_metric_failure:
        labels = words.listing((metric.label for metric in analysis.table.other_failures), "or")
        yield (
            f"{_who(group, analysis)} could not be scored by {labels}, which had no part in the choice.",
            _quoted(group),
            _ADVICE_BY_STAGE["score"],
        )


def _who(group: FailureGroup, analysis: Analysis) -> str:
    who = f"{len(group.candidates):,} of {words.count(len(analysis.table), 'candidate')}"
    return f"{who} ({words.settings(group.settings)})" if group.settings else who


def _quoted(group: FailureGroup) -> str:
    return f'"{words.one_line(group.message, _LONGEST_MESSAGE)}"' if group.message else ""


def _no_skill(analysis: Analysis) -> Iterator[Sentences]:
    table = analysis.table
    if analysis.is_like_guessing and table.baseline is not None:
        yield (
            "The winner is not clearly better than a dummy that ignores the columns "
            f"({words.score(table.baseline, table.metric)}).",
            "Look for more telling columns, or more rows.",
        )


def _unconverged_winner(analysis: Analysis) -> Iterator[Sentences]:
    groups = [group for group in analysis.convergence if analysis.table.winner in group.candidates]
    for group in groups[:1]:
        yield f"{_who(group, analysis)} did not converge, the winner among them.", _quoted(group), Remedy.CONVERGE


def _unconverged_others(analysis: Analysis) -> Iterator[Sentences]:
    groups = [group for group in analysis.convergence if analysis.table.winner not in group.candidates]
    for group in groups[:_MOST_GROUPS]:
        yield f"{_who(group, analysis)} did not converge, and may be underrated.", _quoted(group), Remedy.CONVERGE


def _edges(analysis: Analysis) -> Iterator[Sentences]:
    if (edges := analysis.edges) and not analysis.table.is_upside_down:
        places = words.listing(
            f"the {e.side} edge of {words.value(e.parameter)} ({words.value(e.value)})" for e in edges
        )
        further = "; ".join(
            f"{words.value(edge.parameter)} {words.listing(map(words.value, edge.suggestion))}" for edge in edges
        )
        yield f"The winner is on {places}.", f"A better value may lie beyond. Search again with {further}."


def _odd_fold(analysis: Analysis) -> Iterator[Sentences]:
    if analysis.odd_fold:
        (fold, shortfall), metric = analysis.odd_fold, analysis.table.metric
        in_time = "Look at its rows for a change over time, or too little history to train on."
        yield (
            f"Fold {fold} stands out: the winner's {metric.label} there is "
            f"{words.score(shortfall.score, metric)}, against {words.score(shortfall.expected, metric)} "
            "on the others.",
            in_time if analysis.table.folds.kind == "time" else Remedy.INSPECT_FOLD,
        )


def _optimism(analysis: Analysis) -> Iterator[Sentences]:
    table, correction = analysis.table, analysis.correction
    if table.winner is None:
        return
    if correction.score is None:
        yield "There is no corrected score.", *correction.reason
        return
    expected = words.score(correction.score, table.metric)
    best = words.score(table.means[table.winner], table.metric)
    if table.means[table.winner] - correction.score <= _SLIGHT * table.standard_error + table.rounding:
        statement = f"Picking the best added little optimism: expect {table.metric.label} near {expected}."
    else:
        statement = f"Picking the best flatters it: expect {table.metric.label} near {expected}, not {best}."
    if correction.interval is None:
        yield statement, *correction.reason, *correction.caveats
    else:
        advice = f"Quote it with its interval, {words.interval(correction.interval, table.metric)}."
        yield statement, advice, *correction.caveats


def _nested(analysis: Analysis) -> Iterator[Sentences]:
    if nested := analysis.table.nested:
        metric = analysis.table.metric
        yield (
            f"Nested cross-validation gives {metric.label} {words.score(nested.mean, metric)}.",
            "That is the whole search, judged on rows that it never saw. Its inner searches, which had fewer "
            f"rows than this one, promised {words.score(nested.tuning_score, metric)}.",
        )


def _train_gap(analysis: Analysis) -> Iterator[Sentences]:
    if gap := analysis.train_gap:
        metric = analysis.table.metric
        yield (
            f"The winner has a wide gap between its training {metric.label} "
            f"({words.score(gap.expected, metric)}) and its validation one ({words.score(gap.score, metric)}).",
            "That is usual for forests and nearest neighbours. Other models may overfit less with stronger "
            "regularisation or more rows.",
        )


def _lead(analysis: Analysis) -> Iterator[Sentences]:
    table, lead, others = analysis.table, analysis.lead, len(analysis.ties) - 1
    if lead is None:
        if others > 0:
            yield f"All {others + 1:,} candidates score the same.", "Try other parameters or wider ranges."
        return
    if table.n_splits == 1:
        yield f"{_margin(lead)}.", "One split cannot tell a lead from noise.", Remedy.MORE_FOLDS
    elif lead.is_clear:
        yield f"{_margin(lead)}, which is more than the noise between folds.", "Prefer it to the runner-up."
    else:
        yield (
            f"{_margin(lead)}{', which is within the noise between folds' if lead.margin else ''}.",
            f"The best is not distinguishable from {words.count(others, 'other candidate')}. "
            "If a simpler or cheaper one of these ties scores close to it, prefer that.",
        )


def _margin(lead: Lead) -> str:
    if not lead.margin:
        return f"{lead.n_leaders:,} candidates share the best score"
    shared = f" score, shared by {lead.n_leaders:,} candidates," if lead.n_leaders > 1 else ""
    return f"The best{shared} leads the runner-up by {words.amount(lead.margin, 2)}"


def _choice_by_rule(analysis: Analysis) -> Iterator[Sentences]:
    table = analysis.table
    if table.chosen_by_rule and table.winner != table.leader:
        margin = words.amount(table.means[table.leader] - table.means[table.winner], 2)
        if table.winner in analysis.ties:
            advice = "The two are not distinguishable, so keep the rule's choice."
        else:
            advice = "Check that the rule's reason is worth that much."
        yield f"The refit rule chose a winner that trails the best by {margin}.", advice


def _spike(analysis: Analysis) -> Iterator[Sentences]:
    if analysis.shape == "spike":
        yield "The best is a spike: all its neighbours score clearly worse.", Remedy.FINER_GRID


def _linear_scale(analysis: Analysis) -> Iterator[Sentences]:
    if analysis.linear:
        names = words.listing(map(words.value, analysis.linear))
        yield f"The search spaced {names} linearly, where the order of magnitude is what counts.", Remedy.LOG_SCALE


def _flat(analysis: Analysis) -> Iterator[Sentences]:
    at_edge = {edge.parameter for edge in analysis.edges}
    flat = [each.parameter for each in analysis.effects if each.is_flat and each.parameter not in at_edge]
    if flat and analysis.lead is not None:
        names = words.listing(map(words.value, flat), "or")
        yield f"The score hardly changes with {names} over the values tried.", Remedy.DROP_PARAMETER
