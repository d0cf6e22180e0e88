"""The look at the test set."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from foldwise import GridSearchCV, holdout
from foldwise.assessment.bootstrap import binomial_interval, percentile_interval
from foldwise.assessment.row_hashes import hash_rows

X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
QUICK = {"n_resamples": 10}


def fitted(rows=X, targets=y, model=None, grid=None, **options):
    return GridSearchCV(model or GaussianNB(), grid or {}, **{"cv": 2} | options).fit(rows, targets)


def test_the_tutorials_tuned_and_default_models():
    rows, rows_test, labels, labels_test = train_test_split(*load_wine(return_X_y=True), test_size=0.2, random_state=24)
    search = fitted(rows, labels, SVC(), {"C": [0.1], "gamma": [0.1], "kernel": ["poly"]})
    final = search.assess(rows_test, labels_test, train=(rows, labels))
    assert (round(final.score, 2), round(final.baseline_score, 2), final.looks) == (0.94, 0.78, 1)
    assert final.interval[0] < final.score <= final.interval[1]
    assert final.gain_interval[0] < final.score - final.baseline_score < final.gain_interval[1]
    assert str(final).startswith("On 36 test rows the accuracy is 0.9444 (95% interval")


def test_train_validate_test():
    search = fitted(model=KNeighborsClassifier(), grid={"n_neighbors": [1, 9]}, cv=holdout(random_state=1))
    assert search.assess(X_test, y_test, **QUICK).score == search.score(X_test, y_test)


def test_a_loss_keeps_its_sign_and_prints_as_an_error():
    rows, targets = load_diabetes(return_X_y=True)
    search = fitted(rows[:300], targets[:300], Ridge(), scoring="neg_mean_absolute_error")
    final, errors = search.assess(rows[300:], targets[300:]), np.abs(search.predict(rows[300:]) - targets[300:])
    assert final.score == -errors.mean()
    assert final.interval == pytest.approx(stats.norm.interval(0.95, final.score, stats.sem(errors)), rel=0.02)
    assert f"mean absolute error is {errors.mean():.2f}" in str(final)


class Counting(GaussianNB):
    calls = 0

    def _joint_log_likelihood(self, X):
        Counting.calls += 1
        return super()._joint_log_likelihood(X)


def cost(model, X, y, sample_weight=None):
    return -np.average((model.predict(X) != y) * X[:, 0], weights=sample_weight)


def looks_inside(model, X, y, sample_weight=None):
    return model.score(X, y, sample_weight) - model.epsilon_


@pytest.mark.parametrize("scoring", [None, "roc_auc", "neg_log_loss", "matthews_corrcoef", cost, looks_inside])
def test_resampled_predictions_score_as_resampled_rows_do(scoring):
    weights, generator = 1.0 + np.arange(len(y_test)) % 5, np.random.default_rng(0)
    search = GridSearchCV(Counting(), {}, scoring=scoring, cv=2).fit(X, y, sample_weight=np.ones(len(y)))
    Counting.calls = 0
    final = search.assess(X_test, y_test, sample_weight=weights, **QUICK)
    assert Counting.calls == 1 or scoring is looks_inside

    def score(rows):
        scorer = get_scorer(scoring or "accuracy")
        return scorer(search.best_estimator_, X_test[rows], y_test[rows], sample_weight=weights[rows])

    resampled = [score(generator.integers(len(y_test), size=len(y_test))) for _ in range(10)]
    assert final.score == score(slice(None))
    low, high = percentile_interval(np.array(resampled), len(y_test))
    if scoring == "roc_auc":  # so near 1, it takes in the binomial interval
        exact = binomial_interval(final.score, np.bincount(y_test).min())
        low, high = min(low, exact[0]), max(high, exact[1])
    assert final.interval == pytest.approx((low, high))


def test_groups_are_drawn_whole():
    search, copies = fitted(), np.tile(np.arange(len(y_test)), 9)
    assert (
        search.assess(X_test[copies], y_test[copies], groups=copies).interval == search.assess(X_test, y_test).interval
    )


def test_a_perfect_score_still_has_an_interval():
    rows, labels = load_iris(return_X_y=True)
    final = fitted(rows[:100:2], labels[:100:2]).assess(rows[1:100:2], labels[1:100:2], **QUICK)
    assert final.interval == pytest.approx(tuple(stats.binomtest(50, 50).proportion_ci()))


@pytest.mark.parametrize(("scoring", "lowest"), [("f1", 0.863), ("roc_auc", 0.863), ("matthews_corrcoef", None)])
def test_no_interval_is_without_width(scoring, lowest):
    rows, labels = load_iris(return_X_y=True)
    final = fitted(rows[:100:2], labels[:100:2], scoring=scoring).assess(rows[1:100:2], labels[1:100:2], **QUICK)
    assert final.interval == (lowest and pytest.approx((lowest, 1), abs=0.001))


@pytest.mark.parametrize("label", [lambda n: 10**12 + n, "subject {}".format])
def test_a_grouped_search_needs_other_groups(label):
    search = GridSearchCV(GaussianNB(), {}, cv=GroupKFold(2)).fit(X, y, groups=[label(n % 9) for n in range(len(y))])
    search, numbers = pickle.loads(pickle.dumps(search)), np.arange(len(y_test)) % 9
    with pytest.raises(ValueError, match="need theirs"):
        search.assess(X_test, y_test)
    with pytest.raises(ValueError, match=r"shares groups with the search \(1 of the 9"):
        search.assess(X_test, y_test, groups=pd.Series(numbers + 8).map(label))
    assert search.assess(X_test, y_test, groups=pd.Series(numbers + 9).map(label), **QUICK).interval
    assert search.assess(X_test, y_test, groups=pd.Series(numbers % 3 + 9).map(label), **QUICK).interval is None


def test_after_a_search_by_time_stretches_are_drawn():
    search = pickle.loads(pickle.dumps(fitted(cv=TimeSeriesSplit(2))))
    by_hand = search.assess(X_test, y_test, groups=np.arange(len(y_test)) * 10 // len(y_test), **QUICK)
    assert search.assess(X_test, y_test, **QUICK).interval == by_hand.interval


class Watching(GaussianNB):
    def fit(self, X, y, **watched):
        return super().fit(X, y)


@pytest.mark.parametrize(
    "watched", [{"eval_set": [(X_test[:90], y_test[:90])]}, {"X_val": X_test[:90], "y_val": y_test[:90]}]
)
def test_an_eval_set_is_a_look(watched):
    search = pickle.loads(pickle.dumps(GridSearchCV(Watching(), {}, cv=2).fit(X, y, **watched)))
    with pytest.warns(UserWarning, match="look 2 .* development data"):
        assert "eval_set" in str(search.assess(X_test[:60], y_test[:60], **QUICK))
    assert search.assess(X_test[90:], y_test[90:], **QUICK).looks == 1


def test_rare_classes_still_give_an_interval():
    rows, labels = np.random.default_rng(0).normal(size=(220, 2)), np.r_[np.arange(200) % 10, np.arange(20) % 10]
    final = fitted(rows[:200], labels[:200], scoring="neg_log_loss").assess(rows[200:], labels[200:], n_resamples=30)
    assert final.interval[0] < final.score < final.interval[1]


@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y) + 0 * model[0].mean_[0]])
def test_the_callers_data_is_left_alone(scoring):
    search = fitted(model=make_pipeline(StandardScaler(copy=False), GaussianNB()), scoring=scoring)
    rows, rows_test = X.copy(), X_test.copy()
    final = search.assess(rows_test, y_test, train=(rows, y), **QUICK)
    assert np.array_equal(rows, X)
    assert np.array_equal(rows_test, X_test)
    assert final.score == final.baseline_score == search.score(rows_test, y_test)


def test_the_searchs_own_rows_are_refused_after_pickling_and_in_another_container():
    search = fitted(pd.DataFrame(X), pd.Series(y))
    assert X[0].tobytes() not in pickle.dumps(search)
    search = pickle.loads(pickle.dumps(search))
    for rows, labels in [(X, y), (X[40:20:-1].tolist(), y[40:20:-1]), (np.r_[X, X_test], np.r_[y, y_test])]:
        with pytest.raises(ValueError, match="largely the search's own rows"):
            search.assess(rows, labels)
    assert search.assess(X_test, y_test, **QUICK).looks == 1


def test_a_smaller_leak_gets_a_warning():
    with pytest.warns(UserWarning, match="30 of the 173 test rows equal rows"):
        final = fitted().assess(np.r_[X[:30], X_test], np.r_[y[:30], y_test], **QUICK)
    assert "too good" in str(final)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_values", [2, 6, 12, 16])
def test_ordinary_duplicates_are_no_leak(n_values):
    rows = np.random.default_rng(n_values).integers(n_values, size=(3000, 3))
    labels = rows[:, 0] % 2
    search = fitted(rows[:2000], labels[:2000], DummyClassifier())
    assert not search.assess(rows[2000:], labels[2000:], **QUICK).cautions
    own = slice(2000 if n_values < 12 else 500)
    with pytest.raises(ValueError, match="own rows"):
        search.assess(rows[own], labels[own])


def test_equal_rows_hash_alike_in_any_container():
    numbers = np.array([[0, 1, 2.5], [1, 0, 2.5], [0, 0, 0], [np.nan, -1, -0.0]])
    expected = hash_rows(numbers, None)
    assert len(set(expected)) == 4
    frame = pd.DataFrame(numbers).astype({1: int})
    others = [frame, frame.convert_dtypes(), numbers.tolist(), list(numbers), numbers.astype("f4", order="F")]
    for other in [*others, sparse.csr_array(numbers), sparse.coo_matrix(numbers)]:
        assert np.array_equal(hash_rows(other, None), expected)


def test_mixed_rows_hash_alike_in_any_container():
    frame = pd.DataFrame({"word": ["a", None, "1", ""], "size": [1, 2, 1, 1], "when": pd.date_range("2020", periods=4)})
    expected = hash_rows(frame, list("xyxy"))
    assert np.array_equal(hash_rows(frame.to_numpy(), np.array(list("xyxy"))), expected)
    assert np.array_equal(hash_rows(frame.astype({"word": "category"})[2:], pd.Series(list("xy"))), expected[2:])
    for rows in (["a b", "b a"], [{"a": 1}, {"a": 2}], [[1], [1, 2]], [np.ones(1), np.ones(2)]):
        assert len(set(hash_rows(rows * 2, None))) == 2


def test_looks_are_counted_and_a_changed_search_spends_the_rows():
    search = fitted()
    assert "first look" in str(search.assess(X_test, y_test, **QUICK))
    again = pickle.loads(pickle.dumps(search)).fit(X, y).assess(X_test[::-1], y_test[::-1], **QUICK)
    assert (again.looks, again.is_development_data) == (2, False)
    assert search.assess(X_test[:50], y_test[:50], **QUICK).looks == 1
    with pytest.warns(UserWarning, match="now development data"):
        changed = search.set_params(param_grid={"var_smoothing": [1e-3]}).fit(X, y).assess(X_test, y_test, **QUICK)
    assert (changed.looks, changed.is_development_data) == (2, True)


def test_a_store_carries_the_count_from_search_to_search(tmp_path):
    store = tmp_path / "s.db"
    assert [fitted(store=store).assess(X_test, y_test, **QUICK).looks for _ in range(2)] == [1, 2]
    search = fitted(grid={"var_smoothing": [1e-3]}, store=store)
    with pytest.warns(UserWarning, match="look 3 .* development data"):
        search.assess(X_test, y_test, **QUICK)
    store.unlink()
    with pytest.warns(UserWarning, match="only this search's own looks"):
        assert search.assess(X_test, y_test, **QUICK).looks == 2
    assert not store.exists()


def test_what_is_explained():
    with pytest.raises(NotFittedError, match="refit"):
        fitted(refit=False).assess(X_test, y_test)
    search = fitted()
    with pytest.raises(TypeError, match=r"pair \(X, y\)"):
        search.assess(X_test, y_test, train=X)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        search.assess(X_test, y)
    with pytest.raises(ValueError, match="expecting 30 features"):
        search.assess(X_test[:, :5], y_test)
    with pytest.raises(ValueError, match="n_resamples"):
        search.assess(X_test, y_test, n_resamples=0)
    assert search.assess(X_test, y_test, **QUICK).looks == 1


def test_one_split_is_by_time_only_if_its_splitter_says_so():
    X, y = np.random.default_rng(0).random((40, 2)), np.arange(40) % 2
    for cv, expected in [(PredefinedSplit([-1] * 30 + [0] * 10), False), (holdout(shuffle=False), True)]:
        assert GridSearchCV(DummyClassifier(), {}, cv=cv).fit(X, y)._dependence.is_in_time_order is expected
