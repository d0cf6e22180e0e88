"""Random pipelines, grids, scorers, weights and awkward data give scikit-learn's answer, bit for bit.

FOLDWISE_FUZZ=5000 runs that many fresh examples in place of the quick seeded slice.
"""

import os

import numpy as np
import pandas as pd
import pytest
from fuzz import families
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st
from imblearn.pipeline import Pipeline as SamplingPipeline
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import Pipeline

from foldwise.testing import check_rule

LONG_RUN = int(os.environ.get("FOLDWISE_FUZZ", 0))
WORDS = ["the", "and", "film", "Film", "plot", "good", "bad", "café", "no", "not", "a", "ever", "great", "dull"]
CLASS_METRICS = [
    None,
    None,
    "f1",
    "f1_macro",
    "roc_auc",
    "roc_auc_ovr",
    "average_precision",
    "matthews_corrcoef",
    "neg_log_loss",
    ["accuracy", "recall_weighted"],
]
VALUE_METRICS = [None, None, "neg_mean_absolute_error", ["r2", "neg_root_mean_squared_error"]]
CONTAINERS = [np.array, np.asfortranarray, np.float32, pd.DataFrame, sparse.csr_matrix]


def pick(rng, options):
    return options[rng.integers(len(options))]


def draw_numbers(rng, n_rows):
    X = rng.normal(size=(n_rows, pick(rng, [3, 6, 20]))) * pick(rng, [1, 1, 1e-7, 1e3])
    X = pick(rng, [X, X, X.round(), abs(X), abs(X).round(1) * (X > 0)])
    signal = X[:, :3].sum(axis=1) / (X.std() or 1)
    if rng.random() < 0.3:
        X[:, rng.integers(3)] = 1
    if rng.random() < 0.3:
        X[-10:] = X[:10]
    if rng.random() < 0.2:
        X[rng.integers(n_rows, size=pick(rng, [1, 20])), rng.integers(3)] = pick(rng, [np.nan] * 5 + [np.inf])
    return pick(rng, CONTAINERS)(X), signal


def draw_texts(rng, n_rows):
    texts = [" ".join(rng.choice(WORDS, rng.integers(9))) for _ in range(n_rows)]
    return pick(rng, [list, pd.Series])(texts), np.array([text.count("g") for text in texts])


def draw_labels(rng, signal):
    edges = np.quantile(signal, pick(rng, [[0.5], [0.8], [0.3, 0.6], [0.5, 0.98]]))
    codes = np.searchsorted(edges, signal)
    return pick(rng, [codes, codes, codes + 1, codes.astype(float), np.array(["b", "a", "c"])[codes]])


def draw_step(rng, name, family, n_searched):
    """An estimator with some settings fixed, and a grid over others."""
    estimator, values = clone(family[0]), family[1]
    names = rng.permutation(list(values)).tolist()
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=pick(rng, [0, 1, 2, np.random.RandomState(3)]))
    for fixed in names[n_searched : n_searched + rng.integers(3)]:
        estimator.set_params(**{fixed: pick(rng, values[fixed][:-1])})
    chosen = {key: rng.permutation(len(values[key]))[: pick(rng, [2, 2, 3])] for key in names[:n_searched]}
    return estimator, {f"{name}{key}": [values[key][at] for at in places] for key, places in chosen.items()}


def draw_model(rng, family, leading):
    if not leading:
        return draw_step(rng, "", family, pick(rng, [1, 2, 3]))
    steps, grid = [], {}
    for position, each in enumerate([*leading, family]):
        name = "model" if each is family else f"step{position}"
        step, values = draw_step(rng, f"{name}__", each, 2 if each is family else rng.integers(2))
        steps.append((name, step))
        grid |= values
    return (SamplingPipeline if any(each is families.SAMPLER for each in leading) else Pipeline)(steps), grid


def draw_search(rng, family, classifies):
    n_rows, is_text = pick(rng, [30, 60, 150]), rng.random() < 0.12
    X, signal = (draw_texts if is_text else draw_numbers)(rng, n_rows)
    signal = signal + rng.normal(size=n_rows)
    leading = [pick(rng, families.VECTORIZERS)] if is_text else []
    leading += [pick(rng, families.TRANSFORMERS) for _ in range(0 if is_text else pick(rng, [0, 0, 0, 1, 2]))]
    # On sparse data of low rank, PCA's last digits differ between two runs of scikit-learn itself.
    leading = [each for each in leading if not (sparse.issparse(X) and "PCA" in repr(each[0]))]
    leading += [families.SAMPLER] if classifies and rng.random() < 0.08 else []
    estimator, grid = draw_model(rng, family, leading)
    y = draw_labels(rng, signal) if classifies else pick(rng, [signal, abs(signal).round(), np.float32(signal)])
    weights = pick(rng, [None, None, None, rng.uniform(0.1, 3, n_rows), rng.integers(3, size=n_rows)])
    return {
        "estimator": estimator,
        "param_grid": grid,
        "X": X,
        "y": pick(rng, [np.array, pd.Series])(y),
        "fit_params": {} if weights is None else {f"{'model__' * bool(leading)}sample_weight": weights},
        "scoring": pick(rng, CLASS_METRICS if classifies else VALUE_METRICS),
        "cv": pick(rng, [2, KFold(2, shuffle=True, random_state=0), ShuffleSplit(1, test_size=0.3, random_state=0)]),
        "return_train_score": rng.random() < 0.3,
    }


ALL = [(family, True) for family in families.CLASSIFIERS] + [(family, False) for family in families.REGRESSORS]


@pytest.mark.parametrize(("family", "classifies"), ALL, ids=[type(family[0]).__name__ for family, _ in ALL])
@settings(
    max_examples=LONG_RUN // len(ALL) or 3,
    derandomize=not LONG_RUN,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(seed=st.integers(0, 2**32))
def test_the_same_answer(family, classifies, seed):
    search = draw_search(np.random.default_rng([seed, *type(family[0]).__name__.encode()]), family, classifies)
    note({name: value for name, value in search.items() if name not in ("X", "y")})
    check_rule(**search)
