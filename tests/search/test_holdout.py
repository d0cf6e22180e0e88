"""The plain train / validation form."""

import numpy as np
import pytest
from sklearn import config_context, model_selection
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from foldwise import GridSearchCV, holdout

X, y = load_iris(return_X_y=True)
GROUPS = np.arange(150) % 10


@pytest.mark.parametrize(
    "options", [{}, {"test_size": 0.2}, {"test_size": 7, "train_size": 0.5}, {"shuffle": False}, {"stratify": True}]
)
def test_the_rows_are_those_of_train_test_split(options):
    (split,) = holdout(random_state=3, **options).split(X, y)
    theirs = options | {"stratify": y if options.get("stratify") else None}
    expected = train_test_split(np.arange(150), random_state=3, **theirs)
    assert [rows.tolist() for rows in split] == [rows.tolist() for rows in expected]


def test_the_tutorials_single_split():
    values = [0.001, 0.01, 0.1, 1, 10, 100]
    grids = [{"gamma": [gamma], "C": values} for gamma in values]
    search = GridSearchCV(SVC(), grids, cv=holdout(random_state=0)).fit(X, y)
    assert [len(rows) for rows in search.splits_[0]] == [112, 38]
    assert (len(search.cv_results_["params"]), search.n_splits_) == (36, 1)
    assert (search.best_params_, round(search.best_score_, 2)) == ({"C": 100, "gamma": 0.001}, 0.97)
    assert np.count_nonzero(search.cv_results_["rank_test_score"] == 1) == 9
    theirs = model_selection.GridSearchCV(SVC(), grids, cv=holdout(random_state=0)).fit(X, y)
    assert np.array_equal(theirs.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"])


@pytest.mark.parametrize("routing", [False, True])
def test_groups_stay_on_one_side(routing):
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(SVC(), {"C": [1]}, cv=holdout(0.3, random_state=0)).fit(X, y, groups=GROUPS)
    train, test = (set(GROUPS[rows]) for rows in search.splits_[0])
    assert (len(train), len(test), train & test) == (7, 3, set())


def test_without_shuffling_the_last_groups_validate():
    ((_, test),) = holdout(1, shuffle=False).split(X[:6], groups=list("zzmmaa"))
    assert test.tolist() == [4, 5]


def test_stratifying_is_explained():
    with pytest.raises(TypeError, match="stratify=True"):
        holdout(stratify=y)
    with pytest.raises(ValueError, match="needs y"):
        next(holdout(stratify=True).split(X))
    with pytest.raises(ValueError, match="StratifiedGroupKFold"):
        next(holdout(stratify=True).split(X, y, GROUPS))
