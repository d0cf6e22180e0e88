"""How searches scale with cores. Run it on a quiet machine with at least two.

    python benchmarks/scaling.py [cores] [cold] [memory] [estimate] [--small]

cores     two cores against one, before the refit, with cold and with warm workers
cold      the iris search in a new process, with n_jobs=-1 and serially
memory    peak memory on a 500 MB table, workers included, against scikit-learn's
estimate  one large search on 8, 64 and 512 workers: the real schedule, replayed with measured task times
"""

import argparse
import heapq
import os
import subprocess
import sys
import time
import warnings
from contextlib import suppress
from importlib import import_module
from statistics import median
from unittest import mock

import numpy as np
import psutil
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, ParameterGrid
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from foldwise import GridSearchCV
from foldwise.execution import Batch, Split, Task, task_queue
from foldwise.execution.runner import Runner
from foldwise.execution.task import Collector
from foldwise.execution.workers import pool
from foldwise.planning import make_plan
from foldwise.search.config import SearchConfig

FOREST = RandomForestClassifier(random_state=0)
SEARCHES = {
    "forest": (FOREST, {"n_estimators": [50, 150], "max_depth": [6, None], "max_features": [2, 4, 8]}, 3000),
    "svm": (make_pipeline(StandardScaler(), SVC()), {"svc__C": [0.3, 3, 30], "svc__gamma": [0.01, 0.03, 0.1]}, 6000),
    "perceptron": (MLPClassifier(max_iter=40, random_state=0), {"alpha": np.logspace(-5, 0, 6)}, 5000),
    "k-means": (KMeans(n_init=4, random_state=0), {"n_clusters": range(4, 24, 2)}, 5000),
}
LARGE_SPACE = {
    "n_estimators": [25, 50, 100],
    "max_depth": [4, 8, 16, None],
    "max_features": [2, 3, 4, 6, 8],
    "min_samples_leaf": [1, 2, 4, 8],
    "criterion": ["gini", "entropy"],
}
SECONDS_TO_HAND_OUT = 0.001  # assumed: the caller's time for one task


def table(n_rows):
    return make_classification(n_rows, 20, n_informative=10, flip_y=0.1, random_state=0)


def seconds_to_search(estimator, space, data, n_jobs):
    start = time.perf_counter()
    GridSearchCV(estimator, space, n_jobs=n_jobs, refit=False, progress=False).fit(*data)
    return time.perf_counter() - start


