"""Open the searches that 0.1.0 pickled, which name classes by the inner modules of that release.

Where such a module is gone, importing it gives a stand-in that has only those classes. When one of them
moves or is renamed, change its right-hand side here. `upgraded_state` sees to changed attributes.
"""

from importlib.machinery import ModuleSpec
from math import isnan
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_CLASSES = {
    "foldwise.assessing.own_rows:OwnRows": "foldwise.assessment.row_hashes:RowHashes",
    "foldwise.collecting.ledger:Failure": "types:SimpleNamespace",
    "foldwise.collecting.ledger:RepeatedWarning": "types:SimpleNamespace",
    "foldwise.collecting.simplest:SimplestWithin": "foldwise.search.results.selection:SimplestWithin",
    "foldwise.searches.bayes.search:BayesSearchCV": "foldwise:BayesSearchCV",
    "foldwise.searches.grid:GridSearchCV": "foldwise:GridSearchCV",
    "foldwise.searches.halving:HalvingGridSearchCV": "foldwise:HalvingGridSearchCV",
    "foldwise.searches.halving:HalvingRandomSearchCV": "foldwise:HalvingRandomSearchCV",
    "foldwise.searches.randomized:RandomizedSearchCV": "foldwise:RandomizedSearchCV",
    "foldwise.searches.splitters:Holdout": "foldwise.search.holdout:Holdout",
    "foldwise.searches.stored:StoredSearch": "foldwise:StoredSearch",
    "foldwise.searches.stored:_RecordedRule": "types:SimpleNamespace",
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


def upgraded_state(state: dict[str, Any]) -> dict[str, Any]:
    """A search's state as it is pickled today."""
    state = {"_row_hashes" if name == "_own_rows" else name: value for name, value in state.items()}
    for name in state.keys() & {"failures_", "warnings_"}:
        state[name] = [each if isinstance(each, dict) else vars(each) for each in state[name]]
    table = state.get("all_cv_results_", state.get("cv_results_", {}))
    for failure in state.get("failures_", ()):
        if failure["stage"] == "score" and "metrics" not in failure:  # only the table shows whose scorer it was
            prefix, row = f"split{failure['fold']}_test_", failure["candidate"]
            scores = {name.removeprefix(prefix): table[name][row] for name in table if name.startswith(prefix)}
            failure["metrics"] = tuple(name for name, s in scores.items() if isnan(s) or s == state.get("error_score"))
    return state
