"""Failed fits and warnings, grouped by what caused them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.analysis.axes import ABSENT
from foldwise.analysis.table import Failure, ScoreTable

_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class FailureGroup:
    """One reason for failures or warnings."""

    message: str
    """The first such message. Empty where the search kept none."""
    candidates: list[int]
    settings: dict[str, Any]
    """The values that all these candidates have, and that set them apart from the rest."""
    stage: str = "fit"
    step: str | None = None


def group_failures(table: ScoreTable) -> list[FailureGroup]:
    """The commonest first. Messages that differ only in their numbers have one cause."""
    explained = {failure.candidate for failure in table.failures}
    failed = np.flatnonzero(table.status == "failed").tolist()
    silent = [Failure(row, "") for row in failed if row not in explained]
    groups: dict[Hashable, list[Failure]] = defaultdict(list)
    for failure in (*table.failures, *silent):
        groups[failure.stage, failure.step, _NUMBER.sub("", failure.message)].append(failure)
    return _commonest_first(
        _group(table, group[0].message, (each.candidate for each in group), group[0].stage, group[0].step)
        for group in groups.values()
    )


def group_other_metric_failures(table: ScoreTable) -> FailureGroup | None:
    """All that went wrong with the further metrics alone."""
    failures = [failure for each in table.other_failures.values() for failure in each]
    message = next((failure.message for failure in failures if failure.message), "")
    return _group(table, message, (each.candidate for each in failures), "score") if failures else None


def group_convergence_warnings(table: ScoreTable) -> list[FailureGroup]:
    """Convergence warnings, the commonest first."""
    groups = defaultdict(list)
    for warning in table.warnings:
        if warning.category == "ConvergenceWarning":
            groups[_NUMBER.sub("", warning.message)].append(warning)
    return _commonest_first(
        _group(table, group[0].message, (row for each in group for row in each.candidates)) for group in groups.values()
    )


def _commonest_first(groups: Iterable[FailureGroup]) -> list[FailureGroup]:
    return sorted(groups, key=lambda group: -len(group.candidates))


def _group(
    table: ScoreTable, message: str, candidates: Iterable[int], stage: str = "fit", step: str | None = None
) -> FailureGroup:
    rows = sorted({int(row) for row in candidates})
    return FailureGroup(message, rows, _common_settings(table, rows), stage, step)


def _common_settings(table: ScoreTable, rows: list[int]) -> dict[str, Any]:
    """The one value that marks out exactly these candidates or, failing that, all that they share."""
    shared = {}
    for axis in table.axes:
        codes = np.unique(axis.codes[rows])
        if len(codes) == 1 and codes[0] != ABSENT and not (holders := axis.codes == codes[0]).all():
            shared[axis.name] = axis.values[codes[0]]
            if holders.sum() == len(rows) and len(axis.values) < len(table):
                return {axis.name: shared[axis.name]}
    return shared
