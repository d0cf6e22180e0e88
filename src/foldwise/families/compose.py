"""ColumnTransformer and FeatureUnion: each distinct branch is fitted once, and then combined many times.

Nothing here repeats how columns are picked or outputs are stacked. The real classes do both, around
placeholders for their branches.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from foldwise.compat.transformers import asks_for_data_frames, remainder_settings
from foldwise.families.common import declining_errors
from foldwise.rules import Blueprint, Decline, Fit, Fold, Rule
from foldwise.rules.memory import MemoryAccount, Reservation
from foldwise.utils.containers import has_container_cells, private_copy
from foldwise.utils.copies import copy_if_needed, holds_user_code, is_untidy, may_write_to_input
from foldwise.utils.identity import content_digest, is_estimator, value_key, walk


class _Placeholder:
    def __sklearn_clone__(self) -> Self:
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        return self


@dataclass(eq=False)
class InputRecorder(_Placeholder):
    inputs: list[Any] = field(default_factory=list)

    def transform(self, X: Any) -> Any:
        self.inputs.append(X)
        return np.empty((0, 0))


@dataclass(eq=False)
class StoredOutputs(_Placeholder):
    """A fitted branch's outputs: for the training rows, then for each query. Its `X` is an `output_selector`."""

    outputs: list[Any]
    seconds: float
    reservation: Reservation | None = None

    def transform(self, X: Any) -> Any:
        return copy_if_needed(self.outputs[X[0, 0]], may_write=False)


def output_selector(output: int) -> np.ndarray:
    """The data that makes `StoredOutputs` return this one."""
    return np.array([[output]])


@dataclass(frozen=True)
class BranchVariant:
    """One transformer in one branch, and the members of the group that have it there."""

    transformer: Any
    members: list[int]


