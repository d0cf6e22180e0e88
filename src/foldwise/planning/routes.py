"""Take a candidate apart into the steps that its data passes through."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from inspect import signature
from numbers import Number
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing

from foldwise.planning.steps import Role, Slot, Step, StepTable
from foldwise.rules import Blueprint, Needs, rule_for
from foldwise.rules.refusals import Refusal
from foldwise.utils.copies import is_library_code
from foldwise.utils.identity import is_estimator

Route = tuple[Step, ...]
Changes = Mapping[str, Any]


class FitWhole(Exception):
    """A pipeline that must be fitted whole. The message says why."""


def is_sampling_pipeline(estimator: Any) -> bool:
    return (type(estimator).__module__, type(estimator).__name__) == ("imblearn.pipeline", "Pipeline")


def _is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _identify(changes: Changes) -> Hashable:
    # A grid hands out the same objects again and again. Whoever uses this key keeps them alive.
    return tuple(changes), tuple(map(id, changes.values()))


class Router:
    """Finds the routes of candidates. What they have in common is worked out once."""

    def __init__(self, needs_of: Callable[[type], Needs], keep_pipelines_whole: str | None = None) -> None:
        self.table = StepTable()
        self.needs_of = needs_of
        self._keep_pipelines_whole = keep_pipelines_whole

    def routes_of(self, estimator: Any, slot: Slot) -> Callable[[Changes], Route]:
        """A function from parameter changes to the steps of the changed estimator."""
        whole = Blueprint.of(estimator)
        place = self.place(estimator, slot)

        def route(changes: Changes) -> Route:
            try:
                if steps := place(changes):
                    return steps
                raise FitWhole("it has no step to fit")
            except FitWhole as reason:
                refusal = Refusal(whole.cls.__name__, str(reason))
                return (Step(slot, whole.replace(**changes), seeded=False, declined=refusal),)

        return route

    def place(self, estimator: Any, slot: Slot) -> Callable[[Changes], Route]:
        if type(estimator) is Pipeline or (is_sampling_pipeline(estimator) and slot.role is Role.PREDICT):
            return _PipelineRouter(self, estimator, slot, self._keep_pipelines_whole)
        return _EstimatorRouter(self, estimator, slot)


class _EstimatorRouter:
    """One estimator in its slot."""

    def __init__(self, router: Router, estimator: Any, slot: Slot) -> None:
        self._table, self._slot = router.table, slot
        self._blueprint = Blueprint.of(estimator)
        self._needs = router.needs_of(type(estimator))
        self._has_rule = rule_for(type(estimator)) is not None
        self._routes: dict[Hashable, tuple[Route, Changes]] = {}
        self._templates: dict[Hashable, Blueprint] = {}

    def __call__(self, changes: Changes) -> Route:
        key = _identify(changes)
        if key not in self._routes:
            self._routes[key] = (self._table.step(self._slot, self._apply(changes), self._needs),), changes
        return self._routes[key][0]

    def _apply(self, changes: Changes) -> Blueprint:
        """Rules read plain parameters, so changes to inner estimators go into the template."""
        base = self._blueprint
        if not self._has_rule or all(name in base for name in changes):
            return base.replace(**changes)
        # One change may replace what another reaches into, so all share one call of `set_params`.
        # Only a library's own numbers can wait, which spares a clone for each of their values.
        can_wait = base.params if is_library_code(base.cls) else ()
        numbers = {name: value for name, value in changes.items() if name in can_wait and isinstance(value, Number)}
        together = {name: value for name, value in changes.items() if name not in numbers}
        if (key := _identify(together)) not in self._templates:
            self._templates[key] = Blueprint.of(base.build(**together))
        return self._templates[key].replace(**numbers)


class _PipelineRouter:
    """A pipeline in its slot. Its steps, and those of pipelines within, join one flat route."""

    def __init__(self, router: Router, pipeline: Any, slot: Slot, why_whole: str | None) -> None:
        self._router, self._pipeline, self._slot = router, pipeline, slot
        self._why_whole = why_whole or _why_invalid(pipeline)
        self._steps = {} if self._why_whole else dict(pipeline.steps)
        self._layouts: dict[Hashable, tuple[dict[str, Callable[[Changes], Route]], Changes]] = {}
        self._places: dict[Hashable, Callable[[Changes], Route]] = {}

    def __call__(self, changes: Changes) -> Route:
        if self._why_whole:
            raise FitWhole(self._why_whole)
        swaps: dict[str, Any] = {}
        by_step: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, value in changes.items():
            head, nested, rest = name.partition("__")
            if head not in self._steps:
                raise FitWhole(f"the search sets the pipeline's own {head!r}")
            (by_step[head] if nested else swaps)[rest or head] = value
        key = _identify(swaps)
        if key not in self._layouts:
            self._layouts[key] = self._lay_out(swaps), swaps
        return tuple(step for name, place in self._layouts[key][0].items() for step in place(by_step[name]))

    def _lay_out(self, swaps: Changes) -> dict[str, Callable[[Changes], Route]]:
        steps = self._steps | dict(swaps)
        last = next(reversed(steps))
        if self._slot.role is Role.PREDICT and _is_skipped(steps[last]):
            raise FitWhole("its last step is skipped")
        used = {name: step for name, step in steps.items() if not _is_skipped(step)}
        roles = {name: self._role(step, name == last) for name, step in used.items()}
        fit_params = self._route_fit_params(swaps, roles)
        layout = {}
        for name, step in used.items():
            path, is_last = f"{self._slot.path}{name}__", name == next(reversed(used))
            slot = Slot(path, roles[name], tuple(fit_params.get(name, {}).items()), is_last)
            if (slot, id(step)) not in self._places:
                self._places[slot, id(step)] = self._router.place(step, slot)
            layout[name] = self._places[slot, id(step)]
        return layout

    def _role(self, step: Any, is_last: bool) -> Role:
        if not is_estimator(step) or not hasattr(step, "fit"):
            raise FitWhole("a step is not a scikit-learn estimator")
        if is_last and self._slot.role is Role.PREDICT:
            return Role.PREDICT
        transforms = hasattr(step, "transform")
        if is_sampling_pipeline(self._pipeline):
            resamples = hasattr(step, "fit_resample")
            if isinstance(step, Pipeline) or (resamples and (transforms or hasattr(step, "fit_transform"))):
                raise FitWhole("imbalanced-learn does not allow one of its steps")
            if resamples:
                return Role.RESAMPLE
        if not transforms:
            raise FitWhole("a leading step cannot transform")
        return Role.TRANSFORM

    def _route_fit_params(self, swaps: Changes, roles: Mapping[str, Role]) -> Mapping[str, Mapping[str, str]]:
        """For each step, the keywords of its fit and the search's names for their values."""
        sources = dict(self._slot.fit_params)
        if get_config()["enable_metadata_routing"]:
            routed = self._route_by_request(swaps, roles, sources)
        else:
            routed = defaultdict(dict)
            for name, source in sources.items():
                head, _, keyword = name.partition("__")
                if not keyword or head not in roles:
                    raise FitWhole(f"the fit parameter {name!r} names none of its steps")
                routed[head][keyword] = source
        if any(routed.get(name) for name, role in roles.items() if role is Role.RESAMPLE):
            raise FitWhole("a sampler takes fit parameters")
        transformed = set(self._pipeline.transform_input or ())  # by default X_val, from scikit-learn 1.10 on
        if any(transformed & keywords.keys() for keywords in routed.values()):
            raise FitWhole("it transforms its fit parameters")
        return routed

    def _route_by_request(
        self, swaps: Changes, roles: Mapping[str, Role], sources: Mapping[str, str]
    ) -> dict[str, dict[str, str]]:
        pipeline = clone(self._pipeline).set_params(**swaps)
        caller = "fit" if self._slot.role is Role.PREDICT else "fit_transform"
        try:
            if caller == "fit" and hasattr(pipeline, "score"):  # which routes its weights even if there are none
                process_routing(pipeline, "score", sample_weight=None)
            else:
                pipeline.get_metadata_routing()
            if not sources:
                return {}
            routed = process_routing(pipeline, caller, **sources)
        except (TypeError, ValueError, AttributeError, NotImplementedError):
            raise FitWhole("its steps do not support routing, or do not request the metadata") from None
        callees = {Role.PREDICT: "fit", Role.TRANSFORM: "fit_transform", Role.RESAMPLE: "fit_resample"}
        if any(callees[role] not in routed[name] for name, role in roles.items()):
            raise FitWhole("a step without fit_transform may be routed metadata")
        return {name: dict(routed[name][callees[role]]) for name, role in roles.items()}


def _why_invalid(pipeline: Any) -> str | None:
    """Why the pipeline's own `fit` has to see it, if only to raise its error."""
    steps = pipeline.steps
    if not isinstance(steps, (list, tuple)) or not steps or any(len(step) != 2 for step in steps):
        return "its steps are not a list of pairs"
    names = [name for name, _ in steps]
    reserved = pipeline.get_params(deep=False)
    if len(set(names)) < len(names) or any("__" in name or name in reserved for name in names):
        return "the names of its steps are invalid"
    if pipeline.transform_input not in (None, signature(type(pipeline)).parameters["transform_input"].default):
        return "it transforms its fit parameters"
    blueprint = Blueprint.of(pipeline)
    if newer := blueprint.unknown_parameter:
        return f"{newer} is newer than foldwise, and is not at its default"
    return None if blueprint.is_valid else "a parameter's value is invalid"
