"""Workers run the user's code as it is in the caller's memory, whatever the files say."""

import functools
import importlib
import sys

import joblib
import pytest
from execution.subjects import X, y
from sklearn.dummy import DummyRegressor

from foldwise import GridSearchCV

MODEL = """
import dataclasses, enum, functools, importlib, os, threading
from sklearn.dummy import DummyRegressor
from .settings import TABLE

K = 1
MISSING = object()
LOCK = threading.Lock()
AT_IMPORT = int(os.environ.get("AT_IMPORT", 0))

class Mode(enum.Enum):
    FAST = 1

@dataclasses.dataclass
class Options:
    depth: int = 1
    tags: list = dataclasses.field(default_factory=list)

OPTIONS = Options()

def helper(value=MISSING):
    return 1 if value is MISSING else -1

@functools.lru_cache
def cached():
    return K

class Base(DummyRegressor):
    factor = 1

class Model(Base):
    def score(self, X, y):
        from . import late
        super().score(X, y)
        with LOCK:
            total = K + helper() + cached() + self.factor + TABLE["a"] + late.K + OPTIONS.depth + Options().depth
        return total + Mode.FAST.value + AT_IMPORT + int(os.environ.get("AT_FIT", 0)) + os.path.exists("marker")
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A package, imported."""
    (folder := tmp_path / "project").mkdir()
    for name, text in {"__init__": "", "model": MODEL, "settings": "TABLE = {'a': 1}", "late": "K = 1"}.items():
        (folder / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    importlib.import_module("project.model")
    yield sys.modules["project"]
    for name in [name for name in sys.modules if name.partition(".")[0] == "project"]:
        del sys.modules[name]


def write(project, name, text):
    with open(f"{project.__path__[0]}/{name}.py", "w") as file:
        file.write(text)


def score(model, **options):
    return GridSearchCV(model, {}, cv=2, refit=False, error_score="raise", **options).fit(X, y).best_score_


def assert_workers_agree(project, **options):
    theirs = score(project.model.Model(), **options or {"n_jobs": 2})
    project.model.cached.cache_clear()
    assert theirs == project.model.Model().fit(X, y).score(X, y)


def change_everything(project, monkeypatch):
    model = project.model
    model.K, model.Base.factor, model.TABLE["a"], model.OPTIONS.depth = 10, 100, 1_000, 10_000
    importlib.import_module("project.late").K = 100_000
    model.helper = lambda: 1_000_000
    monkeypatch.setenv("AT_FIT", "10000000")
    monkeypatch.chdir(project.__path__[0])
    open("marker", "w").close()


def test_settings_made_at_run_time_reach_warm_workers(project, monkeypatch):
    assert_workers_agree(project)
    change_everything(project, monkeypatch)
    assert_workers_agree(project)


@pytest.mark.parametrize(
    "edited",
    [
        MODEL.replace("return 1 if", "return 2 if").replace("K = 1", "K = 5").replace("FAST = 1", "FAST = 3"),
        MODEL.replace("class Model(Base):", "class Model(Base):\n    factor = 7"),
        MODEL.replace("class Model(Base):", "class Other(Base):\n    factor = 7\nclass Model(Other):"),
        "half written (",
    ],
    ids=["values", "a new member", "another base", "broken"],
)
def test_an_edit_counts_only_once_it_is_reloaded(project, edited):
    write(project, "model", edited)
    assert_workers_agree(project)
    if edited != "half written (":
        importlib.reload(project.model)
        assert_workers_agree(project)


def test_a_reload_of_an_unchanged_file_reaches_warm_workers(project, monkeypatch):
    assert_workers_agree(project)
    monkeypatch.setenv("AT_IMPORT", "50")
    importlib.reload(project.model)
    assert_workers_agree(project)


def test_a_module_that_only_the_workers_have_imported_is_read_anew(project):
    for value in (1, 22):
        write(project, "late", f"K = {value}")
        assert score(project.model.Model(), n_jobs=2) == 8 + value


def test_what_cannot_be_sent_keeps_the_fits_in_the_caller(project):
    write(project, "model", MODEL + "import sqlite3\nDB = sqlite3.connect(':memory:')\ndef unused(): return DB")
    model = importlib.reload(project.model)
    assert_workers_agree(project)
    model.DB.execute("pragma user_version = 77")
    exec("def helper(): return DB.execute('pragma user_version').fetchone()[0]", vars(model))
    with pytest.warns(UserWarning, match=r"project\.model\.DB cannot be pickled"):
        assert_workers_agree(project)
    model.DB.close()


def test_a_patched_library_is_patched_in_the_workers_and_no_longer(monkeypatch):
    plain, original = score(DummyRegressor()), DummyRegressor.score
    with monkeypatch.context() as patch:
        patch.setattr(DummyRegressor, "score", functools.wraps(original)(lambda *args: original(*args) + 5))
        assert score(DummyRegressor(), fit_timeout=600) == pytest.approx(plain + 5)
    assert score(DummyRegressor(), fit_timeout=600) == plain


def constant_score(*_, value):
    return value


class ConstantScore:
    def __call__(self, *_):
        return 7.0


@pytest.mark.parametrize("patch", [functools.partialmethod(constant_score, value=7.0), ConstantScore()])
def test_a_patch_that_is_no_plain_function_reaches_the_workers(monkeypatch, patch):
    monkeypatch.setattr(DummyRegressor, "score", patch)
    assert score(DummyRegressor(), fit_timeout=600) == 7


def test_a_patch_that_cannot_be_sent_keeps_the_fits_in_the_caller(project, monkeypatch):
    numbers = (number for number in range(9))
    monkeypatch.setattr(DummyRegressor, "score", lambda *_: next(numbers))
    with pytest.warns(UserWarning, match="DummyRegressor.score cannot be pickled"):
        assert_workers_agree(project)


def test_workers_with_another_release_of_a_library_give_no_score(monkeypatch):
    monkeypatch.setattr("foldwise.__version__", "0.0.1")
    with pytest.raises(ImportError, match=r"the calling process has 0\.0\.1"):
        score(DummyRegressor(), fit_timeout=600)


def test_another_backends_processes_run_the_callers_code(project, monkeypatch):
    class Foreign(joblib.parallel.LokyBackend):
        pass

    change_everything(project, monkeypatch)
    with joblib.parallel_config(backend=Foreign(nesting_level=0, idle_worker_timeout=1)):
        assert_workers_agree(project)
        search = GridSearchCV(project.model.Model(), {}, cv=2).fit(X, y).set_params(n_jobs=2)
        project.model.Model.predict = lambda self, X: X[:, 0] * 0 + sys.modules["project.model"].K
        assert set(search.cross_val_predict(X, y)) == {10}
    joblib.externals.loky.get_reusable_executor().shutdown()


def test_workers_do_not_import_the_rest_of_the_users_package(project, tmp_path):
    write(project, "unrelated", f"with open({str(tmp_path / 'imports')!r}, 'a') as log: log.write('.')")
    importlib.invalidate_caches()
    importlib.import_module("project.unrelated")
    assert_workers_agree(project)
    assert (tmp_path / "imports").read_text() == "."
