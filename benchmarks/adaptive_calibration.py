"""Measure the corrected score under searches that choose candidates by their scores.

    python benchmarks/adaptive_calibration.py --data DIR [--draws 10] [NAME_PART ...]

Each draw searches 150 rows of a table in each way. The correction is forced where the report
declines it, and the truth is the refitted winner's accuracy on other rows.
"""

import argparse
import os
import warnings
from itertools import product

import numpy as np
from calibration import MODELS, TRUTH_ROWS, load, summarise
from scipy import stats

from foldwise import BayesSearchCV, GridSearchCV, HalvingGridSearchCV, Report
from foldwise.analysis.table import ScoreTable

ROWS = 150
TABLES = ("adult", "credit_g", "phoneme", "spambase", "telco_churn", "wine_quality")
NEIGHBOURS, WEIGHTS = MODELS["k-NN"][1]
RANGES = {
    "tree": {
        "max_depth": stats.randint(1, 12),
        "min_samples_leaf": stats.randint(1, 20),
        "max_features": stats.uniform(0.1, 0.9),
    },
    "SVM": {"svc__C": stats.loguniform(0.1, 1000), "svc__gamma": stats.loguniform(0.001, 1)},
    "k-NN": {NEIGHBOURS: stats.randint(1, 50), WEIGHTS: ["uniform", "distance"], "kneighborsclassifier__p": [1, 2]},
}
NARROW = {
    "tree": {"max_depth": [3, 4, 5], "min_samples_leaf": [4, 6, 8]},
    "SVM": {"svc__C": [1, 2, 4], "svc__gamma": [0.01, 0.02, 0.04]},
    "k-NN": {NEIGHBOURS: [7, 9, 11], WEIGHTS: ["uniform", "distance"]},
}
SEARCHES = {
    "grid, for comparison": lambda model, seed: GridSearchCV(*MODELS[model]),
    "`race=True`": lambda model, seed: GridSearchCV(*MODELS[model], race=True),
    "`race=True`, 10 folds": lambda model, seed: GridSearchCV(*MODELS[model], race=True, cv=10),
    "`widen=3`": lambda model, seed: GridSearchCV(MODELS[model][0], NARROW[model], widen=3),
    "halving": lambda model, seed: HalvingGridSearchCV(*MODELS[model], random_state=seed, return_train_score=False),
    "halving up to all rows": lambda model, seed: HalvingGridSearchCV(
        *MODELS[model], min_resources=ROWS // 3, aggressive_elimination=True, random_state=seed
    ),
    "Bayesian": lambda model, seed: BayesSearchCV(MODELS[model][0], RANGES[model], n_iter=40, random_state=seed),
}


def forced(table):
    """A report on the finalists, as if they had been fixed before any was scored."""
    rows = table.finalists
    return Report(ScoreTable([table.params[row] for row in rows], table.scores[rows], table.metric, table.folds))


def draw(make_search, table, model, seed):
    """Whether the scores steered the search, then the truth, the best and corrected scores, and the interval."""
    X, y = load(table)
    sample, rest = np.split(np.random.default_rng(seed).permutation(len(y)), [ROWS])
    search = make_search(model, seed).fit(X[sample], y[sample])
    scores = search.report().scores
    report, truth = forced(scores), search.score(X[rest[:TRUTH_ROWS]], y[rest[:TRUTH_ROWS]])
    is_steered = scores.method != "grid" or bool(scores.widened or scores.dropped)
    return is_steered, truth, report.best_score, report.corrected_score, *(report.interval or (np.nan, np.nan))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--data", required=True, help="the folder with the public tables")
    parser.add_argument("--draws", type=int, default=10, help="for each table and model")
    args = parser.parse_args()
    os.environ["FOLDWISE_DATA"] = args.data
    warnings.simplefilter("ignore")

    print("| search | metric | draws | bias before | bias after | optimism removed | coverage | width |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    cases = list(enumerate(product(TABLES, RANGES, range(args.draws))))
    for name, make_search in SEARCHES.items():
        if args.names and not any(part in name for part in args.names):
            continue
        results = np.array([draw(make_search, table, model, seed) for seed, (table, model, _) in cases])
        steered = results[results[:, 0] == results[:, 0].max()]  # a race that drops nothing is a grid search
        print(summarise(name, "accuracy", 100 * steered[:, 1:]), flush=True)


if __name__ == "__main__":
    main()
