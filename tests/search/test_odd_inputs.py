"""Whatever the data's type and the session's settings, each model answers, or fails, as its ordinary fit does."""

import subprocess
import sys
import tracemalloc
import warnings
import zlib
from contextlib import suppress
from enum import StrEnum

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, model_selection
from sklearn.base import is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge, RidgeClassifier, SGDClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, SVR, LinearSVC

from foldwise import GridSearchCV

pytestmark = pytest.mark.filterwarnings("ignore")

_random = np.random.default_rng(0)
X = 3 * np.abs(_random.normal(size=(90, 5))) * (_random.random((90, 5)) < 0.8)
TARGET = X @ _random.normal(size=5) + _random.normal(size=90)
CODES = TARGET.argsort().argsort() // 30
NAMES = np.array(["a", "bb", "ccc"], object)[CODES]
Name = StrEnum("Name", ["a", "bb", "ccc"])

MODELS = [
    (Ridge(), {"alpha": [0.3, 2]}),
    (RidgeClassifier(), {"alpha": [0.3, 2]}),
    (ElasticNet(), {"alpha": [0.03, 0.2]}),
    (LogisticRegression(max_iter=5, random_state=0), {"solver": ["lbfgs", "saga"]}),
    (LinearSVC(random_state=0), {"C": [0.3, 2]}),
    (SGDClassifier(max_iter=3, random_state=0), {"alpha": [0.01, 0.1]}),
    (LinearDiscriminantAnalysis("lsqr"), {"shrinkage": [0.1, 0.3]}),
    (SVC(), {"C": [0.3, 2]}),
    (SVR(), {"C": [0.3, 2]}),
    (KNeighborsClassifier(), {"n_neighbors": [2, 4]}),
    (MultinomialNB(), {"alpha": [0.3, 2]}),
    (GaussianNB(), {"var_smoothing": [0.3, 1e-9]}),
    (MLPClassifier((3,), random_state=0), {"max_iter": [2, 3]}),
]
TABLES = {
    "float16": X.astype(np.float16),
    "uint8": X.astype(np.uint8),
    "objects": X.astype(object),
    "nullable frame": pd.DataFrame(X).astype("Float32"),
    "sparse frame": pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "unsorted indices": sparse.csr_matrix(X)[:, ::-1],
}
LABELS = {
    "objects": NAMES,
    "categories": pd.Series(NAMES, dtype="category"),
    "enumeration": np.array([Name(name) for name in NAMES], object),
    "column": CODES.astype(np.uint8)[:, None],
}


def class_name(value):
    return type(value).__name__


def checksum(model, X, y):
    """A score that changes with any bit or type of any answer."""
    answers = [model.predict(X)]
    with suppress(AttributeError):
        answers.append(model.classes_)
        answers.append(model.decision_function(X))
    return zlib.crc32(repr([(answer.dtype, answer.tolist()) for answer in answers]).encode())


def outcome(search_class, estimator, grid, X, y, scoring):
    test = np.arange(len(y)) % 4 == 0
    search = search_class(estimator, grid, scoring=scoring, cv=[((~test).nonzero()[0], test.nonzero()[0])], refit=False)
    try:
        search.fit(X.copy(), y)
    except ValueError as error:
        if "fits failed" in str(error):
            return search, []
        assert "none can win" in str(error)
    return search, search.cv_results_["split0_test_score"]


def compare(estimator, grid, X=X, y=CODES, scoring=checksum):
    """Returns our search, and the scores that both gave."""
    _, expected = outcome(model_selection.GridSearchCV, estimator, grid, X, y, scoring)
    search, scores = outcome(GridSearchCV, estimator, grid, X, y, scoring)
    np.testing.assert_array_equal(scores, expected)
    return search, scores


def is_all_shared(search):
    return search.record_["work"]["shared"] and not search.record_["work"]["ordinary"]


@pytest.mark.parametrize(("estimator", "grid"), MODELS, ids=class_name)
@pytest.mark.parametrize("table", TABLES)
def test_tables(monkeypatch, estimator, grid, table):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")
    compare(estimator, grid, TABLES[table], CODES if is_classifier(estimator) else TARGET)


@pytest.mark.parametrize(("estimator", "grid"), [model for model in MODELS if is_classifier(model[0])], ids=class_name)
@pytest.mark.parametrize("labels", LABELS)
def test_labels_keep_their_type(estimator, grid, labels):
    search, _ = compare(estimator, grid, y=LABELS[labels])
    assert labels != "objects" or is_all_shared(search)


