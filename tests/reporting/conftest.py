import matplotlib
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

matplotlib.use("agg")


@pytest.fixture(scope="session")
def cancer_search():
    """scikit-learn's own search: 36 candidates, with an interior winner."""
    grid = {"svc__C": np.logspace(-2, 3, 6), "svc__gamma": np.logspace(-4, 1, 6)}
    return GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid).fit(*load_breast_cancer(return_X_y=True))
