"""ColumnTransformer and FeatureUnion: each distinct branch is fitted once, and then combined many times.

Nothing here mirrors how columns are picked or outputs are stacked. The real classes do both, around
stand-ins for their branches.
"""

from foldwise.families.compose.composites import ColumnsRule, UnionRule

RULES = (ColumnsRule(), UnionRule())
