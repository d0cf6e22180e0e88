import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import expon, loguniform, randint, uniform
from score_tables import grid_table, line_table, table_of
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.model_selection import ParameterSampler
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from foldwise.analysis.edges import Edge, find_edges, searched_linearly
from foldwise.compat.estimators import accepts
from foldwise.reporting import Folds, Halving

TREE, KNN, BOOSTING = DecisionTreeClassifier(), KNeighborsClassifier(), GradientBoostingClassifier()


class Undeclared(BaseEstimator):
    """Like XGBoost's estimators, it declares no constraints."""

    def __init__(self, subsample=1.0, max_depth=6, reg_lambda=1, width=8, keep=0.5):
        self.subsample, self.max_depth, self.reg_lambda = subsample, max_depth, reg_lambda
        self.width, self.keep = width, keep


def edges_when(winner, estimator, name, values, **known):
    means = [0.9 if value is winner or (value == winner and type(value) is type(winner)) else 0.7 for value in values]
    return find_edges(line_table(name, values, means, estimator=estimator, **known))


@pytest.mark.parametrize(
    ("estimator", "name", "values", "winner", "side", "suggestion"),
    [
        (SVC(), "C", [10, 0.1, 1], 10, "high", [100, 1000]),
        (SVC(), "C", [100, 1, 10], 1, "low", [0.1, 0.01]),
        (SVC(), "C", [1, 3, 10, 30], 30, "high", [100, 300]),
        (SVC(), "C", [1, 2, 3], 1, "low", [0.5, 0.25]),
        (SVC(), "gamma", ["scale", 0.01, 0.1], 0.01, "low", [0.001, 0.0001]),
        (Ridge(), "alpha", [0, 0.1, 1.0], 1.0, "high", [10.0, 100.0]),
        (KNN, "n_neighbors", [5, 1, 3], 5, "high", [7, 9]),
        (KNN, "n_neighbors", [3, 7, 11], 3, "low", [1]),
        (TREE, "min_samples_split", [5, 10, 15], 5, "low", [2]),
        (TREE, "max_depth", [None, 4, 6], 4, "low", [2, 1]),
        (TREE, "max_features", [0.5, 0.7, 3, 20], 0.7, "high", [0.9, 1.0]),
        (BOOSTING, "n_estimators", [100, 200, 500], 500, "high", [1000, 2000]),
        (BOOSTING, "learning_rate", [0.01, 0.05, 0.1], 0.01, "low", [0.005, 0.001]),
        (BOOSTING, "subsample", [0.5, 0.7, 0.9], 0.9, "high", [1.0]),
        (Undeclared(), "subsample", [0.5, 0.7, 0.9], 0.9, "high", [1.0]),
        (Undeclared(), "reg_lambda", [1, 10, 100], 1, "low", [0.1, 0.01]),
        (Undeclared(), "width", [2, 4, 8], 2, "low", [1]),
        (None, "width", [16, 32, 64], 64, "high", [128, 256]),
    ],
)
def test_suggestions_continue_the_grid_within_the_valid_range(estimator, name, values, winner, side, suggestion):
    (edge,) = edges_when(winner, estimator, name, values)
    assert edge == Edge(name, winner, side, suggestion)
    assert list(map(type, edge.suggestion)) == list(map(type, suggestion))


