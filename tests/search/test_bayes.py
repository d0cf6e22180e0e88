"""Bayesian search: any space, ladders within it, and the same candidates every time."""

import json
import pickle
import sys

import numpy as np
import optuna
import pytest
from adaptive_checks import ROWS, Scripted, always, assert_same_search, run_out_of_time, watch_progress
from joblib import parallel_config
from scipy import sparse, stats
from sklearn import model_selection
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from foldwise import BayesSearchCV, nested_cv
from foldwise.search.bayes import sampler as advising
from foldwise.search.bayes.space import Point, Space

X, y = load_wine(return_X_y=True)
UNIT = {"value": stats.uniform()}
may_fail = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning")


def search(space=UNIT, **options):
    return BayesSearchCV(Scripted(noise=0), space, **{"n_iter": 16, "cv": 2, "random_state": 0} | options).fit(*ROWS)


def tried(search, name="value"):
    return [params[name] for params in search.cv_results_["params"] if name in params]


def dimension(values):
    return Space({"x": values}, np.random.RandomState(0)).branches[0]["x"]


@pytest.mark.filterwarnings("error")
def test_the_table_is_that_of_scikit_learn_for_the_same_candidates(capfd):
    space = {"n_estimators": stats.randint(1, 4), "max_features": stats.uniform(0.1, 0.9)}
    model = RandomForestClassifier(random_state=0)
    ours = BayesSearchCV(model, space, n_iter=3, cv=2, random_state=0).fit(X, y)
    grids = [{name: [value] for name, value in params.items()} for params in ours.cv_results_["params"]]
    theirs = model_selection.GridSearchCV(model, grids, cv=2).fit(X, y)
    assert_same_search(ours, theirs)
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    assert (len(grids), json.loads(json.dumps(ours.record_))["n_proposals"]) == (9, 3)
    assert pickle.loads(pickle.dumps(ours)).score(X, y) == theirs.score(X, y)
    assert capfd.readouterr() == ("", "")


def test_proposals_home_in_on_the_peak_on_the_distributions_own_scale():
    found = search({"value": stats.loguniform(1e-9, 1)}, n_iter=40, scoring=lambda m, *_: -abs(np.log10(m.value) + 7))
    misses = -found.cv_results_["mean_test_score"]
    assert len(misses) == 40
    assert misses.min() < 0.15
    assert misses[-20:].mean() < 1.5  # chance would miss by 2.9


@pytest.mark.parametrize(
    ("values", "ends", "kind"),
    [
        (stats.uniform(2, 3), (2, 5), float),
        (stats.loguniform(1e-3, 10), (1e-3, 10), float),
        (stats.expon(scale=2), (0, 41.4465), float),
        (stats.randint(2, 10**9), (2, 10**9 - 1), int),
        (stats.binom(4, 0.5, loc=1), (1, 5), int),
        (stats.rv_discrete(values=([3, 8], [0.5, 0.5])), (3, 8), int),
        (range(0, 10**12, 5), (0, 10**12 - 5), int),
        ([10, 1, 100, 10], (1, 100), int),
        (np.array([0.5, 0.1, 0.3]), (0.1, 0.5), np.float64),
    ],
)
def test_a_dimension_spans_its_values_and_keeps_their_type(values, ends, kind):
    axis = dimension(values)
    found = [axis.value_at(axis.coordinate_at(quantile)) for quantile in (0, 1)]
    assert found == pytest.approx(ends, rel=1e-5, abs=1e-7)
    assert set(map(type, found)) == {kind}


def test_anything_with_rvs_can_be_searched():
    class Layers:
        def rvs(self, random_state):
            return tuple(random_state.randint(1, 9, size=2).tolist())

    assert {len(size) for size in tried(search({"size": Layers()}), "size")} == {2}


def test_each_dict_of_a_list_gets_the_ladder_of_its_own_last_step():
    neighbours = {"model": [KNeighborsClassifier()], "model__n_neighbors": range(3, 40, 2), "pca__n_components": [2, 3]}
    forests = {"model": [RandomForestClassifier(2)], "model__max_depth": [None, 1, 2], "pca": ["passthrough", PCA(2)]}
    model = Pipeline([("pca", PCA()), ("model", GaussianNB())])
    found = BayesSearchCV(model, [neighbours, forests], n_iter=5, cv=2, random_state=0).fit(X, y)
    params = found.cv_results_["params"]
    assert {frozenset(each) for each in params} == {frozenset(neighbours), frozenset(forests)}
    assert len(set(tried(found, "model__n_neighbors"))) >= 12 and {*tried(found, "model__n_neighbors")} <= {
        *range(3, 40, 2)
    }
    assert len(set(map(repr, params))) == len(params)
    first = next(place for place, each in enumerate(params) if "model__n_neighbors" in each)
    assert len({each["pca__n_components"] for each in params[first : first + 12]}) == 1


