"""An outcome as the store's JSON, and back."""

import sys
from functools import cache
from typing import Any

from foldwise.execution import FitFailure, FitResult, FitWarning

# These blame the candidate. Others may be due to the machine, the installation or the warning filters of the moment.
_LASTING_ERRORS = ("InvalidParameterError", "ValueError", "TypeError", "LinAlgError", "XGBoostError", "LightGBMError")


def to_json(outcome: FitResult, fit_timeout: float | None) -> dict[str, Any]:
    return {
        "test": outcome.test,
        "train": outcome.train,
        "fit_seconds": outcome.fit_seconds,
        "score_seconds": outcome.score_seconds,
        "faults": [[fault.stage, fault.message, fault.details, fault.step] for fault in outcome.failures],
        "warnings": [[kind.__module__, kind.__name__, *rest] for kind, *rest in outcome.warnings],
        "fit_timeout": fit_timeout and float(fit_timeout),
    }


def from_json(stored: dict[str, Any]) -> FitResult:
    return FitResult(
        test=stored["test"],
        train=stored["train"],
        fit_seconds=stored["fit_seconds"],
        score_seconds=stored["score_seconds"],
        failures=tuple(FitFailure(*fault) for fault in stored["faults"]),
        warnings=tuple(FitWarning(_category(module, name), *rest) for module, name, *rest in stored["warnings"]),
    )


def is_reusable(stored: dict[str, Any], fit_timeout: float | None) -> bool:
    """False for a failure that another try might not repeat."""
    has_more_time = fit_timeout is None or fit_timeout > (stored["fit_timeout"] or 0)
    return all(
        not has_more_time if stage == "timeout" else _is_lasting(stage, message)
        for stage, message, *_ in stored["faults"]
    )


def _is_lasting(stage: str, message: str) -> bool:
    if stage == "crash":
        return "SIGKILL" not in message  # which is how a lack of memory ends a process
    return message.partition(":")[0] in _LASTING_ERRORS


@cache
def _category(module: str, name: str) -> type[Warning]:
    """A store's text never makes us import anything."""
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    return found if isinstance(found, type) and issubclass(found, Warning) else type(name, (UserWarning,), {})
