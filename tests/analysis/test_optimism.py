from itertools import product

import numpy as np
import pytest
from score_tables import numbered
from sklearn import model_selection as splitters

from foldwise.analysis.optimism import correct
from foldwise.reporting import Folds, Halving, Metric

NOISE = np.random.default_rng(0).normal(0.8, 0.03, (12, 5))
ROWS = np.arange(60)


def by_brute_force(scores):
    n_folds = scores.shape[1]
    held_out = []
    for drawn in product(range(n_folds), repeat=n_folds):
        if left_out := sorted(set(range(n_folds)) - set(drawn)):
            held_out.append(scores[scores[:, drawn].mean(axis=1).argmax(), left_out].mean())
    return np.mean(held_out)


@pytest.mark.parametrize("n_folds", [2, 3, 5])
def test_it_equals_the_mean_over_every_resample(n_folds):
    scores = NOISE[:, :n_folds]
    assert correct(numbered(scores)).score == pytest.approx(by_brute_force(scores))


def test_repeats_are_resampled_one_by_one():
    other = np.random.default_rng(1).normal(0.8, 0.03, NOISE.shape)
    table = numbered(np.hstack([NOISE, other]), folds=Folds("repeated", repeats=2))
    assert correct(table).score == pytest.approx((by_brute_force(NOISE) + by_brute_force(other)) / 2)


@pytest.mark.parametrize("n_folds", [5, 10])
def test_among_equal_candidates_the_optimism_goes_and_the_interval_covers(n_folds):
    generator = np.random.default_rng(0)
    tables = [numbered(generator.normal(0.8, 0.05, (30, n_folds))) for _ in range(80)]
    corrections = [correct(table) for table in tables]
    optimism = np.mean([table.means.max() for table in tables]) - 0.8
    assert abs(np.mean([each.score for each in corrections]) - 0.8) < 0.15 * optimism
    assert np.mean([each.interval[0] <= 0.8 <= each.interval[1] for each in corrections]) >= 0.93


@pytest.mark.parametrize("n_folds", [5, 20])
def test_one_candidate_needs_no_correction(n_folds):
    scores = np.random.default_rng(0).normal(0.8, 0.03, (1, n_folds))
    assert correct(numbered(scores)).score == pytest.approx(scores.mean(), abs=1e-12)


def test_a_winner_that_is_perfect_on_every_fold_still_gets_an_interval():
    scores = np.vstack([1 - 0.1 * np.eye(5), np.ones(5)])
    correction = correct(numbered(scores, metric=Metric("accuracy")))
    assert correction.interval[0] < correction.score < correction.interval[1] <= 1.0


def test_a_time_series_gets_no_interval():
    correction = correct(numbered(NOISE, folds=Folds("time")))
    assert (correction.score, correction.interval) == (correct(numbered(NOISE)).score, None)


def test_independent_rows_narrow_the_interval_unless_the_folds_differ_beyond_chance():
    def width(test_rows, are_independent):
        known = {"metric": Metric("accuracy"), "folds": Folds("kfold", test_rows=test_rows)}
        return np.ptp(correct(numbered(NOISE, has_independent_rows=are_independent, **known)).interval)

    score = correct(numbered(NOISE)).score
    assert width(200, True) == pytest.approx(2 * 1.96 * np.sqrt(score * (1 - score) / 500), rel=0.01)
    assert width(200, True) < width(200, False)
    assert width(20_000, True) == width(20_000, False)


def test_auc_keeps_a_fifth_of_its_lead_unless_it_is_noise():
    def optimism(scores, name):
        return scores.mean(axis=1).max() - correct(numbered(scores, metric=Metric(name))).score

    assert optimism(NOISE, "roc_auc") == pytest.approx(0.8 * optimism(NOISE, "f1"))
    assert optimism(NOISE - 0.35, "roc_auc") == pytest.approx(optimism(NOISE, "f1"))


def test_identical_scores_give_no_interval():
    correction = correct(numbered(np.full((3, 5), 0.9)))
    assert (correction.score, correction.interval) == (pytest.approx(0.9), None)
    assert "same on every fold" in " ".join(correction.reason)


