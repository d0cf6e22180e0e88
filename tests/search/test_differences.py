"""Where scikit-learn's answer is wrong, and ours is right. docs/migrating.md has the table."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from foldwise import GridSearchCV, RandomizedSearchCV
from foldwise.testing import assert_same_results

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning")
X, y = load_diabetes(return_X_y=True)
ALPHAS = {"alpha": [0.1, 1.0]}


class Scripted(RegressorMixin, BaseEstimator):
    """Scores `value`, and raises `error` when it is fitted on at least `rows` rows."""

    def __init__(self, value=0.0, error=None, rows=0):
        self.value, self.error, self.rows = value, error, rows

    def fit(self, X, y):
        if self.error and len(X) >= self.rows:
            raise self.error("as scripted")
        self.fitted_ = True
        return self

    def predict(self, X):
        return np.zeros(len(X))

    def score(self, X, y):
        return self.value


def one_row_class():
    labels = np.array(["a", "b"] * 30)
    labels[0] = "c"
    return GridSearchCV(LogisticRegression(), {"C": [1, 2]}, scoring="neg_log_loss"), X[:60], labels


def one_row_folds():
    return GridSearchCV(Ridge(), ALPHAS, cv=LeaveOneOut()), X[:10], y[:10]


def unseen_categories():
    model = make_pipeline(OneHotEncoder(), Ridge())
    return GridSearchCV(model, {"ridge__alpha": [1, 2]}), np.arange(20)[:, None], y[:20]


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (one_row_class, r"class 'c' \(1 of 60 rows\)"),
        (one_row_folds, "R2 is undefined"),
        (unseen_categories, "unknown"),
    ],
)
def test_all_nan_is_an_error_that_names_the_cause_and_keeps_the_table(case, cause):
    search, X, y = case()
    with pytest.raises(ValueError, match=f"(?s)none can win.*{cause}"):
        search.fit(X, y)
    assert np.isnan(search.cv_results_["mean_test_score"]).all()
    assert not hasattr(search, "best_params_")


@pytest.mark.parametrize("case", [one_row_class, one_row_folds])
def test_a_hopeless_metric_is_named_before_fitting(case):
    search, X, y = case()
    assert len(search.plan(X, y).cautions) == 1


def test_a_failed_candidate_never_wins():
    search = GridSearchCV(Ridge(), {"alpha": [-1, 1, 0.1]}, scoring="neg_mean_squared_error", error_score=0)
    with pytest.warns(FitFailedWarning, match="5 fits failed out of a total of 15"):
        search.fit(X, y)
    assert search.cv_results_["mean_test_score"][0] == 0
    assert search.cv_results_["rank_test_score"].tolist() == [3, 2, 1]
    assert {(failure.candidate, failure.stage) for failure in search.failures_} == {(0, "fit")}
    assert "'alpha' parameter" in search.failures_[0].message


def test_a_fold_that_fails_for_all_counts_against_none():
    splits = [(np.arange(100), np.arange(400, 442)), (np.arange(400), np.arange(400, 442))]
    search = GridSearchCV(
        Scripted(error=ValueError, rows=400), {"value": [1, 2]}, cv=splits, error_score=0, refit=False
    )
    assert search.fit(X, y).best_params_ == {"value": 2}


def test_a_failure_names_its_step():
    search = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"standardscaler__with_mean": ["no", True]})
    assert {failure.step for failure in search.fit(X, y).failures_} == {"standardscaler"}


def test_a_huge_negative_score_beats_nan():
    assert GridSearchCV(Scripted(), {"value": [np.nan, -1e17]}).fit(X, y).best_index_ == 1


@pytest.mark.parametrize("share", [True, False])
@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_in_place_steps_score_as_copying_ones_and_leave_the_data_alone(share, container):
    features, labels = load_wine(return_X_y=True)
    given, grid = container(features.copy()), {"kneighborsclassifier__n_neighbors": [3, 5]}
    options = {"scoring": ["accuracy", "roc_auc_ovr"], "refit": "accuracy", "return_train_score": True}
    in_place, copying = (make_pipeline(StandardScaler(copy=copy), KNeighborsClassifier()) for copy in (False, True))
    ours = GridSearchCV(in_place, grid, share=share, **options).fit(given, labels)
    np.testing.assert_array_equal(given, features)
    assert_same_results(
        ours.cv_results_, model_selection.GridSearchCV(copying, grid, **options).fit(given, labels).cv_results_
    )


def test_an_estimator_cannot_change_what_the_next_one_gets():
    class Vandal(Ridge):
        def fit(self, X, y, sample_weight=None):
            super().fit(X, y, sample_weight)
            X[:], y[:], sample_weight[:] = 0, 0, 0
            return self

    given = X.copy(), y.copy(), np.ones(len(y))
    ours = GridSearchCV(Vandal(), ALPHAS).fit(*given[:2], sample_weight=given[2])
    assert (given[0] == X).all() and (given[1] == y).all() and given[2].all()
    assert ours.best_score_ == GridSearchCV(Ridge(), ALPHAS).fit(X, y, sample_weight=given[2]).best_score_


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [("max_features", [1, 1.0, True], True), ("max_features", [1, 0.5], True), ("ccp_alpha", [0, 0.5], False)],
)
def test_types_are_kept_where_they_matter(name, values, kept):
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), {name: values}).fit(*load_iris(return_X_y=True))
    column = search.cv_results_[f"param_{name}"].tolist()
    assert column == values
    assert list(map(type, column)) == (list(map(type, values)) if kept else [float, float])


def test_score_says_that_one_of_several_metrics_must_be_named():
    search = GridSearchCV(Ridge(), ALPHAS, scoring=["r2", "neg_max_error"], refit=lambda results: 0).fit(X, y)
    with pytest.raises(ValueError, match="needs one metric.*Set refit="):
        search.score(X, y)


def test_a_generator_of_splits_is_kept():
    search = GridSearchCV(Ridge(), ALPHAS, cv=KFold(3).split(X))
    twin = clone(search)
    scores = {each.fit(X, y).best_score_ for each in (search, search, twin, pickle.loads(pickle.dumps(search)))}
    assert scores == {model_selection.GridSearchCV(Ridge(), ALPHAS, cv=3).fit(X, y).best_score_}


def test_an_exhausted_generator_is_explained():
    with pytest.raises(ValueError, match="used up after one pass"):
        GridSearchCV(Ridge(), ALPHAS, cv=iter([])).fit(X, y)


def test_results_survive_a_failed_refit_and_it_can_be_tried_again():
    search = GridSearchCV(Scripted(error=MemoryError, rows=len(X)), {"value": [1, 2]})
    with pytest.raises(MemoryError, match="as scripted"):
        search.fit(X, y)
    assert search.best_params_ == {"value": 2}
    with pytest.raises(NotFittedError):
        search.predict(X)
    assert search.refit_best(X[:100], y[:100]).score(X, y) == 2


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_results_survive_an_interruption_and_no_stale_winner_does(error):
    search = GridSearchCV(Scripted(0.5), {"error": [None]}, error_score="raise").fit(X, y)
    with pytest.raises(error):
        search.set_params(param_grid={"error": [None, error]}).fit(X, y)
    assert search.cv_results_["split0_test_score"][0] == 0.5
    assert search.record_["unfinished"] == [0, 1]
    assert not hasattr(search, "best_estimator_")


@pytest.mark.parametrize("n_parameters", [9, 30])
def test_a_huge_grid_is_refused_with_the_count_and_the_alternative(n_parameters):
    search = GridSearchCV(Ridge(), {f"p{n}": range(10) for n in range(n_parameters)})
    with pytest.raises(ValueError, match=f"{10**n_parameters:,} candidates.*RandomizedSearchCV"):
        search.fit(X, y)


def test_a_huge_sample_is_refused():
    with pytest.raises(ValueError, match="3,000,000 candidates"):
        RandomizedSearchCV(Ridge(), {"alpha": range(10**7)}, n_iter=3_000_000).fit(X, y)


@pytest.mark.parametrize(
    ("scoring", "nearest"),
    [("acuracy", "accuracy"), (["r2", "RMSE"], "neg_root_mean_squared_error"), ({"a": "auc"}, "roc_auc")],
)
def test_a_misspelt_scorer_gets_the_nearest_names(scoring, nearest):
    with pytest.raises(ValueError, match=f"Did you mean '{nearest}'") as caught:
        GridSearchCV(Ridge(), ALPHAS, scoring=scoring).fit(X, y)
    assert len(str(caught.value)) < 300


def test_overlapping_rows_keep_their_score_and_warn():
    with pytest.warns(UserWarning, match="50 of the 50 test rows of split 0"):
        search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]}, cv=[(np.arange(150), np.arange(0, 150, 3))])
        assert search.fit(*load_iris(return_X_y=True)).best_score_ == 1


def test_index_labels_used_as_positions_are_explained():
    frame = pd.DataFrame(X[:7], index=range(1, 8))
    with pytest.raises(IndexError, match="row 7, but X has 7 rows.*not index labels"):
        GridSearchCV(Ridge(), ALPHAS, cv=[(frame.index[:4], frame.index[4:])]).fit(frame, y[:7])


def test_weights_for_one_step_score_unweighted_and_say_so():
    arguments = make_pipeline(Ridge()), {"ridge__alpha": [0.1, 1]}
    ours, theirs = (
        cls(*arguments).fit(X, y, ridge__sample_weight=y) for cls in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert ours.best_score_ == theirs.best_score_
    assert [caution["kind"] for caution in ours.record_["cautions"]] == ["unweighted_scoring"]


def test_groups_that_the_splitter_ignores_are_noted():
    search = GridSearchCV(Ridge(), ALPHAS).fit(X, y, groups=np.arange(len(y)) % 9)
    assert [caution["kind"] for caution in search.record_["cautions"]] == ["groups_ignored"]


def test_all_batches_see_the_same_unseeded_folds():
    class Twice(GridSearchCV):
        def _run_search(self, evaluate_candidates):
            evaluate_candidates([{"alpha": 1}])
            evaluate_candidates([{"alpha": 1}])

    first, second = Twice(Ridge(), {}, cv=KFold(shuffle=True)).fit(X, y).cv_results_["split0_test_score"]
    assert first == second


def test_metrics_with_different_positive_classes_score_as_they_do_alone():
    labels = np.where(y > 140, 1, 2)
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=["average_precision", "roc_auc"], refit=False)
    alone = model_selection.GridSearchCV(LogisticRegression(), {"C": [1]}, scoring="roc_auc").fit(X, labels)
    assert search.fit(X, labels).cv_results_["mean_test_roc_auc"][0] == alone.best_score_ > 0.7
