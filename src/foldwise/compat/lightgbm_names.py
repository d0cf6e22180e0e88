"""The names of LightGBM's parameters, which only a private class lists."""

from lightgbm import basic


def parameter_names() -> set[str]:
    """Each with its aliases. Empty in a release that keeps them elsewhere."""
    try:
        aliases = basic._ConfigAliases._get_all_param_aliases()
    except AttributeError:
        return set()
    return {*aliases, *(alias for each in aliases.values() for alias in each)}