def test_an_errors_interval_stays_above_zero_error():
    scores = -np.array([[0.1, 0.1, 0.1, 0.1, 9.0]])
    assert correct(numbered(scores, metric=Metric.named("neg_mean_squared_error"))).interval[1] == 0.0


def test_candidates_with_a_missing_fold_are_left_out_aloud():
    correction = correct(numbered(np.vstack([NOISE, [1, 1, 1, 1, np.nan]])))
    assert correction.score == correct(numbered(NOISE)).score
    assert "left out" in correction.caveats[0]


@pytest.mark.parametrize(
    ("known", "reason"),
    [
        ({"folds": Folds("overlapping")}, "test sets overlap"),
        ({"folds": Folds("unknown")}, "did not keep its splits"),
        ({"folds": Folds("kfold", leaks=True)}, "also training rows"),
        ({"record": {"cautions": [{"kind": "groups_ignored", "message": ""}]}}, "ignore the groups"),
        ({"chosen_by_rule": True}, "refit rule"),
        ({"method": "bayes"}, "nested_cv"),
        ({"dropped": [3]}, "nested_cv"),
        ({"halving": Halving([0] * 9 + [1] * 3, [1] * 12, "n_estimators")}, "nested_cv"),
        ({"metric": Metric("r2"), "folds": Folds("kfold", test_rows=100)}, "R²"),
        ({"metric": Metric("r2")}, "n_samples"),
        ({"unfinished": range(12)}, "No candidate"),
    ],
)
def test_it_declines_with_the_reason(known, reason):
    correction = correct(numbered(NOISE, **known))
    assert (correction.score, correction.interval) == (None, None)
    assert reason in " ".join(correction.reason)


def test_it_declines_on_one_split():
    assert "One split" in " ".join(correct(numbered(NOISE[:, :1])).reason)


@pytest.mark.parametrize(
    ("scores", "known", "caveat"),
    [
        (NOISE[:, :3], {}, "very wide"),
        (NOISE, {"folds": Folds("time")}, "approximate"),
        (NOISE, {"widened": 1}, "Widening"),
        (NOISE, {"halving": Halving([0] * 9 + [1] * 3, [1] * 12)}, "last round"),
        (NOISE, {"metric": Metric("r2"), "folds": Folds("kfold", test_rows=1000)}, "low side"),
    ],
)
def test_it_gives_a_score_with_a_caveat(scores, known, caveat):
    assert caveat in correct(numbered(scores, **known)).caveats[0]


@pytest.mark.parametrize(
    ("cv", "kind", "repeats"),
    [
        (splitters.KFold(2), "kfold", 1),
        (splitters.StratifiedKFold(5, shuffle=True, random_state=0), "kfold", 1),
        (splitters.GroupKFold(3), "kfold", 1),
        (splitters.LeaveOneOut(), "kfold", 1),
        (splitters.PredefinedSplit(ROWS % 4 - 1), "kfold", 1),
        (splitters.RepeatedKFold(n_splits=4, n_repeats=3, random_state=0), "repeated", 3),
        (splitters.TimeSeriesSplit(4), "time", 1),
        (splitters.TimeSeriesSplit(4, max_train_size=10, gap=2), "time", 1),
        (splitters.ShuffleSplit(5, test_size=0.3, random_state=0), "overlapping", 1),
        (splitters.ShuffleSplit(1, random_state=0), "single", 1),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_a_splitter_is_known_by_its_class_and_by_its_splits_alike(cv, kind, repeats):
    splits = list(cv.split(ROWS, ROWS % 2, ROWS // 10))
    for folds in (Folds.from_splits(splits), Folds.from_splitter(cv, len(splits))):
        assert (folds.kind, folds.repeats, folds.leaks) == (kind, repeats, False)


def test_splits_that_test_on_training_rows_leak():
    assert Folds.from_splits([(ROWS, ROWS[:30]), (ROWS[:30], ROWS[30:])]).leaks


def test_splits_may_be_boolean_masks():
    folds = Folds.from_splits([(fold != ROWS % 3, fold == ROWS % 3) for fold in range(3)])
    assert (folds.kind, folds.test_rows, folds.leaks) == ("kfold", 20, False)
