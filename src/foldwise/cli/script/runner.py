"""Run a script as `python script.py` would, and patch scikit-learn when the script first imports it.

Not sooner, since a script may first set `OMP_NUM_THREADS` or the like, which libraries read as they load.
"""

import atexit
import builtins
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from foldwise.cli.script.summary import Summary


def run_script(script: str, arguments: Sequence[str]) -> None:
    """The script's exceptions, `SystemExit` included, pass through, so that Python gives the exit status."""
    try:
        source = Path(script).read_bytes()
    except OSError as error:
        print(f"Error: cannot open {script}: {error.strerror}. Give the path of a Python script.", file=sys.stderr)
        raise SystemExit(2) from None
    summary = Summary()
    atexit.register(summary.show)  # first in, so that it follows the script's own handlers and its traceback
    if "sklearn" in sys.modules:
        _patch(summary)
    else:
        sys.meta_path.insert(0, _AfterFirstImport(lambda: _patch(summary)))
    sys.argv = [script, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    path = os.path.join(os.getcwd(), script)
    main = sys.modules["__main__"] = _main_module(path)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))
    except BaseException as error:
        _show_only(error.__traceback__ and error.__traceback__.tb_next)
        raise


def _patch(summary: Summary) -> None:
    from foldwise.patching import patch
    from foldwise.search.observers import observers

    observers.append(summary.add)
    patch()


def _main_module(path: str) -> ModuleType:
    """Unlike the one that `runpy` makes, it stays in place for threads and exit handlers."""
    main = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins, __annotations__={})
    return main


def _show_only(frames: TracebackType | None) -> None:
    """Keep our own frames out of the traceback that Python is about to print."""
    show = sys.excepthook
    sys.excepthook = lambda kind, error, _: show(kind, error.with_traceback(frames), frames)


class _AfterFirstImport:
    """An import finder that acts once: when `sklearn`, or a part of foldwise that may import it, has been loaded.

    At that moment no module of either is half loaded, so the action can import any of them.
    """

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "sklearn" and not name.startswith("foldwise."):
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            self._act_after(spec.loader)
        return spec

    def _act_after(self, loader: Any) -> None:
        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            sys.meta_path.remove(self)
            loader.exec_module(module)
            self._action()

        loader.exec_module = exec_module
