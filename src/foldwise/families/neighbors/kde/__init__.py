"""KernelDensity."""

from foldwise.families.neighbors.kde.rule import KernelDensityRule

RULES = (KernelDensityRule(),)
