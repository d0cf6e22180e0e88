"""The metric by which a search decides, and its use on rows that the search has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from foldwise.analysis.metrics import Metric
from foldwise.analysis.reading import metric_keys, metric_named_by
from foldwise.compat.search import BaseSearchCV
from foldwise.scoring import SINGLE, as_numbers
from foldwise.utils.containers import private_copy
from foldwise.utils.copies import copy_params_if_needed


def deciding_metric(refit: Any, names: list[str], caller: str) -> str:
    """Which of several metrics stands for the search."""
    named = metric_named_by(refit) or (names[0] if len(names) == 1 else None)
    if named not in names:
        what = "a callable `refit`" if callable(refit) else f"refit={refit!r}"
        raise ValueError(
            f"`{caller}` needs one metric, but this search has {names} and {what} names none of "
            f"them. Set refit={names[0]!r}, or call the scorer that you want on `best_estimator_`."
        )
    return named


@dataclass(frozen=True)
class RefitMetric:
    """A fitted search's scorer, ours or scikit-learn's."""

    name: str
    """SINGLE in a search with one metric."""
    scorer: Any
    scoring: Any
    """As the user gave it: a name says more than the scorer made from it."""

    @classmethod
    def of(cls, search: BaseSearchCV, caller: str) -> "RefitMetric":
        """The metric that decided a fitted search."""
        name = deciding_metric(search.refit, metric_keys(search.cv_results_), caller) if search.multimetric_ else SINGLE
        if not isinstance(search.scorer_, dict):  # one callable may answer for several metrics
            return cls(name, search.scorer_, search.scoring)
        return cls(name, search.scorer_[name], search.scoring[name] if isinstance(search.scoring, dict) else name)

    @property
    def key(self) -> str:
        """The metric's name in `cv_results_`."""
        return self.name or "score"

    def metric_of(self, model: Any) -> Metric:
        metric = Metric.of(self.scoring, model)
        return Metric(self.key, metric.is_loss) if metric.name == "score" else metric

    def score(self, model: Any, X: Any, y: Any, params: Mapping[str, Any]) -> float:
        """The model's score. It and the scorer get copies, as either may work in place."""
        data = private_copy((X,) if y is None else (X, y))
        return self.pick(self.scorer(model, *data, **copy_params_if_needed(params, may_write=True)))

    def pick(self, answer: Any) -> float:
        """One number from the scorer's answer. A lone callable may answer for all metrics at once."""
        return as_numbers(SINGLE, answer)[self.name if isinstance(answer, dict) else SINGLE]
