"""Read a search from its store, while it runs or after it has stopped."""

import ast
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from foldwise.search.base import SharedSearch
from foldwise.search.results.results import SearchResults
from foldwise.search.results.stored import from_json
from foldwise.store import Store, StoredBatch, StoreError
from foldwise.utils.public import public

_FAMILIES = (stats.rv_continuous, stats.rv_discrete)


@public
class StoredSearch(SharedSearch):
    """The results of a search, without its data or a fitted model.

    It has `cv_results_`, `splits_`, `seed_`, `failures_`, `warnings_`, `record_` and `report()`, and
    `best_index_` and `best_params_` if the search got as far as choosing. Parameter values that JSON
    cannot hold, such as estimators, appear as text.
    """

    def __init__(self, estimator: Any, scoring: Any, refit: Any, return_train_score: bool) -> None:
        self._keep_arguments(locals())

    def __getstate__(self) -> dict[str, Any]:
        is_rule = isinstance(self.refit, _RecordedRule)
        return super().__getstate__() | ({"refit": vars(self.refit)} if is_rule else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_rule = isinstance(state["refit"], dict)
        super().__setstate__(state | ({"refit": _RecordedRule(**state["refit"])} if is_rule else {}))


@dataclass(frozen=True, repr=False)
class _RecordedRule:
    """Stands in for a callable `refit`, of which the store has only the text."""

    text: str
    metric: str | None

    def __call__(self, results: Mapping[str, Any]) -> int:
        raise TypeError(f"A store keeps no code, so the refit rule {self.text} cannot run. See `best_index_`.")

    def __repr__(self) -> str:
        return self.text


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
        ledger = _read_ledger(store, batches, record["metrics"])
        splits = store.splits(batches[0].own_splits or batches[0].splits)
    ledger.dropped = set(record.get("dropped", ()))
    scoring = record.get("metric_names", record["scoring"])
    search = StoredSearch(estimator, scoring, _refit_of(record), record["train_scores"])
    with warnings.catch_warnings(action="ignore"):  # of the scores that are still missing
        search._show(ledger, ledger.cv_results(search))
    search.record_ = record | {"n_candidates": len(ledger.rows), "unfinished": ledger.unfinished}
    search.resource, search.param_distributions = record.get("resource"), _spaces_of(record)
    search.splits_, search.seed_, search.n_splits_ = list(splits), record["seed"], ledger.n_splits
    if choice := record["choice"]:
        search.best_index_, search.best_params_ = choice["index"], choice["params"]
    return search


def _refit_of(record: Mapping[str, Any]) -> Any:
    refit, metrics, choice = record["refit"], record["metrics"], record["choice"]
    is_rule = choice["rule"] == refit if choice else isinstance(refit, str) and refit not in metrics
    if not is_rule:
        return refit
    return _RecordedRule(refit, next((name for name in metrics if f"metric={name!r}" in refit), None))


def _spaces_of(record: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The grids or distributions, or none if the record cannot give them whole."""
    spaces = record["space"] if isinstance(record["space"], list) else [record["space"]]
    try:
        return [{name: _values_of(values) for name, values in space.items()} for space in spaces]
    except (AttributeError, SyntaxError, TypeError, ValueError):
        return []


def _values_of(stored: Any) -> Any:
    """A list as it is, and one of SciPy's distributions from text such as "uniform(0, 1)". Nothing is evaluated."""
    if isinstance(stored, list):
        return stored
    match ast.parse(stored, mode="eval").body:
        case ast.Call(ast.Name(name), args, keywords) if isinstance(family := vars(stats).get(name), _FAMILIES):
            options = {str(each.arg): ast.literal_eval(each.value) for each in keywords}
            return family(*map(ast.literal_eval, args), **options)
    raise ValueError(f"{stored} is not one of SciPy's distributions.")


def _read_ledger(store: Store, batches: list[StoredBatch], metrics: list[str]) -> SearchResults:
    ledger = SearchResults(len(batches[0].folds), metrics, np.nan)
    for batch in batches:
        rows = ledger.add(batch.params, batch.extra_columns)
        for fold, fold_key in enumerate(batch.folds):
            outcomes = store.outcomes(fold_key, batch.candidates)
            for row, key in zip(rows, batch.candidates, strict=True):
                ledger.rows[row][fold] = from_json(outcomes[key]) if key in outcomes else None
    return ledger
