"""The commands, from a file to predictions."""

import io
import json
import operator
import pickle
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV

from foldwise.analysis.remedies import Remedy
from foldwise.cli.commands.report import WORDING
from foldwise.cli.data.dataset import load_dataset
from foldwise.cli.models.search_spec import SearchSpec, make_search_spec
from foldwise.cli.options import DataOptions, FileOptions, RunOptions, SearchOptions
from foldwise.cli.runs.folder import RunFolder, read_rows, replacing
from foldwise.cli.runs.model_file import TRUSTED

DOCS = Path(__file__).parents[2] / "docs" / "command-line.md"
TUNE = ("tune", "churn.csv", "--target", "churn", "--cv", "3", "--out", "run")


class Counting(ClassifierMixin, BaseEstimator):
    """Thresholds the first feature. It logs its fits in a file, and presses Ctrl-C at the 14th."""

    def __init__(self, threshold=0.0):
        self.threshold = threshold

    def fit(self, X, y):
        with Path("fits.log").open("a") as log:
            log.write(".")
            if log.tell() == 14:
                raise KeyboardInterrupt
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[(X[:, 0] > self.threshold).astype(int)]


@pytest.fixture
def counting(churn):
    """The options of a search over `Counting`."""
    Path("spec.toml").write_text(f'estimator = "{__name__}.Counting"\nsearch.threshold = [-2, -1, 0, 1, 2]')
    return "--search", "spec.toml", "--scoring", "accuracy"


