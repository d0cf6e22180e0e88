import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, MinMaxScaler, OneHotEncoder, StandardScaler
from transformer_checks import check_transformers, declined_because, variations

from foldwise.testing import check_rule

rng = np.random.default_rng(0)
NUMBERS = rng.normal(size=(40, 4))
y = np.arange(40) % 2
TABLE = pd.DataFrame(
    {
        "age": np.where(rng.random(40) < 0.2, np.nan, NUMBERS[:, 0]),
        "fare": NUMBERS[:, 1],
        "town": rng.choice(list("abcdefgh"), 40),
        "note": [" ".join(rng.choice(["red", "green", "blue", "old", "new"], 4)) for _ in range(40)],
        "rooms": rng.integers(1, 5, 40),
    }
)
STRATEGIES = {"num__fill__strategy": ["mean", "median"]}


def columns(**options):
    numbers = Pipeline([("fill", SimpleImputer()), ("scale", StandardScaler())])
    branches = [
        ("num", numbers, make_column_selector(dtype_include="float")),
        ("cat", OneHotEncoder(handle_unknown="ignore"), ["town"]),
        ("text", "drop", "note"),
    ]
    return ColumnTransformer(branches, **options)


def union(**options):
    return FeatureUnion([("pca", PCA(2)), ("best", SelectKBest(k=1))], **options)


def test_each_distinct_branch_and_leading_step_is_fitted_once():
    grid = {**STRATEGIES, "num__scale__with_std": [True, False], "cat__min_frequency": [None, 3]}
    work = check_transformers(variations(columns(), grid), TABLE)
    fits = work.ordinary + work.shared
    assert fits == {"ColumnTransformer": 16, "SimpleImputer": 4, "StandardScaler": 8, "OneHotEncoder": 4}
    assert not work.ordinary["ColumnTransformer"]


@pytest.mark.parametrize(
    "grid",
    [
        {"sparse_threshold": [0, 0.3, 1], "remainder": ["drop", "passthrough", MinMaxScaler()]},
        {"transformer_weights": [None, {"num": 2, "remainder": 0.1, "unknown": 3}], "remainder": ["passthrough"]},
        {"cat": ["drop", "passthrough"], "num": ["drop", "passthrough"], "remainder": ["passthrough"]},
        {"text": ["drop", TfidfVectorizer(), CountVectorizer(max_features=3)], "sparse_threshold": [0, 1]},
    ],
    ids=lambda grid: "-".join(grid),
)
def test_stacking_is_identical(grid):
    assert not check_transformers(variations(columns(), grid), TABLE).ordinary["ColumnTransformer"]


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_matrix, np.ndarray.tolist])
@pytest.mark.parametrize("selection", [slice(1, 3), [-1, 0], np.array([True, False, True, False]), []], ids=str)
def test_ways_to_select_columns(container, selection):
    branches = [("a", MaxAbsScaler(), selection), ("b", MaxAbsScaler(), [1])]
    transformers = variations(ColumnTransformer(branches), {"remainder": ["drop", "passthrough"]})
    assert not check_transformers(transformers, container(NUMBERS)).ordinary["ColumnTransformer"]


def test_polars_input():
    branches = [("a", StandardScaler(), ["column_0"])]
    transformers = variations(ColumnTransformer(branches, remainder="passthrough"), {"a__with_std": [True, False]})
    assert not check_transformers(transformers, pl.DataFrame(NUMBERS)).ordinary["ColumnTransformer"]


def test_a_lone_composite_is_taken_apart_only_for_its_text():
    assert check_transformers([columns()], TABLE).ordinary == {"ColumnTransformer": 2}
    assert check_transformers([columns().set_params(text=TfidfVectorizer())], TABLE).shared["TfidfVectorizer"] == 2


def test_rules_serve_the_branches_of_a_union():
    grid = {"pca__n_components": [1, 2, 3], "best__k": [1, 2], "transformer_weights": [None, {"pca": 0.3}]}
    work = check_transformers(variations(union(), grid), NUMBERS, y)
    assert (work.ordinary, work.shared) == ({}, {"FeatureUnion": 24, "PCA": 6, "SelectKBest": 4})


