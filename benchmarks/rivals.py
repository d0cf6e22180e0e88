"""The ways to run a search. Each gives a module with the search classes, and the estimator to search."""

import importlib
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from sklearn import model_selection
from sklearn.base import clone
from sklearn.pipeline import Pipeline


@contextmanager
def scikit_learn(search):
    yield model_selection, search.estimator


@contextmanager
def foldwise(search):
    yield importlib.import_module("foldwise"), search.estimator


@contextmanager
def pipeline_memory(search):
    with TemporaryDirectory() as folder:
        is_pipeline = isinstance(search.estimator, Pipeline)
        yield model_selection, clone(search.estimator).set_params(memory=folder) if is_pipeline else search.estimator


@contextmanager
def dask_ml(search):
    yield importlib.import_module("dask_ml.model_selection"), search.estimator


@contextmanager
def intel(search):
    yield model_selection, _with_intels_classes(search.estimator)


def _with_intels_classes(estimator):
    """What `sklearnex.patch_sklearn()` does to a script's imports, without patching the other sides."""
    if isinstance(estimator, Pipeline):
        return type(estimator)([(name, _with_intels_classes(step)) for name, step in estimator.steps])
    library, _, module = type(estimator).__module__.partition(".")
    try:
        replacement = getattr(
            importlib.import_module(f"sklearnex.{module.partition('.')[0]}"), type(estimator).__name__
        )
    except (ModuleNotFoundError, AttributeError):
        importlib.import_module("sklearnex")  # it has no such class, but it must be installed
        return estimator
    return replacement(**estimator.get_params(deep=False)) if library == "sklearn" else estimator


RIVALS = {"foldwise": foldwise, "memory": pipeline_memory, "dask-ml": dask_ml, "intel": intel}
