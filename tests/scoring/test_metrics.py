import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from foldwise.scoring.metrics import EncodedTargets, UnsupportedInput, quick_version

RATIOS = [metrics.f1_score, metrics.precision_score, metrics.recall_score]
CASES = [
    *((metric, {}, "labels") for metric in (metrics.accuracy_score, metrics.balanced_accuracy_score, *RATIOS)),
    *((metric, {"average": average}, "labels") for metric in RATIOS for average in ("micro", "macro", "weighted")),
    *((metrics.cohen_kappa_score, {"weights": weights}, "labels") for weights in (None, "linear", "quadratic")),
    (metrics.matthews_corrcoef, {}, "labels"),
    (metrics.average_precision_score, {}, "scores"),
    (metrics.roc_auc_score, {}, "scores"),
    (metrics.log_loss, {}, "probabilities"),
    *(
        (metric, {}, "values")
        for metric in (
            metrics.mean_absolute_error,
            metrics.mean_squared_error,
            metrics.root_mean_squared_error,
            metrics.r2_score,
        )
    ),
]


def draw(kind, rng):
    n_rows, n_classes = rng.choice([2, 5, 40, 700]), rng.choice([2, 2, 2, 3, 9])
    precision = rng.choice([np.float32, np.float64])
    weights = [None, None, rng.uniform(0, 3, n_rows), rng.integers(0, 4, n_rows)][rng.integers(4)]
    if kind == "values":
        true = (rng.normal(size=n_rows) * 100).astype(rng.choice([np.float32, np.float64, np.int64]))
        return true, (true + rng.normal(size=n_rows)).astype(precision), weights
    labels = np.arange(n_classes).astype(rng.choice([int, int, float, str]))
    true = rng.choice(labels, n_rows)
    if kind == "labels":
        return true, np.where(rng.random(n_rows) < 0.6, true, rng.choice(labels, n_rows)), weights
    if kind == "scores":
        return true, rng.normal(size=n_rows).round(rng.choice([0, 1, 9])).astype(precision), weights
    probabilities = rng.dirichlet([rng.choice([0.01, 1])] * n_classes, n_rows).astype(precision)
    return true, probabilities[:, 1] if n_classes == 2 else probabilities, weights


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("metric", "options", "kind"), CASES)
def test_equal_to_the_last_bit_and_silent_only_where_scikit_learn_is(metric, options, kind):
    answered = []

    @settings(derandomize=True, deadline=None, database=None, max_examples=40)
    @given(st.integers(0, 2**32))
    def check(seed):
        true, response, weights = draw(kind, np.random.default_rng(seed))
        try:
            ours = quick_version(metric, options)(EncodedTargets(true, weights), response)
        except UnsupportedInput:
            return
        answered.append(seed)
        assert ours == metric(true, response, sample_weight=weights, **options)

    check()
    assert len(answered) >= 3


@pytest.mark.parametrize(
    ("metric", "options"),
    [(metrics.f1_score, {"labels": [1]}), (metrics.roc_auc_score, {"max_fpr": 0.1}), (metrics.max_error, {})],
)
def test_other_metrics_and_options_are_left_to_scikit_learn(metric, options):
    assert quick_version(metric, options) is None
