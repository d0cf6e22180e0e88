"""Time a report on 10,000 candidates: reading the search, every analysis, the table and the text.

    python report_speed.py

The scores are made up, since only their number matters here. Times are CPU seconds.
"""

import time

import numpy as np
from scipy.stats import loguniform, uniform
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler, RandomizedSearchCV

from foldwise import Report

GRID = {
    "learning_rate": np.logspace(-3, 0, 10),
    "max_depth": [*range(1, 10), None],
    "n_estimators": range(50, 550, 50),
    "subsample": np.linspace(0.1, 1, 10),
}
DISTRIBUTIONS = GRID | {"learning_rate": loguniform(1e-3, 1), "subsample": uniform(0.1, 0.9)}


def with_scores(search, params):
    generator = np.random.default_rng(0)
    scores = generator.normal(0.8, 0.02, (search.cv, len(params)))
    search.n_splits_ = search.cv
    search.cv_results_ = {f"split{fold}_test_score": row for fold, row in enumerate(scores)}
    search.cv_results_ |= {"params": params, "mean_test_score": scores.mean(axis=0)}
    search.cv_results_["mean_score_time"] = generator.random(len(params))
    return search


def main():
    model = GradientBoostingClassifier()
    grid, samples = list(ParameterGrid(GRID)), list(ParameterSampler(DISTRIBUTIONS, 10_000, random_state=0))
    searches = {
        "grid, 5 folds, first in the process": with_scores(GridSearchCV(model, GRID, cv=5), grid),
        "grid, 10 folds": with_scores(GridSearchCV(model, GRID, cv=10), grid),
        "random, 5 folds": with_scores(RandomizedSearchCV(model, DISTRIBUTIONS, cv=5), samples),
    }
    for name, search in searches.items():
        start = time.process_time()
        report = Report.from_search(search)
        assert len(report.table) == 10_000 and str(report)
        print(f"{name}: {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    main()
