"""Which candidate wins: the best, or the simplest of those that score nearly as well."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from foldwise.analysis.axes import unboxed
from foldwise.analysis.ranges import means_no_limit
from foldwise.analysis.reading import metric_keys
from foldwise.scoring import SINGLE
from foldwise.search.config import SearchConfig
from foldwise.search.results.results import SearchResults
from foldwise.utils.identity import value_key
from foldwise.utils.public import public

_KEPT = "The table is kept in `cv_results_`."
_COSTS = {"mean_score_time": "cheapest prediction", "mean_fit_time": "cheapest fit"}
_ROUNDING = 1e-12

Results = Mapping[str, Any]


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


@dataclass(frozen=True, repr=False)
class SimplestWithin:
    """Picks a candidate from `cv_results_`. See `simplest_within`."""

    parameter: str
    prefer: Literal["low", "high"]
    tolerance: float | None
    metric: str | None

    def __call__(self, results: Results) -> int:
        """The choice in scikit-learn's search, where only a scoring time of zero gives a failure away."""
        key = self.key_among(metric_keys(results))
        return self.choose(results, key, np.asarray(results["mean_score_time"]) > 0)[0]

    def choose(self, results: Results, key: str, can_win: np.ndarray) -> tuple[int, dict[str, Any]]:
        """The chosen candidate, and the grounds for the record."""
        means = np.asarray(results[f"mean_test_{key}"], dtype=float)
        eligible = np.flatnonzero(can_win & np.isfinite(means))
        if not len(eligible):
            raise ValueError(f"No candidate has a finite score on every fold, so {self!r} has none to choose.")
        scores = [column for name, column in results.items() if re.fullmatch(rf"split\d+_test_{re.escape(key)}", name)]
        self.check({name for params in results["params"] for name in params}, len(scores))
        best = int(eligible[means[eligible].argmax()])
        margin = self.margin([column[best] for column in scores])
        near = eligible[means[eligible] >= means[best] - margin - _ROUNDING * abs(means[best])]
        places = _places(results, self.parameter)[near] * (1 if self.prefer == "low" else -1)
        chosen = int(near[np.lexsort((-means[near], places))[0]])  # NaN, which has no place, sorts last
        highest = {"index": best, "score": float(means[best])}
        return chosen, {"description": str(self), "margin": margin, "n_within": len(near), "highest": highest}

    def key_among(self, keys: Sequence[str]) -> str:
        """The name in `cv_results_` of the metric that decides."""
        if self.metric in keys or (self.metric is None and len(keys) == 1):
            return self.metric or keys[0]
        if list(keys) == ["score"]:
            raise ValueError(f"{self!r} names a metric, but the search has only one, without a name. Leave it out.")
        raise ValueError(f"{self!r} must name one of the search's metrics {list(keys)}, as in metric={keys[0]!r}.")

    def check(self, searched: Collection[str], n_splits: int) -> None:
        """Raise if the rule cannot serve a search of these parameters."""
        if self.parameter not in searched and self.parameter not in _COSTS:
            names = get_close_matches(self.parameter, searched, n=10, cutoff=0)
            raise ValueError(
                f"{self!r} needs a searched parameter, and {self.parameter!r} is none. Use one of {names}."
            )
        if self.tolerance is None and n_splits < 2:
            raise ValueError(f"{self!r} needs a standard error, and one split gives none. Give it a tolerance.")

    def margin(self, best_scores: Sequence[float] | np.ndarray) -> float:
        if self.tolerance is not None:
            return self.tolerance
        return float(np.std(best_scores, ddof=1) / math.sqrt(len(best_scores)))

    def __reduce__(self) -> tuple[Any, ...]:
        return simplest_within, (), vars(self)  # the class has no public name

    def __repr__(self) -> str:
        options = {"prefer": self.prefer, "tolerance": self.tolerance, "metric": self.metric}
        given = "".join(f", {name}={value!r}" for name, value in options.items() if value is not None)
        return f"simplest_within({self.parameter!r}{given})"

    def __str__(self) -> str:
        aim = (self.prefer == "low" and _COSTS.get(self.parameter)) or f"{self.prefer}est {self.parameter}"
        margin = "one standard error" if self.tolerance is None else f"{self.tolerance:g}"
        return f"the {aim} within {margin} of the best {self.metric or 'score'}"


def _places(results: Results, name: str) -> np.ndarray:
    """Where each candidate lies along a parameter or a cost. NaN where it does not compare with the rest."""
    if name in _COSTS:
        return np.asarray(results[name], dtype=float)
    values = {index: unboxed(params[name]) for index, params in enumerate(results["params"]) if name in params}
    places = {index: float(value) for index, value in values.items() if isinstance(value, Real)}
    if not places:
        listed: dict[Any, int] = {}
        places = {index: listed.setdefault(value_key(value), len(listed)) for index, value in values.items()}
    places |= {index: math.inf for index, value in values.items() if means_no_limit(name, value)}
    return np.array([places.get(index, math.nan) for index in range(len(results["params"]))], dtype=float)


@public
def simplest_within(
    parameter: str = "mean_score_time",
    prefer: Literal["low", "high"] = "low",
    *,
    tolerance: float | None = None,
    metric: str | None = None,
) -> SimplestWithin:
    """A `refit` rule that chooses the simplest candidate whose mean score is close to the best.

    By default this is the one-standard-error rule of Breiman et al. (1984). It is a preference for
    simple models, not a test that they are as good. Equally simple candidates go by their scores.

    It also serves scikit-learn's searches. Leave their `error_score` at NaN: their table does not
    show that a number on some of the folds stands for a failure.

    Parameters
    ----------
    parameter : str, default="mean_score_time"
        The searched parameter that measures simplicity. The default takes the cheapest prediction
        instead, and "mean_fit_time" the cheapest fit; being timings, both can differ between runs.
        Numbers go by size, with "no limit" (`max_depth=None`) above them all. If no value is a
        number, they go in the order listed.
    prefer : {"low", "high"}, default="low"
        The parameter's simple end.
    tolerance : float, optional
        How far below the best mean is close enough, in the score's units. By default the standard
        deviation of the best candidate's fold scores over the root of their number.
    metric : str, optional
        Which metric decides, if the search has several. `score` and `assess` then use it too.

    Returns
    -------
    rule : SimplestWithin
    """
    if not isinstance(parameter, str):
        raise TypeError(f"parameter must be the name of one searched parameter, such as 'svc__C', got {parameter!r}.")
    if prefer not in ("low", "high"):
        raise ValueError(
            f"prefer must be 'low' or 'high', got {prefer!r}. For the cheapest prediction, use simplest_within()."
        )
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= float(tolerance) < math.inf):
        raise ValueError(f"tolerance must be a number from 0 up, or None for one standard error, got {tolerance!r}.")
    return SimplestWithin(parameter, prefer, None if tolerance is None else float(tolerance), metric)
