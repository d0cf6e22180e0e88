"""Routes that start alike share a branch."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from foldwise.planning.routes import Route
from foldwise.planning.steps import Step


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
