"""Which candidate wins."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from foldwise.scoring import SINGLE
from foldwise.search.config import SearchConfig
from foldwise.search.results.results import SearchResults
from foldwise.search.results.simplest import SimplestWithin

_KEPT = "The table is kept in `cv_results_`."


class Choice(NamedTuple):
    row: int
    score: float | None
    """None where the user's own callable chose."""
    grounds: Mapping[str, Any]
    """What the record should add."""


def check_refit_rule(config: SearchConfig) -> None:
    """A refit rule that cannot work should fail before the search, not after it."""
    if isinstance(config.refit, SimplestWithin):
        config.refit.check({name for space in config.spaces for name in space}, config.n_splits)
        if not callable(config.scoring):  # that names its metrics only as it answers
            config.refit.key_among([name or "score" for name in config.job.scoring.scorers])


def choose(results: SearchResults, refit: Any, select: Callable[..., int], hints: Sequence[str]) -> Choice:
    """`select` is scikit-learn's `_select_best_index`. `hints` say why there may be no winner."""
    table = results.cv_results
    is_single, is_simplest = results.metrics == [SINGLE], isinstance(refit, SimplestWithin)
    if callable(refit) and not is_simplest and results.final_round is None:  # halving gives a callable no say
        if (row := select(refit, "score", table)) in results.dropped:
            raise ValueError(
                f"`refit` chose candidate {row}, which the race had dropped. Make it pass over the candidates "
                f"whose mean score is NaN, or set race=False. {_KEPT}"
            )
        return Choice(row, None, {})
    keys = ["score"] if is_single else results.metrics
    key = refit.key_among(keys) if is_simplest else "score" if is_single else refit
    means, can_win = table[f"mean_test_{key}"], results.can_win(SINGLE if is_single else key, results.final_round)
    if not np.isfinite(means[can_win]).any():
        raise ValueError(_why_nothing_wins(results, hints))
    if is_simplest:
        row, grounds = refit.choose(table, key, can_win)
        return Choice(row, means[row], grounds)
    row = int(np.where(can_win, means, -np.inf).argmax()) if results.final_round else select(refit, key, table)
    return Choice(row, means[row], {})


def _why_nothing_wins(results: SearchResults, hints: Sequence[str]) -> str:
    errors = Counter(failure.message for failure in results.failures())
    causes = [*hints, *(f"{count} fits or scores failed with {message}" for message, count in errors.most_common(3))]
    scores = (score for *_, fit in results.fits() for score in fit.test.values())
    warned = "".join(f" It warned: {warning.message}" for warning in list(results.fit_warnings())[:1])
    for value, count in Counter(str(score) for score in scores if not np.isfinite(score)).items():
        causes.append(f"The scorer returned {'NaN' if value == 'nan' else value} {count} times.{warned}")
    lines = "".join(f"\n- {cause}" for cause in causes)
    return f"No candidate has a score on every fold and a finite mean, so none can win. {_KEPT}{lines}"
