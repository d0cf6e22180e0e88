"""Measure halving against scikit-learn's, racing against the full search, and Bayesian search against Optuna's.

    python benchmarks/adaptive.py --data DIR [--cache DIR] [halving] [race] [bayes]

Times are CPU seconds on one core, without imports and compilation. Each search has a sample of a
table; other rows are held out. `--cache` keeps the rivals' results between runs. The Bayesian part
needs `pip install optuna-integration`.
"""

import argparse
import os
import warnings
from dataclasses import dataclass
from functools import cache
from time import process_time

import numpy as np
from joblib import Memory
from scipy import stats
from sklearn import model_selection
from sklearn.ensemble import RandomForestClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tables import encoded
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import foldwise

ROWS, HELD_OUT_ROWS, TRIALS = 400, 3000, 50
TABLES = {
    "adult": ("income",),
    "credit_g": ("class",),
    "phoneme": ("class",),
    "spambase": ("spam",),
    "telco_churn": ("Churn", ["customerID"]),
    "wine_quality": ("quality",),
}


def scaled(model):
    return Pipeline([("scale", StandardScaler()), ("model", model)])


FAMILIES = {
    "SVM": (scaled(SVC()), {"model__C": stats.loguniform(1e-2, 1e3), "model__gamma": stats.loguniform(1e-4, 1)}),
    "k-NN": (
        scaled(KNeighborsClassifier()),
        {"model__n_neighbors": stats.randint(1, 31), "model__weights": ["uniform", "distance"], "model__p": [1, 2]},
    ),
    "XGBoost": (
        XGBClassifier(n_jobs=1),
        {
            "n_estimators": stats.randint(5, 61),
            "learning_rate": stats.loguniform(0.02, 1),
            "max_depth": stats.randint(1, 7),
            "min_child_weight": stats.loguniform(0.5, 20),
        },
    ),
    "forest": (
        RandomForestClassifier(15, random_state=0),
        {"max_features": stats.uniform(0.05, 0.95), "min_samples_leaf": stats.randint(1, 30)},
    ),
}


@cache
def load(table):
    X, y = encoded(table, *TABLES[table])
    return X.to_numpy(dtype=float), (y >= 6 if table == "wine_quality" else y).to_numpy(dtype=int)


@dataclass(frozen=True)
class Case:
    table: str
    family: str
    rows: int = ROWS

    def data(self, seed):
        """The search's rows, and the held-out ones."""
        X, y = load(self.table)
        order = np.random.default_rng(seed).permutation(len(y))
        return [(X[rows], y[rows]) for rows in (order[: self.rows], order[self.rows :][:HELD_OUT_ROWS])]

    def run(self, search_class, seed, **options):
        search = search_class(*FAMILIES[self.family], random_state=seed, **options)
        return timed(search, self.data(seed))


def timed(search, data):
    """The fitted search, its CPU seconds, and its held-out accuracy in points."""
    own, held_out = data
    start = process_time()
    search.fit(*own)
    return search, process_time() - start, 100 * search.score(*held_out)


def halve(library, case, seed):
    search, seconds, _ = case.run(library.HalvingRandomSearchCV, seed, n_candidates=18, min_resources="exhaust", cv=3)
    results = search.cv_results_
    return seconds, (results["params"], results["mean_test_score"].tolist(), int(search.best_index_))


def scikit_learns_halving(case, seed):
    return halve(model_selection, case, seed)


def halving(case, seeds, memory):
    their_seconds, theirs = zip(*(memory.cache(scikit_learns_halving)(case, seed) for seed in seeds), strict=True)
    our_seconds, ours = zip(*(halve(foldwise, case, seed) for seed in seeds), strict=True)
    return {"speed-up": sum(their_seconds) / sum(our_seconds), "share with the same results": float(ours == theirs)}


