"""Each grower against real fits, on awkward data with drawn settings."""

import warnings
from contextlib import suppress

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from foldwise.compat.tree import SORTS_BY_INSERTION
from foldwise.families.tree import ForestRule, TreeRule
from foldwise.families.tree.data import TreeData
from foldwise.families.tree.forest import fit_group
from foldwise.families.tree.group import tree_groups
from foldwise.families.tree.growers import HistogramGrower, LibraryGrower, SortGrower
from foldwise.families.tree.refit import are_same_trees
from foldwise.families.tree.rule import require_histograms, require_sorting
from foldwise.rules import Decline
from foldwise.rules.base import Needs
from foldwise.rules.fold import Fold
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.workspace import Workspace
from foldwise.utils.blueprint import Blueprint

ESTIMATORS = (
    2 * (*TreeRule.estimators[:2], *ForestRule().estimators[:2]) + TreeRule.estimators + ForestRule().estimators
)
COLUMNS = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.normal(size=n).round(1),
    lambda rng, n: rng.integers(0, 4, n),
    lambda rng, n: rng.random(n) < 0.3,
    lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.1),
    lambda rng, n: rng.normal(size=n) * 4e-7,
    lambda rng, n: np.full(n, 3.0),
    lambda rng, n: np.arange(n),
    lambda rng, n: rng.choice([-3e38, 0.0, 3e38], n) / n,
]
PER_GROUP = {
    "bootstrap": [True, True, False],
    "class_weight": [None, None, "balanced", "balanced_subsample", {0: 3}],
    "max_samples": [None, None, 0.6, 6],
    "min_weight_fraction_leaf": [0.0, 0.0, 0.05],
}
PER_CANDIDATE = {
    "n_estimators": [1, 2, 3],
    "max_depth": [None, None, 1, 3, 6, 30],
    "min_samples_split": [2, 2, 3, 9, 0.2],
    "min_samples_leaf": [1, 1, 1, 2, 5, 0.05],
    "max_features": [None, "sqrt", "sqrt", 0.7],
    "min_impurity_decrease": [0.0, 0.0, 0.0, 0.004],
    "max_leaf_nodes": [None, None, None, None, 4, 11, 500],
    "ccp_alpha": [0.0, 0.0, 0.0, 0.0, 0.003, 0.02],
}


def pick(rng, options):
    return options[rng.integers(len(options))]


def awkward_fold(rng, classifies, n_rows):
    X = np.column_stack([pick(rng, COLUMNS)(rng, n_rows + 30) for _ in range(rng.integers(1, 9))]).astype(float)
    signal = np.tanh(X[:n_rows, :2].sum(axis=1, keepdims=True)) + rng.normal(size=(n_rows, pick(rng, [1] * 9 + [2])))
    if classifies:
        y = np.digitize(signal, np.quantile(signal, np.sort(rng.random(pick(rng, [1, 1, 2, 6, 19])))), right=True)
    else:
        y = pick(rng, [signal, signal.round(1), signal + 1e6, (signal * 3).round(), (signal * 1e4).round()])
    layout = pick(rng, ["dense", "dense", "missing", "missing in queries", "sparse"])
    if layout.startswith("missing"):
        is_missing = rng.random(X.shape) < rng.choice([0, 0.1, 0.5, 1], X.shape[1])
        is_missing[: n_rows * layout.endswith("queries")] = False
        X[is_missing] = np.nan
    X = sparse.csr_array(X) if layout == "sparse" else X
    weights = pick(rng, [None, None, None, rng.integers(n_rows < 100, 4, n_rows), rng.random(n_rows)])
    workspace = Workspace(Needs(None), 1, MemoryAccount(pick(rng, [2**12, 2**26])))
    fit_params = {} if weights is None else {"sample_weight": weights}
    return Fold(X[:n_rows], y[:, 0] if y.shape[1] == 1 else y, (X[n_rows:], X[:n_rows]), fit_params, workspace)


def drawn_group(rng, estimator, n_outputs):
    def draw(space):
        return {name: pick(rng, values) for name, values in space.items() if name in estimator.get_params()}

    common = draw(PER_GROUP | PER_CANDIDATE)
    common["criterion"] = pick(rng, ["gini", "entropy"]) if is_classifier(estimator) else "squared_error"
    if "max_samples" in common and not common["bootstrap"]:
        common["max_samples"] = None
    if "class_weight" in common and (n_outputs > 1 or "bootstrap" not in common) and common["class_weight"]:
        common["class_weight"] = "balanced"
    varied = {name: values for name, values in PER_CANDIDATE.items() if rng.random() < 0.5}
    common |= pick(rng, [{}, {"max_leaf_nodes": None, "ccp_alpha": 0.0}])
    return [Blueprint.of(estimator).replace(**common | draw(varied)) for _ in range(5)]


