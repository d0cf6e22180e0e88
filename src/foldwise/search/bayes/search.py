"""Candidates proposed from the scores of earlier ones."""

import math
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from foldwise.assessment.refit_metric import deciding_metric
from foldwise.compat import model_selection as originals
from foldwise.planning import Job, make_plan
from foldwise.planning.steps import fit_params_of
from foldwise.rules.refusals import logger
from foldwise.scoring import SINGLE
from foldwise.search.base import OPTION_CONSTRAINTS, SharedSearch
from foldwise.search.bayes.space import Listed, Point, Space
from foldwise.search.config import SearchConfig, check_size
from foldwise.search.docstrings import documented
from foldwise.search.evaluation.evaluation import Evaluation
from foldwise.search.plan import SAMPLE_SIZE, SearchPlan
from foldwise.search.results.results import SearchResults
from foldwise.utils.identity import value_key
from foldwise.utils.public import public

if TYPE_CHECKING:
    from foldwise.search.bayes.sampler import OptunaSampler

_MOST_SUBMODELS = 12
_ASKS = 2
_DRAWS_FOR_A_CANDIDATE = 20
_AT_FIRST, _AT_ONCE = 10, 5
"""Proposals in a batch, where they share work and fill the workers. A sampler's first ten are random anyway.

They do not depend on `n_jobs`, so neither do the results.
"""


class PointParams(NamedTuple):
    point: Point
    params: Mapping[str, Any]


Proposal = list[PointParams]
"""The point proposed, then its submodels."""


class Proposer:
    """Without a sampler it proposes at random, which is all that a plan can do."""

    def __init__(self, job: Job, space: Space, sampler: "OptunaSampler | None" = None) -> None:
        self._job, self._space, self._sampler = job, space, sampler
        self._seen: set[Hashable] = set()
        self._free: dict[Hashable, list[str]] = {}

    def propose(self) -> Proposal:
        """Empty once the space has nothing new to give."""
        for point in self._points():
            if first := self._if_new(point):
                submodels = self._space.submodel_points(point, self._free_names(first), _MOST_SUBMODELS)
                return [first, *filter(None, map(self._if_new, submodels))]
        return []

    def _points(self) -> Iterator[Point]:
        """In a space of lists a sampler keeps returning to its favourites, and chance must then take over."""
        if len(self._seen) >= self._space.size:
            return
        if self._sampler is not None:
            for _ in range(_ASKS):
                yield self._sampler.ask()
                self._sampler.withdraw()
        for _ in range(_DRAWS_FOR_A_CANDIDATE * len(self._space.branches) * len(self._seen) + 1):
            yield self._space.anywhere()

    def _if_new(self, point: Point) -> PointParams | None:
        params = self._space.params_at(point)
        key = tuple((name, value_key(value)) for name, value in params.items())
        if key in self._seen:
            return None
        self._seen.add(key)
        return PointParams(point, params)

    def _free_names(self, proposed: PointParams) -> list[str]:
        """Only a choice among kinds, such as a step or a solver, can change which rule applies."""
        branch, coordinates = proposed.point
        dimensions = self._space.branches[branch]
        kinds = [name for name, axis in dimensions.items() if isinstance(axis, Listed) and not axis.is_ordered]
        key = (branch, *(coordinates[name] for name in kinds))
        if key not in self._free:
            self._free[key] = [name for name in _free_parameters(self._job, proposed.params) if name in dimensions]
        return self._free[key]


def _free_parameters(job: Job, params: Mapping[str, Any]) -> list[str]:
    """Those of the last step. A leading step's free values would each need a fit of the steps after it."""
    *leading, last = make_plan(job, [params]).candidates[0].route
    if last.rule is None:
        return []
    try:
        if not leading:
            last.rule.check_data(job.X, job.y, fit_params_of(last.slot, job.fit_params))
    except Exception:  # declined, or data of which the fits will complain
        logger.debug("The proposals of %s get no submodels.", last.name, exc_info=True)
        return []
    return [last.path + name for name in last.rule.free]


class BayesPlan(SearchPlan):
    """What a Bayesian search would do, going by random proposals. `n_candidates` includes their submodels."""

    n_proposals: int

    def _counts(self) -> Iterator[str]:
        yield f"{self.n_proposals:,} proposals. They depend on the scores, so what follows rests on random ones."
        yield from super()._counts()


