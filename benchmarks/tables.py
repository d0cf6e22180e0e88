"""The public tables, read from the folder in FOLDWISE_DATA, and the shape of one benchmark search."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.datasets import make_classification
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


class MissingTable(FileNotFoundError):
    """A search needs a public table that is not there. README.md says where each one comes from."""


def path_of(name):
    folder = os.environ.get("FOLDWISE_DATA")
    paths = [Path(folder, f"{name}{suffix}") for suffix in (".csv.gz", ".csv")] if folder else []
    found = next((path for path in paths if path.exists()), None)
    if found is None:
        raise MissingTable(f"needs {name}.csv in the folder given by --data")
    return found


@dataclass
class Search:
    """One search as a user writes it. `n_iter` makes it a randomized search."""

    estimator: Any
    space: Any
    data: tuple[Any, Any]
    options: dict[str, Any] = field(default_factory=dict)
    n_iter: int | None = None
    groups: Any = None
    seeded: bool = True


def table(name, target, drop=(), rows=None):
    frame = pd.read_csv(path_of(name)).drop(columns=list(drop)).dropna(subset=[target])
    if rows:
        frame = frame.sample(rows, random_state=0)
    return frame.drop(columns=target), frame[target]


def encoded(name, target, drop=(), rows=None):
    """A table prepared before the search, as most people do it: dummies, medians, coded labels."""
    X, y = table(name, target, drop, rows)
    X = pd.get_dummies(X, drop_first=True, dtype=float)
    X.columns = [f"x{i}" for i in range(X.shape[1])]
    if not pd.api.types.is_numeric_dtype(y):
        y = y.astype("category").cat.codes
    return X.fillna(X.median()), y


def texts(name, rows=None):
    X, y = table(name, "label", rows=rows)
    return X["text"], y


def measurements(rows, columns=28, classes=2, **options):
    """A generated table of continuous columns, for sizes that the public tables do not reach."""
    shape = {"n_informative": columns // 2, "n_classes": classes, "n_clusters_per_class": 3}
    return make_classification(rows, columns, flip_y=0.05, random_state=0, **shape, **options)


def preprocessor():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    labels = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    return ColumnTransformer(
        [
            ("num", numbers, make_column_selector(dtype_include="number")),
            ("cat", labels, make_column_selector(dtype_exclude="number")),
        ]
    )
