"""The TOML spec."""

from pathlib import Path

import pytest

from foldwise.cli.messages import UserError
from foldwise.cli.models.model_spec import NumericRange, build_estimator, from_plain, to_plain
from foldwise.cli.models.spec_file import read_spec_file
from foldwise.cli.options import TaskType

SVC = 'estimator = "sklearn.svm.SVC"\n'


def read(text):
    Path("spec.toml").write_text(text)
    return read_spec_file(Path("spec.toml"), TaskType.CLASSIFICATION)


def test_lists_ranges_and_distributions():
    (recipe,) = read(
        SVC
        + """
        [search]
        kernel = ["rbf", "poly"]
        C = {low = 0.1, high = 100, count = 4, scale = "log"}
        degree = {low = 1, high = 3, count = 5}
        gamma = {distribution = "loguniform", low = 1e-4, high = 1}
        max_iter = {distribution = "randint", low = 5, high = 9}
        """
    )
    assert recipe.space["kernel"] == ["rbf", "poly"]
    assert recipe.space["C"].values() == [0.1, 1, 10, 100]
    assert repr(recipe.space["degree"].values()) == "[1, 2, 3]"
    assert recipe.space["gamma"].distribution().median() == pytest.approx(1e-2)
    assert recipe.space["max_iter"].distribution().support() == (5, 9)
    assert recipe.sampled == ["gamma", "max_iter"]


def test_a_range_between_floats_stays_fractional():
    assert NumericRange(0.0, 1.0, 3).values() == [0, 0.5, 1]


def test_nested_estimators_are_built_and_seeded():
    (recipe,) = read(
        """
        estimator = "sklearn.ensemble.BaggingClassifier"
        fixed.estimator = {estimator = "sklearn.tree.DecisionTreeClassifier", fixed = {max_depth = 2}}
        search.estimator__min_samples_leaf = [1, 5]
        """
    )
    model = build_estimator(recipe.estimator, recipe.fixed, seed=7)
    assert (model.random_state, model.estimator.random_state, model.estimator.max_depth) == (7, 7, 2)
    assert repr(from_plain(to_plain(model), seed=0)) == repr(model)


def test_a_booster_takes_keywords_that_its_class_does_not_list():
    booster = 'estimator = "lightgbm.LGBMClassifier"\nfixed.verbose = -1\n'
    assert list(read(booster + "search.min_data_in_leaf = [5, 9]")[0].space) == ["min_data_in_leaf"]
    with pytest.raises(UserError, match="Did you mean 'num_leaves'"):
        read(booster + "search.num_leavs = [5, 9]")


def test_values_that_toml_cannot_spell():
    assert [from_plain(value, 0) for value in ["None", [8, 4], {"0": 1, "1": 5}]] == [None, (8, 4), {0: 1, 1: 5}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('estimater = "sklearn.svm.SVC"', "Unknown key 'estimater'. Did you mean 'estimator'?"),
        ('estimator = "sklearn.svm.SCV"', "Did you mean 'sklearn.svm.S"),
        ('estimator = "RandomForestClassifier"', "Did you mean 'sklearn.ensemble.RandomForestClassifier'?"),
        ('estimator = "sklearn.svm.SVR"', "not a model for classification"),
        ('estimator = "sklearn.datasets.load_iris"', "not a scikit-learn estimator class"),
        ('estimator = "pathlib.Path"', "not a scikit-learn estimator class"),
        (SVC + "search.gama = [1]", "Unknown key 'search.gama'. Did you mean 'gamma'?"),
        (SVC + "fixed.kernal = 'rbf'", "Unknown key 'fixed.kernal'. Did you mean 'kernel'?"),
        (SVC + "search.C = {low = 1, hihg = 2}", "Unknown key 'search.C.hihg'. Did you mean 'high'?"),
        (SVC + "search.C = {distribution = 'logunifrom', low = 1, high = 2}", "Did you mean 'loguniform'?"),
        (SVC + "search.C = {low = 0, high = 2, count = 3, scale = 'log'}", "needs 0 < low < high"),
        (SVC + "search.C = {low = 1, high = 2, count = 1000000000}", "'search.C.count' must be"),
        (SVC + "search.C = 'range(3)'", "must be a list of values"),
        (SVC + "search.C = [1]\nfixed.C = 2", "under both"),
        (SVC + "[search", "not valid TOML"),
        ("model = 3", "must be a table"),
    ],
)
def test_mistakes_name_the_key(text, message):
    with pytest.raises(UserError) as raised:
        read(text)
    assert message in str(raised.value)