@pytest.mark.parametrize(
    ("estimator", "name", "values", "winner"),
    [
        (SVC(), "C", [10, 0.1, 1], 1),
        (SVC(), "C", [1], 1),
        (SVC(), "gamma", ["scale", 0.1, 1], "scale"),
        (SVC(), "shrinking", [True, False], True),
        (SVC(kernel="poly"), "degree", [1, 2, 3], 1),
        (TREE, "max_depth", [2, 4, None], None),
        (TREE, "max_depth", [2, 4, None], 4),
        (TREE, "max_depth", [1, 2, 4], 1),
        (TREE, "min_samples_leaf", [1, 2, 4], 1),
        (TREE, "min_samples_split", [2, 5, 10], 2),
        (TREE, "max_features", [0.3, 0.6, 1.0], 1.0),
        (TREE, "ccp_alpha", [0.0, 0.01, 0.1], 0.0),
        (TREE, "random_state", [1, 2, 3], 3),
        (KNN, "n_neighbors", [1, 3, 5], 1),
        (KNN, "p", [1, 2], 2),
        (ElasticNet(), "l1_ratio", [0.1, 0.5, 1], 1),
        (LogisticRegression(), "C", [1.0, 10.0, np.inf], 10.0),
        (Undeclared(), "max_depth", [-1, 3, 5], -1),
        (Undeclared(), "max_depth", [-1, 3, 5], 5),
        (Undeclared(), "keep", [0.6, 0.8, 1.0], 1.0),
    ],
)
def test_no_alarm_inside_the_grid_or_at_a_natural_limit(estimator, name, values, winner):
    assert edges_when(winner, estimator, name, values) == []


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.one_of(
        st.tuples(st.sampled_from(["max_depth", "min_samples_split"]), st.sets(st.integers(2, 999), min_size=2)),
        st.tuples(
            st.sampled_from(["subsample", "max_features", "validation_fraction", "learning_rate", "ccp_alpha"]),
            st.sets(st.floats(1e-6, 0.999), min_size=2),
        ),
    ),
    st.sampled_from([min, max]),
)
def test_any_suggestion_is_valid_new_and_of_the_same_type(line, end):
    name, values = line
    for edge in edges_when(end(values), BOOSTING, name, list(values)):
        assert len(set(edge.suggestion)) == len(edge.suggestion) > 0
        for value in edge.suggestion:
            assert accepts(BOOSTING, name, value)
            assert type(value) is type(edge.value)
            assert not min(values) <= value <= max(values)


def test_suggestions_stop_at_what_the_data_allows():
    assert edges_when(8, PCA(), "n_components", [2, 5, 8], n_features={"": 9})[0].suggestion == [9]
    assert edges_when(8, PCA(), "n_components", [2, 5, 8], n_features={"": 8}) == []
    folds = Folds("kfold", train_rows=40)
    assert edges_when(30, KNN, "n_neighbors", [10, 20, 30], folds=folds)[0].suggestion == [40]


def test_no_alarm_where_an_interior_value_scores_the_same():
    assert find_edges(line_table("C", [100, 10, 1], [0.9, 0.9, 0.7])) == []


def test_dwindling_gains_are_no_edge_but_growing_ones_are():
    values = [0.001, 0.01, 0.1]
    assert find_edges(line_table("alpha", values, [0.9, 0.89999, 0.8999])) == []
    assert [edge.side for edge in find_edges(line_table("alpha", values, [0.9, 0.900001, 0.90001]))] == ["high"]


def test_a_union_is_judged_by_the_winners_own_grid():
    grids = [{"kernel": ["linear"], "C": [1, 10]}, {"kernel": ["rbf"], "C": [1, 10, 100, 1000]}]
    table = grid_table(grids, lambda p: 0.9 if p == {"kernel": "linear", "C": 10} else 0.7, estimator=SVC())
    assert find_edges(table) == [Edge("C", 10, "high", [100, 1000])]


def test_grids_that_continue_each_other_are_one_range():
    grids = [{"C": [0.01, 0.1]}, {"C": [1, 10]}]
    assert find_edges(grid_table(grids, lambda p: 0.9 if p["C"] == 0.1 else 0.7)) == []


def test_the_range_comes_from_the_step_that_the_winner_swapped_in():
    grids = [{"model": [SVC()], "model__C": [1, 10]}, {"model": [KNN], "model__n_neighbors": [2, 6]}]
    table = grid_table(
        grids, lambda p: 0.9 if p.get("model__n_neighbors") == 2 else 0.7, estimator=Pipeline([("model", SVC())])
    )
    assert find_edges(table) == [Edge("model__n_neighbors", 2, "low", [1])]


