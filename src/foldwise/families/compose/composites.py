"""How ColumnTransformer and FeatureUnion each divide their input and stack their outputs."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import FunctionTransformer

from foldwise.families.compose.placeholders import InputRecorder, StoredOutputs
from foldwise.families.compose.rule import CompositeRule
from foldwise.rules import Blueprint, Decline, Fold
from foldwise.utils.copies import copy_if_needed, holds_user_code
from foldwise.utils.identity import value_key


class ColumnTransformerRule(CompositeRule):
    estimators = (ColumnTransformer,)

    def group(self, blueprint: Blueprint) -> Hashable:
        entries = _entries(blueprint["transformers"], width=3)
        return value_key([(name, columns) for name, _, columns in entries])

    def branches(self, blueprint: Blueprint) -> dict[str, Any]:
        named = {name: branch for name, branch, _ in blueprint["transformers"]}
        return named | {"remainder": blueprint["remainder"]}

    def passthrough(self) -> Any:
        return FunctionTransformer(accept_sparse=True, check_inverse=False, feature_names_out="one-to-one")

    def inputs(self, blueprint: Blueprint, names: Sequence[str], fold: Fold) -> dict[str, Fold]:
        recorders = {name: InputRecorder() for name in names}
        entries = [(name, recorders.get(name, "drop"), columns) for name, _, columns in blueprint["transformers"]]
        splitter = ColumnTransformer(entries, remainder=recorders.get("remainder", "drop"), n_jobs=1)
        splitter.fit(copy_if_needed(fold.X, holds_user_code([columns for *_, columns in entries])))
        for query in fold.queries:
            splitter.transform(copy_if_needed(query, may_write=False))
        return {
            name: replace(fold, X=recorder.inputs[0], queries=tuple(recorder.inputs[1:]), origin=None)
            for name, recorder in recorders.items()
            if recorder.inputs
        }

    def stacker(self, blueprint: Blueprint, outputs: Mapping[str, StoredOutputs]) -> Any:
        # Numbers name the branches, because "remainder" is reserved.
        names = dict(enumerate(name for name in self.branches(blueprint) if name in outputs))
        weights = blueprint["transformer_weights"] or {}
        return ColumnTransformer(
            [(str(number), outputs[name], slice(1)) for number, name in names.items()],
            sparse_threshold=blueprint["sparse_threshold"],
            transformer_weights={str(number): weights.get(name) for number, name in names.items()},
            n_jobs=1,
        )


class FeatureUnionRule(CompositeRule):
    estimators = (FeatureUnion,)

    def group(self, blueprint: Blueprint) -> Hashable:
        return tuple(name for name, _ in _entries(blueprint["transformer_list"], width=2))

    def branches(self, blueprint: Blueprint) -> dict[str, Any]:
        return dict(blueprint["transformer_list"])

    def passthrough(self) -> Any:
        return FunctionTransformer(feature_names_out="one-to-one")

    def inputs(self, blueprint: Blueprint, names: Sequence[str], fold: Fold) -> dict[str, Fold]:
        return dict.fromkeys(names, fold)

    def stacker(self, blueprint: Blueprint, outputs: Mapping[str, StoredOutputs]) -> Any:
        entries = [(name, outputs.get(name, "drop")) for name in self.branches(blueprint)]
        return FeatureUnion(entries, transformer_weights=blueprint["transformer_weights"], n_jobs=1)


def _entries(entries: Any, width: int) -> Sequence[Any]:
    """A composite's list of branches, if it is well formed."""
    if isinstance(entries, list | tuple):
        shaped = [entry for entry in entries if isinstance(entry, list | tuple) and len(entry) == width]
        if len({entry[0] for entry in shaped if isinstance(entry[0], str)}) == len(entries):
            return entries
    raise Decline("its branches are malformed or their names repeat")
