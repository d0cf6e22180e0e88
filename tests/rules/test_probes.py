"""A library that has changed costs speed, never the search or its answer.

Each family's own tests fail its probes one by one. Here all fail together, and private names go missing.
"""

import sys
from types import SimpleNamespace

import boosting_checks
import numpy as np
import pytest
import sklearn.tree
from sklearn import ensemble, linear_model, model_selection, naive_bayes, neighbors, svm
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from solver_checks import BINARY, X, check

from foldwise import GridSearchCV
from foldwise.compat.scorers import scorer_spec
from foldwise.families.linear_model.log_loss import LogLoss
from foldwise.rules import probes, registry
from foldwise.testing import assert_same_results, check_rule

compiled, fresh_probes = boosting_checks.compiled, boosting_checks.fresh_probes

TREES, ALPHAS, NEIGHBOURS = {"n_estimators": [2, 3]}, {"alpha": [0.1, 1]}, {"n_neighbors": [1, 3]}
FOREST = ensemble.RandomForestClassifier(random_state=0)
BOOSTER = ensemble.GradientBoostingClassifier(random_state=0)


def class_name(value):
    return type(value).__name__


def foldwise_modules(*prefixes):
    return {name: module for name, module in sys.modules.items() if name.startswith(prefixes)}


@pytest.fixture
def refuse_probes(monkeypatch):
    """Call it once a family is imported. It returns the list of the probes that were then asked for."""

    def refuse():
        asked, passes = [], probes.passes
        for module in foldwise_modules("foldwise.rules").values():
            if getattr(module, "passes", None) is passes:
                monkeypatch.setattr(module, "passes", lambda probe: bool(asked.append(probe)))
        return asked

    return refuse


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (FOREST, TREES),
        (sklearn.tree.DecisionTreeRegressor(random_state=0), {"max_depth": [1, 3]}),
        *((cls(), {"C": [1, 2]}) for cls in (svm.SVC, svm.SVR, svm.NuSVR)),
        (svm.NuSVC(), {"nu": [0.2, 0.4]}),
        (linear_model.LogisticRegression(), {"tol": [0.01, 0.1]}),
        *((cls(), ALPHAS) for cls in (linear_model.Ridge, linear_model.RidgeClassifier, linear_model.ElasticNet)),
        (naive_bayes.ComplementNB(), ALPHAS),
        (naive_bayes.GaussianNB(), {"var_smoothing": [0.1, 1]}),
        (MLPRegressor(max_iter=2, random_state=0), ALPHAS),
        (neighbors.KNeighborsClassifier(algorithm="brute"), NEIGHBOURS),
        (neighbors.KNeighborsRegressor(algorithm="brute"), NEIGHBOURS),
        (neighbors.KNeighborsRegressor(algorithm="kd_tree"), NEIGHBOURS),
        (make_pipeline(SelectKBest(), PCA(), svm.SVC()), {"selectkbest__k": [3, 4], "pca__n_components": [1, 2]}),
    ],
    ids=class_name,
)
def test_failed_probes_lead_to_ordinary_fits(refuse_probes, estimator, grid):
    GridSearchCV(estimator, grid).plan(X, BINARY)
    asked = refuse_probes()
    work = check(estimator, grid)
    assert asked
    assert work.ordinary and not work.shared


def test_a_log_loss_that_is_off_in_its_last_bit_is_noticed(fresh_probes, monkeypatch):
    assert check(linear_model.LogisticRegression(), {"tol": [0.01, 0.1]}).shared
    probes.passes.cache_clear()
    monkeypatch.setattr(LogLoss, "_norm", lambda _, coefs: np.nextafter(coefs @ coefs, np.inf))
    assert not check(linear_model.LogisticRegression(), {"tol": [0.01, 0.1]}).shared


def test_a_probe_that_raises_has_failed():
    assert not probes.passes(lambda: SimpleNamespace().moved)


@pytest.fixture
def before_any_import():
    """Makes the next search import its family, and the family's private names, afresh."""
    families = {family for _, family in registry.FAMILIES}
    prefixes = [f"foldwise.{package}.{family}" for package in ("rules", "_sklearn") for family in families]
    imported = foldwise_modules(*prefixes)
    for name in imported:
        del sys.modules[name]
    registry._built_in_rule.cache_clear()
    yield
    for name in foldwise_modules(*prefixes):
        del sys.modules[name]
    sys.modules.update(imported)
    for name, module in imported.items():
        parent, _, child = name.rpartition(".")
        setattr(sys.modules[parent], child, module)
    registry._built_in_rule.cache_clear()


@pytest.mark.usefixtures("before_any_import", "fresh_probes")
@pytest.mark.parametrize(
    ("module", "estimator", "grid"),
    [
        ("sklearn.ensemble._bootstrap", FOREST, TREES),
        ("sklearn.ensemble._gradient_boosting", BOOSTER, TREES),
        ("sklearn.metrics._pairwise_distances_reduction", neighbors.KNeighborsClassifier(), NEIGHBOURS),
        ("sklearn.linear_model._base", linear_model.Ridge(), ALPHAS),
        ("sklearn.neural_network._stochastic_optimizers", MLPRegressor(max_iter=2, random_state=0), ALPHAS),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_private_module_that_has_moved(monkeypatch, module, estimator, grid):
    monkeypatch.setitem(sys.modules, module, None)
    ours, theirs = (cls(estimator, grid, cv=2).fit(X, BINARY) for cls in (GridSearchCV, model_selection.GridSearchCV))
    assert_same_results(ours.cv_results_, theirs.cv_results_)
    assert not ours.record_["work"]["shared"]


@pytest.mark.usefixtures("before_any_import")
def test_a_private_constant_that_has_moved(monkeypatch):
    monkeypatch.setattr(sklearn.tree, "_tree", SimpleNamespace())
    assert not check(FOREST, TREES).shared


def test_a_scorer_whose_parts_have_moved(monkeypatch):
    scorer = make_scorer(accuracy_score)
    monkeypatch.delattr(type(scorer).__base__, "_get_pos_label")
    monkeypatch.setattr(type(scorer), "_score", lambda _, __, model, X, y: accuracy_score(y, model.predict(X)))
    assert scorer_spec(scorer) is None
    work = check_rule(svm.SVC(), {"C": [1, 2]}, X, BINARY, scoring=scorer, error_score="raise")
    assert work.ordinary or work.shared
