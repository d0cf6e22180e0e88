"""polars, skrub, early stopping, and libraries that are laid out or behave in unusual ways."""

import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost
from dask import delayed
from sklearn.compose import make_column_transformer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from skrub import TableVectorizer
from solver_checks import BINARY, NAMES, X

from foldwise import GridSearchCV
from foldwise.cli.messages import UserError
from foldwise.cli.models.model_spec import estimator_class
from foldwise.store import Fingerprinter, fingerprint
from foldwise.testing import check_rule

TABLE = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.resize(["x", "y", "z"], len(X))})
LABELS = pl.Series(NAMES.tolist())
ALPHAS = {"ridgeclassifier__alpha": [0.1, 10]}


def test_a_polars_table_is_shared_and_assessed():
    columns = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["kind"]))
    model = make_pipeline(columns, RidgeClassifier())
    assert check_rule(model, ALPHAS, TABLE, LABELS).shared["RidgeClassifier"] == 6
    search = GridSearchCV(model, ALPHAS, cv=2).fit(TABLE[:60], LABELS[:60])
    assert search.assess(TABLE[60:], LABELS[60:]).score == search.score(TABLE[60:], LABELS[60:])


def test_a_step_written_in_polars_expressions_resumes(tmp_path):
    col = pl.col  # it has every attribute, `get_params` included
    model = make_pipeline(FunctionTransformer(lambda table: table.select(col("a") * col("b"))), RidgeClassifier())
    search = GridSearchCV(model, ALPHAS, cv=2, store=tmp_path / "store.db")
    assert [search.fit(TABLE, LABELS).record_["from_store"] for _ in range(2)] == [0, 4]


@pytest.mark.parametrize("table", [TABLE, TABLE.to_pandas()], ids=["polars", "pandas"])
def test_a_table_vectorizer_is_fitted_once_a_fold(table):
    work = check_rule(make_pipeline(TableVectorizer(), RidgeClassifier()), ALPHAS, table, BINARY, cv=2)
    assert work.ordinary == {"TableVectorizer": 2}


@pytest.mark.parametrize(
    ("model", "stopping"),
    [
        (xgboost.XGBClassifier(early_stopping_rounds=2), {"verbose": False}),
        (xgboost.XGBClassifier(callbacks=[xgboost.callback.EarlyStopping(rounds=2)]), {"verbose": False}),
        (lightgbm.LGBMClassifier(verbose=-1, min_child_samples=3), {"callbacks": [lightgbm.early_stopping(2)]}),
    ],
)
def test_early_stopping_gives_the_librarys_scores(model, stopping):
    fit_params = {"eval_set": [(X[60:], BINARY[60:])], **stopping}
    work = check_rule(model, {"n_estimators": [3, 30]}, X[:60], BINARY[:60], fit_params, cv=2, error_score="raise")
    assert work.shared.total() + work.ordinary.total() == 4


def test_a_lazy_object_is_not_taken_for_an_estimator():
    assert fingerprint(delayed(1, name="one")) != fingerprint(delayed(2, name="two"))


class Tensor:
    """Like PyTorch's, it pickles with its address."""

    requires_grad = False

    def __init__(self, *values):
        self.values = np.array(values)

    def __getstate__(self):
        return self.values, id(self)

    def numpy(self, force):
        return self.values


def test_tensors_count_by_their_values(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor))
    first, equal, other = Tensor(1, 2), Tensor(1, 2), Tensor(1, 3)
    assert fingerprint(first) == fingerprint(equal) != fingerprint(other)


def test_a_library_in_another_environment_counts_by_its_version(monkeypatch):
    library = ModuleType("layered")
    library.__file__, library.__version__ = str(Path("elsewhere", "site-packages", "layered.py")), "1"
    monkeypatch.setitem(sys.modules, "layered", library)
    before = Fingerprinter().examine(library)
    library.__version__ = "2"
    assert Fingerprinter().examine(library) != before


def test_a_missing_booster_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(UserError, match=r'pip install "\.\[boosting\]"'):
        estimator_class("xgboost.XGBClassifier")
