"""A store loses nothing, repeats nothing, and never serves a score that is out of date."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import ExtraTreeRegressor

from foldwise import GridSearchCV, RandomizedSearchCV, load_search, simplest_within
from foldwise.execution import FitFailure, FitResult
from foldwise.search.evaluation.checkpoint import is_reusable
from foldwise.testing import assert_same_results

X, y = load_diabetes(return_X_y=True)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "study.db"


def n_fitted(search):
    return sum(sum(search.record_["work"][kind].values()) for kind in ("ordinary", "shared"))


def test_the_same_call_fits_nothing(store):
    first, second = (GridSearchCV(Ridge(), {"alpha": [1, 2]}, store=store).fit(X, y) for _ in range(2))
    assert (n_fitted(first), n_fitted(second), second.record_["from_store"]) == (10, 0, 10)
    assert_same_results(first.cv_results_, second.cv_results_)
    assert [path.name for path in store.parent.iterdir()] == ["study.db"]


def test_a_wider_grid_fits_only_what_is_new(store):
    GridSearchCV(Ridge(), {"alpha": [1, 2]}, store=store).fit(X, y)
    grid = {"alpha": [3, 2, 1], "fit_intercept": [False, True]}
    wider = GridSearchCV(Ridge(), grid, store=store).fit(X, y)
    assert n_fitted(wider) == 4 * 5
    assert_same_results(wider.cv_results_, GridSearchCV(Ridge(), grid).fit(X, y).cv_results_)


class OwnGenerator(KFold):
    def split(self, X, y=None, groups=None):
        return KFold(self.n_splits, shuffle=True, random_state=np.random.default_rng().integers(2**31)).split(X)


@pytest.mark.parametrize("cv", [KFold(3, shuffle=True), OwnGenerator(3)])
def test_unseeded_seeds_splits_and_samples_are_kept(store, cv):
    space = {"min_impurity_decrease": stats.uniform(0, 50)}
    first, second = (RandomizedSearchCV(ExtraTreeRegressor(), space, cv=cv, store=store).fit(X, y) for _ in range(2))
    assert (n_fitted(second), second.seed_) == (0, first.seed_)
    assert_same_results(first.cv_results_, second.cv_results_)
    np.testing.assert_array_equal(first.splits_[0][1], second.splits_[0][1])


def test_failures_and_warnings_come_back(store):
    for _ in range(2):
        search = GridSearchCV(LogisticRegression(max_iter=2), {"C": [-1, 1]}, store=store, refit=False)
        with pytest.warns() as caught:
            search.fit(*load_iris(return_X_y=True))
        assert {ConvergenceWarning, FitFailedWarning} <= {warning.category for warning in caught}
    assert (n_fitted(search), len(search.failures_)) == (0, 5)
    with pytest.raises(ValueError, match="'C' parameter"):
        search.set_params(error_score="raise").fit(*load_iris(return_X_y=True))


@pytest.mark.parametrize(
    ("stage", "cause", "limit", "reusable"),
    [
        ("timeout", "", 1, True),
        ("timeout", "", 2, False),
        ("timeout", "", None, False),
        ("crash", "SIGSEGV", None, True),
        ("crash", "SIGKILL", None, False),
        ("fit", "ModuleNotFoundError", None, False),
        ("fit", "_ArrayMemoryError", None, False),
    ],
)
def test_which_failures_are_tried_again(stage, cause, limit, reusable):
    assert is_reusable(FitResult(failures=(FitFailure(stage, "", "", cause=cause),)), 1.0, limit) == reusable


def scaled_by(factor):
    return make_pipeline(FunctionTransformer(lambda X: X * factor), Ridge())


def one_value_changed(array):
    changed = array.copy()
    changed.flat[7] += 1e-9
    return changed


@pytest.mark.parametrize(
    "change",
    [
        {"X": one_value_changed(X)},
        {"X": np.asfortranarray(X)},
        {"X": pd.DataFrame(X)},
        {"y": one_value_changed(y)},
        {"weights": one_value_changed(y)},
        {"cv": KFold(5, shuffle=True, random_state=0)},
        {"scoring": make_scorer(mean_pinball_loss, alpha=0.2)},
        {"estimator": scaled_by(3)},
        {"estimator": scaled_by(2).set_params(ridge__fit_intercept=False)},
        {"return_train_score": True},
        {},
    ],
    ids=lambda change: next(iter(change), "nothing"),
)
def test_any_change_is_fitted_anew(store, change):
    def search(X, y, weights, **options):
        return GridSearchCV(param_grid={"ridge__alpha": [1]}, store=store, **options).fit(
            X, y, ridge__sample_weight=weights
        )

    arguments = {
        "estimator": scaled_by(2),
        "X": X,
        "y": y,
        "weights": y,
        "scoring": make_scorer(mean_pinball_loss, alpha=0.1),
    }
    search(**arguments)
    assert search(**arguments | change).record_["from_store"] == (0 if change else 5)


def test_another_library_version_is_fitted_anew(store, monkeypatch):
    GridSearchCV(Ridge(), {}, store=store).fit(X, y)
    monkeypatch.setattr(sklearn, "__version__", "1.9.99")
    assert GridSearchCV(Ridge(), {}, store=store).fit(X, y).record_["from_store"] == 0


def test_a_splitter_that_now_gives_other_splits_is_followed(store, tmp_path):
    class FromFile(KFold):
        def split(self, X, y=None, groups=None):
            return KFold(shuffle=True, random_state=int((tmp_path / "seed").read_text())).split(X)

    for seed in "12":
        (tmp_path / "seed").write_text(seed)
        assert GridSearchCV(Ridge(), {}, cv=FromFile(), store=store).fit(X, y).record_["from_store"] == 0


class Interrupting(RegressorMixin, BaseEstimator):
    def __init__(self, value=0):
        self.value = value

    def fit(self, X, y):
        if self.value == 2:
            raise KeyboardInterrupt
        return self

    def score(self, X, y):
        return self.value


def test_an_interrupted_search_can_be_read_without_its_data(store):
    search = GridSearchCV(Interrupting(), {"value": [1, 3, 2]}, cv=[(range(9), range(9, 20))], store=store)
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, y)
    stored = load_search(store)
    assert_same_results(stored.cv_results_, search.cv_results_)
    assert stored.record_["unfinished"] == [2]
    assert stored.report().table.shape[0] == 3


LOSS = make_scorer(mean_pinball_loss, greater_is_better=False)


@pytest.mark.parametrize("options", [{}, {"scoring": LOSS}, {"scoring": {"a": "r2", "b": LOSS}, "refit": "b"}])
def test_a_stored_search_knows_its_metric_and_distributions(store, options):
    space = {"alpha": stats.uniform(1, scale=99), "fit_intercept": [True]}
    search = RandomizedSearchCV(Ridge(), space, random_state=0, store=store, **options).fit(X, y)
    live, stored = search.report(), load_search(store).report()
    assert (stored.scores.metric, stored.findings) == (live.scores.metric, live.findings)
    assert stored.scores.spaces[0]["alpha"].support() == (1, 100)


def test_a_stored_search_knows_its_refit_rule_and_which_metric_failed(store):
    scoring, rule = {"a": "neg_log_loss", "b": "r2"}, simplest_within("alpha", metric="b")
    search = GridSearchCV(Ridge(), {"alpha": [0.1, 1]}, scoring=scoring, refit=rule, store=store).fit(X, y)
    stored = load_search(store).report()
    assert stored.scores.chosen_by_rule
    assert stored.findings == search.report().findings


def test_a_space_that_the_record_cannot_hold_is_left_out(store):
    class Homemade:
        def rvs(self, random_state):
            return random_state.uniform()

    RandomizedSearchCV(Ridge(), {"alpha": Homemade()}, n_iter=2, store=store).fit(X, y)
    assert not load_search(store).report().scores.spaces


SCRIPT = """
import json, os, sys, warnings
from scipy.stats import uniform
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from foldwise import RandomizedSearchCV

