import io
import sys
import types

import pytest
from execution.subjects import Actor, X, grid, y

from foldwise import GridSearchCV
from foldwise.execution import FitFailure, FitResult, progress
from foldwise.execution.progress import Progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def search(**options):
    GridSearchCV(Actor(), grid(0.02, 0.02, None), cv=2, **options).fit(X, y)


def test_the_bar_shows_the_count_and_the_best_score(capsys):
    search(progress=True)
    output, errors = capsys.readouterr()
    assert output == ""
    assert "6/6 fits" in errors
    assert "best 2" in errors


def test_only_complete_candidates_count_as_best(capsys):
    with Progress(True, n_splits=2, metric="f1") as bar:
        bar.expect(4)
        bar.expect(4)
        for row, score in [(0, 0.5), (0, 0.7), (1, 0.99), (2, 0.98)]:
            bar.record(row, FitResult({"accuracy": 0.0, "f1": score}))
        bar.record(2, FitResult(failures=(FitFailure("fit", "", ""),)))
    errors = capsys.readouterr().err
    assert all(part in errors for part in ("5/8 fits", "left", "best 0.6", "1 failed"))


@pytest.mark.parametrize(
    ("stream", "quiet_seconds", "mode", "is_shown"),
    [
        (Terminal, 0, "auto", True),
        (Terminal, 60, "auto", False),
        (io.StringIO, 0, "auto", False),
        (Terminal, 0, False, False),
    ],
)
def test_auto_needs_a_terminal_and_a_long_search(stream, quiet_seconds, mode, is_shown, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    search(progress=mode)
    assert ("6/6 fits" in sys.stderr.getvalue()) == is_shown


def test_a_notebook_gets_one_output_that_is_updated_in_place(monkeypatch):
    outputs = []

    def display(picture, display_id):
        outputs.append(versions := [picture])
        return types.SimpleNamespace(update=versions.append)

    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=display))
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    search()
    assert len(outputs) == 1
    assert "6/6 fits" in outputs[0][-1]._repr_mimebundle_(None, None)["text/plain"]
