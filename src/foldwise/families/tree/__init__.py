"""Decision trees, random forests and extra trees.

`rule` validates a fold once (`table`) and sorts its candidates into families, whose trees grow on the
same `samples` by the same criterion. For each family, `choice` lists the `growers` that can serve it,
quickest first; `proof` takes the first that matches scikit-learn; and `forest` adds up its trees.
"""

from foldwise.families.tree.rule import ForestRule, TreeRule

RULES = (TreeRule(), ForestRule())
