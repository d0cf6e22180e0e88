"""When a kernel is loaded, and where its compilation is kept."""

import os
import sys
import tempfile
from collections import defaultdict

import pytest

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
    toy = Shortcut("the toy kernel", lambda: True, releases=(), kernel="foldwise.jit.toy")
    return None if gate(toy, (), seconds_saved) else sys.modules[toy.kernel]


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Installs a toy kernel. Calling the result forgets all that a process would."""
    sources = tmp_path / "foldwise" / "jit"
    sources.mkdir(parents=True)
    (sources / "toy.py").write_text(TOY)
    (sources / "toy_part.py").write_text(PART.format(1))
    monkeypatch.setattr(jit, "__path__", [*jit.__path__, str(sources)])
    monkeypatch.setattr(cache, "_IMPORT_ROOT", tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for variable in ("FOLDWISE_KERNELS", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(variable, raising=False)

    def forget():
        monkeypatch.setattr(loading, "_loaded", {})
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
    answers = [load_toy(loading.STARTING_SECONDS / 4) for _ in range(5)]
    assert answers[0] is None
    assert answers[-1].add(1) == 2


def test_compiling_is_announced_once_and_then_a_small_saving_suffices(new_process, capsys):
    load_toy(100).add(1)
    assert capsys.readouterr().err.count("compiling") == 1
    new_process()
    toy = load_toy(1)
    assert toy.add(1) == 2
    assert toy.add.stats.cache_hits
    assert not capsys.readouterr().err


def test_an_edit_in_a_callees_file_is_noticed(new_process, tmp_path):
    load_toy(100).add(1)
    (tmp_path / "foldwise" / "jit" / "toy_part.py").write_text(PART.format(10))
    new_process()
    assert load_toy(100).add(1) == 11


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
    load_toy(100).add(1)
    (path,) = tmp_path.rglob("*.nb?")
    damage(path)
    for is_whole in (False, True):
        new_process()
        caplog.clear()
        with caplog.at_level("INFO", "foldwise"):
            add = load_toy(100).add
            assert add(1) == 2
        assert bool(add.stats.cache_hits) == is_whole
        assert (path.name in caplog.text) != is_whole


def test_a_cache_that_can_no_longer_be_written_costs_only_time(new_process, tmp_path, caplog):
    load_toy(100).add(1)
    (path,) = tmp_path.rglob("*.nbc")
    path.unlink()
    path.mkdir()
    new_process()
    assert load_toy(100).add(1) == 2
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
    load_toy(100).add(1)
    assert list((tmp_path / "home").rglob("*.nbc"))


def test_with_nowhere_to_write_it_compiles_in_memory(nothing_writable, capsys):
    assert load_toy(100).add(1) == 2
    assert "no cache folder is writable" in capsys.readouterr().err


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")
@pytest.mark.parametrize("mode, is_used", [(0o700, True), (0o777, False)])
def test_a_temporary_folder_serves_only_if_private(mode, is_used, nothing_writable, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folder = tmp_path / f"foldwise-{os.getuid()}"
    folder.mkdir()
    folder.chmod(mode)
    assert (cache.cache_folder("foldwise.jit.toy") is not None) == is_used