@pytest.fixture(scope="module")
def finished(foldwise, make_churn, tmp_path_factory):
    home = tmp_path_factory.mktemp("finished")
    make_churn().to_csv(home / "churn.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        return home, foldwise.json(*TUNE, "--model", "linear", "--model", "knn")


@pytest.fixture
def tuned(finished):
    """What a finished run printed, with a copy of its file and its folder."""
    shutil.copytree(finished[0], ".", dirs_exist_ok=True)
    return finished[1]


def table_of(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype=str)


def load_model():
    return skops.io.load("run/model.skops", trusted=skops.io.get_untrusted_types(file="run/model.skops"))


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "foldwise", "tune", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.search(r"The data:\n +--target", done.stdout)
    assert not re.search(r"\| +(numpy|pandas|sklearn|rich.markdown)$", done.stderr, re.MULTILINE)


def test_demo_reproduces_the_tutorial(foldwise):
    printed = foldwise("tune", "--demo", "--test-size", "0", "--out", "run").stdout
    assert all(
        part in printed
        for part in ["\nRows       569", "36 candidates", "181 fits", "svm with C=10.0, gamma=0.01", "0.9789"]
    )
    assert "sealed no rows" in foldwise.error("assess", "run")


def test_json_describes_the_run_without_paths(tuned):
    assert (tuned["rows"], tuned["task"], tuned["identifiers"]) == (120, "classification", ["customerID"])
    assert tuned["columns"] == {"age": "number", "balance": "number", "plan": "category"}
    assert sorted(entry["model"] for entry in tuned["models"]) == ["dummy", "knn", "linear"]
    assert tuned["baseline_score"] == 0.5 < tuned["corrected_score"] <= tuned["best_score"]
    assert "/" not in json.dumps(tuned)


def test_result_is_that_of_scikit_learn_on_the_unsealed_rows(tuned):
    folder = RunFolder(Path("run"))
    ours, rows = (
        SearchSpec.from_json(folder.read_record()["design"]).search(RunOptions()),
        read_rows(folder.development),
    )
    theirs = GridSearchCV(ours.estimator, ours.param_grid, scoring="roc_auc", cv=3).fit(rows.X, rows.y)
    assert len(rows) == 96
    assert tuned["best_score"] == theirs.best_score_
    assert np.array_equal(load_model().predict_proba(rows.X), theirs.predict_proba(rows.X))


def test_folder_holds_the_results_and_a_model_free_of_foldwise(tuned):
    results = pd.read_csv("run/results.csv")
    assert len(results) == tuned["n_candidates"] + 1
    assert (results["model"].iloc[0], results["model"].iloc[-1]) == (tuned["best_model"], "dummy")
    assert "Predicting Churn" in Path("run/report.html").read_text("utf-8")
    assert b"foldwise" not in zipfile.ZipFile("run/model.skops").read("schema.json")


def test_plan_counts_and_writes_nothing(foldwise, churn):
    assert "Estimated time" in foldwise("plan", *TUNE[1:], "--model", "linear").stdout
    plan = foldwise.json("plan", "-", "--target", "Churn", "--model", "linear", stdin=churn.to_csv(index=False))
    assert (plan["rows"], plan["n_candidates"], plan["n_fits"]) == (120, 7, 36)
    assert [path.name for path in Path().iterdir()] == ["churn.csv"]


def test_report_is_rebuilt_from_the_store(foldwise, tuned):
    Path("run/report.html").unlink()
    assert foldwise.json("report", "run") == tuned
    assert Path("run/report.html").exists()


def test_interrupted_run_reports_and_resumes(foldwise, counting):
    trust = ("--trust", f"{__name__}.Counting")
    assert "the same command resumes" in foldwise(*TUNE, *counting, code=130).stderr
    assert foldwise.json("report", "run", *trust)["n_unfinished"] == 2
    assert "has not finished" in foldwise.error("predict", "run", "churn.csv")
    assert foldwise.json(*TUNE, *counting)["best_params"] == {"threshold": 0}
    assert len(Path("fits.log").read_text()) == 14 + 2 + 1
    assert " ".join(trust) in foldwise.error("predict", "run", "churn.csv")
    assert len(table_of(foldwise("predict", "run", "churn.csv", *trust))) == 120


def test_folder_of_other_data_is_never_overwritten(foldwise, tuned):
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert "a different seed" in foldwise.error(*TUNE, "--seed", "1")
    pd.read_csv("churn.csv")[1:].to_csv("churn.csv", index=False)
    assert "a different table" in foldwise.error(*TUNE)
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before
    Path("run/record.json").unlink()
    assert "already holds" in foldwise.error(*TUNE)


def test_assess_counts_looks_even_across_searches(foldwise, tuned):
    sealed, report = read_rows(Path("run/sealed.parquet")), Path("run/report.html").read_bytes()
    first = foldwise.json("assess", "run")
    assert first["score"] == pytest.approx(roc_auc_score(sealed.y, load_model().predict_proba(sealed.X)[:, 1]))
    assert (first["looks"], first["rows"]) == (1, 24)
    assert "worse than an earlier one" in foldwise(*TUNE, "--model", "tree").stderr
    assert "predict run/earlier/1" in foldwise("predict", "run", "churn.csv").stderr
    assert "Warning" not in foldwise("predict", "run/earlier/1", "churn.csv").stderr
    assert Path("run/earlier/1/report.html").read_bytes() == report
    assert read_rows(Path("run/sealed.parquet")).X.equals(sealed.X)
    assert "development data" in foldwise("assess", "run").stdout
    assert foldwise.json("assess", "run")["looks"] == 3


def test_failed_write_leaves_the_old_file():
    Path("file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(Path("file")) as path:
        path.write_text("ha")
        raise KeyboardInterrupt
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_predict_follows_the_rows_whatever_the_columns_look_like(foldwise, tuned, churn):
    expected = list(load_model().predict(churn))
    shuffled = churn.drop(columns="Churn").iloc[:, ::-1].rename(columns=str.upper)
    shuffled.assign(PLAN=churn["plan"].str.title()).to_csv("new.csv", index=False, sep=";", decimal=",")
    foldwise("predict", "run", "new.csv", "--out", "out.csv", "--keep", "customerid", "--probabilities")
    written = pd.read_csv("out.csv")
    assert list(written) == ["CUSTOMERID", "prediction", "probability_No", "probability_Yes"]
    assert list(written["prediction"]) == expected
    headerless = foldwise("predict", "run", "-", stdin=churn.to_csv(index=False, header=False))
    assert list(table_of(headerless)["prediction"]) == expected


def test_predict_takes_unseen_categories_and_empty_rows(foldwise, tuned):
    result = foldwise("predict", "run", "-", stdin="age,balance,plan\n79,,gold\n,,\n18,1.5,básico\n")
    old, _, young = table_of(result)["prediction"]
    assert (old, young) == ("Yes", "No")
    assert "has not seen: 'gold'" in result.stderr
    assert "'age', which is empty in 1 of 3 rows (none in tuning)" in result.stderr
    assert (
        "'balance', which is empty in every"
        in foldwise("predict", "run", "-", stdin="age,balance,plan\n7,,plus").stderr
    )


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("age,plan\n30,plus\n", [], "the model needs: 'balance'"),
        ('age,balance,plan\n30,"7,25",plus\n', [], "Line 2: '7,25' in 'balance' cannot be read as a number"),
        ("age;balance;plan\n30;1,234;plus\n", [], "can be read two ways"),
        ("age,balance,plan\nold,1,plus\n", [], "'old' in 'age'"),
        ("age,balance,plan\n30,1,plus\n", ["--out", "new.csv"], "would overwrite"),
    ],
)
def test_predict_refuses(foldwise, tuned, text, options, message):
    Path("new.csv").write_text(text)
    assert message in foldwise.error("predict", "run", "new.csv", *options)


