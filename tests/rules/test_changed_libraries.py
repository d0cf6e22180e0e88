"""A library that has changed costs speed, never the search or its answer, and the record says why."""

import sys
from functools import wraps

import numpy as np
import pytest
import sklearn
from lightgbm import LGBMClassifier
from scipy import optimize
from sklearn import ensemble, linear_model, model_selection, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from solver_checks import BINARY, TARGET, X
from xgboost import XGBClassifier

from foldwise import GridSearchCV
from foldwise.compat.scorers import scorer_spec
from foldwise.rules import registry, rule_for
from foldwise.testing import assert_same_results, check_rule

pytestmark = pytest.mark.filterwarnings("ignore")

TREES, ALPHAS = {"n_estimators": [2, 3]}, {"alpha": [0.1, 1]}
DOCUMENTS = [" ".join(f"word{value:.0f}" for value in 3 * row) for row in X]


def search(estimator, grid, X=X, y=BINARY):
    return estimator, grid, X, y


def before_bayes(transformer, **grid):
    steps = make_pipeline(transformer, naive_bayes.BernoulliNB())
    return steps, {f"{steps.steps[0][0]}__{name}": values for name, values in grid.items()}


RIDGE = search(linear_model.Ridge(), ALPHAS)
LASSO = search(linear_model.Lasso(), ALPHAS)
LOGISTIC = search(linear_model.LogisticRegression(), {"tol": [0.01, 0.1]})
MLP = search(neural_network.MLPRegressor(max_iter=2, random_state=0), ALPHAS)

# Between them, these must ask for every shortcut.
SEARCHES = [
    *(RIDGE, LASSO, LOGISTIC, MLP),
    search(tree.DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]}),
    search(ensemble.RandomForestClassifier(max_leaf_nodes=4, random_state=0), TREES),
    search(ensemble.RandomForestClassifier(random_state=0), TREES),
    search(ensemble.RandomForestRegressor(random_state=0), TREES, y=TARGET),
    search(ensemble.GradientBoostingClassifier(random_state=0), TREES),
    search(ensemble.HistGradientBoostingRegressor(), {"max_iter": [2, 3]}),
    search(ensemble.AdaBoostClassifier(random_state=0), TREES),
    search(ensemble.BaggingClassifier(random_state=0), TREES),
    search(XGBClassifier(n_jobs=1), TREES | {"max_depth": [1, 2]}),
    search(XGBClassifier(n_jobs=1, colsample_bytree=0.8), TREES | {"max_depth": [1, 2]}),
    search(LGBMClassifier(n_jobs=1, min_child_samples=5, verbose=-1), TREES | {"num_leaves": [2, 3]}),
    search(svm.SVC(), {"C": [1, 2]}),
    search(svm.NuSVC(), {"nu": [0.2, 0.4]}),
    search(svm.LinearSVC(random_state=0), {"C": [1, 2]}),
    search(neighbors.KNeighborsClassifier(algorithm="brute"), {"n_neighbors": [1, 3]}),
    search(neighbors.KNeighborsRegressor(algorithm="kd_tree"), {"n_neighbors": [1, 3]}),
    search(neighbors.KernelDensity(), {"bandwidth": [0.5, 1]}, y=None),
    search(LinearDiscriminantAnalysis("lsqr"), {"shrinkage": [0.1, 0.2]}),
    search(naive_bayes.ComplementNB(), ALPHAS),
    search(*before_bayes(PCA(), n_components=[1, 2])),
    search(*before_bayes(SelectKBest(), k=[1, 2])),
    search(*before_bayes(TfidfVectorizer(), min_df=[1, 9]), X=DOCUMENTS),
    search(*before_bayes(make_column_transformer((StandardScaler(), [0, 1])), standardscaler__with_std=[True, False])),
]
FAMILIES = {family: registry.family_rules(family)[0] for _, family in registry.FAMILIES}
SHORTCUTS = {shortcut.name: shortcut for rules in FAMILIES.values() for rule in rules for shortcut in rule.shortcuts}


