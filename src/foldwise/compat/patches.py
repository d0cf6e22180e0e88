"""MLflow's autologging replaces scikit-learn's methods and metrics with wrappers that give the same answers."""

from typing import Any


def is_mlflow_patch(function: Any) -> bool:
    """A wrapper takes the name and module of what it wraps. Only its globals tell where it was written."""
    home = getattr(function, "__globals__", {}).get("__name__", "")
    return home.startswith("mlflow.") and hasattr(function, "__wrapped__")


def unpatched(function: Any) -> Any:
    """The function under MLflow's wrappers. Anyone else's wrapper may change the answer, and stays."""
    while is_mlflow_patch(function):
        function = function.__wrapped__
    return function
