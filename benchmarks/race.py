"""Time searches beside scikit-learn's, and check that both give the same answer.

    python benchmarks/race.py [NAME_PART ...] [--data FOLDER] [--suite common] [--jobs 1]

Each time is that of `fit`, refit included, in CPU time with one job and wall time with more,
the best of `--repeats` runs in turn.
Imports, workers and compilation are warmed up first on a sample of the rows. `--jobs 1` holds
both sides to one core. Without `--data`, only the searches on scikit-learn's bundled data run.
Exits 1 if an answer differs.
"""

import argparse
import importlib
import inspect
import os
import sys
import time
import warnings
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from rivals import RIVALS, scikit_learn
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import _safe_indexing
from tables import MissingTable
from threadpoolctl import threadpool_limits

SUITES = {"common": "searches", "wild": "wild", "large": "large"}
UNSEEDED_SPREAD = 0.03


def run(rival, search, jobs):
    with rival(search) as (library, estimator):
        options = {"cv": 5, **search.options, "n_jobs": jobs}
        if search.n_iter:
            model = library.RandomizedSearchCV(estimator, search.space, n_iter=search.n_iter, random_state=0, **options)
        else:
            model = library.GridSearchCV(estimator, search.space, **options)
        groups = {} if search.groups is None else {"groups": search.groups}
        clock = time.process_time if jobs == 1 else time.perf_counter
        start = clock()
        model.fit(*search.data, **groups)
        return clock() - start, model


def small(search):
    if isinstance(search.options.get("cv"), PredefinedSplit):  # its folds are fixed to the rows
        return search
    rows = np.random.default_rng(0).permutation(np.shape(search.data[0])[0])[:3000]
    X, y, groups = (None if part is None else _safe_indexing(part, rows) for part in (*search.data, search.groups))
    return replace(search, data=(X, y), groups=groups)


def difference(ours, theirs, seeded):
    """Say how two fitted searches differ; empty if they agree. Seeded ones must agree in every bit."""
    a, b = ours.cv_results_, theirs.cv_results_
    if repr(list(a["params"])) != repr(list(b["params"])):
        return "other candidates"
    prefix, tolerance = ("split", 0) if seeded else ("mean_test", UNSEEDED_SPREAD)
    for key in (key for key in b if key.startswith(prefix)):
        if not np.allclose(a[key], b[key], rtol=tolerance, atol=tolerance, equal_nan=True):
            return f"{key} off by {np.nanmax(np.abs(np.asarray(a[key]) - b[key])):.2g}"
    return "another winner" if seeded and ours.best_index_ != theirs.best_index_ else ""


def race(search, rivals, jobs, repeats):
    """Each side's best time, and how each rival's answer differs from scikit-learn's."""
    sides = {"scikit-learn": scikit_learn} | {name: RIVALS[name] for name in rivals}
    runs = {name: [] for name in sides}
    errors = {}
    for round_ in range(repeats + 1):
        for name, side in sides.items():
            try:
                if round_:
                    runs[name].append(run(side, search, jobs))
                elif side is not scikit_learn:
                    with patch.dict(os.environ, FOLDWISE_KERNELS="always"):
                        run(side, small(search), jobs)
            except Exception as error:
                errors[name] = f"FAILED {type(error).__name__}: {str(error)[:60]!r}"
    best = {name: min(timed, key=lambda each: each[0]) for name, timed in runs.items() if timed}
    seconds, reference = best.pop("scikit-learn")
    results = {name: {"seconds": None, "difference": error} for name, error in errors.items()}
    for name, (rival_seconds, model) in best.items():
        results[name] = {"seconds": rival_seconds, "difference": difference(model, reference, search.seeded)}
    return {"seconds": seconds, "rivals": results}


def builders(suite, name_parts):
    module = importlib.import_module(SUITES[suite])
    return {
        name: value
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and not name.startswith("_")
        if any(part in name for part in name_parts or [""])
    }


def show(name, result):
    for rival, outcome in result["rivals"].items():
        seconds = outcome["seconds"] or np.nan
        times = f"{result['seconds']:7.2f} s {seconds:7.2f} s {result['seconds'] / seconds:7.2f}x"
        print(f"{name:30} {rival:9} {times}  {outcome['difference'] or 'same'}", flush=True)


def summarise(results, rival):
    outcomes = [(result["seconds"], result["rivals"][rival]) for result in results.values()]
    ratios = [seconds / outcome["seconds"] for seconds, outcome in outcomes if outcome["seconds"]]
    n_wrong = sum(bool(outcome["difference"]) for _, outcome in outcomes)
    mean = np.exp(np.mean(np.log(ratios)))
    print(f"{rival}: geomean {mean:.2f}x, worst {min(ratios):.2f}x, {n_wrong} of {len(outcomes)} differ or fail")
    return n_wrong


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--data", help="the folder of the public tables that README.md lists")
    parser.add_argument("--suite", choices=SUITES, default="common")
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=["foldwise"])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=1)
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    if arguments.data:
        os.environ["FOLDWISE_DATA"] = arguments.data
    if arguments.jobs == 1 and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    warnings.simplefilter("ignore")
    results = {}
    for name, build in builders(arguments.suite, arguments.names).items():
        try:
            search = build()
        except MissingTable as reason:
            print(f"{name:30} skipped: {reason}")
            continue
        with threadpool_limits(1 if arguments.jobs == 1 else None):
            results[name] = race(search, arguments.rivals, arguments.jobs, arguments.repeats)
        show(name, results[name])
    if not results:
        sys.exit("No search ran. Give --data, or other names.")
    n_wrong = {rival: summarise(results, rival) for rival in arguments.rivals}
    return bool(n_wrong.get("foldwise"))


if __name__ == "__main__":
    sys.exit(main())
