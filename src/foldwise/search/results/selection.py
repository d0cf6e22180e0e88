"""Which candidate wins."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from foldwise.scoring import SINGLE
from foldwise.search.config import Inputs
from foldwise.search.evaluation.evaluation import Evaluation
from foldwise.search.results.simplest import SimplestWithin

_KEPT = "The table is kept in `cv_results_`."


class Choice(NamedTuple):
    row: int
    score: float | None
    """None where the user's own callable chose."""
    grounds: Mapping[str, Any]
    """What the record should add."""


def check_refit_rule(search: Any, inputs: Inputs) -> None:
    """A refit rule that cannot work should fail before the search, not after it."""
    if isinstance(search.refit, SimplestWithin):
        spaces = [search._space] if isinstance(search._space, Mapping) else search._space
        search.refit.check({name for space in spaces for name in space}, search.n_splits_)
        if not callable(search.scoring):  # that names its metrics only as it answers
            search.refit.key_among([name or "score" for name in inputs.job.scoring.scorers])


def choose(search: Any, evaluation: Evaluation) -> Choice:
    refit, results = search.refit, search.cv_results_
    if isinstance(refit, SimplestWithin):
        return _simplest(refit, results, evaluation)
    if evaluation.final_round is not None:  # scikit-learn's halving gives a callable no say either
        means = results["mean_test_score"]
        index = int(np.nanargmax(np.where(_contenders(evaluation, SINGLE, means), means, np.nan)))
        return Choice(index, means[index], {})
    metric = refit if search.multimetric_ and not callable(refit) else SINGLE
    index = search._select_best_index(refit, metric or "score", results)
    if callable(refit) and index in evaluation.ledger.dropped:
        raise ValueError(
            f"`refit` chose candidate {index}, which the race had dropped. Make it pass over the candidates "
            f"whose mean score is NaN, or set race=False. {_KEPT}"
        )
    if callable(refit):
        return Choice(index, None, {})
    means = results[f"mean_test_{metric or 'score'}"]
    if not evaluation.ledger.can_win(metric, means)[index]:
        raise ValueError(_why_nothing_wins(evaluation))
    return Choice(index, means[index], {})


def _simplest(rule: SimplestWithin, results: Mapping[str, Any], evaluation: Evaluation) -> Choice:
    metrics = {metric or "score": metric for metric in evaluation.ledger.metrics}
    key = rule.key_among(list(metrics))
    means = results[f"mean_test_{key}"]
    index, grounds = rule.choose(results, key, _contenders(evaluation, metrics[key], means))
    return Choice(index, means[index], grounds)


def _contenders(evaluation: Evaluation, metric: str, means: np.ndarray) -> np.ndarray:
    can_win = evaluation.ledger.can_win(metric, means, evaluation.final_round)
    if not can_win.any():
        raise ValueError(_why_nothing_wins(evaluation))
    return can_win


def _why_nothing_wins(evaluation: Evaluation) -> str:
    ledger = evaluation.ledger
    causes = [caution.message for caution in evaluation.cautions if caution.kind == "undefined_metric"]
    if evaluation.evaluator.out_of_time:
        causes.append("The time_budget ran out before any candidate was complete. Allow more time.")
    errors = Counter(failure.message for failure in ledger.failures())
    causes += [f"{count} fits or scores failed with {message}" for message, count in errors.most_common(3)]
    scores = (score for *_, outcome in ledger.outcomes() for score in outcome.test.values())
    warned = "".join(f" It warned: {notice.message}" for notice in list(ledger.notices())[:1])
    for value, count in Counter(str(score) for score in scores if not np.isfinite(score)).items():
        causes.append(f"The scorer returned {'NaN' if value == 'nan' else value} {count} times.{warned}")
    lines = "".join(f"\n- {cause}" for cause in causes)
    return f"No candidate has a score on every fold and a finite mean, so none can win. {_KEPT}{lines}"
