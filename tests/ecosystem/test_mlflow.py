"""`mlflow.sklearn.autolog()` treats our searches as it treats scikit-learn's."""

import json
import os
import subprocess
import sys
from functools import wraps
from pathlib import Path

import pytest
from sklearn.metrics import accuracy_score

from foldwise.compat.mlflow import unpatched


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    settings = {
        "MLFLOW_TRACKING_URI": (folder / "runs").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    command = [sys.executable, Path(__file__).with_name("autologged_searches.py")]
    done = subprocess.run(command, cwd=folder, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def parents(runs):
    return [run for run in runs if not run["is_child"]]


def children(runs):
    return sorted((run for run in runs if run["is_child"]), key=lambda run: run["params"]["alpha"])


def test_a_search_is_one_run_with_its_winner_and_table(seen):
    (ours,), (theirs,) = parents(seen["ours"]), parents(seen["theirs"])
    assert ours["params"].items() >= theirs["params"].items()
    assert (ours["metrics"], ours["files"]) == (theirs["metrics"], theirs["files"])
    assert "best_alpha" in ours["params"] and "best_cv_score" in ours["metrics"] and "cv_results.csv" in ours["files"]


def test_candidates_are_child_runs(seen):
    assert len(children(seen["ours"])) == 3
    assert children(seen["ours"]) == children(seen["theirs"])


def test_patched_methods_and_metrics_cost_no_sharing(seen):
    assert [seen["work"][kind] for kind in ("ordinary", "shared", "declined")] == [{}, {"Ridge": 15}, {}]
    assert seen["is quick"] == [True, True]


def test_auxiliary_fits_are_not_runs(seen):
    assert seen["auxiliary"] == []


def test_options_set_after_the_import_apply(seen):
    assert len(parents(seen["enabled again"])) == len(children(seen["enabled again"])) == 1
    assert seen["disabled"] == []


def test_autologging_that_begins_under_the_patch_logs_a_search_once(seen):
    assert len(parents(seen["enabled under the patch"])) == len(children(seen["enabled under the patch"])) == 1


def test_a_store_filled_with_autologging_serves_without(seen):
    assert not any(seen["resumed work"].values())


def test_a_users_own_wrapper_is_not_looked_through():
    error_rate = wraps(accuracy_score)(lambda *pair: 1 - accuracy_score(*pair))
    assert unpatched(error_rate) is error_rate
