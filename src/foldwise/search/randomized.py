"""A sample from lists and distributions."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import islice
from os import PathLike
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.utils import check_random_state

from foldwise.search.base import OPTION_CONSTRAINTS, RACE_CONSTRAINTS, SharedSearch
from foldwise.search.config import SearchConfig, check_size
from foldwise.search.docstrings import documented
from foldwise.search.evaluation.evaluation import Evaluation
from foldwise.search.plan import MAX_LISTED, SAMPLE_SIZE, SearchPlan
from foldwise.utils.public import public


@public
@documented
class RandomizedSearchCV(SharedSearch, model_selection.RandomizedSearchCV):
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
    _parameter_constraints = {
        **model_selection.RandomizedSearchCV._parameter_constraints,
        **OPTION_CONSTRAINTS,
        **RACE_CONSTRAINTS,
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
        super()._run_search(evaluate_candidates, callback_ctx=callback_ctx)
