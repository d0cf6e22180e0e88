"""A grower serves only once it has matched scikit-learn: on a tiny table, and on the user's own."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
from sklearn.base import is_classifier

from foldwise.families.self_checks import small_fold
from foldwise.families.tree.choice import growers_for
from foldwise.families.tree.family import Family, Member, families_of, needs_whole_tree
from foldwise.families.tree.forest import fit_family
from foldwise.families.tree.growers import Grower, counted, direct
from foldwise.families.tree.table import Table
from foldwise.rules import probes
from foldwise.rules.fold import Fold
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint

_PROBE_MEMORY = 2**20
_TREES_FOR_DEEP_PROOF = 500
_SHALLOW = 3
_VALUES_FOR_SHALLOW_PROOF = 200_000  # of a larger table, each node tries only some features


def proven_grower(family: Family, fold: Fold) -> Grower:
    """The quickest grower that passes both proofs."""
    for grower in probed_growers(family, fold):
        if _passes_on_data(grower, family, fold):
            return grower
    raise Decline("our way of growing trees does not match the installed library")


def probed_growers(family: Family, fold: Fold) -> Iterator[Grower]:
    """Those that pass on the tiny table, the quickest first."""
    is_whole = needs_whole_tree(family.members[0].limits)
    for grower in growers_for(family, fold.workspace):
        if probes.passes(_probe(grower, family.blueprint.cls, family.criterion, family.splitter, is_whole)):
            yield grower


def _passes_on_data(grower: Grower, family: Family, fold: Fold) -> bool:
    """One real tree, once in a search for each way of growing and sampling."""
    if grower is direct and "n_estimators" not in family.blueprint:
        return True  # it is the library's own tree, and to grow it twice could make a small search slower
    sampling = (repr(family.blueprint.get(name)) for name in ("bootstrap", "class_weight"))
    key = __name__, grower, family.blueprint.cls, family.criterion, family.splitter, *sampling
    if key not in fold.workspace.memo:
        alone = replace(family, members=[_witness(family, fold.workspace.n_folds)])
        fold.workspace.memo[key] = _matches(grower, alone, fold, fold.workspace.memory)
    return bool(fold.workspace.memo[key])


def _witness(family: Family, n_folds: int) -> Member:
    """The deepest member as one tree, which is kept shallow and narrow where its cost would be felt."""
    position, blueprint, limits, _ = max(family.members, key=lambda member: member.limits.max_depth)
    if n_folds * sum(family.trees_by_limits.values()) < _TREES_FOR_DEEP_PROOF:
        n_features = min(limits.max_features, max(2, _VALUES_FOR_SHALLOW_PROOF // len(family.table.y)))
        limits = limits._replace(max_depth=min(limits.max_depth, _SHALLOW), max_features=n_features)
        blueprint = blueprint.replace(max_depth=limits.max_depth, max_features=n_features)
    return Member(position, _with_trees(blueprint, 1), limits, 1)


@cache  # `probes.passes` remembers its verdicts by probe
def _probe(grower: Grower, cls: type, criterion: str, splitter: str, is_whole: bool) -> Callable[[], bool]:
    settings = {"criterion": criterion, "splitter": splitter, "max_features": 3, "min_samples_split": 3}
    if is_whole:
        settings |= {"max_leaf_nodes": 30, "ccp_alpha": 1e-3}
    return partial(_passes_on_awkward_table, grower, cls, settings)


def _passes_on_awkward_table(grower: Grower, cls: type, settings: dict[str, object]) -> bool:
    blueprint = _with_trees(Blueprint.of(cls(random_state=0)), 2)
    blueprint = blueprint.replace(**{name: value for name, value in settings.items() if name in blueprint})
    fold = _awkward_fold(has_real_target=not is_classifier(cls()) and getattr(grower, "func", None) is not counted)
    (family,) = families_of([blueprint], Table.of(fold, cls()))
    return _matches(grower, family, fold, _PROBE_MEMORY)


def _awkward_fold(has_real_target: bool) -> Fold:
    """Ties, a dummy, a rare value, values too close to part, and missing values."""
    noise = np.sin(np.arange(1.0, 1081.0) ** 2).reshape(180, 6) + 1
    X = np.column_stack(
        [noise[:, 0], (noise[:, 1] * 4).round(), noise[:, 2] > 1, noise[:, 3] > 1.95, noise[:, 4] * 2e-6]
    )
    X[::7, 1] = np.nan
    y = noise[:120, 5] * 1.5
    return replace(small_fold(), X=X[:120], y=y if has_real_target else np.floor(y), queries=(X,))


def _with_trees(blueprint: Blueprint, n_trees: int) -> Blueprint:
    if "n_estimators" not in blueprint:
        return blueprint
    return blueprint.replace(n_estimators=n_trees, oob_score=False, n_jobs=1, verbose=0)


def _matches(grower: Grower, family: Family, fold: Fold, memory: int) -> bool:
    method = "predict" if family.table.classes is None else "predict_proba"
    theirs = fold.fit(family.blueprint).respond(method, 0)
    ours = next(fit_family(family, grower, memory))[1].respond(method, 0)
    if isinstance(theirs, list):
        ours, theirs = np.hstack(ours), np.hstack(theirs)
    return np.array_equal(ours, theirs)
