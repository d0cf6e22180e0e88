"""`cross_validate`, `cross_val_score` and `validation_curve` against scikit-learn's."""

import pickle
import warnings
from inspect import signature

import numpy as np
import pytest
from sklearn import config_context, model_selection
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from xgboost import XGBRegressor

import foldwise
from foldwise.search import observers
from foldwise.search.evaluation import fit_loop

X, y = make_classification(45, 5, random_state=0)
WEIGHTS, GROUPS = np.linspace(0.1, 3, 45), np.arange(45) % 4
UNEVEN = [(np.arange(3), np.arange(30, 45)), (np.arange(30), np.arange(30, 45))]


@pytest.fixture
def heard(monkeypatch):
    monkeypatch.setattr(observers, "observers", [(summaries := []).append])
    return summaries


def outcome(function, *args, **kwargs):
    """The result without its times, and the class and first words of each warning."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.simplefilter("ignore", DeprecationWarning)  # SciPy's, of options that scikit-learn 1.6 passes
        result = function(*args, **kwargs)
    if isinstance(result, dict):
        result = {key: value.shape if key.endswith("_time") else value for key, value in result.items()}
    return result, [(isinstance(each.message, UserWarning), str(each.message)[:60]) for each in caught]


def assert_same(name, *args, **kwargs):
    ours, theirs = (outcome(getattr(module, name), *args, **kwargs) for module in (foldwise, model_selection))
    np.testing.assert_equal(ours, theirs)
    return ours


def two_scores(model, X, y):
    return {"right": np.mean(model.predict(X) == y), "rows": len(y)}


def refusing_metric(y, predictions):
    raise ValueError("no score")


@pytest.mark.parametrize("name", ["cross_val_score", "cross_validate", "validation_curve"])
def test_they_have_the_installed_signatures_and_pickle_by_name(name):
    ours = getattr(foldwise, name)
    assert str(signature(ours)) == str(signature(getattr(model_selection, name)))
    assert pickle.loads(pickle.dumps(ours)) is ours
    with pytest.raises(ValueError, match=f"'n_jobs' parameter of {name}"):
        ours(SVC(), X, y, n_jobs="all", **{"param_name": "C", "param_range": [1]} if "curve" in name else {})


@pytest.mark.parametrize(
    "options",
    [
        {"scoring": ["accuracy", "roc_auc"], "return_train_score": True, "return_indices": True, "cv": 3},
        {"scoring": two_scores, "cv": 2},
        {"groups": GROUPS, "cv": GroupKFold(2), "params": {"sample_weight": WEIGHTS}},
    ],
)
def test_cross_validate_is_shared_and_equal(options, heard):
    assert_same("cross_validate", RandomForestClassifier(3, random_state=0), X, y, **options)
    assert heard[0].work.shared == {"RandomForestClassifier": heard[0].n_fits}


def test_a_curve_fits_its_leading_steps_once_a_fold(heard):
    model, values = make_pipeline(PCA(2, random_state=0), KNeighborsClassifier()), np.array([1, 3, 3, 7])
    folds = 2 * [next(KFold(3).split(X))]
    assert_same(
        "validation_curve", model, X, y, param_name="kneighborsclassifier__n_neighbors", param_range=values, cv=folds
    )
    work = heard[0].work
    assert (heard[0].n_fits, (work.shared + work.ordinary)["PCA"], work.shared["KNeighborsClassifier"]) == (8, 2, 6)


def test_routed_metadata_reaches_the_fit_the_scorer_and_the_splitter(heard):
    with config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=True)
        scorer = get_scorer("r2").set_score_request(sample_weight=True)
        params = {"sample_weight": WEIGHTS, "groups": GROUPS}
        assert_same("cross_val_score", model, X, y, scoring=scorer, cv=GroupKFold(2), params=params)
    assert heard[0].work.shared == {"Ridge": 2}


@pytest.mark.parametrize("error_score", [np.nan, -1])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (make_pipeline(PCA(4, random_state=0), SVC()), {"cv": UNEVEN, "scoring": two_scores}),
        (KNeighborsClassifier(), {"cv": UNEVEN, "return_train_score": True}),
        (SVC(), {"cv": 2, "scoring": {"fine": "accuracy", "broken": make_scorer(refusing_metric)}}),
        (LogisticRegression(max_iter=1), {"cv": 2}),
    ],
    ids=["fit", "prediction", "metric", "convergence"],
)
def test_failures_and_warnings_are_scikit_learns(model, options, error_score):
    _, warned = assert_same("cross_validate", model, X, y, error_score=error_score, **options)
    assert warned


def test_errors_are_the_estimators_own():
    with pytest.raises(ValueError, match="All the 2 fits failed"):
        foldwise.cross_val_score(SVC(C=-1), X, y, cv=2)
    with pytest.raises(ValueError, match="^The 'C' parameter"):
        foldwise.validation_curve(SVC(), X, y, param_name="C", param_range=[1, -1], error_score="raise")


def test_slices_as_splits_work_or_fail_as_in_the_installed_release():
    def answer(module):
        try:
            return module.cross_val_score(SVC(), X, y, cv=[(slice(30), slice(30, None))]).tolist()
        except ValueError as error:
            return str(error)

    assert answer(foldwise) == answer(model_selection)


def test_xgboost_gets_the_seeds_that_scikit_learn_draws_from_its_generator():
    def scores(module):
        model = XGBRegressor(n_estimators=2, subsample=0.5, n_jobs=1, random_state=np.random.RandomState(0))
        return module.cross_val_score(make_pipeline(model), X, y, cv=2).tolist()

    assert scores(foldwise) == scores(model_selection)


def test_where_nothing_is_gained_scikit_learns_loop_runs_on_clones(heard):
    assert_same("cross_val_score", DummyClassifier(), X, y, cv=2)
    fitted = foldwise.cross_validate(model := SVC(), X, y, cv=2, return_estimator=True)["estimator"]
    assert [hasattr(each, "support_") for each in (model, *fitted)] == [False, True, True]
    assert fitted[0] is not fitted[1]
    assert ["no rule" in str(heard[0].work.declined), "return_estimator" in str(heard[1].work.declined)] == [True, True]


def test_many_splits_are_not_all_held_at_once(monkeypatch, capsys):
    monkeypatch.setattr(fit_loop, "_BYTES_OF_SPLITS", 4 * 10 * 8)
    assert_same("cross_val_score", Ridge(), X[:10], y[:10], cv=LeaveOneOut(), scoring="neg_max_error", verbose=1)
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()] == ["4", "4", "2"]


def test_the_global_generator_is_drawn_from_only_for_an_unseeded_estimator():
    def after_seeding(seed, model):
        np.random.seed(seed)
        return foldwise.cross_val_score(model, X, y, cv=2, scoring="neg_brier_score").tolist(), np.random.random()

    unseeded = [after_seeding(seed, RandomForestClassifier(3))[0] for seed in (0, 0, 1)]
    assert unseeded[0] == unseeded[1] != unseeded[2]
    assert after_seeding(0, RandomForestClassifier(3, random_state=0))[1] == np.random.RandomState(0).random()
