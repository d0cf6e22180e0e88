"""After an edit, wherever it hides, the scores are scikit-learn's. Without one, they come from the store."""

import sys
import textwrap
from types import ModuleType

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from foldwise import GridSearchCV

X, y = load_diabetes(return_X_y=True)
IMPORTS = "import collections, dataclasses, enum, functools, os, pathlib, sqlite3, threading, numpy as np\n"
# Each defines `k()`, and $ is what gets edited.
EDITS = {
    "wraps": "@functools.wraps(np.mean)\ndef k(): return $",
    "update_wrapper": "k = functools.update_wrapper(functools.partial(abs, $), abs)",
    "lru_cache": "@functools.lru_cache\ndef k(): return k.n\nk.n = $",
    "function attribute": "def k(): return k.n\nk.n = $",
    "defaultdict": "d = collections.defaultdict(lambda: $)\ndef k(): return d.default_factory()",
    **{
        f"{base} subclass": f"class C({base}): pass\nc = C()\nc.n = $\ndef k(): return c.n"
        for base in ("dict", "list", "set", "str")
    },
    "array subclass": "class C(np.ndarray): pass\nc = np.zeros(1).view(C)\nc.n = $\ndef k(): return c.n",
    "metaclass": "class M(type): n = $\nclass C(metaclass=M): pass\ndef k(): return C.n",
    "enum": "class E(enum.Enum): N = $\ndef k(): return E.N.value",
    "dataclass": "@dataclasses.dataclass\nclass C: n: int = $\ndef k(): return C().n",
    "slot kept out of the pickle": """
        class C:
            __slots__ = ("n", "lock")
            def __getstate__(self): return None
        c = C()
        c.n, c.lock = $, threading.Lock()
        def k(): return c.n""",
    "many rows": "class C: n = $\nrows = [[C()] for _ in range(200)]\ndef k(): return rows[0][0].n",
    "vectorize": "v = np.vectorize(lambda x: $, otypes=[int])\ndef k(): return int(v(0))",
    "numba": "import numba\n@numba.njit\ndef k(): return $",
    "module by getattr": "import tabnanny\ntabnanny.n = $\ndef k(): return getattr(tabnanny, 'n')",
    "import in a function": "import tabnanny\ntabnanny.n = $\ndef k():\n from tabnanny import n\n return n",
    "patched library": "from netrc import netrc as N\nN.__len__ = lambda _: $\ndef k(): return len(N(os.devnull))",
    "distribution": "from scipy.stats import norm\nnp.random.rand()\ndef k(): return int(norm.mean($))",
    "variable": "os.environ['COLUMNS_KEPT'] = '$'\ndef k(): return int(os.environ['COLUMNS_KEPT'])",
    "file": "pathlib.Path('n.txt').write_text('$')\ndef k(): return int(np.loadtxt('n.txt'))",
}
UNHASHABLE = {
    "Connection": "db = sqlite3.connect(':memory:')\ndb.execute('PRAGMA user_version = $')\n"
    "def k(): return db.execute('PRAGMA user_version').fetchone()[0]",
    "globals": "n = $\ndef k(): return globals()['n']",
    "ufunc": "u = np.frompyfunc(lambda x: $, 1, 1)\ndef k(): return u(0)",
}


@pytest.fixture
def reused_after(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS_KEPT", "")
    monkeypatch.setattr("netrc.netrc.__len__", None, raising=False)
    monkeypatch.setitem(sys.modules, "tabnanny", namesake := ModuleType("tabnanny"))
    namesake.__file__ = str(tmp_path / "tabnanny.py")

    def run(source, n):
        scope = {"__name__": "__main__"}
        exec(IMPORTS + textwrap.dedent(source).replace("$", str(n)) + "\ndef keep(X): return X[:, : k()]", scope)
        arguments = make_pipeline(FunctionTransformer(scope["keep"]), Ridge()), {}
        ours = GridSearchCV(*arguments, cv=2, refit=False, store="study.db").fit(X, y)
        theirs = model_selection.GridSearchCV(*arguments, cv=2, refit=False).fit(X, y)
        np.testing.assert_array_equal(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
        return ours.record_["from_store"]

    return run


@pytest.mark.filterwarnings("error:The store")
@pytest.mark.parametrize("name", EDITS)
def test_only_an_edit_is_fitted_anew(reused_after, name):
    assert [reused_after(EDITS[name], n) for n in (1, 3, 1)] == [0, 0, 2]


@pytest.mark.parametrize("name", UNHASHABLE)
def test_what_cannot_be_hashed_is_never_reused(reused_after, name):
    for n in (1, 3):
        with pytest.warns(UserWarning, match=f"cannot hash .*{name}"):
            assert reused_after(UNHASHABLE[name], n) == 0
