"""A search's dealings with its store: what it may reuse, and what it commits."""

import os
import platform
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple
from functools import cache
from time import monotonic
from typing import Any
from uuid import uuid4

import numpy as np
import psutil
from sklearn import get_config

from foldwise.compat.config import changed_pandas_options
from foldwise.compat.scorers import calls_own_score
from foldwise.compat.search import count_rows
from foldwise.execution import Batch, FitFailure, FitResult, FitWarning, Split
from foldwise.planning import Step
from foldwise.search.config import SearchConfig
from foldwise.search.results.record import core_versions, plain
from foldwise.search.splits import keeping_global_generator, list_splits
from foldwise.store import Fingerprint, Fingerprinter, Store, StoredBatch, StoreError

_COMMIT_SECONDS = 0.02
_SCORES_REVISION = 2
"""Raise it when stored scores may be wrong, and they are no longer reused. They can still be read."""
_COSMETIC_SETTINGS = ("display", "print_changed_only")
# These blame the candidate. Others may be due to the machine, the installation or the warning filters of the moment.
# A lack of memory, for one, ends a process with SIGKILL.
_LASTING_CAUSES = {
    *("InvalidParameterError", "ValueError", "TypeError", "LinAlgError", "XGBoostError", "LightGBMError"),
    *("SIGSEGV", "SIGABRT", "SIGFPE", "SIGILL"),
}


class Checkpoint:
    """One search in a store.

    Searches on the same data with the same splitter form a study. They share a seed and all unseeded
    draws, which is what lets one reuse the other's scores.
    """

    def __init__(self, store: Store, config: SearchConfig, is_listed: bool) -> None:
        if config.data_fingerprint is None:
            raise StoreError("The data's objects are nested too deeply to hash, so a store cannot tell if they change.")
        self._store, self._config, self._job, self._is_listed = store, config, config.job, is_listed
        self._fingerprint = Fingerprinter()
        self._study = self._fingerprint(config.data_fingerprint.content, config.cv, config.split_params)
        scoring = config.job.scoring
        self._unhashable: set[str] = set()
        self._context = self._key(
            _SCORES_REVISION,
            self._key_of(config.data_fingerprint),
            dict(sorted(config.job.fit_params.items())),
            [
                (name, "score" if calls_own_score(s) else s, scoring.params[name])
                for name, s in sorted(scoring.scorers.items())
            ],
            config.job.train_scores,
            core_versions(),
            {name: value for name, value in get_config().items() if name not in _COSMETIC_SETTINGS},
            *sorted(changed_pandas_options().items()),
        )
        self._times_asked: Counter[str] = Counter()
        self._number: int | None = None
        self._record: Callable[[], Any] = dict

    @contextmanager
    def replaying_draws(self) -> Iterator[None]:
        """Start NumPy's global generator where the study first did, so that unseeded samples repeat."""
        state = plain(np.random.get_state())
        first = self._store.first_generator(self._study, state)
        if first == state:
            yield
            return
        with keeping_global_generator():
            np.random.set_state(tuple(first))
            yield

    def first_splits(self, cv: Any) -> list[Split]:
        """The splitter's splits or, if it gives others each time, those that it first gave."""
        splitter = self._fingerprint(cv)
        self._times_asked[splitter] += 1
        splits = list_splits(self._config, cv)
        keys = self._save(splits)
        first = self._store.first_draw(self._fingerprint(self._study, splitter, self._times_asked[splitter]), keys)
        if first == keys or self._fingerprint(list_splits(self._config, cv)) == self._fingerprint(splits):
            return splits
        return [Split(*rows) for rows in self._store.splits(first)]

    def first_seed(self, seed: int) -> int:
        return self._store.first_seed(self._study, seed)

    def open_batch(
        self,
        batch: Batch,
        own_splits: Sequence[Split],
        extra_columns: Mapping[str, Sequence[Any]],
        record: Callable[[], Any],
    ) -> "BatchWriter":
        if self._number is None:
            self._warn_of_dead_search()
            self._record = record
            self._number = self._store.begin_search(self._study, record(), _identify(os.getpid()))
        splits = self._save(batch.splits)
        stored = StoredBatch(
            params=[plain(candidate.params) for candidate in batch.plan.candidates],
            extra_columns=plain(extra_columns),
            candidates=self._candidate_keys(batch),
            folds=[self._fingerprint(self._context, key, fold, batch.seed) for fold, key in enumerate(splits)],
            splits=splits,
            own_splits=() if batch.splits is own_splits else self._save(own_splits),
        )
        if self._is_listed:
            self._store.save_batch(self._number, stored)
        return BatchWriter(self._store, self._number, stored, self._config)

    def close(self) -> None:
        if self._number is not None:
            self._store.end_search(self._number, self._record())

    def _key(self, *values: Any) -> str:
        """Equal only for values that give the same scores."""
        try:
            return self._key_of(self._fingerprint.examine(*values))
        except RecursionError:
            return self._key_of(Fingerprint(uuid4().hex, "", ("objects that are nested too deeply",)))

    def _key_of(self, found: Fingerprint) -> str:
        """What cannot be hashed whole gets a key that nothing else has."""
        if new := [each for each in found.unhashable if each not in self._unhashable]:
            self._unhashable.update(new)
            warnings.warn(
                f"The store cannot hash {' or '.join(new)}, so it cannot tell if that changes. Scores that depend on "
                "it are saved, but never reused. To resume, let your code use plain values in its place.",
                stacklevel=2,
            )
        return found.content + found.dependencies + (uuid4().hex if found.unhashable else "")

    def _save(self, splits: Sequence[Split]) -> list[str]:
        positions = np.arange(count_rows(self._job.X))
        return self._store.save_splits((positions[train], positions[test]) for train, test in splits)

    def _candidate_keys(self, batch: Batch) -> list[str]:
        """Keys by the models that candidates make, so that another grid finds the same ones."""

        @cache
        def step_key(step: Step) -> str:
            blueprint = step.blueprint
            params = dict(sorted(blueprint.params.items()))
            return self._key(step.path, step.role.value, step.seeded, blueprint.beyond_parameters, params)

        base, sees_parameters = batch.plan.base.params, self._job.scoring.needs.preferences is None
        return [
            self._fingerprint(*map(step_key, route), sees_parameters and self._key({**base, **params}))
            for params, route in batch.plan.candidates
        ]

    def _warn_of_dead_search(self) -> None:
        for number, process, work in self._store.unended_searches(self._study):
            if process["host"] == platform.node() and _identify(process["pid"]) != process:
                fits = "; ".join(
                    f"{fit['params']} on fold {fit['fold']}"
                    + (f" (and {fit['sharers']} more that share that fit)" if fit["sharers"] else "")
                    for fit in work
                )
                warnings.warn(
                    f"Resuming a search whose process died{f' while it was fitting {fits}' if fits else ''}. If it "
                    "dies there again, set a generous fit_timeout, so that the candidate fails alone.",
                    stacklevel=2,
                )
                self._store.end_search(number)