def assert_every_grower_matches(group, fold):
    """Returns how many growers served each group. The self-checks are left out, since they would hide a fault."""
    method = "predict_proba" if is_classifier(group[0].prototype) else "predict"
    expected = [fold.fit(blueprint) for blueprint in group]
    counts = []
    for trees in tree_groups(group, TreeData.of(fold, group[0].cls())):
        growers = [LibraryGrower]
        for grower, require_suitable in (HistogramGrower, require_histograms), (SortGrower, require_sorting):
            with suppress(Decline):
                require_suitable(trees, 2**26)
                growers.append(grower)
        counts.append(len(growers))
        for grower in growers:
            served, limits = [], trees.members[0].limits._replace(ccp_alpha=0.0)
            sample = next(trees.sampler.samples(1))
            assert are_same_trees(*(cls(trees, 2**20).build(sample, limits) for cls in (grower, LibraryGrower)))
            for position, fit in fit_group(trees, grower, fold.workspace.memory):
                served.append(position)
                for query in range(len(fold.queries)):
                    ours, theirs = fit.respond(method, query), expected[position].respond(method, query)
                    np.testing.assert_equal(ours, theirs, err_msg=f"{grower} {group[position]}")
            assert sorted(served) == [member.position for member in trees.members]
    return counts


def check_drawn_case(seed):
    rng = np.random.default_rng(seed)
    estimator = pick(rng, ESTIMATORS)(random_state=int(rng.integers(1000)))
    fold = awkward_fold(rng, is_classifier(estimator), pick(rng, [6, 40, 150, 400]))
    with warnings.catch_warnings(action="ignore"):
        return assert_every_grower_matches(drawn_group(rng, estimator, fold.y.ndim), fold)


@settings(max_examples=150, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(st.integers(0, 2**32 - 1))
def test_drawn_settings_on_awkward_data(seed):
    check_drawn_case(seed)


def plain_fold(X, y):
    return Fold(X, y, (X[::3] + 0.001,), {}, Workspace(Needs(None), 1, MemoryAccount(2**26)))


def test_features_with_more_levels_than_one_group_of_blocks():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 2))
    base = Blueprint.of(ensemble.RandomForestClassifier(1, random_state=0))
    group = [base.replace(min_samples_leaf=size) for size in (1, 7)]
    assert assert_every_grower_matches(group, plain_fold(X, X[:, 0] + rng.normal(size=9000) > 0)) == [3]


def test_more_distinct_trees_than_the_memo_keeps():
    rng = np.random.default_rng(1)
    base = Blueprint.of(tree.DecisionTreeRegressor(random_state=0))
    group = [base.replace(max_features=count) for count in range(1, 25)]
    fold = plain_fold(rng.normal(size=(100, 60)), rng.permutation(100))
    assert assert_every_grower_matches(group, fold) == [3]


def test_features_that_are_only_missing_together():
    """Before 1.9, the library overlooks the missing values of the later ones."""
    rng = np.random.default_rng(2)
    X = rng.normal(size=(40, 6))
    X[:2] = np.nan
    group = [Blueprint.of(tree.DecisionTreeRegressor(random_state=0))]
    assert_every_grower_matches(group, plain_fold(X, rng.normal(size=40)))


def library_sort(*args):
    if SORTS_BY_INSERTION:
        from sklearn.utils._sorting import _py_simultaneous_sort

        _py_simultaneous_sort(*args, use_three_way_partition=True)
    else:
        tree._partitioner._py_sort(*args)


def test_the_sort_leaves_ties_as_the_library_does():
    import numba

    from foldwise.families.tree.kernels.sorting import ROW, ROW_BITS, new_sorter, sort_into

    sort = numba.njit(lambda keys, sorter: sort_into(keys, sorter))
    rng, ramp = np.random.default_rng(0), np.arange(1500)
    # The last two defeat the median of three, so that the sort falls back on a heap.
    for ranks in (rng.integers(0, 3, 900), rng.integers(0, 400, 900), np.r_[ramp, ramp[::-1]], np.r_[ramp, ramp]):
        keys, sorter, rows = np.zeros(len(ranks), np.int64), new_sorter(len(ranks)), np.arange(len(ranks))
        sorter.buffers[0, :-1] = ranks << ROW_BITS | rows
        sort(keys, sorter)
        library_sort(ranks.astype(np.float32), rows, len(rows))
        np.testing.assert_array_equal(keys & ROW, rows)
