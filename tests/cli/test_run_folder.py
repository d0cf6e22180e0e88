"""The run folder: a model that stands alone, results that are never lost, and folders of earlier releases."""

import csv
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from filelock import FileLock

TUNE = ("tune", "churn.csv", "--target", "Churn", "--cv", "2", "--out", "run", "--model", "linear")


def saved_model():
    return skops.io.load("run/model.skops", trusted=skops.io.get_untrusted_types(file="run/model.skops"))


def test_saved_model_predicts_alike_on_the_table_as_pandas_reads_it(foldwise, churn):
    churn[" size "] = np.resize(["1", " ?", "2.5", "-999.00", "4"], 120)
    churn["engine"] = [f"{size} cc" for size in np.arange(120) % 13]
    churn["at"] = np.resize(["9:30", "", "13:08"], 120)
    churn["start date"] = np.resize(["41925", "", "42001.5"], 120)
    churn["end date"] = np.resize(["20141013", "", "20150101"], 120)
    churn["code"] = np.resize(["007", "", "1.50"], 120)
    churn["kind"] = np.resize(["None", " a", "A", "Big ", "BIG", "", "NA"], 120)
    churn["day"] = np.resize(["31/01/2024", "02/03/2024", "", "05/11/2023"], 120)
    churn.to_csv("churn.csv", index=False)
    foldwise(*TUNE, "--category", "code", "--missing", "-999", "--scoring", "f1")
    churn.replace({"plus": "gold"}).iloc[:, ::-1].to_csv("new.csv", index=False)
    ours = pd.read_csv(io.StringIO(foldwise("predict", "run", "new.csv", "--probabilities").stdout))
    model, table = saved_model(), pd.read_csv("new.csv")
    assert list(model.predict(table)) == list(ours["prediction"])
    assert np.allclose(model.predict_proba(table), ours[[f"probability_{label}" for label in model.classes_]])
    for name, cell in {"balance": "1,5", "day": "01/31/2024"}.items():
        with pytest.raises(ValueError):
            model.predict(table.assign(**{name: cell}))


def test_rerun_keeps_the_nested_score_and_clears_half_written_files(foldwise, churn):
    nested = foldwise.json(*TUNE, "--nested")["nested"]
    Path("run/.development.parquet.1.part").touch()
    assert foldwise.json(*TUNE)["nested"] == nested
    assert not list(Path("run").glob(".*.part"))
    with FileLock("run/.tune.lock"):
        assert "is running in run" in foldwise.error(*TUNE, "--model", "tree")
        assert foldwise.json("report", "run")["nested"] == nested


def test_rerun_whose_results_differ_keeps_the_earlier_ones(foldwise, churn):
    result = foldwise.json(*TUNE)
    record = json.loads(Path("run/record.json").read_text("utf-8"))
    record["result"]["best_score"] -= 0.01  # as under other library versions
    Path("run/record.json").write_text(json.dumps(record))
    outputs = {name: Path("run", name).read_bytes() for name in ("record.json", "report.html", "model.skops")}
    assert foldwise.json(*TUNE) == result
    assert {name: Path("run/earlier/1", name).read_bytes() for name in outputs} == outputs
    assert "fitted again" not in foldwise("predict", "run", "churn.csv").stderr
    foldwise(*TUNE)
    assert not Path("run/earlier/2").exists()


def test_report_never_shows_the_scores_of_the_previous_search(foldwise, churn, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    foldwise(*TUNE)
    with monkeypatch.context() as patch:
        patch.setattr("foldwise.GridSearchCV.fit", interrupt)
        foldwise(*TUNE, "--scoring", "accuracy", code=130)
    assert "has no scores yet" in foldwise.error("report", "run")
    assert foldwise.json(*TUNE, "--scoring", "accuracy") == foldwise.json("report", "run")


def test_folder_of_format_1_opens_whole(foldwise, churn):
    zipfile.ZipFile(Path(__file__).with_name("run_format_1.zip")).extractall()
    assert foldwise.json("report", "run")["n_candidates"] == 7
    assert foldwise.json("assess", "run")["looks"] == 1
    churn.assign(note="two\r=1+1").to_csv("new.csv", index=False, quoting=csv.QUOTE_ALL)
    foldwise("predict", "run", "new.csv", "--keep", "note", "--out", "out.csv")
    written = pd.read_csv("out.csv")
    assert list(written["note"]) == ["two\r=1+1"] * 120
    assert set(written["prediction"]) == {"Yes", "No"}
    assert "Resuming" in foldwise(*TUNE).stderr


def test_folder_keeps_its_sealed_rows_when_the_split_changes(foldwise, churn):
    churn.assign(t=np.arange(120) / 2).to_csv("churn.csv", index=False)
    foldwise(*TUNE, "--split", "random")
    sealed = pd.read_parquet("run/sealed.parquet").index
    result = foldwise.json(*TUNE)
    assert result["split"] == "time" and "rows that it first sealed" in result["warnings"][0]
    assert pd.read_parquet("run/sealed.parquet").index.equals(sealed)
