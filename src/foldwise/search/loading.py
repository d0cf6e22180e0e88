"""Read a search from its store, while it runs or after it has stopped."""

import ast
import warnings
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from foldwise.reporting import Report
from foldwise.search.evaluation.checkpoint import from_json
from foldwise.search.pickling import pack_state, unpack_state
from foldwise.search.results.results import SearchResults
from foldwise.search.splits import unpack_splits
from foldwise.store import Store, StoreError
from foldwise.utils.public import public

_DISTRIBUTIONS = {
    name: each for name, each in vars(stats).items() if isinstance(each, stats.rv_continuous | stats.rv_discrete)
}


@public
class StoredSearch:
    """The results of a search, without its data or a fitted model. `load_search` makes one.

    It has `cv_results_`, `splits_`, `seed_`, `failures_`, `warnings_`, `record_` and `report()`, and
    `best_index_` and `best_params_` if the search got as far as choosing. Parameter values that JSON
    cannot hold, such as estimators, appear as text.
    """

    def __init__(self, estimator: Any, record: dict[str, Any], **fitted_attributes: Any) -> None:
        vars(self).update(fitted_attributes)
        self.estimator, self.record_, self.seed_ = estimator, record, record["seed"]
        self.scoring, self.resource = record.get("metric_names", record["scoring"]), record.get("resource")
        self.refit, self.param_distributions = record["refit_metric"] or bool(record["refit"]), _spaces_of(record)
        if choice := record["choice"]:
            self.best_index_, self.best_params_ = choice["index"], choice["params"]

    def report(self) -> Report:
        """Say how far to believe the result."""
        return Report.from_search(self)

    def __repr__(self) -> str:
        return f"StoredSearch({self.record_['n_candidates']:,} candidates of {self.record_['estimator']})"

    def __getstate__(self) -> dict[str, Any]:
        return pack_state(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = unpack_state(state)
        if packed_splits := attributes.pop("_packed_splits", None):
            attributes["splits_"] = unpack_splits(packed_splits)
        StoredSearch.__init__(self, record=_upgraded(attributes.pop("record_")), **attributes)


def load_search(path: str | PathLike[str], estimator: Any = None) -> StoredSearch:
    """The search that last began in a store, with all the scores that it has so far.

    Parameters
    ----------
    path : path
        The search's `store`.
    estimator : estimator, optional
        The estimator that was searched. With it, the report knows the valid ranges of the parameters.

    Returns
    -------
    search : StoredSearch
    """
    if not Path(path).expanduser().is_file():
        raise StoreError(f"There is no store at {path}. Give the path that the search had as `store`.")
    try:
        return _read_search(path, estimator)
    except (LookupError, TypeError) as error:  # format 1 has no checksums to find damage sooner
        raise StoreError(f"The store {path} is corrupt ({error!r}). Restore it from a backup.") from error


def _read_search(path: str | PathLike[str], estimator: Any) -> StoredSearch:
    with Store(path) as store:
        record, batches = store.latest_search()
        error_score = record.get("error_score", "nan")  # as text, unless it is finite
        error_score = np.nan if error_score == "raise" else float(error_score)
        n_splits = len(batches[0].folds)
        results = SearchResults(n_splits, record["metrics"], error_score, record["train_scores"], estimator)
        for batch in batches:
            rows = results.add(batch.params, batch.extra_columns)
            for fold, fold_key in enumerate(batch.folds):
                found = store.outcomes(fold_key, batch.candidates)
                for row, key in zip(rows, batch.candidates, strict=True):
                    results.rows[row][fold] = from_json(found[key]) if key in found else None
        splits = store.splits(batches[0].own_splits or batches[0].splits)
    results.dropped = set(record.get("dropped", ()))
    record = _upgraded(record) | {"n_candidates": len(results), "unfinished": results.unfinished}
    with warnings.catch_warnings(action="ignore"):  # of the scores that are still missing
        return StoredSearch(estimator, record, splits_=splits, **results.attributes())


def _spaces_of(record: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The grids or distributions, or none if the record cannot give them whole."""

    def values_of(stored: Any) -> Any:
        if isinstance(stored, list):
            return stored
        name, args, options = record["distributions"][stored]
        return _DISTRIBUTIONS[name](*args, **options)

    try:
        return [{name: values_of(stored) for name, stored in space.items()} for space in _listed(record["space"])]
    except (AttributeError, LookupError, TypeError, ValueError):
        return []


def _listed(space: Any) -> list[Any]:
    return space if isinstance(space, list) else [space]


def _upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has a refit rule and a distribution only as text, such as "uniform(0, 1)". Nothing is evaluated."""
    if "distributions" in record:
        return record
    refit, metrics, choice, distributions = record["refit"], record["metrics"], record["choice"], {}
    is_callable = choice["rule"] == refit if choice else isinstance(refit, str) and refit not in metrics
    metric = next((name for name in metrics if f"metric={name!r}" in refit), None) if is_callable else refit
    for text in (each for space in _listed(record["space"]) if isinstance(space, dict) for each in space.values()):
        with suppress(SyntaxError, TypeError, ValueError):
            match ast.parse(text, mode="eval").body:
                case ast.Call(ast.Name(name), args, keywords):
                    options = {each.arg: ast.literal_eval(each.value) for each in keywords}
                    distributions[text] = [name, list(map(ast.literal_eval, args)), options]
    metric = metric if isinstance(metric, str) else None
    return record | {"distributions": distributions, "refit_metric": metric, "refit_is_callable": is_callable}