def _identify(pid: int) -> dict[str, Any] | None:
    """A live process. Its start time tells it from a later one with the same number."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return {"host": platform.node(), "pid": pid, "started": round(process.create_time())}
    return None


class BatchWriter:
    """One batch in a store. It listens to the batch's work, and commits it."""

    def __init__(self, store: Store, search: int, batch: StoredBatch, config: SearchConfig) -> None:
        self._store, self._search, self._batch = store, search, batch
        self._fit_timeout, self._raises = config.settings.fit_timeout, config.job.raise_errors
        self._pending: list[tuple[str, str, Any]] = []
        self._running: list[tuple[int, dict[int, None]]] = []
        self._commit_by = 0.0

    def reusable(self, fold: int, candidates: Sequence[int]) -> dict[int, FitResult]:
        """The results that need not be worked out again."""
        keys = self._batch.candidates
        found = self._store.outcomes(self._batch.folds[fold], [keys[index] for index in candidates])
        usable = {
            key: fit
            for key, stored in found.items()
            if is_reusable(fit := from_json(stored), stored["fit_timeout"], self._fit_timeout)
            and not (self._raises and fit.failures)
        }
        return {index: usable[keys[index]] for index in candidates if keys[index] in usable}

    def started(self, fold: int, candidates: Sequence[int]) -> None:
        self._running.append((fold, dict.fromkeys(candidates)))
        self.commit()

    def finished(self, fold: int, candidate: int, fit: FitResult) -> None:
        for running_fold, candidates in self._running:
            if running_fold == fold:
                candidates.pop(candidate, None)
        key = self._batch.folds[fold], self._batch.candidates[candidate]
        self._pending.append((*key, to_json(fit, self._fit_timeout)))
        # A rule can hand over thousands of results at once. Those of one fit go in one commit.
        if monotonic() > self._commit_by or not all(candidates for _, candidates in self._running):
            self.commit()

    def commit(self) -> None:
        self._running = [(fold, candidates) for fold, candidates in self._running if candidates]
        work = [
            {"fold": fold, "params": self._batch.params[next(iter(candidates))], "sharers": len(candidates) - 1}
            for fold, candidates in self._running
        ]
        self._store.save_progress(self._search, self._pending, work)
        self._pending.clear()
        self._commit_by = monotonic() + _COMMIT_SECONDS


@contextmanager
def open_checkpoint(config: SearchConfig, *, is_listed: bool) -> Iterator[Checkpoint | None]:
    """An unlisted search, such as one inside `nested_cv`, keeps its scores, but `load_search` passes over it."""
    if config.store is None:
        yield None
        return
    with Store(config.store) as store:
        checkpoint = Checkpoint(store, config, is_listed)
        try:
            with checkpoint.replaying_draws():
                yield checkpoint
        except BaseException:
            with suppress(StoreError):  # the first error is the one to see
                checkpoint.close()
            raise
        checkpoint.close()


def to_json(fit: FitResult, fit_timeout: float | None) -> dict[str, Any]:
    return {
        "test": fit.test,
        "train": fit.train,
        "fit_seconds": fit.fit_seconds,
        "score_seconds": fit.score_seconds,
        "faults": [astuple(failure) for failure in fit.failures],
        "warnings": [[kind.__module__, kind.__name__, *rest] for kind, *rest in fit.warnings],
        "fit_timeout": fit_timeout and float(fit_timeout),
    }


def from_json(stored: dict[str, Any]) -> FitResult:
    return FitResult(
        test=stored["test"],
        train=stored["train"],
        fit_seconds=stored["fit_seconds"],
        score_seconds=stored["score_seconds"],
        failures=tuple(FitFailure(*failure) for failure in stored["faults"]),
        warnings=tuple(FitWarning(_category(module, name), *rest) for module, name, *rest in stored["warnings"]),
    )


def is_reusable(fit: FitResult, stored_timeout: float | None, fit_timeout: float | None) -> bool:
    """False for a failure that another try might not repeat."""
    has_more_time = fit_timeout is None or fit_timeout > (stored_timeout or 0)
    return all(not has_more_time if each.stage == "timeout" else each.cause in _LASTING_CAUSES for each in fit.failures)


@cache
def _category(module: str, name: str) -> type[Warning]:
    """A store's text never makes us import anything."""
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    return found if isinstance(found, type) and issubclass(found, Warning) else type(name, (UserWarning,), {})
