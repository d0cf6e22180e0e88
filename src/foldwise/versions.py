"""`show_versions`: what is installed, and which shortcuts work with it."""

import platform
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec

import foldwise
from foldwise.jit.cache import is_cached
from foldwise.jit.loading import why_no_numba
from foldwise.rules.registry import FAMILIES, family_rules
from foldwise.rules.shortcuts import Shortcut, check_all_cases
from foldwise.scoring.scorers import QUICK_METRICS

_DISTRIBUTIONS = (
    *("scikit-learn", "numpy", "scipy", "numba", "joblib", "pandas", "polars"),
    *("xgboost", "xgboost-cpu", "lightgbm", "imbalanced-learn", "optuna", "distributed"),
)


def show_versions() -> None:
    """Print the versions of foldwise and the libraries that it works with, and each shortcut: on, or off and why.

    This runs the shortcuts' self-checks, but compiles no kernel. Include the output in a bug report.
    """
    print(f"foldwise {foldwise.__version__} on Python {platform.python_version()}, {platform.platform()}")
    print("\nLibraries:")
    for name in _DISTRIBUTIONS:
        for found in metadata.distributions(name=name):
            print(f"  {name} {found.version}")
            break
    print("\nShortcuts:")
    for line in dict.fromkeys(_statuses()):
        print(f"  {line}")


def _statuses() -> Iterator[str]:
    yield f"{QUICK_METRICS.name}: {_status(QUICK_METRICS)}"
    for package, family in FAMILIES:
        if find_spec(library := package.partition(".")[0]) is None:
            yield f"{family}: off, {library} is not installed"
            continue
        rules, refusal = family_rules(family)
        if refusal is not None:
            yield f"{family}: off, {refusal.reason}"
        for rule in rules:
            yield from (f"{shortcut.name}: {_status(shortcut)}" for shortcut in rule.shortcuts)


def _status(shortcut: Shortcut) -> str:
    refusal = shortcut.known_refusal()
    if refusal is None and shortcut.kernel is not None and not is_cached(shortcut.kernel):
        return f"off, {reason}" if (reason := why_no_numba()) else "on, to be compiled and checked when first needed"
    refusal = refusal or check_all_cases(shortcut)
    return "on" if refusal is None else f"off, {refusal.reason}"
