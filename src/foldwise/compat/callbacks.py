"""scikit-learn's callbacks, which came with 1.9."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from inspect import signature
from typing import Any, NamedTuple, Self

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


class CallbackMetadata(NamedTuple):
    """What the callbacks get of `fit`'s keyword arguments, when a task begins and when it ends."""

    begin: Mapping[str, Any] | None = None
    end: Mapping[str, Any] | None = None


def callback_metadata(search: Any, params: Mapping[str, Any]) -> CallbackMetadata:
    """scikit-learn 1.10 routes metadata to callbacks. Before that they get the weights."""
    if SINCE_1_10:
        routed = search._get_routed_params_for_fit(params).callback
        return CallbackMetadata(dict(routed.on_fit_task_begin), dict(routed.on_fit_task_end))
    weights = None if params.get("sample_weight") is None else {"sample_weight": params["sample_weight"]}
    return CallbackMetadata(weights, weights)
