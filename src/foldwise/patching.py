"""Put our searches and validation functions in `sklearn.model_selection`, and take them out again.

The modules that define the originals are left alone. So the originals still pickle, and ours can build on them.
"""

import sys
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from sklearn import model_selection
from sklearn.experimental import enable_halving_search_cv  # noqa: F401 (a first import after the patch would undo it)

from foldwise.search.grid_and_random import GridSearchCV, RandomizedSearchCV
from foldwise.search.halving import HalvingGridSearchCV, HalvingRandomSearchCV
from foldwise.search.validation import cross_val_score, cross_validate, validation_curve
from foldwise.utils.public import public

_OURS = (
    *(GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV, HalvingRandomSearchCV),
    *(cross_val_score, cross_validate, validation_curve),
)
_replaced: dict[str, Any] = {}


@public
def patch() -> None:
    """Make `sklearn.model_selection` hand out foldwise's searches and validation functions.

    Call it before the imports that should get them. A warning names each module that has already imported one of
    scikit-learn's, and so keeps it. A second call changes nothing.
    """
    for ours in _OURS:
        if ours.__name__ not in _replaced:
            _replaced[ours.__name__] = getattr(model_selection, ours.__name__)
            setattr(model_selection, ours.__name__, ours)
    if earlier := ", ".join(_earlier_imports()):
        warnings.warn(
            f"foldwise's patch came too late for these imports, which remain scikit-learn's: {earlier}. "
            "Patch before them or, in a notebook, run them again.",
            stacklevel=2,
        )


@public
def unpatch() -> None:
    """Undo `patch`. What was imported in the meantime remains foldwise's."""
    while _replaced:
        setattr(model_selection, *_replaced.popitem())


def _earlier_imports() -> Iterator[str]:
    """Such as "GridSearchCV in __main__". They are found by value, as an import may have renamed them."""
    names = {id(original): name for name, original in _replaced.items()}
    for module_name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and module_name.partition(".")[0] not in ("sklearn", "foldwise"):
            scope = object.__getattribute__(module, "__dict__")  # `vars` would make a lazy module load
            if held := sorted(names[each] for each in names.keys() & map(id, list(scope.values()))):
                yield f"{' and '.join(held)} in {module_name}"
