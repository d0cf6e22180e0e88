"""A fit's result as the store's JSON, and back."""

import sys
from dataclasses import astuple
from functools import cache
from typing import Any

from foldwise.execution import FitFailure, FitResult, FitWarning

# These blame the candidate. Others may be due to the machine, the installation or the warning filters of the moment.
# A lack of memory, for one, ends a process with SIGKILL.
_LASTING_CAUSES = {
    *("InvalidParameterError", "ValueError", "TypeError", "LinAlgError", "XGBoostError", "LightGBMError"),
    *("SIGSEGV", "SIGABRT", "SIGFPE", "SIGILL"),
}


def to_json(fit: FitResult, fit_timeout: float | None) -> dict[str, Any]:
    return {
        "test": fit.test,
        "train": fit.train,
        "fit_seconds": fit.fit_seconds,
        "score_seconds": fit.score_seconds,
        "faults": [astuple(failure) for failure in fit.failures],
        "warnings": [[kind.__module__, kind.__name__, *rest] for kind, *rest in fit.warnings],
        "fit_timeout": fit_timeout and float(fit_timeout),
    }


def from_json(stored: dict[str, Any]) -> FitResult:
    return FitResult(
        test=stored["test"],
        train=stored["train"],
        fit_seconds=stored["fit_seconds"],
        score_seconds=stored["score_seconds"],
        failures=tuple(FitFailure(*failure) for failure in stored["faults"]),
        warnings=tuple(FitWarning(_category(module, name), *rest) for module, name, *rest in stored["warnings"]),
    )


def is_reusable(fit: FitResult, stored_timeout: float | None, fit_timeout: float | None) -> bool:
    """False for a failure that another try might not repeat."""
    has_more_time = fit_timeout is None or fit_timeout > (stored_timeout or 0)
    return all(not has_more_time if each.stage == "timeout" else each.cause in _LASTING_CAUSES for each in fit.failures)


@cache
def _category(module: str, name: str) -> type[Warning]:
    """A store's text never makes us import anything."""
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    return found if isinstance(found, type) and issubclass(found, Warning) else type(name, (UserWarning,), {})