def rule_of(estimator):
    return rule_for(type(estimator[0] if hasattr(estimator, "steps") else estimator))


def work_of(estimator, grid, X, y, refit=False):
    """Unlike `check_rule`, this lets a rule crash."""
    ours, theirs = (
        cls(estimator, grid, cv=2, refit=refit, error_score="raise").fit(X, y)
        for cls in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert_same_results(ours.cv_results_, theirs.cv_results_)
    return ours.record_["refit_work" if refit else "work"]


def reasons(work):
    return "\n".join([*work["declined"], *work["skipped"]])


def use_a_moved_name(*case):
    raise AttributeError("it has moved")


@pytest.mark.parametrize("name", SHORTCUTS)
@pytest.mark.parametrize(
    ("self_check", "reason"),
    [(lambda *case: False, "it does not match"), (use_a_moved_name, "its self-check failed with AttributeError")],
    ids=["mismatch", "error"],
)
def test_a_failed_self_check(name, self_check, reason, monkeypatch):
    shortcut = SHORTCUTS[name]
    monkeypatch.setenv("FOLDWISE_KERNELS", "never" if shortcut.kernel is None else "always")
    if name == "staged predictions":  # it is asked for only where the quicker ways are off
        monkeypatch.setattr("sklearn.__version__", "9.9.0")
    # It is never let through, so its kernel need not be compiled, nor its release be verified.
    changes = {"self_check": self_check, "verdicts": {}, "kernel": None, "releases": (), "platforms": None}
    for field, value in changes.items():
        monkeypatch.setitem(vars(shortcut), field, value)
    works = (work_of(*each, refit="refit" in name) for each in SEARCHES if shortcut in rule_of(each[0]).shortcuts)
    work = next((work for work in works if shortcut.verdicts), None)
    assert work is not None, "Add a search that asks for this shortcut"
    assert f"{name}: {reason}" in reasons(work)
    assert name not in work["shortcuts"]
    assert bool(work["crashes"]) == (self_check is use_a_moved_name)


@pytest.mark.parametrize(
    ("module", "name", "search"),
    [
        (linear_model._base, "_preprocess_data", RIDGE),
        (linear_model._base, "_pre_fit", LASSO),
        (optimize, "_lbfgsb", LOGISTIC),
        (neural_network._stochastic_optimizers, "AdamOptimizer", MLP),
    ],
)
def test_a_private_name_that_has_moved(module, name, search, monkeypatch):
    shortcut = rule_of(search[0]).shortcuts[0]
    monkeypatch.setitem(vars(shortcut), "verdicts", {})
    monkeypatch.delattr(module, name)  # the library's own modules have imported it already
    assert f"has no attribute '{name}'" in reasons(work_of(*search))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_that_cannot_be_imported(family, monkeypatch, request):
    search = next(each for each in SEARCHES if rule_of(each[0]) in FAMILIES[family])
    request.addfinalizer(registry._built_in_rule.cache_clear)
    registry._built_in_rule.cache_clear()
    monkeypatch.setitem(sys.modules, f"foldwise.families.{family}", None)
    assert f"{family}: importing it failed" in reasons(work_of(*search))


def test_an_unverified_release_keeps_the_sharing_that_needs_no_shortcut(monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "9.9.0")
    work = work_of(*LOGISTIC)
    assert "9.9.0 is installed" in reasons(work)
    assert work["shared"] and not work["shortcuts"]


def test_a_scorer_whose_parts_have_moved_is_called_as_it_is(monkeypatch):
    scorer = make_scorer(accuracy_score)
    monkeypatch.delattr(type(scorer).__base__, "_get_pos_label")
    monkeypatch.setattr(type(scorer), "_score", lambda _, __, model, X, y: accuracy_score(y, model.predict(X)))
    assert scorer_spec(scorer) is None
    check_rule(svm.SVC(), {"C": [1, 2]}, X, BINARY, scoring=scorer, error_score="raise")


@pytest.mark.parametrize(
    ("broken", "estimator", "grid", "data"),
    [
        ("neighbors.ranking.Requery", neighbors.KNeighborsClassifier(), {"n_neighbors": [1, 2]}, X),
        ("tree.rule.tree_groups", tree.DecisionTreeClassifier(random_state=0), {"max_depth": [1, 2]}, X),
        ("text.corpus.TermTable", make_pipeline(TfidfVectorizer(), svm.SVC()), {"svc__C": [1]}, DOCUMENTS),
        (
            "compose._check_independence",
            make_pipeline(make_column_transformer((StandardScaler(), [0])), svm.SVC()),
            {"columntransformer__standardscaler__with_std": [True, False]},
            X,
        ),
    ],
)
def test_an_error_of_our_own_is_not_blamed_on_the_data(monkeypatch, broken, estimator, grid, data):
    check_rule(estimator, grid, data, BINARY, cv=2)  # the self-checks run first
    monkeypatch.setattr(f"foldwise.families.{broken}", None)
    with pytest.raises(AssertionError, match=r"crashed.*TypeError"):
        check_rule(estimator, grid, data, BINARY, cv=2)


@pytest.mark.parametrize(
    ("patched", "estimator", "grid"),
    [
        (linear_model.Ridge, linear_model.Ridge(), ALPHAS),
        (tree.DecisionTreeRegressor, tree.DecisionTreeRegressor(random_state=0), {"max_depth": [1, 2]}),
        (tree.DecisionTreeRegressor, ensemble.RandomForestRegressor(random_state=0), TREES),
    ],
)
def test_a_class_that_the_user_has_patched_gets_ordinary_fits(monkeypatch, patched, estimator, grid):
    assert check_rule(estimator, grid, X, TARGET, cv=2).shared
    predict = patched.predict
    monkeypatch.setattr(patched, "predict", wraps(predict)(lambda *call, **options: predict(*call, **options) + 1))
    work = check_rule(estimator, grid, X, TARGET, cv=2)
    assert not work.shared and f"{patched.__name__}.predict has been patched" in "".join(work.declined)


def test_no_class_with_a_rule_looks_patched_as_installed():
    rules = [rule for _, family in registry.FAMILIES for rule in registry.family_rules(family)[0]]
    assert {registry.patched_member(cls) for rule in rules for cls in rule.estimators} == {None}


RIDGE_FIT, CALLS = linear_model.Ridge.fit, []


def counts(self, *args, **kwargs):
    CALLS.append(type(self).__name__)
    return RIDGE_FIT(self, *args, **kwargs)


def keeps_the_result(*args, **kwargs):
    fitted = RIDGE_FIT(*args, **kwargs)
    CALLS.append(fitted)
    return fitted


def changes_a_parameter(self, X, y):
    self.set_params(alpha=9)
    return RIDGE_FIT(self, X, y)


def changes_an_argument(self, X, y):
    y = y + 1
    return RIDGE_FIT(self, X, y)


def clips_an_argument(self, X, y):
    np.clip(y, -1e9, 1e9, out=y)
    return RIDGE_FIT(self, X, y)


def passes_another_argument(self, X, y):
    return RIDGE_FIT(self, X, y + 1)


def changes_the_result(self, X, y):
    fitted = RIDGE_FIT(self, X, y)
    fitted.coef_[0] = 0
    return fitted


@pytest.mark.parametrize(
    "wrapper",
    [
        counts,
        keeps_the_result,
        changes_a_parameter,
        changes_an_argument,
        clips_an_argument,
        passes_another_argument,
        changes_the_result,
    ],
)
def test_a_wrapper_that_only_observes_keeps_the_sharing(monkeypatch, wrapper):
    monkeypatch.setattr(linear_model.Ridge, "fit", wrapper)
    work = check_rule(linear_model.Ridge(), ALPHAS, X, TARGET, cv=2)
    assert bool(work.shared) == (wrapper in (counts, keeps_the_result))
