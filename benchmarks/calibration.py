"""Measure how much optimism the corrected score removes, and how often its interval covers.

    python calibration.py --data DIR [--draws 150] [NAME_PART ...]

Each draw searches a small sample of a table. The truth is the refitted winner's score on rows outside
the sample: other groups' rows where there are groups, and the following rows of a time series.
"""

import argparse
import os
import warnings
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, RepeatedStratifiedKFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tables import encoded, table

from foldwise import GridSearchCV, Report

TRUTH_ROWS = 3000
SAMPLED_GROUPS = 15

TREES = {"max_depth": [1, 2, 3, 5, 8, None], "min_samples_leaf": [1, 3, 8], "max_features": [0.5, None]}
MODELS = {
    "tree": (DecisionTreeClassifier(random_state=0), TREES),
    "regression tree": (DecisionTreeRegressor(random_state=0), TREES),
    "SVM": (
        make_pipeline(StandardScaler(), SVC()),
        {"svc__C": np.logspace(-1, 3, 5), "svc__gamma": np.logspace(-3, 0, 4)},
    ),
    "k-NN": (
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        {
            "kneighborsclassifier__n_neighbors": [1, 3, 5, 9, 15, 25],
            "kneighborsclassifier__weights": ["uniform", "distance"],
        },
    ),
}
TARGETS = {
    "abalone": ("rings",),
    "adult": ("income",),
    "beijing_pm25_timeseries": ("pm2.5", ["No"]),
    "california_housing": ("median_house_value",),
    "credit_g": ("class",),
    "diamonds": ("cut",),
    "mammography": ("class",),
    "parkinsons_grouped": ("total_UPDRS", ["subject", "motor_UPDRS"]),
    "phoneme": ("class",),
    "spambase": ("spam",),
    "telco_churn": ("Churn", ["customerID"]),
    "wine_quality": ("quality",),
}


@cache
def load(name):
    X, y = encoded(name, *TARGETS[name])
    return X.to_numpy(dtype=float), y.to_numpy()


@cache
def subjects():
    return table("parkinsons_grouped", "subject")[1].to_numpy()


def any_rows(generator, n_rows, size):
    order = generator.permutation(n_rows)
    return order[:size], order[size:], {}


def some_groups(generator, n_rows, size):
    inside = np.isin(subjects(), generator.choice(np.unique(subjects()), SAMPLED_GROUPS, replace=False))
    sample = generator.choice(np.flatnonzero(inside), size, replace=False)
    return sample, generator.permutation(np.flatnonzero(~inside)), {"groups": subjects()[sample]}


def a_stretch(generator, n_rows, size):
    start = generator.integers(n_rows - 2 * size)
    return np.arange(start, start + size), np.arange(start + size, start + 2 * size), {}


@dataclass(frozen=True)
class Case:
    table: str
    model: str
    scoring: str
    note: str = ""
    rows: int = 150
    cv: object = 5
    sample: object = any_rows

    def __str__(self):
        return f"{self.table.split('_')[0]}, {self.model}" + (f" ({self.note})" if self.note else "")


MAE = "neg_mean_absolute_error"
REPEATED = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
CASES = [
    Case("phoneme", "tree", "accuracy"),
    Case("spambase", "tree", "accuracy"),
    Case("adult", "tree", "accuracy"),
    Case("credit_g", "SVM", "accuracy"),
    Case("phoneme", "k-NN", "accuracy"),
    Case("phoneme", "tree", "accuracy", "3 folds", cv=3),
    Case("phoneme", "tree", "accuracy", "5 folds, twice", cv=REPEATED),
    Case("wine_quality", "tree", "accuracy", "7 classes"),
    Case("diamonds", "tree", "accuracy", "5 classes"),
    Case("telco_churn", "tree", "roc_auc"),
    Case("adult", "tree", "roc_auc"),
    Case("phoneme", "SVM", "roc_auc"),
    Case("mammography", "tree", "roc_auc", "2% positive, 600 rows", rows=600),
    Case("california_housing", "regression tree", MAE),
    Case("abalone", "regression tree", "neg_root_mean_squared_error"),
    Case("parkinsons_grouped", "regression tree", MAE, "15 groups", cv=GroupKFold(), sample=some_groups),
    Case("beijing_pm25_timeseries", "regression tree", MAE, "in time", 300, TimeSeriesSplit(), a_stretch),
    Case("phoneme", "tree", "f1"),
    Case("phoneme", "tree", "accuracy", "10 folds", cv=10),
    Case("credit_g", "SVM", "balanced_accuracy"),
    Case("telco_churn", "tree", "neg_brier_score"),
    Case("abalone", "regression tree", "r2", "declined; forced here", cv=KFold()),
]


def draw(case, seed):
    """The truth, the best score, the corrected score and the interval's ends, for one sample."""
    X, y = load(case.table)
    sample, rest, metadata = case.sample(np.random.default_rng(seed), len(y), case.rows)
    search = GridSearchCV(*MODELS[case.model], scoring=case.scoring, cv=case.cv, progress=False)
    report = search.fit(X[sample], y[sample], **metadata).report()
    if case.scoring == "r2":  # hide the folds' size, to show why the report declines
        report = Report(replace(report.scores, folds=replace(report.scores.folds, test_rows=np.inf)))
    truth = search.score(X[rest[:TRUTH_ROWS]], y[rest[:TRUTH_ROWS]])
    return truth, report.best_score, report.corrected_score, *(report.interval or (np.nan, np.nan))


def measure(case, seeds):
    """A row for each draw. One whose sample leaves a fold without a class has no score, and is skipped."""
    rows = []
    for seed in seeds:
        try:
            rows.append(draw(case, seed))
        except ValueError as error:
            if "No candidate has a score" not in str(error):
                raise
    results = np.array(rows)
    return 100 * results / (abs(results[:, 0].mean()) if case.scoring.startswith("neg_") else 1)


def summarise(name, scoring, results):
    truth, best, corrected, low, high = results.T
    before, after = np.mean(best - truth), np.mean(corrected - truth)
    noise = np.std(corrected - truth, ddof=1) / np.sqrt(len(truth))
    removed = f"{1 - abs(after) / before:.0%}" if before > 2 * noise else "no clear optimism"
    given = ~np.isnan(low)
    covered = (low <= truth) & (truth <= high)
    interval = f"{covered[given].mean():.0%} | {np.nanmean(high - low):.0f}" if given.any() else "withheld | "
    return (
        f"| {name} | {scoring} | {len(truth)} | {before:+.1f} | {after:+.1f} ± {noise:.1f} | {removed} | {interval} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--data", required=True, help="the folder with the public tables")
    parser.add_argument("--draws", type=int, default=150)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    os.environ["FOLDWISE_DATA"] = args.data
    warnings.simplefilter("ignore")

    print("| case | metric | draws | bias before | bias after | optimism removed | coverage | width |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    pooled = {"accuracy": [], "roc_auc": []}
    for case in CASES:
        if not args.names or any(part in f"{case} {case.scoring}" for part in args.names):
            results = measure(case, range(args.first_seed, args.first_seed + args.draws))
            pooled.get(case.scoring, []).append(results)
            print(summarise(case, case.scoring.removeprefix("neg_"), results), flush=True)
    for scoring, parts in pooled.items():
        if parts:
            print(summarise("**all cases pooled**", scoring, np.vstack(parts)))


if __name__ == "__main__":
    main()
