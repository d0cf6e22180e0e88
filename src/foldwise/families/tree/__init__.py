"""Decision trees, random forests and extra trees.

`rule` validates a fold once (`data`) and sorts its candidates into groups (`group`), whose trees grow on the same
samples by the same criterion. For each group, it picks the quickest of the `growers` that suits it and
passes its `self_check`, and `forest` adds up the trees' predictions. `refit` has a grower build the winner's trees.
"""

from foldwise.families.tree.rule import ForestRule, TreeRule

RULES = (TreeRule(), ForestRule())
