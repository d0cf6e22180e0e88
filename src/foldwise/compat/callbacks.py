"""What a search tells scikit-learn's callbacks."""

from typing import Any

from sklearn import get_config

from foldwise.compat.releases import SINCE_1_10


def callback_metadata(sample_weight: Any) -> dict[str, Any] | None:
    """With routing on, scikit-learn 1.10 refuses weights that no callback has requested, so none are passed."""
    if sample_weight is None or (SINCE_1_10 and get_config()["enable_metadata_routing"]):
        return None
    return {"sample_weight": sample_weight}
