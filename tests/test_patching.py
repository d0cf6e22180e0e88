"""`foldwise.patch`, and other people's code under it."""

import pickle
import sys
import warnings
from types import ModuleType

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.base import clone
from sklearn.datasets import make_regression
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SequentialFeatureSelector, _sequential
from sklearn.linear_model import Ridge

import foldwise
from foldwise.execution.workers.patches import find_patches
from foldwise.store import fingerprint

SEARCHES = ["GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"]
NAMES = [*SEARCHES, "cross_val_score", "cross_validate", "validation_curve"]
X, y = make_regression(30, 3, noise=5, random_state=0)
GRID = {"alpha": [0.1, 10]}


@pytest.fixture
def theirs():
    """scikit-learn's own, by name. The patch is undone afterwards."""
    yield {name: getattr(model_selection, name) for name in NAMES}
    foldwise.unpatch()


def patch():
    with warnings.catch_warnings(action="ignore"):  # it is too late for the other tests' modules
        foldwise.patch()


def test_patching_and_unpatching_can_be_repeated(theirs):
    for _ in range(2):
        patch()
        assert all(getattr(model_selection, name) is getattr(foldwise, name) for name in NAMES)
    for _ in range(2):
        foldwise.unpatch()
        assert all(getattr(model_selection, name) is theirs[name] for name in NAMES)


def test_an_earlier_import_is_named(theirs, monkeypatch):
    monkeypatch.setitem(sys.modules, "early_library", early := ModuleType("early_library"))
    early.Renamed, early.cross_validate = theirs["GridSearchCV"], theirs["cross_validate"]
    with pytest.warns(UserWarning, match="too late .* GridSearchCV and cross_validate in early_library") as caught:
        foldwise.patch()
    assert " in sklearn" not in str(caught[0].message)
    assert " in foldwise" not in str(caught[0].message)


@pytest.mark.parametrize("name", SEARCHES)
def test_a_table_by_exact_class_serves_both_whenever_it_was_made(name, theirs):
    before = {getattr(model_selection, name): "converter"}
    patch()
    after = {getattr(model_selection, name): "converter"}
    assert before[getattr(foldwise, name)] == after[theirs[name]] == "converter"
    others = type(name, (getattr(foldwise, name),), {}), *(getattr(foldwise, each) for each in {*SEARCHES} - {name})
    assert not any(cls in before or cls in after for cls in others)


def test_isinstance_accepts_the_original_only_while_ours_has_its_name(theirs):
    original = theirs["GridSearchCV"](Ridge(), GRID)
    assert isinstance(foldwise.GridSearchCV(Ridge(), GRID), foldwise.GridSearchCV)
    assert not isinstance(original, foldwise.GridSearchCV)
    patch()
    assert isinstance(original, model_selection.GridSearchCV)
    assert issubclass(type(original), model_selection.GridSearchCV)
    assert not isinstance(original, model_selection.RandomizedSearchCV)
    foldwise.unpatch()
    assert not isinstance(original, foldwise.GridSearchCV)


def test_a_subclass_of_the_patched_name_gives_the_same_results_and_shares(theirs):
    def run():
        class Refining(model_selection.GridSearchCV):
            def __init__(self, estimator, param_grid, factor=2):
                super().__init__(estimator, param_grid, cv=2)
                self.factor = factor

            def _run_search(self, evaluate_candidates):
                results = evaluate_candidates(model_selection.ParameterGrid(self.param_grid))
                best = results["params"][results["mean_test_score"].argmax()]
                evaluate_candidates([{"alpha": best["alpha"] * self.factor}])

        return clone(Refining(Ridge(), GRID, factor=3)).fit(X, y)

    expected = run()
    patch()
    search = run()
    np.testing.assert_array_equal(search.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert search.record_["work"]["shared"] == {"Ridge": 6}


def test_pickles_keep_their_class(theirs):
    patch()
    searches = [cls(Ridge(), GRID, cv=2).fit(X, y) for cls in (theirs["GridSearchCV"], model_selection.GridSearchCV)]
    saved = pickle.dumps(searches)
    foldwise.unpatch()
    assert all(type(loaded) is type(search) for loaded, search in zip(pickle.loads(saved), searches, strict=True))


def test_workers_and_the_store_do_not_take_it_for_the_users_patch(theirs):
    def seen():
        searches = [cls(Ridge(), GRID) for cls in (theirs["GridSearchCV"], foldwise.GridSearchCV)]
        return list(map(str, find_patches())), *map(fingerprint, searches)

    before = seen()
    patch()
    assert seen() == before
    assert before[1] != before[2]


def test_scikit_learns_feature_selector_chooses_alike_with_ours(monkeypatch):
    selector = SequentialFeatureSelector(Ridge(), n_features_to_select=1, cv=2)
    expected = selector.fit(X, y).support_
    monkeypatch.setattr(_sequential, "cross_val_score", foldwise.cross_val_score)  # as if imported under the patch
    np.testing.assert_array_equal(selector.fit(X, y).support_, expected)
