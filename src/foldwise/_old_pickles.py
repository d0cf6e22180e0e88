"""Open the searches that 0.1.0 pickled, which name classes by the inner modules of that release.

Where such a module is gone, importing it gives a stand-in that has only those classes. When one of them
moves or is renamed, change its right-hand side here. A class whose fields change needs a `__setstate__`.
"""

from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType

_CLASSES = {
    "foldwise.assessing.own_rows:OwnRows": "foldwise.assessment.training_row_hashes:OwnRows",
    "foldwise.collecting.ledger:Failure": "foldwise.search.results.results:Failure",
    "foldwise.collecting.ledger:RepeatedWarning": "foldwise.search.results.results:RepeatedWarning",
    "foldwise.collecting.simplest:SimplestWithin": "foldwise.search.results.simplest:SimplestWithin",
    "foldwise.searches.bayes.search:BayesSearchCV": "foldwise:BayesSearchCV",
    "foldwise.searches.grid:GridSearchCV": "foldwise:GridSearchCV",
    "foldwise.searches.halving:HalvingGridSearchCV": "foldwise:HalvingGridSearchCV",
    "foldwise.searches.halving:HalvingRandomSearchCV": "foldwise:HalvingRandomSearchCV",
    "foldwise.searches.randomized:RandomizedSearchCV": "foldwise:RandomizedSearchCV",
    "foldwise.searches.splitters:Holdout": "foldwise.search.splits.holdout:Holdout",
    "foldwise.searches.stored:StoredSearch": "foldwise:StoredSearch",
    "foldwise.searches.stored:_RecordedRule": "foldwise.search.loading:_RecordedRule",
}


class OldModuleFinder:
    """An import finder and loader. It goes last in `sys.meta_path`, so that real modules come first."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.startswith("foldwise.") and any(old.startswith((f"{name}.", f"{name}:")) for old in _CLASSES):
            return ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        return None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        """Asks for an ordinary module."""

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        for old, new in _CLASSES.items():
            home, _, name = old.partition(":")
            if home == module.__name__:
                setattr(module, name, resolve_name(new))
