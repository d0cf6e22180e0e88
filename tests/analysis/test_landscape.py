"""Ranking, ties, shape, importance and symptoms."""

import numpy as np
import pytest
from scipy import stats
from score_tables import grid_table, line_table, numbered, table_of
from sklearn.model_selection import ParameterSampler

from foldwise.analysis.analysis import Analysis
from foldwise.analysis.diagnostics import find_odd_fold
from foldwise.analysis.ties import near_best
from foldwise.reporting import Failure, Folds, Halving, Metric, ScoreTable

SQUARE = {"a": [1, 2, 3, 4, 5], "b": [1, 2, 3, 4, 5]}
UNIT_SQUARE = {"a": stats.uniform(), "b": stats.uniform()}


def shares(table):
    return {effect.parameter: effect.share for effect in Analysis(table).effects}


def test_partial_and_failed_candidates_rank_last_whatever_they_scored():
    scores = [[9, 9], [5, np.nan], [-1e17, -1e17], [np.nan, np.nan], [7, np.nan], [np.inf, 1]]
    table = numbered(scores, failures=[Failure(0, "boom")], dropped=[1], unfinished=[4], chosen=0)
    assert table.ranking.tolist() == [2, 4, 1, 0, 3, 5]
    assert table.status.tolist() == ["failed", "dropped", "complete", "failed", "unfinished", "failed"]
    assert table.winner == 2


def test_an_early_round_never_outranks_a_finalist():
    table = numbered([[0.99], [0.7], [0.6], [0.8], [0.9]], halving=Halving([0, 0, 0, 1, 1], [9, 9, 9, 27, 27]))
    assert table.ranking.tolist() == [4, 3, 0, 1, 2]
    assert near_best(table, 1.0) == [4, 3]


def test_scores_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"each of the 2 candidates.*got shape \(3,\)"):
        ScoreTable([{}, {}], [0.1, 0.2, 0.3])


def test_the_table_keeps_its_own_scores():
    scores = np.ones((1, 2))
    table = numbered(scores)
    scores[:] = 0
    assert table.means[0] == 1
    assert not table.scores.flags.writeable


def test_ties_are_those_that_the_corrected_paired_test_keeps():
    scores = np.random.default_rng(0).normal(np.linspace(0.7, 0.8, 40)[:, None], 0.015, (40, 5))
    best = scores.mean(axis=1).argmax()
    differences = np.delete(scores[best] - scores, best, axis=0)
    t = differences.mean(axis=1) / np.sqrt(differences.var(axis=1, ddof=1) * (1 / 5 + 1 / 4))
    kept = np.delete(np.arange(40), best)[2 * stats.t.sf(t, df=4) >= 0.05]
    ties = Analysis(numbered(scores)).ties
    assert ties[0] == best
    assert sorted(ties[1:]) == kept.tolist()
    assert 1 < len(ties) < 40


def test_with_one_split_only_equal_scores_tie():
    assert Analysis(numbered([[0.9], [0.89], [0.9]])).ties == [0, 2]


def test_the_runner_up_is_no_copy_of_the_winner():
    lead = Analysis(line_table("a", [1, 2, 3], [0.9, 0.9, 0.8])).lead
    assert (lead.runner_up, lead.margin, lead.is_clear) == (2, pytest.approx(0.1), True)


def test_near_best_includes_the_boundary_and_refuses_a_negative_distance():
    table = line_table("a", [1, 2, 3], [0.89, 0.9, 0.8])
    assert near_best(table, 0.01) == [1, 0]
    with pytest.raises(ValueError, match="zero or more"):
        near_best(table, -0.01)


