"""The one value that every analysis reads: a search's scores, and what is known about the search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.analysis.axes import ABSENT, Axis, Space, branching_axes, combine, is_full_grid
from foldwise.analysis.folds import Folds
from foldwise.analysis.metrics import Metric

_ROUNDING = 1e-12


@dataclass(frozen=True, kw_only=True)
class Failure:
    """One candidate's failure on one fold."""

    candidate: int = field(kw_only=False)
    params: Mapping[str, Any] = field(default_factory=dict)
    fold: int = 0
    stage: str = "fit"
    """Or "score", "crash" or "timeout"."""
    step: str = ""
    message: str = field(kw_only=False)
    details: str = field(default="", repr=False)
    metrics: tuple[str, ...] | None = field(default=None, repr=False)
    """Those left without a test score on that fold, as `cv_results_` names them. None stands for all."""


@dataclass(frozen=True)
class RepeatedWarning:
    """A warning, and the fits that raised it."""

    category: str
    message: str
    count: int
    candidates: tuple[int, ...]


@dataclass(frozen=True)
class Halving:
    """The round (from 0) and the amount of the resource of each row of a halving search."""

    rounds: Sequence[int]
    amounts: Sequence[int]
    resource: str = "n_samples"


@dataclass(frozen=True)
class Nested:
    """The mean score on the outer folds of nested cross-validation, and that of the inner searches' winners."""

    mean: float
    tuning_score: float


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """A search's scores, and what is known about the search. Only the first two are required.

    Parameters
    ----------
    params : sequence of dict
        Each candidate's parameters, as in ``cv_results_["params"]``.
    scores : array-like of shape (n_candidates, n_splits)
        Validation scores, greater being better. NaN where there is none.
    metric : Metric
    folds : Folds
    estimator : estimator, optional
        The unfitted estimator that was searched. It declares the valid ranges of its parameters.
    spaces : sequence of dict
        The grids or distributions as they were given. They tell the grids of a union apart.
    method : {"grid", "random", "halving", "bayes"}
    chosen : int, optional
        The candidate that the search chose. By default the first with the best mean.
    chosen_by_rule : bool
        Whether a callable `refit` made that choice.
    widened : int
        Rounds of widening that were run.
    halving : Halving, optional
    dropped, unfinished : sequence of int
        Candidates that were raced out, or that the search did not get to finish. Any other
        candidate that lacks a score counts as failed.
    failures : sequence of Failure
        A candidate named here counts as failed, whatever its scores.
    excused_folds : sequence of int
        Folds on which every candidate failed, and a number stands in. Those failures count against none.
    warnings : sequence of RepeatedWarning
    train_scores, fit_seconds : array-like of shape (n_candidates,), optional
        Means over the folds.
    other_metrics : mapping of Metric to array-like of shape (n_candidates,)
        Mean scores by further metrics.
    other_failures : mapping of Metric to sequence of Failure
        Where a further metric lacks a score that the main one has.
    n_features : mapping of str to int
        How many features a step sees, by its name ("" for the estimator itself).
    baseline : float, optional
        The mean score, on the same folds, of a dummy that ignores the features.
    baseline_scores : sequence of float, optional
        The dummy's score on each fold.
    has_independent_rows : bool
        Whether each row is a separate piece of evidence, with no group and no weight.
    nested : Nested, optional
        What nested cross-validation of the same search gave.
    record : dict
        Shown with the report. Its "cautions", dicts with a "kind" and a "message", become findings.
    """

    params: Sequence[Mapping[str, Any]]
    scores: np.ndarray
    metric: Metric = field(default_factory=Metric)
    folds: Folds = field(default_factory=Folds)
    estimator: Any = None
    spaces: Sequence[Space] = ()
    method: str = "grid"
    chosen: int | None = None
    chosen_by_rule: bool = False
    widened: int = 0
    halving: Halving | None = None
    dropped: Sequence[int] = ()
    unfinished: Sequence[int] = ()
    failures: Sequence[Failure] = ()
    warnings: Sequence[RepeatedWarning] = ()
    train_scores: np.ndarray | None = None
    fit_seconds: np.ndarray | None = None
    other_metrics: Mapping[Metric, np.ndarray] = field(default_factory=dict)
    n_features: Mapping[str, int] = field(default_factory=dict)
    baseline: float | None = None
    nested: Nested | None = None
    record: Mapping[str, Any] = field(default_factory=dict)
    other_failures: Mapping[Metric, Sequence[Failure]] = field(default_factory=dict)
    excused_folds: Sequence[int] = ()
    baseline_scores: Sequence[float] | None = None
    has_independent_rows: bool = False

    def __post_init__(self) -> None:
        scores = np.array(self.scores, dtype=float, order="C")
        if scores.ndim != 2 or len(scores) != len(self.params) or not scores.size:
            raise ValueError(
                f"scores must have a row for each of the {len(self.params)} candidates and a column for "
                f"each fold, got shape {scores.shape}. Write NaN where a score is missing."
            )
        scores[~np.isfinite(scores)] = np.nan
        scores.flags.writeable = False
        object.__setattr__(self, "scores", scores)
        object.__setattr__(self, "params", tuple(self.params))
        object.__setattr__(self, "spaces", [self.spaces] if isinstance(self.spaces, Mapping) else self.spaces)

    def __len__(self) -> int:
        return len(self.params)

    def __repr__(self) -> str:
        return f"ScoreTable({len(self)} candidates x {self.n_splits} folds, {self.metric.label})"

    @property
    def n_splits(self) -> int:
        return self.scores.shape[1]

    @property
    def cautions(self) -> dict[str, str]:
        """What was amiss in the search's set-up: a message for each kind."""
        found = {"overlapping_splits": "Some test rows are also training rows."} if self.folds.leaks else {}
        return found | {caution["kind"]: caution["message"] for caution in self.record.get("cautions", ())}

    @property
    def is_upside_down(self) -> bool:
        """Whether the highest score, which wins, belongs to the worst model."""
        as_measured = self.metric.shown(self.scores[np.isfinite(self.scores)])
        is_positive = bool((as_measured >= 0).all() and as_measured.any())  # or the function has its own minus
        return self.metric.has_wrong_sign and is_positive and not self.chosen_by_rule

    @cached_property
    def status(self) -> np.ndarray:
        """For each candidate "complete", "dropped", "unfinished" or "failed"."""
        status = np.full(len(self), "complete", dtype=object)
        status[np.isnan(self.scores).any(axis=1)] = "failed"
        status[list(self.unfinished)] = "unfinished"
        if self.halving and len(self.unfinished) and self.rounds.max() > 0:  # a round counts whole or not at all
            status[self.rounds == self.rounds.max()] = "unfinished"
        status[list(self.dropped)] = "dropped"
        status[[failure.candidate for failure in self.failures if failure.fold not in self.excused_folds]] = "failed"
        return status

    @cached_property
    def rounds(self) -> np.ndarray:
        return np.asarray(self.halving.rounds) if self.halving else np.zeros(len(self), dtype=int)

    @cached_property
    def means(self) -> np.ndarray:
        """Each candidate's mean over the folds that it has. NaN for a failed one."""
        counts = np.where(self.status == "failed", 0, np.isfinite(self.scores).sum(axis=1))
        return np.nansum(self.scores, axis=1) / np.where(counts, counts, np.nan)

    @cached_property
    def ranking(self) -> np.ndarray:
        """All candidates, best first. A partial or early score never comes before a finalist's."""
        return np.lexsort((-self.means, -self.rounds, self.status != "complete", self.status == "failed"))

    @cached_property
    def finalists(self) -> np.ndarray:
        """The candidates that could win, in the search's order: complete, and of the last round."""
        last_round = max(self.rounds.max() - bool(len(self.unfinished)), 0)
        return np.flatnonzero((self.status == "complete") & (self.rounds == last_round))

    @cached_property
    def survey(self) -> np.ndarray:
        """The complete candidates that map the space: all of them, or halving's first round."""
        return np.flatnonzero((self.status == "complete") & (self.rounds == 0))

    @property
    def leader(self) -> int | None:
        """The first finalist with the best mean."""
        return int(self.ranking[0]) if len(self.finalists) else None

    @cached_property
    def winner(self) -> int | None:
        """The search's choice if that is a finalist, or else the leader."""
        return self.chosen if self.chosen is not None and self.chosen in self.finalists else self.leader

    @cached_property
    def standard_error(self) -> float:
        """How much the leader's mean would vary on other data. 0.0 where one split cannot tell."""
        if self.leader is None or self.n_splits < 2:
            return 0.0
        variance = self.scores[self.leader].var(ddof=1) * self.folds.variance_factor(self.n_splits)
        return float(np.sqrt(variance))

    @cached_property
    def rounding(self) -> float:
        """The difference below which two means are the same but for the order of summation."""
        return 0.0 if self.leader is None else _ROUNDING * float(np.abs(self.scores[self.leader]).max())

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """The searched parameters. Halving's resource is not one of them."""
        names = dict.fromkeys(name for params in self.params for name in params)
        resource = self.halving.resource if self.halving else None
        return tuple(Axis.of(name, self.params) for name in names if name != resource)

    @cached_property
    def branches(self) -> tuple[Axis, ...]:
        """The choices that tell the grids of a union apart. A single full grid has none."""
        branches = branching_axes(self.axes, self.spaces)
        is_one_grid = branches and is_full_grid(self.axes, np.flatnonzero(self.rounds == 0))
        return () if is_one_grid else tuple(branches)

    @cached_property
    def families(self) -> np.ndarray:
        """A code for each candidate, equal for those that set the same parameters on the same branch."""
        columns = [axis.codes != ABSENT for axis in self.axes] + [axis.codes for axis in self.branches]
        return combine(columns, len(self))

    def best_of_each(self, kinds: np.ndarray) -> np.ndarray:
        """Given a kind for each candidate, the highest ranked of each kind that has a score, best first."""
        scored = self.ranking[np.isfinite(self.means[self.ranking])]
        return scored[np.sort(np.unique(kinds[scored], return_index=True)[1])]

    def relatives(self, candidate: int, among: np.ndarray) -> np.ndarray:
        """Those of `among` that are in the candidate's family."""
        return among[self.families[among] == self.families[candidate]]
