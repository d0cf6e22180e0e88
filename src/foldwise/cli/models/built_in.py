"""The built-in models. They try many values where one fit serves them all: rounds, depth, k, penalties."""

from collections.abc import Sequence

import numpy as np

from foldwise.cli.data.dataset import Dataset
from foldwise.cli.data.splits import Folding
from foldwise.cli.messages import UserError, quoted, say, suggestion
from foldwise.cli.models.model_spec import ModelSpec, NumericRange, Preparation, Space
from foldwise.cli.options import TaskType
from foldwise.cli.tables.columns import ColumnKind
from foldwise.compat.releases import SINCE_1_10

DEMO = ModelSpec(
    "svm",
    "sklearn.svm.SVC",
    Preparation.SCALED,
    space={"C": NumericRange(1e-2, 1e3, 6, log=True), "gamma": NumericRange(1e-4, 1e1, 6, log=True)},
)


class DataProfile:
    """What the choice of models and of their ranges depends on."""

    def __init__(self, dataset: Dataset, scoring: str) -> None:
        y, is_uneven = dataset.development.y, dataset.dependence.folding in (Folding.GROUPS, Folding.TIME)
        self.classifies = dataset.target.task is TaskType.CLASSIFICATION
        self.n_rows, self.n_columns = len(y), len(dataset.columns)
        self.smallest_training_set = len(y) // (2 * dataset.options.cv + 2 if is_uneven else 3)
        self.has_text = any(column.kind is ColumnKind.TEXT for column in dataset.columns)
        self.needs_probabilities = any(part in scoring for part in ("log_loss", "brier", "roc_auc_ov"))
        self.target_scale = 1.0 if self.classifies else float(f"{y.std():.0e}") or 1.0
        # Balanced accuracy counts each class alike, so training should too.
        counts = y.value_counts()
        is_skewed = scoring == "balanced_accuracy" and counts.max() > 3 * counts.min()
        self.weighting = {"class_weight": "balanced"} if is_skewed else {}

    def estimator(self, stem: str) -> str:
        return f"sklearn.{stem}{'Classifier' if self.classifies else 'Regressor'}"

    def that_fit_in_a_fold(self, sizes: Sequence[int]) -> list[int]:
        return [size for size in sizes if size <= self.smallest_training_set] or [1]


def _linear(data: DataProfile) -> ModelSpec:
    preparation = Preparation.SPARSE if data.has_text else Preparation.SCALED
    if not data.classifies:
        space = {"alpha": NumericRange(1e-3, 1e4, 8, log=True)}
        return ModelSpec("linear", "sklearn.linear_model.Ridge", preparation, space=space)
    fixed = {"max_iter": 2000, **data.weighting}
    space = {"alpha" if SINCE_1_10 else "C": NumericRange(1e-3, 1e3, 7, log=True)}
    return ModelSpec("linear", "sklearn.linear_model.LogisticRegression", preparation, fixed, space)


def _knn(data: DataProfile) -> ModelSpec:
    counts = data.that_fit_in_a_fold([1, 2, 4, 8, 16, 32, 64, 128])
    space: Space = {"n_neighbors": counts, "weights": ["uniform", "distance"]}
    return ModelSpec("knn", data.estimator("neighbors.KNeighbors"), Preparation.SCALED, space=space)


def _svm(data: DataProfile) -> ModelSpec:
    # SVR's penalty and margin are in the target's units.
    unit = data.target_scale
    space = {"C": NumericRange(0.1 * unit, 100 * unit, 4, log=True), "gamma": NumericRange(1e-4, 1.0, 5, log=True)}
    if data.classifies:
        return ModelSpec("svm", "sklearn.svm.SVC", Preparation.SCALED, data.weighting, space)
    return ModelSpec("svm", "sklearn.svm.SVR", Preparation.SCALED, {"epsilon": unit / 10}, space)


def _tree(data: DataProfile) -> ModelSpec:
    leaves = data.that_fit_in_a_fold([1, 4, 16, 64, 256])
    space: Space = {"max_depth": [2, 4, 8, 16, "None"], "min_samples_leaf": leaves}
    return ModelSpec("tree", data.estimator("tree.DecisionTree"), Preparation.ORDINAL, data.weighting, space)


def _forest(data: DataProfile) -> ModelSpec:
    # On long tables, leaves of single rows are slow to grow and make a model of gigabytes.
    leaves = [1, 3, 9, 27, 81] if data.n_rows <= 10_000 else [3, 9, 27, 81]
    space: Space = {"min_samples_leaf": data.that_fit_in_a_fold(leaves), "max_features": ["sqrt", 0.5]}
    fixed = {"n_estimators": 100, **data.weighting}
    return ModelSpec("forest", data.estimator("ensemble.RandomForest"), Preparation.ORDINAL, fixed, space)


def _boosting(data: DataProfile) -> ModelSpec:
    leaves = [2, 4, 16] if data.n_rows < 3_000 else [2, 4, 16, 64]
    fixed = {"early_stopping": False, "min_samples_leaf": int(np.clip(data.n_rows // 30, 1, 20)), **data.weighting}
    space = {"max_iter": [25, 50, 100, 200, 400], "max_leaf_nodes": leaves}
    return ModelSpec("boosting", data.estimator("ensemble.HistGradientBoosting"), Preparation.ORDINAL, fixed, space)


_MODELS = {"linear": _linear, "knn": _knn, "svm": _svm, "tree": _tree, "forest": _forest, "boosting": _boosting}


def built_in(names: Sequence[str], data: DataProfile) -> list[ModelSpec]:
    """Give the named models, each once."""
    for name in names:
        if name.lower() not in _MODELS:
            raise UserError(f"There is no model {quoted(name)}. {suggestion(name, _MODELS)}")
    return [_MODELS[name](data) for name in dict.fromkeys(name.lower() for name in names)]


def suited_to(data: DataProfile) -> list[ModelSpec]:
    """Give the models that are worth their time on a table of this size."""
    is_unsuited = {
        "knn": data.n_rows > 10_000,
        "svm": data.n_rows > 2_500 or data.needs_probabilities,
        "forest": data.n_rows * data.n_columns > (500_000 if data.classifies else 100_000),
        "boosting": data.n_rows < 500,
    }
    if skipped := [name for name in _MODELS if is_unsuited.get(name)]:
        say(f"Not tried, as unsuited to this size or metric (--model overrules): {', '.join(skipped)}.")
    return built_in([name for name in _MODELS if name not in skipped], data)
