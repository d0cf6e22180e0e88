"""`record_`: what was searched, how, and what was chosen, in a form that `json.dumps` takes."""

import math
import platform
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import rv_continuous, rv_discrete

from foldwise.analysis.metrics import Metric
from foldwise.analysis.reading import metric_named_by
from foldwise.compat.scorers import calls_own_score
from foldwise.compat.search import ListOfSplits, count_rows
from foldwise.execution import Split
from foldwise.search.config import SearchConfig
from foldwise.store import fingerprint
from foldwise.utils.identity import default_keys, is_estimator, value_key, walk

_LONGEST_LIST = 10_000
_LONGEST_TEXT = 200


def core_versions() -> dict[str, str]:
    """The versions of what every score depends on."""
    libraries = {name: sys.modules[name].__version__ for name in ("foldwise", "sklearn", "numpy", "scipy")}
    return {"python": platform.python_version()} | libraries


def describe_search(config: SearchConfig, splits: Sequence[Split]) -> dict[str, Any]:
    """The part of the record that is known before any fit."""
    job, data = config.job, config.data_fingerprint
    packages = {type(part).__module__.partition(".")[0] for part in (job.X, *walk([job.estimator, config.space]))}
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in sorted(packages)}
    return {
        "method": config.method,
        "estimator": plain(job.estimator),
        "space": plain(config.space),
        "distributions": {
            plain(values): [values.dist.name, plain(values.args), plain(values.kwds)]
            for space in config.spaces
            for values in space.values()
            if _is_distribution(values)
        },
        "metric": plain(repr(config.scorer) if calls_own_score(config.scorer) else config.scoring),
        "scoring": plain(config.scoring),
        "metrics": list(job.scoring.scorers),
        "metric_names": _metric_names(config.scoring, job.estimator),
        "refit": plain(config.refit),
        "refit_metric": metric_named_by(config.refit),
        "refit_is_callable": callable(config.refit),
        "error_score": plain(config.error_score),
        "train_scores": job.train_scores,
        "data": {"rows": count_rows(job.X), "hash": data.content if data else None},
        "versions": core_versions() | {name: str(version) for name, version in versions.items() if version},
        "splits": {
            "splitter": "a list of splits" if isinstance(config.cv, ListOfSplits) else repr(config.cv),
            "sizes": [[len(train), len(test)] for train, test in splits],
            "hash": fingerprint([test for _, test in splits]),
        },
    }


def _is_distribution(value: Any) -> bool:
    """Whether it is one of SciPy's frozen ones. A user's wrapper may have a `dist` too."""
    return isinstance(getattr(value, "dist", None), rv_continuous | rv_discrete) and hasattr(value, "args")


def _metric_names(scoring: Any, estimator: Any) -> Any:
    """`scoring` with a name for each scorer, which says what it measures and whether that is a loss."""
    if isinstance(scoring, Mapping):
        return {key: _metric_names(scorer, estimator) for key, scorer in scoring.items()}
    if isinstance(scoring, (list, tuple, set)):
        return list(scoring)
    metric = Metric.of(scoring, estimator)
    return f"neg_{metric.name}" if metric.is_loss else metric.name


def plain(value: Any) -> Any:
    """A value as JSON can hold it. What it cannot is described in text."""
    if isinstance(value, (np.generic, np.ndarray)):
        value = value.tolist() if value.size <= _LONGEST_LIST else f"an array of shape {value.shape}"
    if value is None or isinstance(value, (bool, int, str)) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Mapping) and len(value) <= _LONGEST_TEXT:
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, range)) and len(value) <= _LONGEST_LIST:
        return [plain(item) for item in value]
    return _as_text(value)


def _as_text(value: Any) -> str:
    """Like `repr`, but whole, free of addresses, and far quicker than scikit-learn's pretty printer."""
    if isinstance(value, (Mapping, list, tuple, set, frozenset)) and len(value) > _LONGEST_TEXT:
        return f"<{type(value).__name__} of {len(value):,} items>"
    if is_estimator(value):
        defaults = default_keys(value)
        params = sorted(value.get_params(deep=False).items())
        changed = {name: item for name, item in params if value_key(item) != defaults.get(name, value_key(None))}
        return _as_call(type(value).__name__, (), changed)
    if _is_distribution(value):
        return _as_call(value.dist.name, plain(value.args), plain(value.kwds))
    if type(value) is dict:
        return "{" + ", ".join(f"{key!r}: {_as_text(item)}" for key, item in value.items()) + "}"
    if type(value) in (list, tuple):
        items = ", ".join(map(_as_text, value))
        return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
    if type(value).__repr__ is object.__repr__:
        return f"{type(value).__name__}(...)"
    return getattr(value, "__qualname__", None) or repr(value)


def _as_call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    return f"{name}({', '.join([*map(_as_text, args), *(f'{key}={_as_text(item)}' for key, item in kwargs.items())])})"
