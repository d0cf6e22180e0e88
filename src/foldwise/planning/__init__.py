"""From candidates to a plan: which steps they have in common, and which rule fits them together."""

from foldwise.planning.plan import Candidate, Group, Job, Node, Plan, grow_tree, make_plan
from foldwise.planning.steps import Role, Step

__all__ = ["Candidate", "Group", "Job", "Node", "Plan", "Role", "Step", "grow_tree", "make_plan"]
