"""The searches whose candidates are known beforehand: a whole grid, or a sample."""

import random
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import islice
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.utils import check_random_state

from foldwise.compat import model_selection as originals
from foldwise.compat.callbacks import run_search
from foldwise.compat.search import Interval
from foldwise.search.base import OPTION_CONSTRAINTS, SharedSearch
from foldwise.search.config import SearchConfig, check_size
from foldwise.search.docstrings import documented
from foldwise.search.evaluation.evaluation import Evaluation
from foldwise.search.plan import MAX_LISTED, SAMPLE_SIZE, SearchPlan
from foldwise.utils.public import public


@public
@documented
class GridSearchCV(SharedSearch, originals.GridSearchCV):
    """Search every combination of parameter values: scikit-learn's answer, with work shared.

    Parameters
    ----------
    {estimator}
    param_grid : dict or list of dicts
        The values to try for each parameter. A list of grids is their union. At most 2,000,000
        candidates.
    {search_options}
    {pre_dispatch}
    {run_options}
    {race}
    widen : int, default=0
        Up to how many times to extend the grid past a best score on its edge. A round adds up to two
        valid values to each such parameter, and fits only the new candidates, on the same folds.

    {attributes}
    """

    _method = "grid"
    _original = originals.GridSearchCV
    widen = 0
    _parameter_constraints = {
        **originals.GridSearchCV._parameter_constraints,
        **OPTION_CONSTRAINTS,
        "race": ["boolean"],
        "widen": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        share: bool = True,
        progress: bool | str = "auto",
        store: str | PathLike[str] | None = None,
        fit_timeout: float | None = None,
        time_budget: float | None = None,
        race: bool = False,
        widen: int = 0,
    ) -> None:
        self._keep_arguments(locals())

    def _plan(self, config: SearchConfig) -> SearchPlan:
        grid = model_selection.ParameterGrid(self.param_grid)
        return SearchPlan(config, _size(grid), list(grid) if _size(grid) <= MAX_LISTED else _sample(grid))

    def _run_search(self, evaluate_candidates: Evaluation, *, callback_ctx: Any = None) -> None:
        check_size(_size(model_selection.ParameterGrid(self.param_grid)))
        run_search(super()._run_search, evaluate_candidates, callback_ctx)
        if self.widen:
            from foldwise.search.evaluation.widening import Widening

            Widening(evaluate_candidates).run(self.widen)


def _size(grid: Any) -> int:
    return grid.__len__()  # `len` itself overflows


def _sample(grid: Any) -> list[dict[str, Any]]:
    """Random cells of a grid, which may have too many to be numbered."""
    generator = random.Random(0)
    sizes = [_size(model_selection.ParameterGrid(part)) for part in grid.param_grid]
    parts = generator.choices(grid.param_grid, sizes, k=SAMPLE_SIZE)
    return [{name: values[generator.randrange(len(values))] for name, values in part.items()} for part in parts]


@public
@documented
class RandomizedSearchCV(SharedSearch, originals.RandomizedSearchCV):
    """Search a sample of parameter values: scikit-learn's sample and answer, with work shared.

    Parameters
    ----------
    {estimator}
    param_distributions : dict or list of dicts
        For each parameter, a list of values or a distribution with an `rvs` method.
    n_iter : int, default=10
        How many candidates to draw. At most 2,000,000.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample.
    {search_options}
    {pre_dispatch}
    {run_options}
    {race}

    {attributes}
    """

    _method = "random"
    _original = originals.RandomizedSearchCV
    _parameter_constraints = {
        **originals.RandomizedSearchCV._parameter_constraints,
        **OPTION_CONSTRAINTS,
        "race": ["boolean"],
    }

    def __init__(
        self,
        estimator: Any,
        param_distributions: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        share: bool = True,
        progress: bool | str = "auto",
        store: str | PathLike[str] | None = None,
        fit_timeout: float | None = None,
        time_budget: float | None = None,
        race: bool = False,
    ) -> None:
        self._keep_arguments(locals())

    def _sampler(self) -> Any:
        """Draws what `fit` would draw now, and leaves the user's generator as it is."""
        generator = deepcopy(check_random_state(self.random_state))
        return model_selection.ParameterSampler(self.param_distributions, self.n_iter, random_state=generator)

    def _plan(self, config: SearchConfig) -> SearchPlan:
        sampler = self._sampler()
        candidates = list(islice(sampler, None if len(sampler) <= MAX_LISTED else SAMPLE_SIZE))
        return SearchPlan(config, len(sampler), candidates)

    def _run_search(self, evaluate_candidates: Evaluation, *, callback_ctx: Any = None) -> None:
        check_size(len(self._sampler()))
        run_search(super()._run_search, evaluate_candidates, callback_ctx)
