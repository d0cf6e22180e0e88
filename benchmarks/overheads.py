"""What foldwise costs beside the fits, and how that grows.

    python benchmarks/overheads.py [fixed] [features] [growth]

Wall times on one core, the best of a few runs, on bundled and generated data.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from itertools import count
from pathlib import Path

import numpy as np
from sklearn import datasets, model_selection
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import foldwise

COLD = """
import time, sklearn.model_selection
from sklearn.datasets import load_iris
from sklearn.svm import SVC
data, start = load_iris(return_X_y=True), time.perf_counter()
from {library} import GridSearchCV
imported = time.perf_counter()
GridSearchCV(SVC(), {{"C": [0.1, 1, 10]}}).fit(*data)
print(imported - start, time.perf_counter() - imported)
"""
IMPORT = """
import time, sklearn.model_selection
start = time.perf_counter()
from foldwise import GridSearchCV
print(time.perf_counter() - start)
"""


def seconds(*functions, repeats=3):
    """The best time of each function. They take turns, so that a noisy moment hits all alike."""
    best = [np.inf] * len(functions)
    for _ in range(repeats):
        for position, function in enumerate(functions):
            start = time.perf_counter()
            function()
            best[position] = min(best[position], time.perf_counter() - start)
    return best


def in_new_process(script):
    runs = [subprocess.check_output([sys.executable, "-c", script]).split() for _ in range(5)]
    return np.array(runs, dtype=float).min(axis=0)


def fixed():
    print(f"import, after scikit-learn's model selection: {in_new_process(IMPORT)[0]:.3f} s")
    ours, theirs = (in_new_process(COLD.format(library=name))[1] for name in ("foldwise", "sklearn.model_selection"))
    print(f"15 fits on iris in a new process: {ours:.3f} s; scikit-learn {theirs:.3f} s")
    names = "n_estimators", "max_depth", "min_samples_split", "min_samples_leaf", "max_leaf_nodes"
    search = foldwise.GridSearchCV(RandomForestClassifier(), dict.fromkeys(names, range(2, 12)))
    iris = datasets.load_iris(return_X_y=True)
    print(f"planning 100,000 forests: {seconds(lambda: str(search.plan(*iris)), repeats=1)[0]:.1f} s")


def features():
    digits = datasets.load_digits(return_X_y=True)
    forest = RandomForestClassifier(random_state=0), {"n_estimators": [50, 100, 200], "max_depth": [5, 10, None]}
    svm = make_pipeline(StandardScaler(), SVC()), {"svc__C": np.logspace(-2, 3, 6), "svc__gamma": np.logspace(-4, 1, 6)}
    cancer = datasets.load_breast_cancer(return_X_y=True)
    with tempfile.TemporaryDirectory() as folder:
        _store("9 forests on digits", forest, digits, Path(folder, "forest"))
        _store("36 SVMs on breast cancer", svm, cancer, Path(folder, "svm"))
    ours, theirs = seconds(
        lambda: foldwise.nested_cv(foldwise.GridSearchCV(*svm), *cancer),
        lambda: model_selection.cross_val_score(model_selection.GridSearchCV(*svm), *cancer),
        repeats=1,
    )
    print(f"nested CV of the 36 SVMs: {ours:.2f} s; scikit-learn {theirs:.2f} s")


def _store(name, search, data, stem):
    numbers = count()

    def fit(store):
        foldwise.GridSearchCV(*search, store=store).fit(*data)

    without, fresh, resumed = seconds(
        lambda: fit(None), lambda: fit(f"{stem}{next(numbers)}.db"), lambda: fit(f"{stem}0.db"), repeats=5
    )
    print(f"{name}: {without:.2f} s; a new store adds {fresh / without - 1:.1%}; resumed when done, {resumed:.2f} s")


def growth():
    families = {
        "forest": (RandomForestClassifier(20, random_state=0), "min_samples_leaf", lambda n: range(1, n + 1)),
        "logistic": (LogisticRegression(), "C", lambda n: np.logspace(-3, 1, n)),
        "neighbours": (KNeighborsClassifier(), "n_neighbors", lambda n: range(1, n + 1)),
    }
    usual = {"rows": 2000, "columns": 20, "candidates": 12, "folds": 5}
    for name, family in families.items():
        _cost(family, **usual)
        base = _cost(family, **usual)
        ratios = {size: _cost(family, **usual | {size: 10 * usual[size]}) / base for size in usual}
        print(
            f"{name}, time / peak memory at ten times the",
            *(f"{k} {t:.1f}x / {m:.1f}x," for k, (t, m) in ratios.items()),
        )


def _cost(family, rows, columns, candidates, folds):
    estimator, parameter, values = family
    data = datasets.make_classification(rows, columns, random_state=0)
    search = foldwise.GridSearchCV(estimator, {parameter: values(candidates)}, cv=folds)
    (elapsed,) = seconds(lambda: search.fit(*data), repeats=1)
    tracemalloc.start()
    search.fit(*data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([elapsed, peak])


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in (fixed, features, growth):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
