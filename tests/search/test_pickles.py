"""Pickled searches are small, name only what is public, and open in later releases."""

import copy
import inspect
import io
import pickle
import pickletools
import pydoc
from pathlib import Path

import joblib
import numpy as np
import pytest
import released_searches as released
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

import foldwise
from foldwise import GridSearchCV, holdout

pytestmark = pytest.mark.filterwarnings("ignore")

N = 20_000
_rng = np.random.default_rng(0)
X, X_test = _rng.normal(size=(2, N, 2))
y, y_test = _rng.choice(["a", "b", "c"], size=(2, N))
GROUPS = _rng.integers(2000, size=N)
RELEASED = Path(released.__file__).with_name("released") / "searches.pickle"
KINDS = ["grid", "randomized", "halving_grid", "halving_random", "bayes", "stored"]


def dummy_search(cv=2, cls=GridSearchCV):
    return cls(DummyClassifier(), {"strategy": ["prior"]}, cv=cv, scoring=no_score)


def no_score(model, X, y):
    return 0.0


def reloaded(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize(
    "cv, bits_a_row",
    [
        (5, 4),
        (ms.KFold(5), 4),
        (ms.TimeSeriesSplit(gap=3), 4),
        (ms.StratifiedKFold(10, shuffle=True), 8),
        (ms.GroupKFold(5), 7),
        (ms.GroupShuffleSplit(random_state=0), 8),
        (ms.RepeatedKFold(n_splits=3, n_repeats=4, random_state=0), 4),
        (ms.RepeatedStratifiedKFold(n_splits=3, n_repeats=4), 7),
        (ms.ShuffleSplit(3, random_state=np.random.RandomState(0)), 6),
        (ms.StratifiedShuffleSplit(3, train_size=0.5, test_size=0.1, random_state=0), 6),
        (holdout(), 5),
        (holdout(stratify=True, random_state=0), 6),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_pickle_adds_under_a_byte_a_row_and_has_the_exact_splits(cv, bits_a_row):
    groups = GROUPS if "Group" in type(cv).__name__ else None
    np.random.seed(0)
    expected = list(ms.check_cv(copy.deepcopy(cv), y, classifier=True).split(X, y, groups))
    np.random.seed(0)
    search = dummy_search(cv).fit(X, y, groups=groups)
    np.testing.assert_equal(search.splits_, expected)
    next_draw = copy.deepcopy(np.random.mtrand._rand).rand()
    np.testing.assert_equal(reloaded(reloaded(search)).splits_, expected)
    assert np.random.rand() == next_draw
    theirs = dummy_search(cv, ms.GridSearchCV).fit(X, y, groups=groups)
    assert len(pickle.dumps(search)) - len(pickle.dumps(theirs)) < N * bits_a_row / 8


def test_a_halving_search_is_as_small():
    assert len(pickle.dumps(dummy_search(5, foldwise.HalvingGridSearchCV).fit(X, y))) < N


_ROWS = st.lists(st.integers(0, 10), min_size=1, max_size=12)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(_ROWS, _ROWS), min_size=1, max_size=4), st.booleans())
def test_any_splits_come_back_as_given(splits, is_sorted):
    splits = [tuple(np.unique(rows) if is_sorted else np.array(rows) for rows in split) for split in splits]
    np.testing.assert_equal(reloaded(dummy_search(splits).fit(X[:11], y[:11])).splits_, splits)


def test_splits_follow_the_latest_fit():
    search = dummy_search()
    assert not hasattr(search, "splits_")
    assert [len(search.fit(X[:n], y[:n]).splits_[0][0]) for n in (20, 40)] == [10, 20]


def test_a_splitter_that_draws_differently_later_gives_no_wrong_splits(monkeypatch):
    search = reloaded(dummy_search(ms.ShuffleSplit(2, random_state=0)).fit(X, y))
    monkeypatch.setattr(ms.ShuffleSplit, "split", lambda self, X: ms.KFold(2).split(X))
    with pytest.raises(AttributeError, match="now draws other rows"):
        search.cross_val_predict(X, y)
    assert str(search.report())


def test_the_guard_works_on_a_sample_after_loading():
    search = reloaded(reloaded(dummy_search().set_params(scoring=None).fit(X, y)))
    for rows in (slice(None), slice(100)):
        with pytest.raises(ValueError, match="largely the search's own rows"):
            search.assess(X[rows], y[rows])
    mixed = np.r_[X[:100], X_test[:1900]], np.r_[y[:100], y_test[:1900]]
    assert "sampled test rows equal" in search.assess(*mixed, n_resamples=20).cautions[0]
    assert not search.assess(X_test, y_test, n_resamples=20).cautions
    assert len(search.cross_val_predict(X, y)) == N
    with pytest.raises(ValueError, match="in the same order"):
        search.cross_val_predict(X[::-1], y[::-1])


@pytest.mark.parametrize("n_values", [3, 30, 100])
def test_ordinary_duplicates_are_no_leak_after_loading(n_values):
    rows = np.random.default_rng(0).integers(n_values, size=(N, 2))
    search = reloaded(dummy_search().set_params(scoring=None).fit(rows[5000:], y[5000:]))
    assert not search.assess(rows[:5000], y[:5000], n_resamples=20).cautions


@pytest.fixture(scope="module")
def fresh():
    return released.fit_searches()


def names_of_ours(search):
    opcodes = pickletools.genops(pickle.dumps(search, protocol=2))
    return {name for opcode, name, _ in opcodes if opcode.name == "GLOBAL" and name.startswith("foldwise")}


@pytest.mark.parametrize("kind", KINDS)
def test_pickles_name_only_what_is_public(kind, fresh):
    public = {f"foldwise {name}" for name in foldwise.__all__}
    for search in (fresh[kind], pickle.loads(RELEASED.read_bytes())[kind]):
        assert f"foldwise {type(search).__name__}" in names_of_ours(search) <= public


def through_joblib(search):
    joblib.dump(search, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("again", [lambda search: search, reloaded, through_joblib, copy.deepcopy])
def test_released_pickles_open_whole(kind, again, fresh):
    search, expected = again(pickle.loads(RELEASED.read_bytes())[kind]), fresh[kind]
    assert type(search) is type(expected)
    assert repr(search) == repr(expected)
    assert search.best_params_ == expected.best_params_
    np.testing.assert_equal(search.splits_, expected.splits_)
    assert type(search.failures_[0]) is type(expected.failures_[0])
    assert {(f.params["at"], f.stage, f.message) for f in search.failures_} == {(9, "fit", "ValueError: too high")}
    assert [(w.category, w.message) for w in search.warnings_] == [("UserWarning", "rather low")]
    assert "too high" in str(search.report())


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_released_pickles_predict_assess_and_refit(kind, fresh):
    search, rows, labels = pickle.loads(RELEASED.read_bytes())[kind], released.X, released.y
    expected = fresh[kind].predict(rows)
    np.testing.assert_equal(search.predict(rows), expected)
    final = search.assess(released.X_test, released.y_test, n_resamples=20)
    assert (final.looks, final.is_development_data) == (2, False)
    with pytest.raises(ValueError, match="largely the search's own rows"):
        search.assess(rows[:30], labels[:30])
    np.testing.assert_equal(search.cross_val_predict(rows, labels), fresh[kind].cross_val_predict(rows, labels))
    np.testing.assert_equal(search.refit_best(rows, labels).predict(rows), expected)
    for again in (clone(search), search):
        np.testing.assert_equal(again.fit(rows, labels).predict(rows), expected)


def test_public_names_can_still_be_read_about():
    assert "param_grid : dict" in pydoc.render_doc(GridSearchCV)
    assert "def fit(" in inspect.getsource(GridSearchCV.fit)
    assert "def holdout(" in inspect.getsource(holdout)