SHIFT = {shift}

class Mine(Ridge):
    def fit(self, X, y):
        with open("fits", "a") as log:
            log.write(".")
        if os.path.getsize("fits") == 7:
            os.kill(os.getpid(), 9)
        return super().fit(X, y + SHIFT)

search = RandomizedSearchCV(
    Mine(), {{"alpha": uniform()}}, n_iter=4, cv=KFold(3, shuffle=True), refit=False, store="study.db",
    scoring=lambda model, X, y: -abs(model.predict(X) - y).mean(),
).fit(*load_diabetes(return_X_y=True))
results = search.cv_results_
print(json.dumps([results["params"], list(results["mean_test_score"]), [test.tolist() for _, test in search.splits_]]))
"""


def start(folder, shift=0):
    script = folder / f"search_{shift}.py"
    if not script.exists():
        script.write_text(textwrap.dedent(SCRIPT.format(shift=shift)))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, script], cwd=folder, **pipes)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_after_sigkill_only_the_missing_work_is_done(tmp_path):
    killed = start(tmp_path)
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    printed, warned = start(tmp_path).communicate()
    params, means, tests = json.loads(printed)
    assert (tmp_path / "fits").stat().st_size == 12 + 1
    assert f"died while it was fitting {params[2]} on fold 1" in warned
    splits = [(np.setdiff1d(np.arange(len(y)), test), test) for test in tests]
    grid = {"alpha": [each["alpha"] for each in params]}
    unbroken = sklearn.model_selection.GridSearchCV(Ridge(), grid, cv=splits, scoring="neg_mean_absolute_error").fit(
        X, y
    )
    assert means == list(unbroken.cv_results_["mean_test_score"])

    assert "died" not in start(tmp_path, shift=1).communicate()[1]
    assert (tmp_path / "fits").stat().st_size == 13 + 12  # the class was edited


def test_two_processes_can_share_a_store(tmp_path):
    (tmp_path / "fits").write_text("past the seventh")
    first, second = (process.communicate() for process in [start(tmp_path), start(tmp_path)])
    assert first == second
    assert len(json.loads(first[0])[1]) == 4


@pytest.mark.filterwarnings("ignore:.*infer_string")
def test_a_score_is_not_reused_under_other_pandas_options(store):
    with pd.option_context("future.infer_string", not pd.get_option("future.infer_string")):
        GridSearchCV(Ridge(), {"alpha": [1]}, cv=2, store=store).fit(X, y)
    assert GridSearchCV(Ridge(), {"alpha": [1]}, cv=2, store=store).fit(X, y).record_["from_store"] == 0


class NeedsTheFirstRow(Ridge):
    def fit(self, rows, targets):
        if rows[0, 0] != X[0, 0]:
            raise ValueError("The first row is missing.")
        return super().fit(rows, targets)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("error_score", [0, -np.inf])
def test_a_loaded_search_has_the_same_error_score(store, error_score):
    search = GridSearchCV(NeedsTheFirstRow(), {"alpha": [1, 2]}, cv=3, error_score=error_score, store=store)
    with suppress(ValueError):  # with -inf nothing wins
        search.fit(X, y)
    loaded = load_search(store)
    assert loaded.cv_results_["split0_test_score"].tolist() == [error_score] * 2
    assert loaded.report().best_index == search.report().best_index


def test_a_wrapped_distribution_is_sampled_and_recorded(store):
    class WholeNumbers:
        dist = stats.loguniform(1, 100)

        def rvs(self, random_state=None):
            return int(self.dist.rvs(random_state=random_state))

    search = RandomizedSearchCV(Ridge(), {"alpha": WholeNumbers()}, n_iter=2, cv=2, store=store).fit(X, y)
    assert search.record_["space"] == {"alpha": "WholeNumbers(...)"}
    assert load_search(store).best_params_ == search.best_params_
