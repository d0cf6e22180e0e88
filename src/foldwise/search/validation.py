"""`cross_validate`, `cross_val_score` and `validation_curve`.

Each is the installed scikit-learn's own function with its loop of fits exchanged. So the signature, the checks, the
routing and the form of the result are those of that release.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from foldwise.compat import model_selection as originals
from foldwise.compat.mlflow import unlogged
from foldwise.compat.model_selection import validated_like
from foldwise.compat.rebinding import rebound
from foldwise.rules.refusals import Refusal
from foldwise.search.evaluation.fit_loop import FitLoop
from foldwise.utils.public import public

Function = Callable[..., Any]


def _sharing(original: Function) -> Function:
    @wraps(original)
    def function(*args: Any, **kwargs: Any) -> Any:
        loop = partial(FitLoop, original.__name__, len(kwargs.get("param_range", [None])))
        try:
            shared = _with_loop(original, loop)
        except LookupError as error:  # a later release may be written otherwise
            Refusal(original.__name__, str(error)).log()
            shared = original
        with unlogged():
            return shared(*args, **kwargs)

    return public(validated_like(original, function))


def _with_loop(original: Function, loop: Callable[..., FitLoop]) -> Function:
    if original is originals.cross_val_score:
        return rebound(original, cross_validate=_with_loop(originals.cross_validate, loop))
    return rebound(original, Parallel=loop, clone=lambda estimator: estimator)  # the loop clones what it fits


cross_val_score = _sharing(originals.cross_val_score)
cross_validate = _sharing(originals.cross_validate)
validation_curve = _sharing(originals.validation_curve)
