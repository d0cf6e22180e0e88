"""ColumnTransformer and FeatureUnion: each distinct branch is fitted once, and then combined many times.

Nothing here repeats how columns are picked or outputs are stacked. The real classes do both, around
placeholders for their branches.
"""

from foldwise.families.compose.composites import ColumnTransformerRule, FeatureUnionRule

RULES = (ColumnTransformerRule(), FeatureUnionRule())
