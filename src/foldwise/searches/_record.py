"""`record_`: what was searched, how, and what was chosen, in a form that `json.dumps` takes."""

import math
import platform
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from foldwise._sklearn.search import count_rows
from foldwise.searches._evaluation import Evaluation

_LIBRARIES = ("foldwise", "sklearn", "numpy", "scipy", "pandas", "xgboost", "lightgbm", "imblearn", "skrub")


def make_record(search: Any, evaluation: Evaluation) -> dict[str, Any]:
    inputs, ledger, work = evaluation.inputs, evaluation.ledger, evaluation.evaluator.work
    return {
        "method": search._method,
        "estimator": repr(search.estimator),
        "space": plain(search._space),
        "n_candidates": len(ledger.rows),
        "splits": {
            "splitter": "a list of splits" if isinstance(search.cv, Iterable) else repr(inputs.cv),
            "sizes": [[len(train), len(test)] for train, test in evaluation.splits],
        },
        "metric": plain(search.scoring) if search.scoring is not None else repr(inputs.scorer),
        "seed": evaluation.seed,
        "data": {"rows": count_rows(inputs.job.X)},
        "versions": {"python": platform.python_version()}
        | {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules},
        "cautions": [caution._asdict() for caution in evaluation.cautions],
        "unfinished": ledger.unfinished,
        "work": {
            "ordinary": dict(work.ordinary),
            "shared": dict(work.shared),
            "declined": dict(work.declined),
        },
        "choice": None,
    }


def describe_choice(search: Any) -> dict[str, Any]:
    return {
        "index": int(search.best_index_),
        "params": plain(search.best_params_),
        "score": plain(getattr(search, "best_score_", None)),
        "rule": plain(search.refit) if callable(search.refit) else "the highest mean score",
    }


def plain(value: Any) -> Any:
    """A value as JSON can hold it. What it cannot is described in text."""
    if isinstance(value, (np.generic, np.ndarray)):
        value = value.tolist()
    if value is None or isinstance(value, (bool, int, str)) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)) or (isinstance(value, range) and len(value) <= 10_000):
        return [plain(item) for item in value]
    if hasattr(value, "dist") and hasattr(value, "rvs"):
        arguments = [
            *map(repr, plain(value.args)),
            *(f"{name}={plain(item)!r}" for name, item in value.kwds.items()),
        ]
        return f"{value.dist.name}({', '.join(arguments)})"
    return getattr(value, "__qualname__", None) or repr(value)
