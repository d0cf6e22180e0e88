"""Hyperparameter search with scikit-learn's answers, many times sooner."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from foldwise._old_pickles import OldModuleFinder

if TYPE_CHECKING:
    from foldwise.collecting.simplest import simplest_within as simplest_within
    from foldwise.reporting import Report as Report
    from foldwise.searches.bayes.search import BayesSearchCV as BayesSearchCV
    from foldwise.searches.grid import GridSearchCV as GridSearchCV
    from foldwise.searches.halving import HalvingGridSearchCV as HalvingGridSearchCV
    from foldwise.searches.halving import HalvingRandomSearchCV as HalvingRandomSearchCV
    from foldwise.searches.nested import nested_cv as nested_cv
    from foldwise.searches.randomized import RandomizedSearchCV as RandomizedSearchCV
    from foldwise.searches.splitters import holdout as holdout
    from foldwise.searches.stored import StoredSearch as StoredSearch
    from foldwise.searches.stored import load_search as load_search
    from foldwise.store import StoreError as StoreError

__version__ = "0.1.0"

# Each name is imported when first used, so that `foldwise --help` need not wait for scikit-learn.
_HOMES = {
    "BayesSearchCV": "searches.bayes.search",
    "GridSearchCV": "searches.grid",
    "HalvingGridSearchCV": "searches.halving",
    "HalvingRandomSearchCV": "searches.halving",
    "RandomizedSearchCV": "searches.randomized",
    "Report": "reporting",
    "StoreError": "store",
    "StoredSearch": "searches.stored",
    "holdout": "searches.splitters",
    "load_search": "searches.stored",
    "nested_cv": "searches.nested",
    "simplest_within": "collecting.simplest",
}
__all__ = list(_HOMES)

sys.meta_path.append(OldModuleFinder)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foldwise' has no attribute {name!r}")
    return getattr(import_module(f"foldwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
