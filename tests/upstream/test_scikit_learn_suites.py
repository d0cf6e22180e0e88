"""scikit-learn's own tests, as installed, run against our classes. docs/migrating.md lists the differences."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import check_estimator

import foldwise

NO_WINNER = "No candidate has a score on every fold"


def run_suite(module, folder, *options):
    """The names of the tests that passed, and the message of each that failed."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "swap_in", "--junitxml=out.xml", "--pyargs", module]
    environment = os.environ | {
        "PYTHONPATH": f"{Path(__file__).parent}{os.pathsep}{Path(foldwise.__file__).parents[1]}"
    }
    subprocess.run([*command, *options], cwd=folder, env=environment, capture_output=True, check=False)
    cases = list(ElementTree.parse(folder / "out.xml").iter("testcase"))
    failed = {case.get("name"): part.get("message") for case in cases for part in case if part.tag != "skipped"}
    return [case.get("name") for case in cases if not len(case)], failed


def test_search_suite(tmp_path):
    passed, failed = run_suite("sklearn.model_selection.tests.test_search", tmp_path)
    differences = {
        # It passes a metric as the scorer, which we refuse before the warning that it expects.
        "test_unsupported_sample_weight_scorer": "DID NOT WARN",
        "test_search_cv_results_none_param": NO_WINNER,
        # It expects every fitted attribute of GridSearchCV on a bare subclass of scikit-learn's base class.
        "test_custom_run_search": "has no attribute 'failures_'",
    }
    assert failed.keys() == differences.keys() & {*passed, *failed}, failed  # each release has its own tests
    assert all(differences[name] in message for name, message in failed.items())
    assert len(passed) >= 100


def test_halving_and_validation_suites(tmp_path):
    not_ours = "cross_val_predict or learning_curve or permutation or fit_and_score"
    slow = "many_jobs or coo_array or csr_"  # these pass too, and take longer than all the others
    validation = "sklearn.model_selection.tests.test_validation", "-k", f"not ({not_ours} or {slow})"
    passed, failed = run_suite("sklearn.model_selection.tests.test_successive_halving", tmp_path, *validation)
    assert sum("cross_val" in name or "validation_curve" in name for name in passed) >= 40
    # It takes every second call of `set_params` and `fit` for a new candidate, and ours go fold by fold.
    differences = {f"test_base_estimator_inputs[Halving{kind}SearchCV]" for kind in ("Grid", "Random")}
    assert failed.keys() == differences, failed
    assert len(passed) >= 96


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "search",
    [
        foldwise.GridSearchCV(Ridge(), {"alpha": [0.1, 1.0]}, cv=2, error_score="raise"),
        foldwise.GridSearchCV(LogisticRegression(), {"C": [0.1, 1.0]}, cv=2, error_score="raise"),
        foldwise.RandomizedSearchCV(
            Ridge(), {"alpha": [0.1, 1.0]}, n_iter=2, cv=2, random_state=0, error_score="raise"
        ),
    ],
    ids=lambda search: f"{type(search).__name__}-{type(search.estimator).__name__}",
)
def test_estimator_checks(search):
    def failures(estimator):
        results = check_estimator(estimator, on_fail=None, on_skip=None)
        assert len(results) > 40
        return {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}

    original = type(search).__mro__[2]
    assert original.__module__.startswith("sklearn")
    shared = {name: getattr(search, name) for name in original._get_param_names()}
    ours = failures(search)
    assert not ours or ours.keys() <= failures(original(**shared)).keys(), ours
