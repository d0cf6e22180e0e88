"""One notebook, run by a real kernel."""

import os

import nbformat
import pytest
from nbclient import NotebookClient

CELLS = {
    "definitions": """
import os
import numpy as np
from sklearn import model_selection
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from foldwise import GridSearchCV

X, y = load_iris(return_X_y=True)

class Power(TransformerMixin, BaseEstimator):
    def __init__(self, exponent=1):
        self.exponent = exponent
    def fit(self, X, y=None):
        open(f"process-{os.getpid()}", "w").close()
        return self
    def transform(self, X):
        return X**self.exponent

def tune(function, search=GridSearchCV, **options):
    model = make_pipeline(Power(), FunctionTransformer(function), SVC())
    scoring = lambda model, X, y: np.mean(model.predict(X) == y)
    grid = {"power__exponent": [1, 2], "svc__C": [0.1, 1]}
    return search(model, grid, scoring=scoring, cv=3, **options).fit(X, y)

def n_fitted(search):
    return sum(search.record_["work"][kind].get("SVC", 0) for kind in ("ordinary", "shared"))
""",
    # Only a process can be stopped, so with a time limit even this small search goes to workers.
    "progress": 'search = tune(lambda X: X + 1, n_jobs=2, fit_timeout=60, store="s.db", progress=True)',
    "workers": 'bool({name for name in os.listdir() if name.startswith("process-")} - {f"process-{os.getpid()}"})',
    "same scores": """
theirs = tune(lambda X: X + 1, model_selection.GridSearchCV)
np.array_equal(search.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
""",
    "search": "search",
    "report": "search.report()",
    "run again": 'n_fitted(tune(lambda X: X + 1, store="s.db"))',
    "edited": 'n_fitted(tune(lambda X: X + 2, store="s.db"))',
    "load": "%load_ext foldwise\nmodel_selection.GridSearchCV is GridSearchCV",
    "unload": "%unload_ext foldwise\nmodel_selection.GridSearchCV is GridSearchCV",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS.values()])
    client = NotebookClient(notebook, timeout=300, startup_timeout=300, resources={"metadata": {"path": folder}})
    client.execute(env=os.environ | {"IPYTHONDIR": str(folder)})
    return dict(zip(CELLS, (cell.outputs for cell in notebook.cells), strict=True))


def shown(outputs, kind="text/plain"):
    (output,) = outputs
    return output.data[kind]


def test_the_bar_is_one_output_that_ends_full(outputs):
    assert "12/12 fits" in shown(outputs["progress"], "text/html")


def test_classes_and_lambdas_from_cells_reach_the_workers(outputs):
    assert shown(outputs["workers"]) == shown(outputs["same scores"]) == "True"


def test_the_search_shows_its_diagram(outputs):
    assert all(name in shown(outputs["search"], "text/html") for name in ("GridSearchCV", "best_estimator_", "Power"))


def test_the_report_shows_as_html(outputs):
    assert "<table" in shown(outputs["report"], "text/html")


def test_the_extension_patches_and_unpatches(outputs):
    assert (shown(outputs["load"]), shown(outputs["unload"])) == ("True", "False")


def test_the_store_knows_code_by_its_content_not_its_cell(outputs):
    assert (shown(outputs["run again"]), shown(outputs["edited"])) == ("0", "12")
