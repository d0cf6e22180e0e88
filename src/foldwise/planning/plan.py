"""A batch of candidates, each with its route, and the tree of the steps that they share. Nothing is fitted."""

import gc
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sklearn import get_config

from foldwise.compat.callbacks import CallbackMetadata
from foldwise.planning.routes import Route, Router
from foldwise.planning.steps import Role, Slot, Step
from foldwise.rules import Blueprint
from foldwise.scoring import Scoring
from foldwise.utils.identity import is_estimator


@dataclass(frozen=True)
class Job:
    estimator: Any
    X: Any
    y: Any
    fit_params: Mapping[str, Any]
    scoring: Scoring
    train_scores: bool
    raise_errors: bool
    why_unshared: str | None
    """Why every candidate gets an ordinary fit of its own; None where work is shared."""
    callback_metadata: CallbackMetadata = field(default_factory=CallbackMetadata)


class Candidate(NamedTuple):
    params: Mapping[str, Any]
    route: Route


@dataclass(frozen=True)
class Plan:
    base: Blueprint
    """The search's estimator. With a candidate's parameters, it is that candidate whole."""
    candidates: tuple[Candidate, ...]
    merged_parameters: tuple[tuple[str, str], ...]
    """The parameters in which duplicates differ, each with the class to which that made no difference."""

    @property
    def n_distinct(self) -> int:
        return len({candidate.route for candidate in self.candidates})

    def submodel_groups(self) -> list[list[int]]:
        """Candidates that one fit serves, such as all `n_estimators` of a forest. Related groups are adjacent."""
        ranks: dict[Hashable, int] = {}
        groups: dict[tuple[int, ...], list[int]] = {}
        for index, (_, route) in enumerate(self.candidates):
            parts = (part for step in route for part in (step.group, step.submodel_key))
            groups.setdefault(tuple(ranks.setdefault(part, len(ranks)) for part in parts), []).append(index)
        return [groups[key] for key in sorted(groups)]


def make_plan(job: Job, candidates: Sequence[Mapping[str, Any]]) -> Plan:
    base = Blueprint.of(job.estimator)
    _check_names(base, candidates)
    router = Router(job.scoring.needs_of, _why_pipelines_stay_whole(job))
    route = router.routes_of(job.estimator, Slot("", Role.PREDICT, tuple((name, name) for name in job.fit_params)))
    with _collector_paused():
        routed = tuple(Candidate(params, route(params)) for params in candidates)
    return Plan(base, routed, tuple(sorted(router.table.merges)))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Planning makes many small objects and no garbage; searching them for cycles would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _check_names(base: Blueprint, candidates: Sequence[Mapping[str, Any]]) -> None:
    """Let `set_params` reject a misspelt name now, and not after hours of other candidates."""
    checked = set()
    for params in candidates:
        shape = tuple(params), tuple([id(value) if _adds_names(value) else None for value in params.values()])
        if shape not in checked:
            checked.add(shape)
            base.build(**params)


def _adds_names(value: Any) -> bool:
    """Whether a value is an estimator, or a list of named ones."""
    return any(isinstance(item, (list, tuple)) for item in value[:1]) if type(value) is list else is_estimator(value)


def _why_pipelines_stay_whole(job: Job) -> str | None:
    scoring = job.scoring
    if get_config()["enable_metadata_routing"] and scoring.uses_own_score and any(scoring.params.values()):
        return "its own score method routes metadata; name a metric in `scoring` to share its steps"
    return None


@dataclass
class Node:
    """One distinct step, on the input that the steps above it make."""

    step: Step
    ends: list[int] = field(default_factory=list)
    """The candidates whose last step this is. More than one are duplicates."""
    groups: list["Group"] = field(default_factory=list)

    def candidates(self) -> list[int]:
        return self.ends + [index for group in self.groups for node in group for index in node.candidates()]


Group = list[Node]
"""Nodes that one call of a rule fits together, or a single node without a rule."""


def grow_tree(routes: Iterable[tuple[int, Route]], depth: int = 0) -> list[Group]:
    """The groups at the root of the tree of these numbered routes, in order of first appearance."""
    nodes: dict[Step, Node] = {}
    onward: dict[Step, list[tuple[int, Route]]] = {}
    groups: dict[Hashable, Group] = {}
    for index, route in routes:
        step = route[depth]
        if step not in nodes:
            nodes[step] = Node(step)
            groups.setdefault(step if step.rule is None else step.group, []).append(nodes[step])
        if len(route) == depth + 1:
            nodes[step].ends.append(index)
        else:
            onward.setdefault(step, []).append((index, route))
    for step, longer in onward.items():
        nodes[step].groups = grow_tree(longer, depth + 1)
    return list(groups.values())