def test_model_with_a_type_outside_our_list_is_refused(foldwise, tuned):
    skops.io.dump(Counting(), "run/model.skops")
    assert "does not trust" in foldwise.error("predict", "run", "churn.csv")


@pytest.mark.parametrize("function", [operator.getitem, re.sub, pd.DataFrame, np.asarray])
def test_the_functions_of_the_cleaning_steps_are_trusted_nowhere_else(foldwise, tuned, function):
    model = load_model()
    model["prepare"].extra_ = function
    skops.io.dump(model, "run/model.skops")
    assert function.__name__ in foldwise.error("predict", "run", "churn.csv")


def test_model_that_cannot_be_loaded_is_refitted_from_the_record(foldwise, tuned):
    expected = foldwise("predict", "run", "churn.csv", "--probabilities").stdout
    Path("run/model.skops").write_bytes(b"from another version")
    result = foldwise("predict", "run", "churn.csv", "--probabilities")
    assert (result.stdout, "fitted again" in result.stderr) == (expected, True)


@pytest.mark.parametrize("labels", [("007", "-1"), ("=bad()", "good")])
def test_labels_come_back_as_written_but_never_as_formulas(foldwise, churn, labels):
    churn.assign(Churn=np.where(churn["age"] > 60, *labels)).to_csv("churn.csv", index=False)
    tuned = foldwise(*TUNE, "--model", "tree", "--scoring", "f1")
    assert f"The positive class is {labels[0]!r}" in tuned.stderr
    predicted = table_of(foldwise("predict", "run", "churn.csv"))["prediction"]
    assert np.mean(predicted == np.where(churn["age"] > 60, labels[0].replace("=", "'="), labels[1])) > 0.95


