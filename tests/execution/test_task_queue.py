"""How a batch is cut into tasks, on a simulated clock with any number of workers."""

import heapq
from collections import Counter

import numpy as np
import pytest
from execution.subjects import Actor, Prelude, X, y
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import AdaBoostRegressor
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from foldwise import GridSearchCV
from foldwise.execution import Task, task_queue
from foldwise.execution.task_queue import TaskQueue
from foldwise.planning import make_plan
from foldwise.search.config import SearchConfig

PIPELINE = Pipeline([("prelude", Prelude()), ("actor", Actor())])


def plan_of(estimator, space):
    job = SearchConfig.of(GridSearchCV(estimator, space, cv=2), X, y, {}).job
    return make_plan(job, list(ParameterGrid(space)))


def simulate(plan, n_workers, shared=0.0, each=1.0, tasks=None, time_budget=np.inf):
    """The tasks in the order of their start, and the time at which the last one ends."""
    tasks = tasks or [Task(fold, range(len(plan.candidates))) for fold in range(5)]
    clock, taken = [0.0], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(task_queue, "monotonic", lambda: clock[0])
        queue = TaskQueue(plan, tasks, n_workers, 0.2, time_budget)
        free = [(0.0, worker, 0.0, ()) for worker in range(n_workers)]
        while free:
            clock[0], worker, seconds, done = heapq.heappop(free)
            queue.learn(worker, seconds, dict.fromkeys(done, shared + each))
            if task := queue.take(worker):
                taken.append(task)
                start, seconds = clock[0], shared + each * len(task.candidates)
                clock[0] += shared
                queue.note_last_step(worker)
                heapq.heappush(free, (start + seconds, worker, seconds, task.candidates))
    return taken, clock[0]


def cells(tasks):
    return Counter((task.fold, index) for task in tasks for index in task.candidates)


ONE_BLOCK = plan_of(PIPELINE, {"actor__value": range(256)})


def test_five_folds_keep_64_workers_busy():
    _, seconds = simulate(ONE_BLOCK, 64, shared=1.0)
    assert seconds < 1.25 * 5 * 256 / 64


def test_one_worker_never_cuts_costly_shared_work():
    assert len(simulate(ONE_BLOCK, 1, shared=5.0)[0]) == 5


@pytest.mark.parametrize("n_workers", [1, 2])
def test_slow_candidates_behind_a_quick_step_complete_as_the_search_goes(n_workers):
    tasks, seconds = simulate(ONE_BLOCK, n_workers, shared=0.05)
    first_half = list(cells(tasks))[: 5 * 256 // 2]
    assert Counter(index for _, index in first_half)[0] == 5
    assert seconds < 1.01 * 5 * 256 / n_workers


def test_a_search_times_its_leading_steps(monkeypatch):
    monkeypatch.setattr(task_queue, "_LONG_TASK_SECONDS", 0)
    monkeypatch.setattr(task_queue, "_LEADING_STEPS_SHARE", 1e9)
    monkeypatch.setattr(TaskQueue, "_stay", lambda *_: 0)
    search = GridSearchCV(PIPELINE, {"actor__value": range(3)}, cv=2).fit(X, y)
    assert search.record_["work"]["ordinary"] == {"Prelude": 1 + 3, "Actor": 2 * 3}


def test_two_workers_cut_only_the_odd_fold_out():
    tasks, seconds = simulate(ONE_BLOCK, 2, shared=5.0)
    assert [len(task.candidates) for task in tasks] == [256, 256, 256, 256, 128, 128]
    assert seconds < 5 * 261 / 1.95


def test_work_that_is_nearly_all_shared_is_not_cut():
    assert len(simulate(ONE_BLOCK, 2, shared=10.0, each=1e-4)[0]) == 5


def test_slow_candidates_complete_one_after_another():
    tasks, _ = simulate(plan_of(Actor(), {"value": range(4)}), 1)
    assert [index for task in tasks for index in task.candidates] == sorted(list(range(4)) * 5)


def test_a_worker_stays_on_its_fold_while_fits_are_quick():
    folds = [task.fold for task in simulate(plan_of(Actor(), {"value": range(100)}), 1, each=1e-4)[0]]
    assert folds == sorted(folds)
    assert len(folds) < 15


def test_the_longest_go_first_unless_time_is_short():
    plan = plan_of(AdaBoostRegressor(), [{"n_estimators": [n], "learning_rate": [1 / n]} for n in (20, 900, 3)])
    assert simulate(plan, 2)[0][0].candidates == [1]
    assert simulate(plan, 2, time_budget=10)[0][0].candidates == [2]


TWO_LEVELS = plan_of(PIPELINE, {"prelude__deed": ["a", "b", "c"], "actor__value": range(7)})


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    wanted=st.lists(st.sets(st.integers(0, 20)), min_size=1, max_size=4),
    n_workers=st.integers(1, 40),
    each=st.sampled_from([0.0, 1e-3, 1.0]),
    time_budget=st.sampled_from([np.inf, 0.1, 100]),
)
def test_all_that_is_asked_for_is_handed_out_exactly_once(wanted, n_workers, each, time_budget):
    tasks = [Task(fold, sorted(candidates)) for fold, candidates in enumerate(wanted)]
    assert cells(simulate(TWO_LEVELS, n_workers, 0.0, each, tasks, time_budget)[0]) == cells(tasks)
    with np.errstate(all="raise"):
        assert cells(TaskQueue(TWO_LEVELS, tasks, n_workers, 0.2).take_all(4 * n_workers)) == cells(tasks)