def cores(scale):
    print(f"{'search':12}{'one core':>10}{'two, cold':>18}{'two, warm':>18}")
    for name, (estimator, space, n_rows) in SEARCHES.items():
        data = table(int(n_rows * scale))
        with threadpool_limits(1):
            seconds_to_search(estimator, space, table(len(data[0]) // 4), 1)  # imports, self-checks and kernels
            one = seconds_to_search(estimator, space, data, 1)
        pool.end_all()
        cold, warm = (seconds_to_search(estimator, space, data, 2) for _ in range(2))
        print(f"{name:12}{one:8.2f} s{cold:9.2f} s {one / cold:5.2f}x{warm:9.2f} s {one / warm:5.2f}x", flush=True)
    pool.end_all()


def cold(scale):
    times = {"1": [], "-1": []}
    for _ in range(max(round(5 * scale), 1)):
        for n_jobs, seconds in times.items():
            seconds.append(float(subprocess.check_output(as_child("iris", n_jobs))))
    print("iris in a new process:", ", ".join(f"n_jobs={n} {1000 * median(t):.0f} ms" for n, t in times.items()))


def iris(n_jobs):
    print(seconds_to_search(SVC(), {"C": [0.1, 1, 10]}, load_iris(return_X_y=True), int(n_jobs)))


def memory(scale):
    for n_jobs in (1, 2):
        theirs, ours = (
            peak_bytes(as_child("big_table", library, n_jobs, scale))
            for library in ("sklearn.model_selection", "foldwise")
        )
        print(f"peak, n_jobs={n_jobs}: scikit-learn {theirs / 1e6:.0f} MB, {ours / 1e6:.0f} MB, {ours / theirs:.2f}x")


def big_table(library, n_jobs, scale):
    X = np.random.default_rng(0).random((int(625_000 * float(scale)), 100))
    pipeline = make_pipeline(StandardScaler(), Ridge())
    search = import_module(library).GridSearchCV(pipeline, {"ridge__alpha": [1, 10]}, cv=3, n_jobs=int(n_jobs))
    search.fit(X, X[:, 0] + X[:, 1] ** 2)


def peak_bytes(command):
    """Of a process and its descendants. Shared pages count once where the system can tell."""
    process, peak = psutil.Popen(command), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [member.memory_full_info() for member in (process, *process.children(recursive=True))]
            peak = max(peak, sum(getattr(member, "pss", member.rss) for member in family))
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak


def estimate(scale):
    X, y = table(int(1500 * scale))
    job = SearchConfig.of(GridSearchCV(FOREST, LARGE_SPACE), X, y, {}).job
    plan = make_plan(job, list(ParameterGrid(LARGE_SPACE)))
    batch, runner = Batch(plan, [Split(*rows) for rows in KFold().split(X)], seed=0), Runner(job, 2**30)
    fits = plan.submodel_groups()

    def fold_in_tasks_of(length):
        for first in range(0, len(fits), length):
            task = Task(0, [index for fit in fits[first : first + length] for index in fit])
            start = time.process_time()
            runner.run(batch, task, Collector())
            yield time.process_time() - start

    next(fold_in_tasks_of(len(fits)))  # imports, self-checks and kernels
    times = {length: list(fold_in_tasks_of(length)) for length in (1, 4, 16, len(fits))}
    one_core = 5 * sum(times[len(fits)])
    print(f"{len(plan.candidates)} candidates on 5 folds, {5 * len(fits)} smallest tasks, one core {one_core:.1f} s")
    print(f"the smallest tasks take {median(times[1]):.3f} s at the median and {max(times[1]):.3f} s at most")
    print(f"cut into them, the search is {5 * sum(times[1]) / one_core:.1f} times the work, as less is shared")
    for n_workers in (8, 64, 512):
        gains = [slower * one_core / replay(plan, times, n_workers, slower) for slower in (1, 100)]
        print(f"{n_workers:4} warm workers: about {gains[0]:.0f}x, and {gains[1]:.0f}x with fits 100 times as long")


def replay(plan, times, n_workers, slower):
    """When the last worker ends. A task costs what its fits cost apart, less what tasks of its length share."""
    fits = plan.submodel_groups()
    alone = {index: slower * seconds for fit, seconds in zip(fits, times[1], strict=True) for index in fit}
    firsts = {fit[0] for fit in fits}
    discounts = [sum(seconds) / sum(times[1]) for seconds in times.values()]

    def cost(task):
        apart = [alone[index] for index in task.candidates if index in firsts]
        return sum(apart) * np.interp(np.log(len(apart)), np.log(list(times)), discounts)

    now = caller_free = 0.0
    with mock.patch.object(task_queue, "monotonic", lambda: now):
        tasks = [Task(fold, range(len(alone))) for fold in range(5)]
        queue = task_queue.TaskQueue(plan, tasks, n_workers, seconds_on_fold=2.0)
        workers = [(0.0, worker, 0.0) for worker in range(n_workers)]
        while workers:
            now, worker, seconds = heapq.heappop(workers)
            queue.learn(worker, seconds, alone)
            if task := queue.take(worker):
                caller_free = max(caller_free, now) + SECONDS_TO_HAND_OUT
                heapq.heappush(workers, (caller_free + cost(task), worker, cost(task)))
    return now


def as_child(*arguments):
    return [sys.executable, __file__, "--child", *map(str, arguments)]


def main():
    parts = {part.__name__: part for part in (cores, cold, memory, estimate)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="default: all")
    parser.add_argument("--small", action="store_true", help="a tenth of the size, to see that it runs")
    parser.add_argument("--child", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown parts {sorted(unknown)}; choose from {list(parts)}")
    warnings.simplefilter("ignore")
    if arguments.child:
        {"iris": iris, "big_table": big_table}[arguments.child[0]](*arguments.child[1:])
        return
    print(f"{os.cpu_count()} cores")
    for name in arguments.parts or parts:
        parts[name](0.1 if arguments.small else 1.0)


if __name__ == "__main__":
    main()
