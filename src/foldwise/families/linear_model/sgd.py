"""SGDClassifier and SGDRegressor: four candidates at a time in a kernel, or their own fits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor

from foldwise.families.linear_model.base import CheckedFold, LinearRule
from foldwise.families.linear_model.lockstep import Lockstep, can_run, has_l1, squads
from foldwise.families.max_iter import Member
from foldwise.families.self_checks import mirrors, small_fold
from foldwise.jit import loading as kernels
from foldwise.rules.base import Fit
from foldwise.rules.fold import Fold
from foldwise.rules.probes import passes
from foldwise.utils.blueprint import Blueprint

_LOSSES_WITH_EPSILON = ("huber", "epsilon_insensitive", "squared_epsilon_insensitive")
# Roughly what the kernel saves on one fit: a fixed part, and a part for each stored value of X.
_SECONDS_PER_FIT, _SECONDS_PER_VALUE, _SECONDS_PER_VALUE_WITH_L1 = 1e-3, 3e-8, 1.5e-7
_BYTES_PER_FEATURE = 64  # four weights, and the L1 penalty that each has paid
_MOST_FEATURES = 2**17  # four lanes of more would miss the processor's cache, where one still fits


class SgdRule(LinearRule):
    estimators = (SGDClassifier, SGDRegressor)
    shares = "validation; each pass over the rows, between four candidates and all max_iter"
    thread_safe = True

    def unread(self, blueprint: Blueprint) -> list[str]:
        schedule, penalty = blueprint["learning_rate"], blueprint["penalty"]
        is_read = {
            "l1_ratio": penalty == "elasticnet",
            "alpha": penalty is not None or schedule == "optimal",
            "eta0": schedule != "optimal",
            "power_t": schedule == "invscaling" or blueprint["power_t"] < 0,  # a negative one is warned of
            "epsilon": blueprint["loss"] in _LOSSES_WITH_EPSILON,
            "validation_fraction": blueprint["early_stopping"],
            "n_iter_no_change": blueprint["tol"] is not None,
            "random_state": blueprint["shuffle"] or blueprint["early_stopping"],
            "warm_start": False,
        }
        return [name for name, read in is_read.items() if not read]

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        data, waiting = CheckedFold(group[0], fold), dict(enumerate(group))
        teams = squads([member for member in waiting.items() if can_run(member[1])])
        if teams and (kernel := _kernel(teams, data, fold)):
            lockstep = Lockstep(kernel, data, group[0].cls is SGDClassifier)
            for team in teams:
                yield from lockstep.fit(team)
                for position, _ in team:
                    del waiting[position]
        yield from data.fit_each(waiting.items())


def _kernel(teams: list[list[Member]], data: CheckedFold, fold: Fold) -> ModuleType | None:
    """The kernel, if it suits the data, repays its loading and matches the installed library."""
    X, workspace = data.X, fold.workspace
    if X.dtype != np.float64 or X.shape[1] > min(_MOST_FEATURES, workspace.memory // _BYTES_PER_FEATURE):
        return None
    if sparse.issparse(X) and X.indices.dtype != np.int32:
        return None
    per_value = [_SECONDS_PER_VALUE_WITH_L1 if has_l1(b) else _SECONDS_PER_VALUE for team in teams for _, b in team]
    saving = sum(per_value) * X.size + len(per_value) * _SECONDS_PER_FIT
    kernel = workspace.kernel("sgd", teams[0][0][1].key, saving)
    return kernel if kernel and passes(_kernel_matches) else None


def _kernel_matches() -> bool:
    def in_lockstep(is_classifier: bool, members: list[Member], fold: Fold) -> Iterator[tuple[int, Fit]]:
        return Lockstep(kernels.load_by_old_name("sgd", 0.0), CheckedFold(members[0][1], fold), is_classifier).fit(
            members
        )

    classifier = SGDClassifier("log_loss", penalty="elasticnet", alpha=0.01, random_state=0)
    binary = SGDClassifier(class_weight="balanced", learning_rate="adaptive", tol=0.01, random_state=0)
    dense, scores = small_fold(3), ["decision_function"]
    return (
        mirrors(partial(in_lockstep, True), classifier, replace(dense, X=sparse.csr_array(dense.X)), scores)
        and mirrors(partial(in_lockstep, True), binary, small_fold(2), scores)
        and mirrors(partial(in_lockstep, False), SGDRegressor(random_state=0), small_fold())
    )