def sampled(space, mean_of, n_iter=30, **known):
    params = list(ParameterSampler(space, n_iter, random_state=0))
    return table_of(params, [mean_of(each) for each in params], spaces=space, method="random", **known)


def test_a_distribution_is_extended_past_its_support():
    table = sampled({"C": loguniform(0.01, 10)}, lambda p: 0.8 + 0.03 * np.log10(p["C"]), estimator=SVC())
    assert [(edge.side, edge.suggestion) for edge in find_edges(table)] == [("high", [100.0, 1000.0])]


def test_a_discrete_distribution_is_extended_by_integers():
    table = sampled({"n_estimators": randint(100, 501)}, lambda p: p["n_estimators"] / 600, estimator=BOOSTING)
    assert find_edges(table)[0].suggestion == [600, 700]


@pytest.mark.parametrize(
    ("name", "distribution", "mean_of"),
    [
        ("alpha", loguniform(0.01, 100), lambda value: 0.9 - 0.03 * np.log10(value) ** 2),
        ("l1_ratio", uniform(0, 1), lambda value: 0.5 + 0.3 * value),
        ("alpha", expon(), lambda value: 0.9 - 0.05 * value),
    ],
)
def test_no_alarm_for_a_sample_inside_or_near_a_natural_limit(name, distribution, mean_of):
    assert find_edges(sampled({name: distribution}, lambda p: mean_of(p[name]), estimator=ElasticNet())) == []


def test_no_alarm_for_the_outermost_sample_if_the_range_goes_much_further():
    def edges_from(lowest):
        values = np.geomspace(lowest, 900, 12)
        params, space = [{"C": value} for value in values], {"C": loguniform(0.001, 1000)}
        return find_edges(table_of(params, 0.8 - 0.02 * np.log10(values), spaces=space, method="random"))

    assert edges_from(0.043) == []
    assert [edge.side for edge in edges_from(0.002)] == ["low"]


def test_no_alarm_until_another_value_has_been_judged():
    assert find_edges(line_table("C", [0.1, 1, 10], [0.9, np.nan, np.nan], unfinished=[1, 2])) == []
    assert len(find_edges(line_table("C", [0.1, 1, 10], [0.9, 0.7, np.nan], unfinished=[2]))) == 1


def test_no_alarm_for_a_listed_value_that_was_merely_not_sampled():
    table = table_of([{"C": 1}, {"C": 10}], [0.7, 0.9], spaces={"C": [1, 10, 100]}, method="random")
    assert find_edges(table) == []


def test_no_alarm_for_a_parameter_that_the_winner_ignores():
    params = [{"kernel": "linear", "gamma": 1.0}, {"kernel": "rbf", "gamma": 0.1}]
    assert find_edges(table_of(params, [0.9, 0.7], estimator=SVC())) == []
    assert len(find_edges(table_of(params, [0.7, 0.9], estimator=SVC()))) == 1


def test_halvings_resource_is_no_edge():
    params = [{"C": C, "max_iter": 10} for C in (0.1, 1, 10)] + [{"C": 1, "max_iter": 30}]
    halving = Halving([0, 0, 0, 1], [10, 10, 10, 30], "max_iter")
    assert find_edges(table_of(params, [0.6, 0.8, 0.7, 0.9], halving=halving)) == []


def test_a_multiplicative_parameter_searched_linearly_is_noted():
    means = [0.7, 0.9, 0.8]
    assert searched_linearly(line_table("svc__C", [10, 20, 30], means)) == ["svc__C"]
    assert searched_linearly(sampled({"C": uniform(1, 99)}, lambda p: 0.8)) == ["C"]
    assert searched_linearly(sampled({"C": loguniform(1, 99)}, lambda p: 0.8)) == []
    assert searched_linearly(line_table("C", [1, 10, 100], means)) == []
    assert searched_linearly(line_table("max_depth", [2, 4, 6], means)) == []
    assert searched_linearly(line_table("learning_rate", [0.01, 0.05, 0.1], means)) == []
