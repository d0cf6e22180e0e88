"""KernelDensity."""

from foldwise.families.neighbors.kde.rule import RULES as RULES