@public
@documented
class BayesSearchCV(SharedSearch, originals.RandomizedSearchCV):
    """Search lists and distributions with Optuna, which proposes candidates near those that scored well.

    Where the model has parameters whose further values are nearly free, such as `n_estimators` or
    `n_neighbors`, each proposal brings up to 12 of their values, from within the given
    space. Each is a row of `cv_results_`, and no candidate is evaluated twice.

    Parameters
    ----------
    {estimator}
    param_distributions : dict or list of dicts
        For each parameter, a list of any values or a SciPy distribution, which is searched on its own
        scale. Any other object with an `rvs` method is represented by 256 draws.
    n_iter : int, default=50
        How many proposals to evaluate. A longer search begins with the candidates of a shorter one.
    sampler : optuna.samplers.BaseSampler, default=None
        It is copied, and keeps its own seed. None is the multivariate `TPESampler`.
    random_state : int, RandomState instance or None, default=None
        Seeds the default sampler and the further values.
    {search_options}
    {pre_dispatch}
    {run_options}

    {attributes}
    """

    _method = "bayes"
    _parameter_constraints = {
        **originals.RandomizedSearchCV._parameter_constraints,
        **OPTION_CONSTRAINTS,
        "sampler": "no_validation",
    }

    def __init__(
        self,
        estimator: Any,
        param_distributions: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        n_iter: int = 50,
        sampler: Any = None,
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
    ) -> None:
        self._keep_arguments(locals())

    def _plan(self, config: SearchConfig) -> BayesPlan:
        space = Space(self.param_distributions, _own_generator(deepcopy(check_random_state(self.random_state))))
        proposals = _take(Proposer(config.job, space), min(self.n_iter, SAMPLE_SIZE))
        n_proposals = self.n_iter if len(proposals) == SAMPLE_SIZE else len(proposals)
        candidates = _candidates(proposals)
        plan = BayesPlan(config, len(candidates) * n_proposals // len(proposals), candidates)
        plan.n_proposals = n_proposals
        return plan

    def _run_search(self, evaluate_candidates: Evaluation, *, callback_ctx: Any = None) -> None:
        from foldwise.search.bayes.sampler import OptunaSampler

        check_size(self.n_iter)
        evaluation, job = evaluate_candidates, evaluate_candidates.config.job
        self._metric_among(list(job.scoring.scorers))
        generator = _own_generator(check_random_state(self.random_state))
        space = Space(self.param_distributions, generator)
        sampler = OptunaSampler(space, self.sampler, generator)
        n_batches = 1 + math.ceil(max(self.n_iter - _AT_FIRST, 0) / _AT_ONCE)
        context = callback_ctx.subcontext(task_name="search", max_subtasks=n_batches)
        context.call_on_fit_task_begin(estimator=self)
        self._run_batches(evaluation, Proposer(job, space, sampler), sampler, context)
        evaluation.announce(range(len(evaluation.results)))
        context.call_on_fit_task_end(estimator=self)

    def _run_batches(self, evaluation: Evaluation, proposer: Proposer, sampler: "OptunaSampler", context: Any) -> None:
        n_done = 0
        while proposals := _take(proposer, min(_AT_ONCE if n_done else _AT_FIRST, self.n_iter - n_done)):
            n_done += len(proposals)
            evaluation.notes["n_proposals"] = n_done
            candidates = _candidates(proposals)
            evaluation.expect_later((self.n_iter - n_done) * len(candidates) // len(proposals))
            n_fits = len(candidates) * self.n_splits_
            task = context.subcontext(task_name="proposals", max_subtasks=n_fits, sequential_subtasks=False)
            rows = evaluation.evaluate(candidates, evaluation.splits, {}, task.call_on_fit_task_begin(estimator=self))
            task.call_on_fit_task_end(estimator=self)
            if evaluation.evaluator.out_of_time:
                return
            self._tell(sampler, proposals, evaluation.results, rows)
        evaluation.expect_later(0)
        if n_done < self.n_iter:
            warnings.warn(
                f"The space ran out of candidates after {n_done} of n_iter={self.n_iter} proposals. "
                "For a space this small, use GridSearchCV.",
                stacklevel=2,
            )

    def _tell(self, sampler: "OptunaSampler", proposals: list[Proposal], results: SearchResults, rows: range) -> None:
        """The point asked for and its best submodel. All of them would make one proposal look like a dozen."""
        metric = self._metric_among(results.metrics)
        means = (
            math.fsum(scores) / len(scores) if results.is_scored(row, [metric]) else -math.inf
            for row, scores in zip(rows, results.scores(metric, rows), strict=True)
        )
        for proposal in proposals:
            scores = list(islice(means, len(proposal)))
            for place in sorted({0, int(np.argmax(scores))}):
                sampler.tell(proposal[place].point, scores[place])

    def _metric_among(self, metrics: list[str]) -> str:
        return SINGLE if metrics == [SINGLE] else deciding_metric(self.refit, metrics, type(self).__name__)


def _own_generator(source: np.random.RandomState) -> np.random.RandomState:
    """Fits may draw from the source too, and only those that run in this process would move it."""
    return np.random.RandomState(source.randint(2**31 - 1))


def _take(proposer: Proposer, most: int) -> list[Proposal]:
    return list(islice(iter(proposer.propose, []), most))


def _candidates(proposals: Sequence[Proposal]) -> list[Mapping[str, Any]]:
    return [each.params for proposal in proposals for each in proposal]