def test_regression_on_text_and_dates_is_seeded_throughout(foldwise, churn):
    churn["note"] = [f"called {name} about {plan}" for name, plan in churn[["customerID", "plan"]].to_numpy()]
    churn["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(churn["balance"], "D").dt.round("D")
    churn.to_csv("churn.csv", index=False)
    command = ("tune", "churn.csv", "--target", "age", "--cv", "2", "--model", "knn", "--seed", "4")
    first = foldwise.json(*command, "--out", "run")
    assert first == foldwise.json(*command, "--out", "again")
    assert (first["task"], first["columns"]["note"], first["columns"]["joined"]) == ("regression", "text", "date")
    predicted = foldwise("predict", "run", "churn.csv")
    assert table_of(predicted)["prediction"].astype(float).between(18, 80).all()
    assert "fitted again" not in predicted.stderr


@pytest.mark.parametrize("target", ["Churn", "age"])
def test_every_built_in_model_fits_and_holds_only_trusted_types(churn, target):
    posed = load_dataset(DataOptions(Path("churn.csv"), target), FileOptions())
    drawn = make_search_spec(posed, SearchOptions(["linear", "knn", "svm", "tree", "forest", "boosting"]))
    for recipe in drawn.models:
        few = {"forest": {"n_estimators": 2}, "boosting": {"max_iter": 2}}.get(recipe.name, {})
        model = drawn.pipeline(recipe, few).fit(posed.rows.X, posed.rows.y)
        assert set(skops.io.get_untrusted_types(data=skops.io.dumps(model))) <= TRUSTED
        assert recipe.space.keys() <= model[-1].get_params().keys()


def test_the_documented_spec_runs(foldwise, churn):
    Path("spec.toml").write_text(re.search(r"```toml\n(.*?)```", DOCS.read_text("utf-8"), re.DOTALL)[1])
    result = foldwise.json(*TUNE, "--search", "spec.toml", "--trials", "5")
    assert (result["method"], result["n_candidates"]) == ("random", 5)
    assert {entry["model"] for entry in result["models"]} == {"extra trees", "SVC", "dummy"}


@pytest.mark.parametrize(
    "options", [("--method", "halving"), ("--method", "bayes", "--trials", "4"), ("--race",), ("--widen", "1")]
)
def test_other_ways_to_search(foldwise, churn, options):
    result = foldwise.json(*TUNE, "--model", "linear", "--model", "tree", *options)
    assert result["best_score"] > 0.7
    assert foldwise.json("report", "run")["best_params"] == result["best_params"]


def test_nested_keeps_groups_apart_and_leaves_the_report_alone(foldwise, churn):
    churn.assign(patient=np.arange(120) // 3).to_csv("churn.csv", index=False)
    result = foldwise.json(*TUNE, "--model", "linear", "--groups", "patient", "--nested")
    nested = result["nested"]
    assert nested["optimism"] == pytest.approx(nested["tuning_score"] - nested["mean"])
    assert foldwise.json("report", "run") == result


def test_advice_names_options_and_the_nested_score_reaches_the_page(foldwise, churn):
    steered = (*TUNE, "--model", "linear", "--method", "bayes", "--trials", "4")
    assert "Add --nested" in foldwise(*steered).stdout
    assert "nested_cv" not in Path("run/report.html").read_text("utf-8")
    mean = foldwise.json(*steered, "--nested")["nested"]["mean"]
    page = Path("run/report.html").read_text("utf-8")
    assert f"Nested cross-validation gives ROC AUC {mean:.4f}" in page and "--nested" not in page


def test_every_remedy_has_words_for_the_command_line():
    assert WORDING.keys() == set(Remedy)


def test_predictions_are_never_csv_under_another_formats_name(foldwise, tuned):
    assert "--out new.csv" in foldwise.error("predict", "run", "churn.csv", "--out", "new.xlsx")


def test_search_in_which_every_fit_fails_is_a_user_error(foldwise, churn):
    Path("spec.toml").write_text('estimator = "sklearn.svm.SVC"\nsearch.kernel = ["rfb"]')
    result = foldwise(*TUNE, "--search", "spec.toml", code=2)
    assert "'rfb'" in result.stderr and "Traceback" not in result.stderr


def test_warnings_that_the_report_explains_are_not_shown_twice(foldwise, churn):
    Path("spec.toml").write_text('estimator = "sklearn.neighbors.KNeighborsClassifier"\nsearch.n_neighbors = [5, 500]')
    result = foldwise(*TUNE, "--search", "spec.toml")
    assert "failed in scoring" in result.stdout and "Warning" not in result.stderr


def test_budget_too_short_for_any_candidate(foldwise, churn):
    assert "--budget ran out" in foldwise.error(*TUNE, "--model", "linear", "--budget", "1e-9")


def test_scheduler_runs_the_search_on_a_dask_cluster(foldwise, tuned):
    distributed = pytest.importorskip("distributed")
    local = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        models = ("--model", "linear", "--model", "knn")
        result = foldwise.json(*TUNE[:-1], "far", *models, "--jobs", "-1", "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 0
    assert result == tuned


def test_a_model_that_workers_cannot_import_gets_a_plain_error(foldwise, churn, monkeypatch):
    def refuse(*_):
        raise pickle.UnpicklingError("A worker cannot rebuild the search")

    monkeypatch.setattr("foldwise.execution.Evaluator.evaluate", refuse)
    assert "A worker cannot rebuild" in foldwise.error(*TUNE, "--model", "linear")


def test_more_trials_than_candidates_is_pointed_out(foldwise, churn):
    options = "--model", "knn", "--method", "random", "--trials", 99
    assert "smaller than n_iter=99" in foldwise("plan", "churn.csv", "--target", "Churn", *options).stderr
