"""Ask an Optuna sampler for points, and tell it how they scored."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from foldwise.search.bayes.space import Dimension, Point, Quantiles, Space

try:
    import optuna
except ImportError as error:
    raise ImportError(
        'BayesSearchCV needs Optuna. In foldwise\'s folder run `pip install ".[bayes]"`, or use RandomizedSearchCV.'
    ) from error

_BRANCH = "branch"
_LONGEST_MEMORY = 400  # trials; each proposal costs the sampler time in proportion to them
_BEST_KEPT, _LATEST_KEPT = 50, 150


class OptunaSampler:
    """A study. Without a sampler of the user's, it uses the tree-structured Parzen estimator."""

    def __init__(self, space: Space, sampler: Any, generator: np.random.RandomState) -> None:
        if sampler is not None and not isinstance(sampler, optuna.samplers.BaseSampler):
            raise TypeError(f"sampler must be an Optuna sampler such as TPESampler(seed=0), or None, got {sampler!r}.")
        self._sampler, self._generator = sampler, generator
        self._branch = optuna.distributions.CategoricalDistribution(range(len(space.branches)))
        self._distributions = [{name: _distribution(axis) for name, axis in part.items()} for part in space.branches]
        self._waiting: list[tuple[Point, optuna.Trial]] = []
        self._n_told = 0
        self._study = self._new_study()

    def ask(self) -> Point:
        trial = self._study.ask()
        branch = _suggest(trial, _BRANCH, self._branch)
        distributions = self._distributions[branch]
        point = Point(branch, {name: _suggest(trial, f"{branch}/{name}", each) for name, each in distributions.items()})
        self._waiting.append((point, trial))
        return point

    def withdraw(self) -> None:
        """The point last asked for will not be scored."""
        self._study.tell(self._waiting.pop()[1], state=optuna.trial.TrialState.FAIL)

    def tell(self, point: Point, score: float) -> None:
        """Any point may be told. A failure scores -inf: samplers ignore failed trials, and would return there."""
        place = next((place for place, (asked, _) in enumerate(self._waiting) if asked is point), None)
        if place is None:
            self._study.add_trial(self._as_trial(point, score))
        else:
            self._study.tell(self._waiting.pop(place)[1], score)
        self._n_told += 1
        if self._sampler is None and self._n_told > _LONGEST_MEMORY and not self._waiting:
            self._forget()

    def _as_trial(self, point: Point, score: float) -> optuna.trial.FrozenTrial:
        branch, distributions = point.branch, self._distributions[point.branch]
        return optuna.trial.create_trial(
            params={_BRANCH: branch} | {f"{branch}/{name}": point.coordinates[name] for name in distributions},
            distributions={_BRANCH: self._branch} | {f"{branch}/{name}": each for name, each in distributions.items()},
            value=score,
        )

    def _forget(self) -> None:
        """Keep the best and the latest trials, so that a long search takes time in proportion to its length."""
        trials = self._study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        best = np.sort(np.argsort([-trial.values[0] for trial in trials[:-_LATEST_KEPT]], kind="stable")[:_BEST_KEPT])
        self._study, self._n_told = self._new_study(), _BEST_KEPT + _LATEST_KEPT
        self._study.add_trials([*(trials[place] for place in best), *trials[-_LATEST_KEPT:]])

    def _new_study(self) -> optuna.Study:
        seed = self._generator.randint(2**31 - 1)
        with _quietly():
            default = optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True, constant_liar=True)
            return optuna.create_study(direction="maximize", sampler=deepcopy(self._sampler) or default)


def _distribution(dimension: Dimension) -> Any:
    if isinstance(dimension, Quantiles):
        return optuna.distributions.FloatDistribution(0.0, 1.0)
    if dimension.is_ordered:
        return optuna.distributions.IntDistribution(0, len(dimension.values) - 1)
    return optuna.distributions.CategoricalDistribution(range(len(dimension.values)))


def _suggest(trial: optuna.Trial, name: str, distribution: Any) -> Any:
    if isinstance(distribution, optuna.distributions.CategoricalDistribution):
        return trial.suggest_categorical(name, distribution.choices)
    is_whole = isinstance(distribution, optuna.distributions.IntDistribution)
    return (trial.suggest_int if is_whole else trial.suggest_float)(name, distribution.low, distribution.high)


@contextmanager
def _quietly() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
