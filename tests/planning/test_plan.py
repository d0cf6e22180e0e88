import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from without_rules import LinearDiscriminantAnalysis

from foldwise import GridSearchCV, RandomizedSearchCV
from foldwise.execution import estimate

X, y = load_iris(return_X_y=True)


class Counted(ClassifierMixin, BaseEstimator):
    n_fits = 0

    def __init__(self, setting=0):
        self.setting = setting

    def fit(self, X, y):
        Counted.n_fits += 1
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.zeros(len(X), dtype=int)


def test_the_wording():
    model = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis())
    grid = {"lineardiscriminantanalysis__tol": [0.1, 0.2, 0.1], "standardscaler__with_std": [True, False]}
    assert str(GridSearchCV(model, grid).plan(X, y)).splitlines() == [
        "6 candidates x 5 folds + 1 refit = 31 fits",
        "4 are distinct models: 21 fits",
        "Duplicates:",
        "  - the same settings are listed more than once",
        "Shared:",
        "  - standardscaler (StandardScaler): fitted 2 times a fold for 6 candidates",
        "  - each fold is sliced once, and each prediction is made once for all metrics",
        "Declined:",
        "  - lineardiscriminantanalysis (LinearDiscriminantAnalysis), ordinary fits for 6 of 6 candidates: "
        "no rule knows this class",
    ]


def test_a_plan_fits_nothing_and_changes_nothing():
    Counted.n_fits, generator = 0, np.random.RandomState(0)
    search = RandomizedSearchCV(Counted(), {"setting": range(99)}, random_state=generator, cv=KFold(shuffle=True))
    before, draws = set(vars(search)), np.random.get_state()[2]
    assert search.plan(X, y).n_fits == 51
    assert (Counted.n_fits, set(vars(search)), np.random.get_state()[2]) == (0, before, draws)
    assert generator.rand() == np.random.RandomState(0).rand()


def test_invalid_values_are_never_merged_with_valid_ones():
    plan = GridSearchCV(SVC(kernel="linear"), {"gamma": [1, 2, -1]}).plan(X, y)
    assert plan.n_distinct == 2
    assert plan.declined == ("SVC, ordinary fits for 1 of 3 candidates: a parameter's value is invalid",)


def test_a_subclass_gets_no_rule():
    class Mine(SVC):
        pass

    assert GridSearchCV(Mine(kernel="linear"), {"gamma": [1, 2]}).plan(X, y).n_distinct == 2


def test_callbacks_are_named_as_the_reason_for_ordinary_fits():
    callback = pytest.importorskip("sklearn.callback").ScoringMonitor(scoring="accuracy")
    search = GridSearchCV(SVC(), {"C": [1, 2]}).set_callbacks(callback)
    assert "callbacks" in search.plan(X, y).declined[0]


def test_any_grid_is_counted_without_being_listed():
    grid = dict.fromkeys(["alpha", "max_iter", "tol", "random_state"], range(1, 10**6 + 1))
    plan = GridSearchCV(Ridge(), grid, refit=False).plan(X, y)
    assert (plan.n_candidates, plan.n_fits, plan.n_distinct) == (10**24, 5 * 10**24, None)
    assert "RandomizedSearchCV" in str(plan)


def test_the_estimate_scales_a_few_sample_fits(monkeypatch):
    Counted.n_fits = 0
    monkeypatch.setattr(estimate, "perf_counter", lambda: Counted.n_fits)  # each fit takes a second
    seconds = GridSearchCV(Counted(), {"setting": range(1000)}).plan(X, y).estimate()
    assert seconds == pytest.approx(5001, abs=1)
    assert Counted.n_fits < 10
