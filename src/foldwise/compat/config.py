"""scikit-learn's configuration as it is before anybody sets it."""

from contextlib import AbstractContextManager

from sklearn import config_context
from sklearn._config import _global_config


def default_config() -> AbstractContextManager[None]:
    """`set_config` changes only a thread's copy of these values."""
    return config_context(**_global_config)
