"""Imports flow one way, private scikit-learn names stay in one place, and nothing heavy loads unasked."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import foldwise

PACKAGE = Path(foldwise.__file__).parent
LAYERS = [
    *("_old_pickles", "compat", "utils", "jit", "rules", "families", "scoring", "planning", "store", "execution"),
    *(
        "analysis",
        "reporting",
        "assessment",
        "search",
        "patching",
        "testing",
        "versions",
        "compiling",
        "cli",
        "__main__",
        "__init__",
    ),
]


def imports():
    """Each import in the source, as the layer of its file and the dotted name that it asks for."""
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((layer, f"{node.module}.{name.name}") for name in node.names)
            elif isinstance(node, ast.Import):
                yield from ((layer, name.name) for name in node.names)


def test_each_package_imports_only_from_its_left():
    def rank(name):
        return LAYERS.index(name if name in LAYERS else "search")  # where the public names come from

    ours = {(layer, name) for layer, name in imports() if name.startswith("foldwise.")}
    assert {layer for layer, _ in ours} <= set(LAYERS)
    assert {(layer, name) for layer, name in ours if rank(name.split(".")[1]) > rank(layer)} == set()


def test_private_scikit_learn_names_are_imported_in_one_package():
    assert {layer for layer, name in imports() if name.startswith("sklearn") and "._" in name} == {"compat"}


def test_only_kernels_import_numba():
    users = [
        path for path in PACKAGE.rglob("*.py") if re.search(r"^(from|import) numba", path.read_text("utf-8"), re.M)
    ]
    assert users
    assert [path for path in users if not {"jit", "kernels", "kernel.py"} & set(path.relative_to(PACKAGE).parts)] == []


def test_a_small_search_loads_no_optional_or_heavy_library():
    script = """
import sys
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC
before = set(sys.modules)
from foldwise import GridSearchCV
GridSearchCV(SVC(), {"C": [1, 2]}).fit(*load_iris(return_X_y=True))
GridSearchCV(RandomForestClassifier(2), {"max_depth": [1, 2]}).fit(*load_iris(return_X_y=True))
print(*{name.partition(".")[0] for name in sys.modules.keys() - before})
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    unwanted = {"numba", "xgboost", "lightgbm", "imblearn", "optuna", "dask", "distributed", "matplotlib", "skrub"}
    assert "foldwise" in loaded
    assert unwanted.isdisjoint(loaded)


def test_no_class_name_is_used_twice():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
