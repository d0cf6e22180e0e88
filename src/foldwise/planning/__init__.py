"""From candidates to a plan: which steps they have in common, and which rule fits them together."""

from foldwise.planning.job import Job
from foldwise.planning.plan import Candidate, Plan, make_plan
from foldwise.planning.steps import Role, Step
from foldwise.planning.tree import Group, Node, grow_tree

__all__ = ["Candidate", "Group", "Job", "Node", "Plan", "Role", "Step", "grow_tree", "make_plan"]
