"""A file that is not a sound store gets a clear error, and is left as it was."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

from foldwise import GridSearchCV, StoreError, load_search
from foldwise.store import Store

X, y = load_diabetes(return_X_y=True)
VERSION_1 = Path(__file__).with_name("version_1.db")


def search(store, n_candidates=2):
    return GridSearchCV(Ridge(), {"alpha": np.arange(1, n_candidates + 1)}, store=store)


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def a_table(path):
    path.write_text("name,score\n" * 100)


def another_database(path):
    run_sql(path, "CREATE TABLE customers (name)")


def a_newer_store(path):
    search(path).fit(X, y)
    run_sql(path, "PRAGMA user_version = 99")


def a_truncated_store(path):
    search(path).fit(X, y)
    path.write_bytes(path.read_bytes()[:9000])


def an_overwritten_store(path):
    search(path).fit(X, y)
    content = path.read_bytes()
    path.write_bytes(content[:8192] + b"\xff" * 8192 + content[16384:])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (a_table, "not a foldwise store"),
        (another_database, "another program's database"),
        (a_newer_store, "format 99, which is newer"),
        (a_truncated_store, "corrupt"),
        (an_overwritten_store, "corrupt"),
    ],
)
def test_unusable_files(tmp_path, make, message):
    make(path := tmp_path / "study.db")
    before = path.read_bytes()
    with pytest.raises(StoreError, match=f"study.db.*{message}"):
        search(path).fit(X, y)
    assert path.read_bytes() == before


@pytest.mark.parametrize("is_migrated", [False, True])
@pytest.mark.parametrize("after", [b'"test": {"', b"fit_seco", b'"seed": ', b"MT199", b'{"alpha": '])
def test_one_flipped_bit_is_found(tmp_path, after, is_migrated):
    path = tmp_path / "study.db"
    if is_migrated:
        shutil.copy(VERSION_1, path)
    search(path).fit(X, y)
    pieces = path.read_bytes().split(after)
    path.write_bytes(after.join([pieces[0], *(bytes([piece[0] ^ 1]) + piece[1:] for piece in pieces[1:])]))
    for use in (lambda: load_search(path), lambda: search(path).fit(X, y)):
        with pytest.raises(StoreError, match="corrupt"):
            use()


def test_a_damaged_version_1_file(tmp_path):
    (path := tmp_path / "study.db").write_bytes(VERSION_1.read_bytes().replace(b"fit_seconds", b"fit_secondr"))
    with pytest.raises(StoreError, match="corrupt"):
        load_search(path)


def test_a_missing_folder(tmp_path):
    with pytest.raises(StoreError, match="folder that exists"):
        search(tmp_path / "nowhere" / "study.db").fit(X, y)
    with pytest.raises(StoreError, match="no store at"):
        load_search(tmp_path / "study.db")


def test_a_full_disk_harms_neither_the_file_nor_the_finished_results(tmp_path, monkeypatch):
    path, save = tmp_path / "study.db", Store.save_batch

    def save_and_nearly_fill_the_disk(store, *arguments):
        save(store, *arguments)
        with store._transaction() as sql:
            sql.execute(f"PRAGMA max_page_count = {sql.execute('PRAGMA page_count').fetchone()[0] + 6}")

    stopped = search(path, 40)
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="disk is full"):
        patch.setattr(Store, "save_batch", save_and_nearly_fill_the_disk)
        stopped.fit(X, y)
    assert np.isfinite(stopped.cv_results_["split0_test_score"]).all()
    assert 40 <= search(path, 40).fit(X, y).record_["from_store"] < 200


def test_a_version_1_file_opens_whole(tmp_path):
    path = shutil.copy(VERSION_1, tmp_path)
    stored = load_search(path)
    assert Path(path).read_bytes() == VERSION_1.read_bytes()
    assert stored.cv_results_["params"] == [{"alpha": -1}, {"alpha": 0.1}, {"alpha": 10}]
    assert stored.cv_results_["mean_test_score"][1:] == pytest.approx([0.4886, 0.1386], abs=1e-4)
    assert stored.best_params_ == {"alpha": 0.1}
    assert [len(test) for _, test in stored.splits_] == [148, 147, 147]
    assert [(failure.candidate, failure.fold) for failure in stored.failures_] == [(0, 0), (0, 1), (0, 2)]
    with Store(path) as store:
        assert store.add_look("a test set", "another model") == ["a model", "another model"]
    np.testing.assert_equal(load_search(path).cv_results_["mean_test_score"], stored.cv_results_["mean_test_score"])
    assert search(path).fit(X, y).best_params_ == {"alpha": 1}
