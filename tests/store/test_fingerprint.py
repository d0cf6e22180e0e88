import functools
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler

from foldwise.store import fingerprint


def distinct_values():
    grid = np.arange(6.0).reshape(2, 3)
    return [
        *(1, 1.0, True, "1", b"1", None, [1], (1,), {1}, {1: 1}, np.int64(1), np.int32(1)),
        *(["a", "b"], ["ab"], [["a"], "b"], ["\ud800"], np.array(["a", None]), np.array(["a", np.nan], dtype=object)),
        *(grid, grid.T, grid.reshape(3, 2), np.asfortranarray(grid), grid.astype("f"), grid[:0], grid[:, ::2]),
        *(sparse.csr_array(grid), sparse.csc_array(grid), sparse.csr_array(grid * 2), sparse.lil_array(grid)),
        *(pd.DataFrame(grid), pd.DataFrame(grid, columns=list("abc")), pd.DataFrame(grid, index=[5, 6])),
        *(pd.Series(["a", "b"]), pd.Series(["a", "b"], dtype="category"), pd.Series([1, None], dtype="Int64")),
        *(pd.Series(pd.Categorical(["a", "b"], ["b", "a"])), pd.Series(pd.date_range("2020", periods=2, tz="UTC"))),
        *(pd.Series(pd.date_range("2020", periods=2)), pd.Series(pd.date_range("2021", periods=2))),
        *(pl.DataFrame(grid), pl.DataFrame(grid + 1), pl.Series(["a"]), pl.Series(["b"])),
        *(np.random.RandomState(0), np.random.RandomState(1), np.log, np.log1p, np.mean, np.median, len, max),
        *(functools.partial(max, 1), functools.partial(max, 2), threading.Lock()),
        *(StandardScaler(), StandardScaler(with_std=False), StandardScaler().set_output(transform="pandas")),
        *(FrozenEstimator(PCA(1).fit(grid)), FrozenEstimator(PCA(1).fit(grid**2))),
    ]


def test_equal_values_agree_and_others_differ():
    first, second = (list(map(fingerprint, distinct_values())) for _ in range(2))
    assert first == second
    assert len(set(first)) == len(first)


SOURCE = """
import functools
LIMITS = {"low": 1}

@functools.cache
def helper(x, power=2):
    return helper(x - 1) if x else x ** power

class Base:
    factor = 3
    @property
    def size(self):
        return 4

def make(offset):
    class Model(Base):
        @staticmethod
        def score(x):
            return [helper(item) + LIMITS["low"] + offset + 6 for item in x]
    return Model

model = make(5)()
"""


def model_from(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["model"]


@pytest.mark.parametrize("number", "123456")
def test_an_edit_to_anything_that_a_class_uses_shows(number):
    assert fingerprint(model_from(SOURCE)) != fingerprint(model_from(SOURCE.replace(number, "9", 1)))


def test_moving_code_or_adding_other_code_does_not_show():
    assert fingerprint(model_from(SOURCE)) == fingerprint(model_from(f"# a comment\nother = 1\n{SOURCE}"))


@pytest.mark.parametrize(
    "source",
    [
        "def model(x):\n    from helpers.features import make\n    return make(x)",
        "def model(x):\n    from helpers import features\n    return features.make(x)",
        "def model(x):\n    import helpers.features\n    return helpers.features.make(x)",
        "import helpers.features\ndef model(x):\n    return helpers.features.make(x)",
    ],
)
def test_an_edit_behind_an_import_shows(source, tmp_path, monkeypatch):
    def fingerprint_with(folder, size):
        (package := tmp_path / folder / "helpers").mkdir(parents=True)
        (package / "settings.py").write_text(f"SIZE = {size}")
        (package / "features.py").write_text("from helpers.settings import SIZE\ndef make(x): return x[:SIZE]")
        with monkeypatch.context() as patch:
            patch.syspath_prepend(package.parent)
            digest = fingerprint(model_from(source))
        for name in ("helpers", "helpers.settings", "helpers.features"):
            del sys.modules[name]
        return digest

    assert fingerprint_with("a", 1) == fingerprint_with("b", 1) != fingerprint_with("c", 2)


def test_a_global_named_like_an_attribute_does_not_count():
    source = "other = {}\ndef model(self): return self.other"
    assert fingerprint(model_from(source.format(1))) == fingerprint(model_from(source.format(2)))
