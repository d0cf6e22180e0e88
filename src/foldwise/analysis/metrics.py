"""What a score measures: its plain name, its direction and its bounds."""

import math
from dataclasses import dataclass
from typing import Any

from sklearn.pipeline import Pipeline

from foldwise.compat.scorers import scorer_behind_score, scorer_spec

_SHARES: tuple[str, ...] = ("accuracy", "balanced_accuracy", "top_k_accuracy", "roc_auc", "average_precision")
_SHARES += ("f1", "fbeta", "precision", "recall", "jaccard")
_SHARES_OF_ROWS = ("accuracy", "top_k_accuracy")
_EXPLAINED_SHARES = ("r2", "explained_variance", "d2")
_LOSS_WORDS = {"error", "loss", "deviance", "brier", "logloss", "mae", "mape", "mse", "msle", "rmse", "rmsle", "smape"}
_SCORED_BY_D2 = ("PoissonRegressor", "GammaRegressor", "TweedieRegressor")
_WORDS = {"r2": "R²", "d2": "D²", "roc": "ROC", "auc": "AUC", "f1": "F1", "brier": "Brier"}


@dataclass(frozen=True)
class Metric:
    """A scoring metric. Scores are always stored with greater as better, so a loss is negated."""

    name: str = "score"
    is_loss: bool = False

    @classmethod
    def named(cls, scoring: str) -> "Metric":
        """The metric of a scikit-learn scorer's name, such as ``"neg_log_loss"``."""
        return cls(scoring.removeprefix("neg_"), is_loss=scoring.startswith("neg_"))

    @classmethod
    def of(cls, scoring: Any, estimator: Any) -> "Metric":
        """The metric of a scorer's name, of a scorer, or (for None) of the estimator's own `score`."""
        if isinstance(scoring, str):
            return cls.named(scoring)
        while isinstance(estimator, Pipeline):
            estimator = estimator.steps[-1][1]
        spec = scorer_spec(scorer_behind_score(type(estimator)) if scoring is None else scoring)
        if spec is None:
            return cls("d2" if scoring is None and type(estimator).__name__ in _SCORED_BY_D2 else "score")
        name = getattr(spec.metric, "__name__", "")
        return cls(name.removesuffix("_score") if name.isidentifier() else "score", is_loss=spec.sign < 0)

    @property
    def label(self) -> str:
        return " ".join(_WORDS.get(word, word) for word in self.name.split("_"))

    @property
    def is_share(self) -> bool:
        """Whether it lies between 0 and 1."""
        return not self.is_loss and self._is_one_of(_SHARES)

    @property
    def is_share_of_rows(self) -> bool:
        """Whether it is a share to which every row adds alike. The others rest on the rarest class."""
        return self.is_share and (self._is_one_of(_SHARES_OF_ROWS) or self.name.endswith(("micro", "weighted")))

    @property
    def is_explained_share(self) -> bool:
        """Whether it is R² or a relative, which compare with a baseline taken from the test fold."""
        return not self.is_loss and self._is_one_of(_EXPLAINED_SHARES)

    @property
    def has_wrong_sign(self) -> bool:
        """Whether its name is that of a loss though it is maximised, or that of a score though it is minimised."""
        words = set(self.name.lower().split("_"))
        is_named_loss = not words.isdisjoint(_LOSS_WORDS) and not self._is_one_of(_EXPLAINED_SHARES)
        if self.is_loss:
            return self.name in (*_SHARES, "r2", "explained_variance", "matthews_corrcoef", "cohen_kappa")
        return is_named_loss and words.isdisjoint({"inverse", "minus", "neg", "negative", "reduction", "skill"})

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest possible score, as stored."""
        if self.is_share:
            return 0.0, 1.0
        if self.is_explained_share:
            return -math.inf, 1.0
        never_negative = self.is_loss and self.name.endswith(("error", "log_loss", "deviance", "brier_score"))
        return -math.inf, 0.0 if never_negative else math.inf

    def shown(self, scores: Any) -> Any:
        """Stored scores as people read them: a loss becomes a positive error."""
        return 0.0 - scores if self.is_loss else scores

    def _is_one_of(self, families: tuple[str, ...]) -> bool:
        return any(f"{self.name}_".startswith(f"{family}_") for family in families)
