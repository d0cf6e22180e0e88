"""Random pipelines, grids, scorers, weights, settings and awkward data give scikit-learn's answer, bit for bit."""

import zlib

import numpy as np
import pytest
from fuzz import datasets, families
from fuzz.drawing import fuzz, mostly, pick
from fuzz.grids import draw_model
from hypothesis import note
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier

from foldwise.testing import check_rule


def bits_of_predictions(model, X, y):
    predictions = model.predict(X)
    return zlib.crc32(repr((predictions.dtype, predictions.tolist())).encode())


CLASS_METRICS = [
    *[None] * 5,
    bits_of_predictions,
    "f1",
    "f1_macro",
    "roc_auc",
    "roc_auc_ovr",
    "average_precision",
    "matthews_corrcoef",
    "neg_log_loss",
    ["accuracy", "recall_weighted"],
    ["balanced_accuracy", "precision"],
]
VALUE_METRICS = [None, None, bits_of_predictions, "neg_mean_absolute_error", ["r2", "neg_root_mean_squared_error"]]
SPLITTERS = [2, KFold(2, shuffle=True, random_state=0), ShuffleSplit(1, test_size=0.3, random_state=0)]
CONFIGURATIONS = [
    {"transform_output": "pandas"},
    {"transform_output": "polars"},
    {"working_memory": 0.01},
    {"pairwise_dist_chunk_size": 32},
    {"enable_cython_pairwise_dist": False},
    {"enable_metadata_routing": True},
    {"sparse_interface": "sparray"},
]
FATAL_WARNINGS = [
    ".*(converge|maximum number of iteration|terminated early)",
    ".*(OOB|out-of-bag|ill-conditioned|singular|constant|column-vector|feature names|not be used|is only used)",
    ".*(ill-defined|not defined|only one|overflow encountered|divide by zero)",
]


def draw_leading_families(rng, X, classifies):
    leading = [pick(rng, families.TRANSFORMERS) for _ in range(pick(rng, [0, 0, 0, 0, 1, 2]))]
    # On sparse data of low rank, PCA's last digits differ between two runs of scikit-learn itself.
    if sparse.issparse(X) or hasattr(X, "sparse"):
        leading = [each for each in leading if "PCA" not in repr(each[0])]
    return leading + [families.SAMPLER] * (classifies and rng.random() < 0.08)


def draw_search(rng, family):
    n_rows, classifies = datasets.draw_size(rng), is_classifier(family[0])
    if rng.random() < 0.1:
        X, signal = datasets.draw_texts(rng, n_rows)
        leading = [pick(rng, families.VECTORIZERS)]
    else:
        X, signal = datasets.draw_numbers(rng, n_rows)
        leading = draw_leading_families(rng, X, classifies)
    estimator, grid = draw_model(rng, family, leading)
    weights = {"model__" * bool(leading) + "sample_weight": datasets.draw_weights(rng, n_rows)}
    scoring = pick(rng, CLASS_METRICS if classifies else VALUE_METRICS)
    return {
        "estimator": estimator,
        "param_grid": grid,
        "X": X,
        "y": (datasets.draw_labels if classifies else datasets.draw_values)(rng, signal),
        "fit_params": mostly(rng, [{}], [weights]),
        "scoring": None if family is families.DENSITY else scoring,
        "cv": pick(rng, SPLITTERS),
        "return_train_score": rng.random() < 0.3,
        "warnings_as_errors": mostly(rng, [None], FATAL_WARNINGS),
    }


def describe(data):
    dtypes = data.dtype if hasattr(data, "dtype") else set(map(str, getattr(data, "dtypes", ())))
    return f"{type(data).__name__} {np.shape(data)} {dtypes}"


@pytest.mark.parametrize("family", families.MODELS, ids=lambda family: type(family[0]).__name__)
@fuzz(examples=2)
def test_the_same_answer(rng, family, monkeypatch):
    search = draw_search(rng, family)
    kernels = pick(rng, ["always", "always", "never"])
    configuration = mostly(rng, [{}], [each for each in CONFIGURATIONS if each.keys() <= get_config().keys()])
    data = {"X": search["X"], "y": search["y"], **search["fit_params"]}
    note({name: describe(values) for name, values in data.items()} | {"kernels": kernels} | configuration)
    note({name: value for name, value in search.items() if name not in ("X", "y", "fit_params")})

    monkeypatch.setenv("FOLDWISE_KERNELS", kernels)
    with config_context(**configuration), datasets.unchanged(*data.values()):
        check_rule(**search)


def test_a_metric_named_by_a_numpy_string():
    X = np.random.default_rng(0).normal(size=(60, 20))
    grid = {"metric": np.array(["chebyshev", "minkowski"]), "n_neighbors": [3, 25]}
    check_rule(KNeighborsClassifier(), grid, X, np.arange(60) % 2, scoring="f1_macro")
