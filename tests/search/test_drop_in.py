"""Everything that scikit-learn's searches take gives scikit-learn's answer."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse, stats
from sklearn import model_selection
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes, load_iris, make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, get_scorer, make_scorer, pairwise_distances
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KernelDensity, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from without_rules import LinearDiscriminantAnalysis

import foldwise
from foldwise.testing import assert_same_results, check_rule

X, y = make_classification(120, 6, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 5, len(y))
LDA = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis(solver="lsqr"))
SHRINKAGE = {"lineardiscriminantanalysis__shrinkage": [0.1, 0.5, 0.9]}


def fit_both(name, *args, data=(X, y), fit_params=None, **options):
    searches = [getattr(library, name)(*args, **options) for library in (foldwise, model_selection)]
    for search in searches:
        np.random.seed(0)
        search.fit(*data, **fit_params or {})
    ours, theirs = searches
    assert_same_results(ours.cv_results_, theirs.cv_results_)
    assert getattr(ours, "best_index_", None) == getattr(theirs, "best_index_", None)
    assert {name for name in vars(theirs) if name.endswith("_")} <= set(vars(ours))
    json.dumps(ours.record_, allow_nan=False)
    return ours, theirs


@pytest.mark.parametrize(
    "container",
    [np.asarray, np.asfortranarray, np.float32, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csr_array],
)
def test_containers(container):
    model = make_pipeline(StandardScaler(with_mean=False), LogisticRegression())
    grid = {"logisticregression__C": [0.1, 1]}
    ours, theirs = fit_both("GridSearchCV", model, grid, data=(container(X), y), scoring="neg_log_loss")
    np.testing.assert_array_equal(ours.predict_proba(container(X)), theirs.predict_proba(container(X)))


def test_list_of_text():
    texts = [f"{'good fine' if label else 'bad poor'} film number{row % 7}" for row, label in enumerate(y)]
    model = make_pipeline(TfidfVectorizer(), MultinomialNB())
    fit_both("GridSearchCV", model, {"multinomialnb__alpha": [0.1, 1]}, data=(texts, y), scoring="neg_log_loss")


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (KernelDensity(), {"bandwidth": [0.5, 1]}),
        (make_pipeline(StandardScaler(), KMeans(random_state=0)), {"kmeans__n_clusters": [2, 3]}),
        (make_pipeline(StandardScaler(), PCA()), {"pca__n_components": [2, 3]}),
    ],
)
def test_no_targets(model, grid):
    fit_both("GridSearchCV", model, grid, data=(X,), return_train_score=True)


def test_precomputed_kernel():
    fit_both("GridSearchCV", SVC(kernel="precomputed"), {"C": [0.01, 1]}, data=(X @ X.T, y), return_train_score=True)


def test_the_pairwise_tag_is_read_for_each_candidate():
    fit_both("GridSearchCV", SVC(), {"kernel": ["precomputed", "rbf"]}, data=(X @ X.T, y))


def test_a_wrapper_does_not_hide_the_pairwise_tag_even_when_nested():
    distances, target = pairwise_distances(X), X[:, 0]
    bare = KNeighborsRegressor(metric="precomputed")
    wrapped = foldwise.GridSearchCV(TransformedTargetRegressor(bare), {"regressor__n_neighbors": [1, 5]})
    reference = model_selection.GridSearchCV(bare, {"n_neighbors": [1, 5]})
    np.testing.assert_array_equal(
        *(cross_val_score(search, distances, target, cv=3) for search in (wrapped, reference))
    )


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_several_metrics_and_train_scores(n_jobs):
    scoring = {"auc": "roc_auc", "f1": make_scorer(f1_score, pos_label=0), "own": None}
    fit_both("GridSearchCV", LDA, SHRINKAGE, scoring=scoring, refit="auc", return_train_score=True, n_jobs=n_jobs)


def test_callable_refit_and_a_scorer_that_returns_several_metrics():
    def scorer(model, X, y):
        return {"accuracy": model.score(X, y), "f1": f1_score(y, model.predict(X))}

    ours, _ = fit_both("GridSearchCV", LDA, SHRINKAGE, scoring=scorer, refit=lambda results: 2)
    assert ours.record_["work"]["ordinary"]["StandardScaler"] == 5


@pytest.mark.parametrize(
    "cv",
    [
        ShuffleSplit(3, test_size=0.3),
        KFold(3, shuffle=True),
        [(np.arange(80), np.arange(80, 120))],
        [(np.arange(120) < 80, np.arange(120) >= 80)],
        [(list(range(80)), [-1, -2, -3, -4])],
    ],
)
def test_splitters_and_lists_of_splits(cv):
    fit_both("GridSearchCV", LDA, SHRINKAGE, cv=cv)


def test_groups_and_weights():
    fit_params = {"groups": np.arange(len(y)) % 6, "sample_weight": WEIGHTS}
    options = {"scoring": ["accuracy", "f1", "roc_auc"], "refit": "f1", "cv": GroupKFold(3)}
    fit_both("GridSearchCV", LogisticRegression(), {"C": [0.01, 1]}, fit_params=fit_params, **options)


@pytest.mark.parametrize("own_score", [False, True])
def test_metadata_routing_through_a_pipeline(own_score):
    with sklearn.config_context(enable_metadata_routing=True):
        last = LogisticRegression().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        model = make_pipeline(StandardScaler().set_fit_request(sample_weight="weak"), last)
        model.set_score_request(sample_weight=True)  # which scikit-learn 1.6 asks for too
        scoring = None if own_score else get_scorer("neg_log_loss").set_score_request(sample_weight="weak")
        fit_params = {"sample_weight": WEIGHTS, "weak": np.sqrt(WEIGHTS)}
        grid = {"logisticregression__C": [0.01, 1]}
        ours, _ = fit_both("GridSearchCV", model, grid, fit_params=fit_params, scoring=scoring)
    assert ours.record_["work"]["ordinary"].get("StandardScaler") == (None if own_score else 5)


@pytest.mark.parametrize("random_state", [7, None])
def test_the_same_candidates_are_sampled(random_state):
    space = [{"C": stats.loguniform(0.01, 10)}, {"fit_intercept": [True, False], "tol": [1e-3, 1e-4]}]
    fit_both("RandomizedSearchCV", LogisticRegression(), space, n_iter=6, random_state=random_state)


def test_estimators_as_values_stay_unfitted_and_unchanged():
    given = SVC()
    grid = [
        {"scale": [StandardScaler(), "passthrough"], "model": [given], "model__C": [0.1, 10]},
        {"model": [DecisionTreeClassifier(random_state=0)], "model__max_depth": [1, 3]},
    ]
    ours, _ = fit_both("GridSearchCV", Pipeline([("scale", None), ("model", SVC())]), grid)
    assert given.C == 1
    assert not hasattr(given, "support_")
    assert ours.cv_results_["params"][0]["model"] is given


def test_frozen_steps_with_equal_parameters_are_told_apart():
    frozen = [FrozenEstimator(PCA(2).fit(rows)) for rows in (X[:10], X[10:])]
    ours, _ = fit_both("GridSearchCV", Pipeline([("pca", frozen[0]), ("model", SVC())]), {"pca": frozen})
    assert len(set(ours.cv_results_["mean_test_score"])) == 2


def test_clone_pickle_and_nesting():
    ours, theirs = fit_both("GridSearchCV", LDA, SHRINKAGE)
    assert isinstance(ours, model_selection.GridSearchCV)
    assert pickle.loads(pickle.dumps(ours)).score(X, y) == theirs.score(X, y)
    assert b"foldwise" not in pickle.dumps(ours.best_estimator_)
    np.testing.assert_array_equal(cross_val_score(clone(ours), X, y, cv=3), cross_val_score(theirs, X, y, cv=3))


@pytest.mark.parametrize("verbose", [1, 2, 3, 10])
@pytest.mark.parametrize("scoring", [None, ["f1", "accuracy"]])
def test_verbose_prints_the_same_lines(verbose, scoring, capsys):
    printed = []
    for library in (foldwise, model_selection):
        options = {"verbose": verbose, "scoring": scoring, "refit": False, "cv": 2, "return_train_score": True}
        library.GridSearchCV(LDA, SHRINKAGE, **options).fit(X, y)
        printed.append(sorted(line.partition("time=")[0] for line in capsys.readouterr().out.splitlines()))
    assert printed[0] == printed[1]


def test_leading_steps_are_fitted_once_a_fold_and_duplicates_once():
    grid = {"lineardiscriminantanalysis__shrinkage": [0.1, 0.5, 0.1], "standardscaler__with_std": [True, False]}
    work = check_rule(LDA, grid, X, y)
    assert work.ordinary == {"StandardScaler": 2 * 3, "LinearDiscriminantAnalysis": 4 * 3}


def test_share_false_is_one_ordinary_fit_for_each_candidate_and_fold():
    assert check_rule(LDA, SHRINKAGE, X, y, share=False).ordinary == {"Pipeline": 9}


def test_unseeded_steps_share_one_draw_a_fold_and_share_false_repeats_it():
    model = make_pipeline(RBFSampler(n_components=10), RandomForestClassifier(5))
    grid = {"randomforestclassifier__max_depth": [2, None]}
    same_fold_twice = [(np.arange(80), np.arange(80, 120))] * 2

    def search(seed, **options):
        np.random.seed(seed)
        return foldwise.GridSearchCV(model, grid, cv=same_fold_twice, scoring="roc_auc", **options).fit(X, y)

    shared = search(0)
    assert_same_results(shared.cv_results_, search(0, share=False).cv_results_)
    assert (shared.cv_results_["split0_test_score"] != shared.cv_results_["split1_test_score"]).all()
    assert shared.best_score_ != search(1).best_score_
    assert [step.random_state for step in shared.best_estimator_] == [None, None]
    assert [caution["kind"] for caution in shared.record_["cautions"]] == ["unseeded"]


def test_a_misspelt_parameter_fails_before_any_fit():
    search = foldwise.GridSearchCV(Ridge(), [{"alpha": [1]}, {"alhpa": [1]}])
    with pytest.raises(ValueError, match="Invalid parameter 'alhpa'"):
        search.fit(*load_diabetes(return_X_y=True))
    assert not hasattr(search, "cv_results_")


def test_a_repeated_warning_is_shown_once_with_a_count():
    search = foldwise.GridSearchCV(LogisticRegression(max_iter=2), {"fit_intercept": [True, False]}, refit=False)
    with pytest.warns(sklearn.exceptions.ConvergenceWarning, match=r"raised by 10 fits") as caught:
        search.fit(*load_iris(return_X_y=True))
    assert len(caught) == 1
    assert [(w.category, w.count, w.candidates) for w in search.warnings_] == [("ConvergenceWarning", 10, (0, 1))]
