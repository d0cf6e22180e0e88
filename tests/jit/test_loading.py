"""When a kernel is loaded, and where its compilation is kept."""

import math
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest
from execution.subjects import wait_until

from foldwise import jit
from foldwise.jit import cache, loading
from foldwise.rules.shortcuts import Shortcut, gate

TOY = """from foldwise.jit.decorators import jit
from foldwise.jit.toy_part import increment


@jit
def add(number):
    return number + increment()
"""
PART = """from foldwise.jit.decorators import step


@step
def increment():
    return {}
"""


def load_toy(seconds_saved):
    toy = Shortcut("the toy kernel", lambda: sys.modules[toy.kernel].add(1) > 1, releases=(), kernel="foldwise.jit.toy")
    return None if gate(toy, (), seconds_saved) else sys.modules[toy.kernel]


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Installs a toy kernel. Calling the result forgets all that a process would."""
    sources = tmp_path / "foldwise" / "jit"
    sources.mkdir(parents=True)
    (sources / "toy.py").write_text(TOY)
    (sources / "toy_part.py").write_text(PART.format(1))
    monkeypatch.setattr(jit, "__path__", [*jit.__path__, str(sources)])
    monkeypatch.setattr(cache, "IMPORT_ROOT", tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for variable in ("FOLDWISE_KERNELS", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(variable, raising=False)

    def forget():
        monkeypatch.setattr(loading, "_loaded", set())
        monkeypatch.setattr(loading, "_seconds_lost", defaultdict(float))
        cache.cache_folder.cache_clear()
        cache._digest.cache_clear()
        for name in ("toy", "toy_part"):
            sys.modules.pop(f"foldwise.jit.{name}", None)

    forget()
    yield forget
    forget()


@pytest.fixture
def nothing_writable(new_process, tmp_path, monkeypatch):
    """A file where each folder should be stops even root."""
    blocked = tmp_path / "foldwise" / "jit" / "__pycache__"
    blocked.touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    monkeypatch.setattr(tempfile, "tempdir", str(blocked))


def test_small_searches_together_repay_loading(new_process):
    load_toy(math.inf)
    new_process()
    answers = [load_toy(loading.STARTING_SECONDS / 4) for _ in range(5)]
    assert answers[0] is None
    assert answers[-1].add(1) == 2


def test_compiling_is_announced_once_and_then_a_small_saving_suffices(new_process, capsys):
    load_toy(math.inf).add(1)
    assert capsys.readouterr().err.count("compiling") == 1
    new_process()
    toy = load_toy(1)
    assert toy.add(1) == 2
    assert toy.add.stats.cache_hits
    assert not capsys.readouterr().err


def test_an_edit_in_a_callees_file_is_noticed(new_process, tmp_path):
    load_toy(math.inf).add(1)
    (tmp_path / "foldwise" / "jit" / "toy_part.py").write_text(PART.format(10))
    new_process()
    assert load_toy(math.inf).add(1) == 11


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:1024] + bytes(1024) + path.read_bytes()[2048:]),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: os.truncate(path, 0),
        os.remove,
    ],
    ids=["zeroed", "truncated", "empty", "missing"],
)
def test_a_damaged_cache_is_rebuilt_and_logged(damage, new_process, tmp_path, caplog):
    load_toy(math.inf).add(1)
    (path,) = tmp_path.rglob("*.nb?")
    damage(path)
    for is_whole in (False, True):
        new_process()
        caplog.clear()
        with caplog.at_level("INFO", "foldwise"):
            add = load_toy(math.inf).add
            assert add(1) == 2
        assert bool(add.stats.cache_hits) == is_whole
        assert (path.name in caplog.text) != is_whole


def test_a_cache_that_can_no_longer_be_written_costs_only_time(new_process, tmp_path, caplog):
    load_toy(math.inf).add(1)
    (path,) = tmp_path.rglob("*.nbc")
    path.unlink()
    path.mkdir()
    new_process()
    assert load_toy(math.inf).add(1) == 2
    assert "could not be cached" in caplog.text
    assert not list(path.parent.glob("*.tmp"))


def test_the_environment_overrides_the_estimate(new_process, monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")
    assert load_toy(0)
    monkeypatch.setenv("FOLDWISE_KERNELS", "never")
    assert load_toy(100) is None
    monkeypatch.setenv("FOLDWISE_KERNELS", "yes")
    with pytest.raises(ValueError, match="FOLDWISE_KERNELS is 'yes'"):
        load_toy(0)


def test_a_read_only_install_caches_in_the_users_folder(nothing_writable, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    load_toy(math.inf).add(1)
    assert list((tmp_path / "home").rglob("*.nbc"))


def test_with_nowhere_to_write_it_compiles_in_memory(nothing_writable, capsys):
    assert load_toy(math.inf).add(1) == 2
    assert "no cache folder is writable" in capsys.readouterr().err


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")
@pytest.mark.parametrize("mode, is_used", [(0o700, True), (0o777, False)])
def test_a_temporary_folder_serves_only_if_private(mode, is_used, nothing_writable, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folder = tmp_path / f"foldwise-{os.getuid()}"
    folder.mkdir()
    folder.chmod(mode)
    assert (cache.cache_folder("foldwise.jit.toy") is not None) == is_used


def test_a_search_does_not_wait_for_a_compilation_that_would_not_repay_it(new_process, monkeypatch):
    launched = []
    monkeypatch.setattr(loading, "_left_to_background", set())
    monkeypatch.setattr(subprocess, "run", lambda command, **_: launched.append(command[-1]))
    assert load_toy(1) is None and load_toy(1) is None
    assert launched == ["foldwise.jit.toy"]
    with cache.compiling("foldwise.jit.toy", 0):  # as the background process does
        import_module("foldwise.jit.toy").add(1)
    assert load_toy(0).add(1) == 2


def test_nobody_compiles_what_another_is_compiling(new_process, monkeypatch):
    monkeypatch.setattr(loading, "COMPILING_SECONDS", 0.0)
    with cache.compiling("foldwise.jit.toy", 0), ThreadPoolExecutor() as other:
        assert other.submit(load_toy, 0.5).result() is None
    assert "foldwise.jit.toy" not in sys.modules


def test_a_short_script_leaves_the_cache_filled_behind_it(tmp_path):
    script = """
import sys, numpy, foldwise, sklearn.neighbors
search = foldwise.GridSearchCV(sklearn.neighbors.KernelDensity(), {"bandwidth": numpy.linspace(1, 2, 300)}, cv=3)
work = search.fit(numpy.eye(9)).record_["work"]
print(*work["declined"], "numba" in sys.modules)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "FOLDWISE_KERNELS": "auto"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "being compiled in the background" in printed and printed.endswith("False\n")
    wait_until(lambda: list(tmp_path.rglob("*kde*.done")), seconds=240)
    assert list(tmp_path.rglob("*.nbc"))