def test_union_with_dropped_and_passed_branches():
    transformers = variations(union(), {"pca": ["drop", "passthrough"], "best": ["drop", SelectKBest(k=2)]})
    work = check_transformers(transformers, pd.DataFrame(NUMBERS), y)
    assert work.ordinary["FeatureUnion"] == 2  # the one with no branch left


def test_nested_composites():
    words = TfidfVectorizer(tokenizer=lambda text: text.split(), token_pattern=None)
    text = FeatureUnion([("words", words), ("letters", CountVectorizer(analyzer="char"))])
    grid = {"text__words__ngram_range": [(1, 1), (1, 2)], "text__letters__max_features": [3, None]}
    work = check_transformers(variations(columns().set_params(text=text), grid), TABLE)
    assert (work.shared["FeatureUnion"], work.shared["TfidfVectorizer"]) == (8, 4)


def double_in_place(X):
    X *= 2
    return X


@pytest.mark.parametrize("writer", [StandardScaler(copy=False), FunctionTransformer(double_in_place)])
def test_branches_that_work_in_place(writer):
    def work_of(composite):
        return check_transformers(variations(composite, {"b__clip": [True, False]}), NUMBERS)

    def on(first, second):
        return ColumnTransformer([("a", writer, first), ("b", MinMaxScaler(), second)])

    assert declined_because(work_of(FeatureUnion([("a", writer), ("b", MinMaxScaler())])), "may change data")
    assert declined_because(work_of(on(slice(2), slice(1, 3))), "may change data")
    assert not work_of(on([0, 1], [1, 2])).declined


def test_data_frame_output_gets_ordinary_fits():
    dense = columns().set_params(cat__sparse_output=False)
    with config_context(transform_output="pandas"):
        assert declined_because(check_transformers(variations(dense, STRATEGIES), TABLE), "data frame")
    dense.set_output(transform="pandas")
    assert declined_because(check_transformers(variations(dense, STRATEGIES), TABLE), "data frame")


def test_memory_budget():
    assert declined_because(check_transformers(variations(columns(), STRATEGIES), TABLE, memory=10), "memory")


@pytest.mark.parametrize(
    ("composite", "message"),
    [
        (columns(n_jobs=0), "n_jobs == 0"),
        (columns().set_params(cat="keep"), "should implement fit and transform"),
        (columns().set_params(cat=StandardScaler()), "could not convert string"),
        (columns().set_params(text="passthrough", cat="drop"), "should be 2D"),
        (columns(sparse_threshold=1).set_params(cat__handle_unknown="error", cat__categories=[["a"]]), "unknown"),
        (ColumnTransformer([*columns().transformers, ("remainder", "drop", [])]), "conflict"),
        (ColumnTransformer([*columns().transformers, ("more", "drop", ["absent"])]), "column"),
    ],
)
def test_errors_stay_errors(composite, message):
    with pytest.raises((ValueError, TypeError), match=message):
        check_transformers(variations(composite, STRATEGIES), TABLE)


def test_a_weight_for_no_branch_of_a_union_stays_an_error():
    with pytest.raises(ValueError, match="not present in transformer_list"):
        check_transformers(variations(union(transformer_weights={"c": 1}), {"best__k": [1, 2]}), NUMBERS, y)


@pytest.mark.filterwarnings("ignore")
def test_search():
    model = make_pipeline(columns(), LogisticRegression())
    grid = {"columntransformer__num__fill__strategy": ["mean", "median"], "logisticregression__C": [1, 10]}
    work = check_rule(model, grid, TABLE, y, cv=2, scoring="neg_log_loss", return_train_score=True)
    assert (work.ordinary + work.shared)["OneHotEncoder"] == 2
    grid["columntransformer__num__fill__strategy"].insert(0, "invalid")
    check_rule(model, grid, TABLE, y, cv=2, scoring="neg_log_loss")


def test_each_branchs_input_is_inspected_once(monkeypatch):
    inspected = []
    monkeypatch.setattr("foldwise.families.compose.has_container_cells", inspected.append)
    branches = [(f"column{i}", FunctionTransformer(lambda X: X + 1), [i]) for i in range(4)]
    check_transformers(variations(ColumnTransformer(branches), {"sparse_threshold": [0.1, 0.2]}), NUMBERS)
    assert inspected and len(inspected) % 4 == 0 and len({id(array) for array in inspected}) == len(inspected)
