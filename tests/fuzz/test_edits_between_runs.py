"""However a user's code holds a number, a store never serves the scores from before that number was edited."""

import importlib
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

import pytest
from fuzz.drawing import fuzz, pick
from hypothesis import note
from sklearn import model_selection

from foldwise import GridSearchCV
from foldwise.testing import assert_same_results

pytestmark = pytest.mark.filterwarnings("ignore")

IMPORTS = """
import collections, dataclasses, enum, functools, operator, types
import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
import user_settings
"""
# Each defines `number()`, which returns the NUMBER that is edited.
HOLDERS = [
    "def number(): return NUMBER",
    "K = NUMBER\ndef number(): return K",
    "K = np.array([NUMBER])\ndef number(): return [K[at] for at in [0]][0]",
    "def number(k=NUMBER): return k",
    "def number(*, k=NUMBER): return k",
    "number = (lambda k: lambda: k)(NUMBER)",
    "def number(): return number.k\nnumber.k = NUMBER",
    "@functools.cache\ndef number(): return NUMBER",
    "@functools.singledispatch\ndef of(x): return 0\nof.register(int, lambda x: NUMBER)\ndef number(): return of(0)",
    "number = functools.partial(abs, NUMBER)",
    "number = functools.update_wrapper(functools.partial(np.abs, NUMBER), np.mean)",
    "number = functools.partial(operator.itemgetter(NUMBER), range(9))",
    "number = NUMBER .__abs__",
    "number = functools.partial({0: NUMBER}.get, 0)",
    "K = collections.defaultdict(lambda: NUMBER)\ndef number(): return K.copy()[0]",
    "K = collections.namedtuple('K', 'k', defaults=[NUMBER])\ndef number(): return K().k",
    "K = types.MappingProxyType({0: NUMBER})\ndef number(): return K[0]",
    "K = types.SimpleNamespace(k=NUMBER)\ndef number(): return K.k",
    "K = dict.fromkeys([NUMBER, 4 - NUMBER])\ndef number(): return next(iter(K))",
    *(
        f"class Box({base}): pass\nK = Box()\nK.k = NUMBER\ndef number(): return K.k"
        for base in ("object", "dict", "list", "tuple", "set", "str", "float")
    ),
    "class Box: __slots__ = ['k']\nK = Box()\nK.k = NUMBER\ndef number(): return K.k",
    "class Base: k = NUMBER\nclass Box(Base): pass\ndef number(): return Box.k",
    "class Meta(type): k = NUMBER\nclass Box(metaclass=Meta): pass\ndef number(): return Box.k",
    "class Box: k = property(lambda self: NUMBER)\ndef number(): return Box().k",
    "class Box:\n  @functools.cached_property\n  def k(self): return NUMBER\ndef number(): return Box().k",
    "class Box:\n  @classmethod\n  def k(cls): return NUMBER\nnumber = Box.k",
    "class Box(enum.Enum): k = NUMBER\ndef number(): return Box.k.value",
    "@dataclasses.dataclass\nclass Box: k: int = NUMBER\ndef number(): return Box().k",
    "def number(): return user_settings.K",
    "def number():\n  from user_settings import K\n  return K",
    "def read(module): return module.K\ndef number(): return read(user_settings)",
    "def number(module=user_settings): return module.K",
]
# Each defines `shrink(values)`, which depends on `number()`.
WRAPPERS = [
    "def shrink(values): return np.tanh(values * number())",
    "shrink = functools.partial(lambda values, k: np.tanh(values * k()), k=number)",
    "@functools.wraps(np.mean)\ndef shrink(values): return np.tanh(values * number())",
    "shrink = np.vectorize(lambda value: np.tanh(value * number()))",
    "class Shrink:\n  def __call__(self, values): return np.tanh(values * number())\n"
    "shrink = functools.update_wrapper(Shrink(), np.mean)",
]
# Each defines `estimator` and `scoring`, one of which uses `shrink`.
USES = [
    "estimator, scoring = make_pipeline(FunctionTransformer(shrink), Ridge()), None",
    "estimator, scoring = make_pipeline(Ridge()), make_scorer(lambda y, guess: shrink(y - guess).mean())",
    "estimator, scoring = make_pipeline(Ridge()), lambda model, X, y: shrink(model.predict(X)).mean()",
    "class Ridge(Ridge):\n  def predict(self, X): return shrink(super().predict(X))\n"
    "estimator, scoring = make_pipeline(Ridge()), None",
]
MODULE_NAMES = ["user_code", "user_code", "tabnanny"]  # the last hides a standard module


@contextmanager
def imported(folder, name, source, number):
    """The user's module as a new process would import it, after the edit."""
    sources = {name: source, "user_settings": "K = NUMBER"}
    for module, text in sources.items():
        (folder / f"{module}.py").write_text(text.replace("NUMBER", str(number)))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr(sys, "dont_write_bytecode", True)
        try:
            yield importlib.import_module(name)
        finally:
            for module in sources:
                sys.modules.pop(module, None)


@fuzz(examples=25)
def test_an_edit_gives_new_scores(rng, tmp_path):
    X, y = rng.normal(size=(20, 2)), rng.normal(size=20)
    source = "\n".join([IMPORTS, pick(rng, HOLDERS), pick(rng, WRAPPERS), pick(rng, USES)])
    name, folder = pick(rng, MODULE_NAMES), Path(mkdtemp(dir=tmp_path))
    note(f"{name}.py:{source.removeprefix(IMPORTS)}")

    scores = set()
    for number in (1, 3):
        with imported(folder, name, source, number) as module:
            search = {"estimator": module.estimator, "param_grid": {"ridge__alpha": [1]}, "scoring": module.scoring}
            ours = GridSearchCV(**search, cv=2, refit=False, store=folder / "study.db").fit(X, y)
            theirs = model_selection.GridSearchCV(**search, cv=2, refit=False).fit(X, y)
        assert_same_results(ours.cv_results_, theirs.cv_results_)
        scores.add(theirs.best_score_)
    assert len(scores) == 2, "The edit changed nothing, so this example tests nothing"
