"""Parameter values of any numeric type give scikit-learn's scores, and the usual types still share."""

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.datasets import make_regression
from sklearn.ensemble import AdaBoostRegressor, GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.svm import LinearSVR
from sklearn.tree import DecisionTreeRegressor

from foldwise import GridSearchCV

pytestmark = pytest.mark.filterwarnings("ignore")
X, y = make_regression(600, 4, noise=9, random_state=0)
TREE = DecisionTreeRegressor(random_state=0)
BOOSTER = HistGradientBoostingRegressor(max_iter=4, random_state=0)


@pytest.fixture(autouse=True)
def with_kernels(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")


def work_of_equal_search(estimator, grid):
    theirs = model_selection.GridSearchCV(estimator, grid, cv=2, refit=False).fit(X, y)
    ours = GridSearchCV(estimator, grid, cv=2, refit=False).fit(X, y)
    for key in ("split0_test_score", "split1_test_score"):
        np.testing.assert_array_equal(ours.cv_results_[key], theirs.cv_results_[key])
    return ours.record_["work"]


@pytest.mark.parametrize(
    ("estimator", "name", "values", "reason"),
    [
        (BOOSTER, "learning_rate", np.float32([0.1, 0.3]), "numpy.float32"),
        (BOOSTER, "learning_rate", np.float16([0.1, 0.3]), "numpy.float16"),
        (BOOSTER, "early_stopping", np.array([True, False]), "numpy.bool"),
        (TREE, "min_samples_leaf", np.int8([5, 100]), "numpy.int8"),
        (
            AdaBoostRegressor(TREE, n_estimators=2, random_state=0),
            "estimator__min_samples_leaf",
            np.uint8([130]),
            "uint8",
        ),
        (GradientBoostingRegressor(random_state=0), "n_estimators", [True, 3], None),
        (LinearSVR(tol=1, random_state=0), "max_iter", [1000, 2**40], None),
    ],
)
def test_odd_numbers_get_ordinary_fits(estimator, name, values, reason):
    work = work_of_equal_search(estimator, {name: values})
    assert work["ordinary"]
    assert reason is None or reason in str(work["declined"])


def test_numpys_usual_types_share():
    grid = {
        "max_depth": np.arange(2, 4),
        "min_samples_leaf": np.int32([2]),
        "ccp_alpha": np.linspace(0, 1, 2),
        "criterion": np.array(["squared_error"]),
        "random_state": np.uint32([2**32 - 1]),
    }
    assert not work_of_equal_search(TREE, grid)["ordinary"]