def race(case, seeds, memory):
    runs = [
        [case.run(foldwise.RandomizedSearchCV, seed, n_iter=30, cv=10, race=races) for seed in seeds]
        for races in (False, True)
    ]
    (full_seconds, full_score), (seconds, score) = (np.mean([run[1:] for run in side], axis=0) for side in runs)
    same = np.mean([full[0].best_index_ == raced[0].best_index_ for full, raced in zip(*runs, strict=True)])
    return {"speed-up": full_seconds / seconds, "held-out gain": score - full_score, "share with the same winner": same}


def optunas_search(case, seed):
    import optuna
    from optuna_integration import OptunaSearchCV

    def translate(values):
        if isinstance(values, list):
            return optuna.distributions.CategoricalDistribution(values)
        if values.dist.name == "randint":
            return optuna.distributions.IntDistribution(*map(int, values.support()))
        return optuna.distributions.FloatDistribution(*values.support(), log=values.dist.name == "loguniform")

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    estimator, space = FAMILIES[case.family]
    space = {name: translate(values) for name, values in space.items()}
    search = OptunaSearchCV(estimator, space, n_trials=TRIALS, cv=3, random_state=seed)
    search, seconds, held_out = timed(search, case.data(0))
    return search.best_score_, seconds, held_out


class WatchedBayes(foldwise.BayesSearchCV):
    """Notes, after each batch of proposals, how many candidates there are and the CPU seconds so far."""

    def fit(self, X, y):
        self.start, self.marks = process_time(), []
        return super().fit(X, y)

    def _evaluate(self, *arguments):
        rows = super()._evaluate(*arguments)
        self.marks.append((rows.stop, process_time() - self.start))
        return rows

    def seconds_to(self, target):
        means = self.cv_results_["mean_test_score"]
        reached = (seconds for n_rows, seconds in self.marks if means[:n_rows].max() >= target - 1e-12)
        return next(reached, np.inf) + self.refit_time_


def bayes(case, seeds, memory):
    """The seeds vary the sampler only, so that the median best score is that of one set of folds."""
    best, seconds, held_out = np.array([memory.cache(optunas_search)(case, seed) for seed in seeds]).T
    searches = (WatchedBayes(*FAMILIES[case.family], n_iter=TRIALS, cv=3, random_state=seed) for seed in seeds)
    searches, our_seconds, our_held_out = zip(*(timed(search, case.data(0)) for search in searches), strict=True)
    share = np.median([search.seconds_to(np.median(best)) for search in searches]) / np.median(seconds)
    return {
        "share of Optuna's time to reach its score": share,
        "share of cases within a third": float(share <= 1 / 3),
        "speed-up": seconds.sum() / sum(our_seconds),
        "held-out gain": np.mean(our_held_out) - held_out.mean(),
    }


PARTS = {
    "halving": (halving, ("SVM", "k-NN", "forest"), 900),
    "race": (race, ("SVM", "XGBoost", "forest"), ROWS),
    "bayes": (bayes, ("SVM", "k-NN", "XGBoost"), ROWS),
}
AVERAGES = {"speed-up": stats.gmean, "share of Optuna's time to reach its score": np.median}


def show(name, rows):
    figures = {key: AVERAGES.get(key, np.mean)([row[key] for row in rows]) for key in rows[0]}
    print(f"{name:28}", "; ".join(f"{key} {value:.2f}" for key, value in figures.items()), flush=True)


def measure(part, seeds, memory):
    compare, families, n_rows = PARTS[part]
    everything = []
    for family in families:
        compare(Case("phoneme", family, n_rows), [max(seeds) + 1], memory)  # imports, self-checks and kernels
        for table in TABLES:
            everything.append(compare(Case(table, family, n_rows), seeds, memory))
            show(f"  {table}", everything[-1:])
        show(f"{part}, {family}", everything[-len(TABLES) :])
    show(f"{part}, all", everything)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--data", required=True, help="the folder with the public tables")
    parser.add_argument("--cache", help="a folder for the rivals' results")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    os.environ["FOLDWISE_DATA"] = args.data
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in args.parts or PARTS:
            measure(part, range(args.seeds), Memory(args.cache, verbose=0))


if __name__ == "__main__":
    main()