@pytest.mark.parametrize(
    ("grid", "mean_of", "shape"),
    [
        (SQUARE, lambda p: 0.9 if p == {"a": 3, "b": 3} else 0.7, "spike"),
        (SQUARE, lambda p: 0.9 if p["a"] == 3 else 0.7, "spike"),
        (SQUARE, lambda p: 0.9 - 0.001 * abs(p["a"] - 3) - 0.001 * abs(p["b"] - 3), "plateau"),
        (SQUARE, lambda p: 0.9, "plateau"),
        (SQUARE, lambda p: 0.08 * (p["a"] + p["b"]), "unknown"),
        ({"max_depth": [None, 2, 4]}, lambda p: 0.9 if p["max_depth"] == 4 else 0.7, "spike"),
        ({"kernel": ["a", "b", "c"]}, lambda p: 0.9 if p["kernel"] == "b" else 0.7, "unknown"),
    ],
)
def test_shape_of_a_grid(grid, mean_of, shape):
    assert Analysis(grid_table(grid, mean_of)).shape == shape


def test_shape_of_samples():
    params = list(ParameterSampler(UNIT_SQUARE, 60, random_state=0))
    distances = np.array([np.hypot(each["a"] - 0.5, each["b"] - 0.5) for each in params])
    assert Analysis(table_of(params, 0.9 - 0.01 * distances)).shape == "plateau"
    assert Analysis(table_of(params, np.where(distances == distances.min(), 0.9, 0.7))).shape == "spike"
    assert Analysis(table_of(params[:5], 0.9 - distances[:5])).shape == "unknown"


def test_on_a_full_grid_shares_are_exact():
    table = grid_table(SQUARE | {"c": ["x", None]}, lambda p: 0.02 * p["a"] + 0.01 * p["b"])
    assert shares(table) == pytest.approx({"a": 0.8, "b": 0.2, "c": 0.0})
    assert [effect.is_flat for effect in Analysis(table).effects] == [False, False, True]
    assert Analysis(table).effects[0].span == pytest.approx(0.08)


def test_a_parameter_that_acts_only_through_another_is_not_flat():
    table = grid_table({"a": [1, 2, 3], "b": [-1, 1]}, lambda p: 0.5 + 0.1 * (p["a"] - 2) * p["b"])
    assert shares(table) == pytest.approx({"a": 0, "b": 0})
    assert not any(effect.is_flat for effect in Analysis(table).effects)


def test_among_samples_an_idle_parameter_gets_next_to_nothing():
    params = list(ParameterSampler(UNIT_SQUARE, 60, random_state=0))
    found = shares(table_of(params, [0.5 + 0.3 * each["a"] for each in params]))
    assert found["a"] > 0.85
    assert found["b"] < 0.1
    assert sum(found.values()) <= 1 + 1e-12


def test_the_variance_between_grids_goes_to_the_choice_between_them():
    grids = [{"model": ["svm"], "C": [1, 2]}, {"model": ["knn"], "k": [1, 2], "weights": ["u", "d"]}]
    table = grid_table(grids, lambda p: 0.9 if p["model"] == "svm" else 0.6)
    assert shares(table) == pytest.approx({"model": 1, "C": 0, "k": 0, "weights": 0})


def test_raced_out_candidates_still_show_what_matters():
    scores = [[0.9, 0.9, 0.9], [0.9, 0.9, 0.9], [0.5, 0.5, np.nan], [0.5, 0.5, np.nan]]
    table = ScoreTable([{"a": a, "b": b} for a in (1, 2) for b in (1, 2)], scores, dropped=[2, 3])
    assert shares(table) == pytest.approx({"a": 1, "b": 0})


@pytest.mark.parametrize(
    ("scores", "known", "fold"),
    [
        ([0.9, 0.92, 0.6, 0.88, 0.91], {}, 2),
        ([-1.0, -1.1, -0.9, -1.0, -4.0], {"metric": Metric.named("neg_mean_squared_error")}, 4),
        ([1.0, 1.0, 0.93, 1.0, 1.0], {}, None),
        ([0.9, 0.6, 0.75, 0.8, 0.5], {}, None),
        ([0.9, 0.9, 0.7, 0.9, 0.9], {"folds": Folds("kfold", test_rows=10)}, None),
        ([1.0, 1.0, 0.0, 1.0, 1.0], {"folds": Folds("kfold", test_rows=1)}, None),
    ],
)
def test_a_fold_stands_out_only_beyond_chance(scores, known, fold):
    found = find_odd_fold(numbered([scores], **{"metric": Metric("accuracy"), **known}))
    assert (found and found[0]) == fold
