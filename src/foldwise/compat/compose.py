"""How scikit-learn decides on the container of a transformer's output."""

from typing import Any

from sklearn import get_config


def asks_for_data_frames(transformer: Any) -> bool:
    """Whether its own `set_output`, or the global `transform_output`, names a data frame library."""
    own = getattr(transformer, "_sklearn_output_config", {}).get("transform", "default")
    return {own, get_config()["transform_output"]} != {"default"}