def test_missing_values_that_nobody_looks_for(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")
    holed = X.copy()
    holed[4, 1] = np.nan
    with config_context(assume_finite=True):
        compare(KernelDensity(), {"bandwidth": [0.3, 2]}, holed, scoring=None)


@pytest.mark.parametrize(
    ("message", "estimator", "grid"),
    [
        ("Setting penalty=None", LogisticRegression(penalty=None), {"C": [1.0, 2.0]}),
        ("Inconsistent values", LogisticRegression(penalty="l2"), {"l1_ratio": [0.0, 1.0]}),
        ("l1_ratio parameter is only", LogisticRegression(penalty="l2", solver="saga", tol=9), {"l1_ratio": [0, 0.5]}),
        ("The `probability`", SVC(), {"probability": [SVC().probability, False, True]}),
        (r"Solver terminated early \(max_iter=2\).  Consider", SVC(), {"max_iter": [-1, 2]}),
    ]
    if "penalty" in LogisticRegression().get_params()
    else [("The `probability`", SVC(), {"probability": [SVC().probability, False, True]})],
)
def test_a_warning_that_is_set_to_raise_fails_its_own_candidates(message, estimator, grid):
    warnings.filterwarnings("error", message)
    estimator = estimator.set_params(random_state=0)
    _, scores = compare(estimator, grid, scoring="accuracy")
    assert np.isfinite(scores[0]) and np.isnan(scores[1:]).all()


def test_self_checks_neither_read_nor_leave_settings():
    script = """if True:
        import warnings
        import numpy as np
        from sklearn import config_context, datasets, decomposition, feature_selection, linear_model, pipeline
        from foldwise import GridSearchCV

        steps = feature_selection.SelectKBest(), decomposition.PCA(), linear_model.RidgeClassifier()
        grid = {"selectkbest__k": [3, 4], "pca__n_components": [1, 2]}
        search = GridSearchCV(pipeline.make_pipeline(*steps), grid, cv=2)
        with config_context(transform_output="pandas"), np.errstate(all="raise"):
            search.fit(*datasets.load_iris(return_X_y=True))
        filters = list(warnings.filters)
        work = search.fit(*datasets.load_iris(return_X_y=True)).record_["work"]
        assert len(work["shared"]) == 3 and not work["ordinary"], work
        assert warnings.filters == filters and not any("foldwise" in entry[2].__module__ for entry in filters)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_neighbours_of_many_classes_with_ties(algorithm):
    lattice, labels = _random.integers(7, size=(600, 3)), _random.integers(40, size=600)
    grid = {"n_neighbors": [1, 2, 9, 30, 50], "weights": ["uniform", "distance"]}
    search, _ = compare(KNeighborsClassifier(algorithm=algorithm), grid, lattice, labels)
    assert is_all_shared(search)


def peak_bytes(search_class, *arguments):
    tracemalloc.start()
    try:
        scores = outcome(search_class, *arguments, checksum)[1]
        return tracemalloc.get_traced_memory()[1], scores
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("estimator", "grid", "shape", "n_classes"),
    [
        (KNeighborsClassifier(), {"n_neighbors": [2, 3]}, (8000, 2), 1001),
        (MLPClassifier((3,), max_iter=1, random_state=0), {"alpha": [1]}, (8000, 2), 201),
        (LinearDiscriminantAnalysis("lsqr"), {"shrinkage": [0.1]}, (1300, 170), 325),
    ],
    ids=class_name,
)
def test_many_classes_take_no_more_memory(estimator, grid, shape, n_classes):
    arguments = estimator, grid, np.random.default_rng(0).normal(size=shape), np.arange(shape[0]) % n_classes
    compare(estimator, grid)  # imports and self-checks
    theirs, expected = peak_bytes(model_selection.GridSearchCV, *arguments)
    ours, scores = peak_bytes(GridSearchCV, *arguments)
    np.testing.assert_array_equal(scores, expected)
    assert ours < 2 * theirs + 2**21


def test_one_kernel_on_a_long_narrow_table_keeps_no_dot_products(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")
    labels = np.arange(4200) % 3
    arguments = SVC(), {"C": [1, 3]}, np.random.default_rng(0).normal(size=(4200, 2)) + 3 * labels[:, None], labels
    assert is_all_shared(compare(*arguments)[0])
    n_train, n_test = 3150, 1050
    assert peak_bytes(GridSearchCV, *arguments)[0] < 1.2 * (4 * n_train**2 + 8 * n_train * n_test)
