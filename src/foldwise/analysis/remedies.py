"""Advice that names a control, and that each interface therefore words for itself."""

from collections.abc import Iterable, Mapping
from enum import StrEnum


class Remedy(StrEnum):
    """Each value is the wording for Python's users."""

    NESTED_CV = "Use nested_cv to measure the optimism."
    SCORE_BY_ERROR = "Score by neg_mean_squared_error or neg_mean_absolute_error, or use nested_cv."
    MORE_FOLDS = "Use 5 or more folds."
    TEST_ON_LATEST = "Confirm it on the latest rows."
    LARGER_ROUNDS = "Raise min_resources, and search again."
    RESUME = "Run it again with a store to resume."
    SEE_FAILURES = "See search.failures_."
    SEE_ERROR = "Search again with error_score='raise' to see why."
    CONVERGE = "Raise max_iter or scale the features, and search again."
    INSPECT_FOLD = (
        "Look at its rows for a batch that differs from the rest, outliers, or sorted rows that need shuffling."
    )
    FINER_GRID = "Search a finer grid around it, to see whether it holds."
    LOG_SCALE = "Use a log scale, such as numpy.logspace or scipy.stats.loguniform."
    DROP_PARAMETER = "Drop such parameters from the search."


def worded(sentences: Iterable[str | Remedy], wording: Mapping[Remedy, str]) -> str:
    """Join sentences, with each remedy as `wording` has it, or else as it is for Python."""
    return " ".join(wording.get(each, each) if isinstance(each, Remedy) else each for each in sentences if each)