class CompositeRule(Rule):
    """What the composites have in common. A group's members give each named branch the same input."""

    shares = "each distinct branch, and what its own steps share"
    fit_params = ()
    transforms = True

    def branches(self, blueprint: Blueprint) -> dict[str, Any]:
        """Each branch's transformer, "drop" or "passthrough", in the order of stacking."""
        raise NotImplementedError

    def passthrough(self) -> Any:
        """The transformer that "passthrough" stands for."""
        raise NotImplementedError

    def inputs(self, blueprint: Blueprint, names: Sequence[str], fold: Fold) -> dict[str, Fold]:
        """What each of the named branches is given. One that is given nothing is left out."""
        raise NotImplementedError

    def stacker(self, blueprint: Blueprint, outputs: Mapping[str, StoredOutputs]) -> Any:
        """The composite, with these placeholders for its branches."""
        raise NotImplementedError

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        if len(group) == 1 and not _holds_vectorizer(group[0]):
            raise Decline("no other candidate has the same branches")
        members = {position: member for position, member in enumerate(group) if self._is_plain(member)}
        if members:
            yield from self._fit_members(members, fold)
        if len(members) < len(group):
            raise Decline("it returns a data frame, is verbose or has an invalid setting")

    def _is_plain(self, blueprint: Blueprint) -> bool:
        n_jobs = blueprint["n_jobs"]
        return (
            all(map(_is_branch, self.branches(blueprint).values()))
            and (n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0))
            and not blueprint["verbose"]
            and not asks_for_data_frames(blueprint.prototype)
        )

    def _fit_members(self, members: Mapping[int, Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        variants = self._variants(members)
        with declining_errors("picking the columns"):
            inputs = self.inputs(next(iter(members.values())), list(variants), fold)
        variants = {name: variants[name] for name in inputs}
        _check_independence(variants, inputs)
        for position, outputs in _branch_outputs(variants, inputs, fold.workspace.account):
            elapsed = fold.workspace.stopwatch()
            stacker = self.stacker(members[position], outputs)
            with declining_errors("stacking the outputs"):
                transformed = stacker.fit_transform(output_selector(0))
            seconds = elapsed() + sum(stored.seconds for stored in outputs.values())
            yield position, _as_fit(stacker, seconds, transformed)

    def _variants(self, members: Mapping[int, Blueprint]) -> dict[str, list[BranchVariant]]:
        found: dict[str, dict[Hashable, BranchVariant]] = defaultdict(dict)
        for position, blueprint in members.items():
            for name, branch in self.branches(blueprint).items():
                if branch != "drop":
                    variant = BranchVariant(self.passthrough() if branch == "passthrough" else branch, [])
                    found[name].setdefault(value_key(branch), variant).members.append(position)
        return {name: list(variants.values()) for name, variants in found.items()}


def _holds_vectorizer(blueprint: Blueprint) -> bool:
    """A vectorizer shares between folds, so it pays to take even a lone composite apart."""
    return any(map(_is_vectorizer, walk(dict(blueprint.params))))


def _is_vectorizer(value: Any) -> bool:
    return type(value).__module__ == "sklearn.feature_extraction.text" and hasattr(value, "build_analyzer")


def _is_branch(branch: Any) -> bool:
    if isinstance(branch, str):
        return branch in ("drop", "passthrough")
    return is_estimator(branch) and hasattr(branch, "fit") and hasattr(branch, "transform")


def _check_independence(variants: Mapping[str, list[BranchVariant]], inputs: Mapping[str, Fold]) -> None:
    """Within a composite, what one branch does to its input in place reaches any other that has it too."""
    writers = {name for name in inputs if _may_write(variants[name], inputs[name].X)}
    if not writers or len(inputs) == 1:
        return
    arrays = {name: np.asarray(() if sparse.issparse(fold.X) else fold.X) for name, fold in inputs.items()}
    with_shared_cells = {name for name in inputs if has_container_cells(arrays[name])}
    for one, other in combinations(inputs, 2):
        if {one, other} & writers and (
            inputs[one].X is inputs[other].X
            or {one, other} <= with_shared_cells
            or np.shares_memory(arrays[one], arrays[other])
        ):
            raise Decline("a branch may change data that another reads")


def _may_write(variants: list[BranchVariant], X: Any) -> bool:
    if is_untidy(X):
        return True  # estimators tidy such a matrix in place, which changes the next one's sums
    transformers = (variant.transformer for variant in variants if not _starts_with_vectorizer(variant.transformer))
    return any(may_write_to_input(type(each), each.get_params(deep=False)) for each in transformers)


def _starts_with_vectorizer(branch: Any) -> bool:
    """Then the user's code meets only single documents, and what is made from them."""
    return _is_vectorizer(branch.steps[0][1] if type(branch) is Pipeline else branch)


def _branch_outputs(
    variants: Mapping[str, list[BranchVariant]], inputs: Mapping[str, Fold], account: MemoryAccount
) -> Iterator[tuple[int, dict[str, StoredOutputs]]]:
    """Each member's fitted branches, as soon as it has them all.

    The branch with the most variants comes last, so that its outputs never wait in memory.
    """
    n_branches = Counter(member for choices in variants.values() for each in choices for member in each.members)
    waiting: dict[int, dict[str, StoredOutputs]] = defaultdict(dict)
    for name in sorted(variants, key=lambda name: len(variants[name])):
        for variant, stored in _fit_variants(variants[name], inputs[name]):
            for member in variant.members:
                waiting[member][name] = stored
                if len(waiting[member]) == n_branches[member]:
                    yield member, waiting.pop(member)
            if any(member in waiting for member in variant.members):
                stored.reservation = account.reserve(sum(map(_nbytes, stored.outputs)))


def _fit_variants(variants: list[BranchVariant], fold: Fold) -> Iterator[tuple[BranchVariant, StoredOutputs]]:
    with declining_errors("a branch"):  # one member's, or its test rows, may fail where other fits do not
        for position, fit in fold.workspace.transform_each([each.transformer for each in variants], fold):
            if fit.targets is not fold.y and content_digest(fit.targets) != content_digest(private_copy(fold.y)):
                raise Decline("a branch changes the targets")
            outputs = [fit.transformed, *(fit.respond("transform", query) for query in range(len(fold.queries)))]
            yield variants[position], StoredOutputs([private_copy(output) for output in outputs], fit.seconds)


def _nbytes(output: Any) -> int:
    if sparse.issparse(output):
        return 16 * output.nnz
    return 8 * int(np.prod(np.shape(output)))


def _as_fit(stacker: Any, seconds: float, transformed: Any) -> Fit:
    return Fit(lambda _, query: stacker.transform(output_selector(1 + query)), seconds, transformed=transformed)


class ColumnTransformerRule(CompositeRule):
    estimators = (ColumnTransformer,)

    def group(self, blueprint: Blueprint) -> Hashable:
        entries = _entries(blueprint["transformers"], width=3)
        return value_key([(name, columns) for name, _, columns in entries]), value_key(
            remainder_settings(blueprint.params)
        )

    def branches(self, blueprint: Blueprint) -> dict[str, Any]:
        named = {name: branch for name, branch, _ in blueprint["transformers"]}
        return named | {"remainder": blueprint["remainder"]}

    def passthrough(self) -> Any:
        return FunctionTransformer(accept_sparse=True, check_inverse=False, feature_names_out="one-to-one")

    def inputs(self, blueprint: Blueprint, names: Sequence[str], fold: Fold) -> dict[str, Fold]:
        recorders = {name: InputRecorder() for name in names}
        entries = [(name, recorders.get(name, "drop"), columns) for name, _, columns in blueprint["transformers"]]
        settings = remainder_settings(blueprint.params)
        splitter = ColumnTransformer(entries, remainder=recorders.get("remainder", "drop"), n_jobs=1, **settings)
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


RULES = (ColumnTransformerRule(), FeatureUnionRule())
