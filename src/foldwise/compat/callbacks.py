"""scikit-learn's callbacks, which came with 1.9."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from inspect import signature
from typing import Any, Self

from sklearn import get_config

from foldwise.compat.releases import SINCE_1_9, SINCE_1_10


class _NoCallbacks:
    """The callback context on the releases that have none."""

    def subcontext(self, **task: Any) -> Self:
        return self

    def call_on_fit_task_begin(self, **task: Any) -> Self:
        return self

    def call_on_fit_task_end(self, **task: Any) -> bool:
        return False

    def propagate_callback_context(self, estimator: Any) -> AbstractContextManager[None]:
        return nullcontext()


def root_context(estimator: Any, max_subtasks: int) -> Any:
    return estimator._init_callback_context(max_subtasks=max_subtasks) if SINCE_1_9 else _NoCallbacks()


def run_search(method: Callable[..., None], evaluate_candidates: Any, context: Any) -> None:
    """Call a `_run_search`. Those of earlier releases, and of many subclasses, take no context."""
    arguments = {"callback_ctx": context} if "callback_ctx" in signature(method).parameters else {}
    method(evaluate_candidates, **arguments)


def callback_metadata(sample_weight: Any) -> dict[str, Any] | None:
    """With routing on, scikit-learn 1.10 refuses weights that no callback has requested, so none are passed."""
    if sample_weight is None or (SINCE_1_10 and get_config()["enable_metadata_routing"]):
        return None
    return {"sample_weight": sample_weight}
