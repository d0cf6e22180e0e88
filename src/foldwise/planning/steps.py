"""One step of a candidate, with what its rule says about it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property
from typing import NamedTuple

from foldwise.rules import Blueprint, Decline, Needs, Rule, rule_for
from foldwise.rules.refusals import Refusal
from foldwise.rules.registry import is_built_in, patched_member
from foldwise.utils.copies import is_library_code


class Role(StrEnum):
    PREDICT = "predict"
    TRANSFORM = "transform"
    RESAMPLE = "resample"


class Slot(NamedTuple):
    """A place for an estimator within a candidate."""

    path: str
    """The prefix of its parameters' names, such as "model__". Empty outside a pipeline."""
    role: Role
    fit_params: tuple[tuple[str, str], ...]
    """Pairs of a keyword of its `fit` and the name under which the search got the value."""
    ends_pipeline: bool = False


@dataclass(frozen=True, eq=False)
class Step:
    """Equal steps are one object, so steps compare by identity."""

    slot: Slot
    blueprint: Blueprint
    seeded: bool
    """Whether its `random_state=None` is replaced by a seed on each fold."""
    rule: Rule | None = None
    group: int | None = None
    """Equal for the steps that the rule fits together."""
    declined: Refusal | None = None

    @property
    def role(self) -> Role:
        return self.slot.role

    @property
    def path(self) -> str:
        return self.slot.path

    @property
    def name(self) -> str:
        return self.blueprint.cls.__name__

    @cached_property
    def submodel_key(self) -> Hashable:
        """Equal for the steps that differ only in parameters whose further values are nearly free."""
        return self if self.rule is None else (self.group, self.blueprint.key_without(*self.rule.free))


class StepTable:
    """Makes steps, and returns the same object for those that are the same model."""

    def __init__(self) -> None:
        self._steps: dict[Hashable, Step] = {}
        self._groups: dict[Hashable, int] = {}
        self.merges: dict[tuple[str, str], None] = {}
        """The parameters, with the class that ignores them, in which merged steps differed."""
        self._patched_member = cache(patched_member)
        self._first_seen: dict[Step, Blueprint] = {}

    def step(self, slot: Slot, blueprint: Blueprint, needs: Needs) -> Step:
        rule = rule_for(blueprint.cls)
        if rule is None or slot.role is not (Role.TRANSFORM if rule.transforms else Role.PREDICT):
            return self._unique(Step(slot, blueprint, _is_random_leading_step(slot, blueprint)))
        if not blueprint.is_valid:
            refusal = Refusal(blueprint.cls.__name__, "a parameter's value is invalid")
            return self._unique(Step(slot, blueprint, seeded=False, declined=refusal))
        seeded = _is_random_leading_step(slot, blueprint) or (_is_unseeded(blueprint) and rule.needs_seed(blueprint))
        try:
            return self._ruled_step(slot, blueprint, seeded, rule, needs)
        except Exception as error:
            return self._unique(Step(slot, blueprint, seeded, declined=Refusal.of(blueprint.cls.__name__, error)))

    def _ruled_step(self, slot: Slot, blueprint: Blueprint, seeded: bool, rule: Rule, needs: Needs) -> Step:
        if unknown := [name for name, _ in slot.fit_params if name not in rule.fit_params]:
            raise Decline(f"fit is given {', '.join(unknown)}")
        if patched := self._patched_member(blueprint.cls):
            raise Decline(f"{patched} has been patched")
        if (newer := blueprint.unknown_parameter) and is_built_in(rule):
            raise Decline(f"{newer} is newer than foldwise, and is not at its default")
        if odd_number := blueprint.odd_number:
            raise Decline(f"{odd_number}, with which the estimator may compute differently")
        changes = rule.canonical(blueprint, needs)
        canonical = blueprint.replace(**changes) if changes else blueprint
        try:
            key = (slot, rule, seeded, rule.group(canonical))
            step = self._unique(Step(slot, canonical, seeded, rule, self._groups.setdefault(key, len(self._groups))))
        except Decline as reason:
            step = self._unique(Step(slot, canonical, seeded, declined=Refusal.of(blueprint.cls.__name__, reason)))
        if (first := self._first_seen.setdefault(step, blueprint)) is not blueprint:
            self.merges.update(dict.fromkeys((slot.path + name, step.name) for name in blueprint.differences(first)))
        return step

    def _unique(self, step: Step) -> Step:
        return self._steps.setdefault((step.slot, step.seeded, step.blueprint.key), step)


def _is_unseeded(blueprint: Blueprint) -> bool:
    # TargetEncoder hands both to a splitter, which refuses a seed unless it shuffles.
    refuses_seed = "cv" in blueprint and not blueprint.get("shuffle", True)
    return blueprint.get("random_state", 0) is None and not refuses_seed


def _is_random_leading_step(slot: Slot, blueprint: Blueprint) -> bool:
    """Sharing a random step gives its candidates one draw, so `share=False` must be able to repeat it."""
    return slot.role is not Role.PREDICT and _is_unseeded(blueprint) and is_library_code(blueprint.cls)


def fit_params_of(slot: Slot, given: Mapping[str, object]) -> dict[str, object]:
    return {keyword: given[source] for keyword, source in slot.fit_params}