def test_a_ladder_spreads_its_rungs_over_all_free_parameters():
    space = Space({"k": stats.randint(0, 600), "w": ["a", "b"], "p": [1, 2]}, np.random.RandomState(0))
    rungs = [
        space.params_at(point) for point in space.submodel_points(Point(0, {"k": 0, "w": 0, "p": 1}), ["k", "w"], 12)
    ]
    assert sorted((each["k"] // 100, each["w"], each["p"]) for each in rungs) == [
        (k, w, 2) for k in range(6) for w in "ab"
    ]


def test_there_is_no_ladder_where_the_rule_declines_the_data():
    found = BayesSearchCV(RandomForestClassifier(), {"n_estimators": range(1, 9)}, n_iter=2, cv=model_selection.KFold())
    assert found.plan(X, y).n_candidates == 8
    assert found.plan(X, sparse.csr_array(y[:, None])).n_candidates == 2


def test_a_small_space_is_searched_once():
    with pytest.warns(UserWarning, match="ran out of candidates after 14 of n_iter=16"):
        assert sorted(tried(search({"value": range(14)}))) == list(range(14))
    with pytest.warns(UserWarning, match="ran out of candidates after 2 of"):
        search({"value": stats.bernoulli(0.5)})


@may_fail
def test_the_sampler_learns_to_avoid_failures():
    found = search(UNIT | {"fails": [None, always]}, n_iter=36, error_score=9)
    assert found.best_params_["fails"] is None
    assert tried(found, "fails")[-16:].count(always) <= 3
    with pytest.raises(ValueError, match="All the 32 fits failed"):
        search(UNIT | {"fails": [always]})


def test_the_seed_alone_decides_the_candidates():
    whole = search(cv=model_selection.KFold(2))
    with parallel_config("threading"):
        assert_same_search(search(n_jobs=2), whole)
    assert tried(search(n_iter=14)) == tried(whole)[:14]
    assert tried(search(random_state=1)) != tried(whole)


def test_all_candidates_see_the_same_folds():
    found = search(cv=model_selection.KFold(2, shuffle=True), scoring=lambda model, X, y: X.sum())
    assert len(set(found.cv_results_["split0_test_score"])) == 1


def test_an_unseeded_search_resumes_where_its_time_ran_out(tmp_path, monkeypatch):
    options = {"store": tmp_path / "s.db", "random_state": None, "n_iter": 20}
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="time_budget"):
        run_out_of_time(patch, 29)
        cut = search(time_budget=1, **options)
    assert cut.best_params_["value"] == max(tried(cut)[:14])
    resumed = search(**options)
    assert (resumed.record_["from_store"], tried(resumed)[:15]) == (29, tried(cut))


def test_a_sampler_of_the_users_is_copied():
    sampler = optuna.samplers.RandomSampler(seed=3)
    assert tried(search(sampler=sampler)) == tried(search(sampler=sampler, random_state=1)) != tried(search())


def test_a_long_search_keeps_a_bounded_history_with_its_best(monkeypatch):
    for name, value in {"_LONGEST_MEMORY": 20, "_BEST_KEPT": 4, "_LATEST_KEPT": 8}.items():
        monkeypatch.setattr(advising, name, value)
    generator = np.random.RandomState(0)
    adviser = advising.OptunaSampler(Space(UNIT, generator), None, generator)
    for score in range(0, -50, -1):
        adviser.tell(adviser.ask(), score)
    assert len(adviser._study.trials) <= 20 and adviser._study.best_value == 0


def test_the_named_metric_steers():
    scoring = {"up": lambda model, X, y: model.value, "down": lambda model, X, y: -model.value}
    assert np.median(tried(search(scoring=scoring, refit="down", n_iter=28))[-12:]) < 0.25


def test_plan_progress_and_nesting(monkeypatch):
    totals = watch_progress(monkeypatch)
    found = BayesSearchCV(KNeighborsClassifier(), {"n_neighbors": stats.randint(1, 40)}, n_iter=5, cv=2, random_state=0)
    assert str(found.plan(X, y)).startswith("5 proposals") and found.plan(X, y).estimate() > 0
    assert len(clone(found).fit(X, y).cv_results_["params"]) * 2 == totals[-1]
    assert nested_cv(found, X, y, cv=2).mean > 0.5


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"space": {"value": "abc"}}, ValueError, "'value' must be a non-empty list"),
        ({"space": {"value": []}}, ValueError, "'value' must be a non-empty list"),
        ({"space": {"value": 3}}, TypeError, "not iterable or a distribution"),
        ({"space": {"value": stats.loguniform(0, 1)}}, ValueError, "arguments are invalid"),
        ({"space": []}, ValueError, "nothing to search"),
        ({"sampler": "tpe"}, TypeError, "must be an Optuna sampler"),
        ({"scoring": ["r2", "neg_max_error"], "refit": False}, ValueError, "needs one metric"),
    ],
)
def test_bad_input_is_explained(options, error, message):
    with pytest.raises(error, match=message):
        search(**options)


def test_without_optuna_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    monkeypatch.delitem(sys.modules, "foldwise.search.bayes.sampler")
    with pytest.raises(ImportError, match=r'pip install "\.\[bayes\]"'):
        search()
