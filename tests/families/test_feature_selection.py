import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_selection import (
    SelectFdr,
    SelectFpr,
    SelectFwe,
    SelectKBest,
    SelectPercentile,
    chi2,
    mutual_info_classif,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from transformer_checks import check_transformers, variations

from foldwise import GridSearchCV

X, y = make_classification(200, 8, random_state=0)
LAYOUTS = {
    "plain": X,
    "float32": X.astype(np.float32),
    "integers": (10 * X).astype(int),
    "frame": pd.DataFrame(X, columns=list("abcdefgh")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("selector", "grid"),
    [
        (SelectKBest(), {"k": [1, 3, "all"]}),
        (SelectPercentile().set_output(transform="pandas"), {"percentile": [20, 50, 100]}),
        *((cls(), {"alpha": [np.float64(0.05), 0.9]}) for cls in (SelectFpr, SelectFdr, SelectFwe)),
    ],
)
def test_selections_are_identical(layout, selector, grid):
    assert not check_transformers(variations(selector, grid), LAYOUTS[layout], y).ordinary


def test_a_score_function_may_sort_sparse_rows():
    counts = sparse.csr_matrix(np.abs(3 * X).astype(int))[:, ::-1]
    assert not counts.has_sorted_indices
    assert not check_transformers(variations(SelectKBest(chi2), {"k": [2, 5]}), counts, y).ordinary


def search_sizes(score_func, sizes):
    model = make_pipeline(SelectKBest(score_func), LogisticRegression())
    return GridSearchCV(model, {"selectkbest__k": sizes}, cv=[(np.arange(60), np.arange(60, 80))] * 3, refit=False)


def test_random_scores_are_drawn_afresh_for_each_fold_and_search():
    draws = []

    def score(X, y):
        draws.append(mutual_info_classif(np.round(X), y))
        return draws[-1]

    for _ in range(2):
        search_sizes(score, [1, 2, 3]).fit(X, y)
    assert len({draw.tobytes() for draw in draws}) == len(draws) == 6


def test_too_large_a_k_still_warns():
    with pytest.warns(UserWarning, match="k=9 is greater than n_features=8"):
        search_sizes(SelectKBest().score_func, [2, 9]).fit(X, y)


def test_bad_data_stays_an_error():
    with pytest.raises(ValueError, match="NaN"):
        check_transformers(variations(SelectKBest(), {"k": [1, 2]}), np.where(X > 2, np.nan, X), y)
