"""A design is a search written as plain data: enough to build it again from a run's record."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

import foldwise
from foldwise.analysis.metrics import Metric
from foldwise.cli import models, sealing
from foldwise.cli.messages import UserError, quoted
from foldwise.cli.options import DEFAULT_TRIALS, Method, Resources, Strategy, Task
from foldwise.cli.preparation import preparer
from foldwise.cli.problem import Problem
from foldwise.cli.recipes import Recipe, Span, build, plain, revive
from foldwise.cli.spec import read_spec
from foldwise.cli.tables.columns import Column, Kind
from foldwise.cli.target import Target, choose_scoring, needs_positive_class

PREPARE, MODEL = "prepare", "model"
_FIRST_ROUND_ROWS = 200


@dataclass(frozen=True)
class Design:
    target: Target
    columns: Sequence[Column]
    recipes: Sequence[Recipe]
    scoring: str
    folding: sealing.Folding
    n_rows: int
    n_splits: int
    seed: int
    method: Method
    trials: int
    race: bool
    widen: int

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Design":
        revived = {
            "target": Target(**saved["target"] | {"task": Task(saved["target"]["task"])}),
            "columns": [Column(**column | {"kind": Kind(column["kind"])}) for column in saved["columns"]],
            "recipes": [Recipe.from_json(recipe) for recipe in saved["recipes"]],
            "folding": sealing.Folding(saved["folding"]),
            "method": Method(saved["method"]),
        }
        return cls(**{**saved, **revived})

    def to_json(self) -> dict[str, Any]:
        return plain(asdict(self))

    @property
    def metric(self) -> Metric:
        return Metric.named(self.scoring)

    @property
    def splitter(self) -> Any:
        return sealing.splitter(self.folding, self.n_splits, self.target)

    def recipe_named(self, name: str) -> Recipe:
        return next(recipe for recipe in self.recipes if recipe.name == name)

    def pipeline(self, recipe: Recipe, settings: Mapping[str, Any]) -> Pipeline:
        """Build one recipe's model, preparation included."""
        model = build(recipe.estimator, {**recipe.fixed, **settings}, self.seed)
        return Pipeline([(PREPARE, preparer(recipe.preparation, self.columns, self.seed)), (MODEL, model)])

    def search(self, resources: Resources, store: Path | None = None) -> Any:
        """Build one search over all the recipes, so that they meet on the same folds."""
        pipelines = [self.pipeline(recipe, {}) for recipe in self.recipes]
        spaces = [self.space(recipe) for recipe in self.recipes]
        if len(spaces) > 1:
            for space, pipeline in zip(spaces, pipelines, strict=True):
                space.update({name: [step] for name, step in pipeline.steps})
        class_name, own_options = self._class_and_options()
        return getattr(foldwise, class_name)(
            pipelines[0],
            spaces,
            scoring=self.scoring,
            cv=self.splitter,
            n_jobs=resources.jobs,
            store=store,
            time_budget=resources.budget,
            **own_options,
        )

    def space(self, recipe: Recipe) -> dict[str, Any]:
        return {f"{MODEL}__{name}": self._values(axis) for name, axis in recipe.space.items()}

    def _values(self, axis: Sequence[Any] | Span) -> Any:
        if not isinstance(axis, Span):
            return [revive(value, self.seed) for value in axis]
        return axis.distribution() if self._samples else axis.values()

    @property
    def _samples(self) -> bool:
        return self.method in (Method.RANDOM, Method.BAYES) or any(recipe.sampled for recipe in self.recipes)

    def _class_and_options(self) -> tuple[str, dict[str, Any]]:
        seeded = {"random_state": self.seed}
        if self.method is Method.GRID:
            return "GridSearchCV", {"race": self.race, "widen": self.widen}
        if self.method is Method.RANDOM:
            return "RandomizedSearchCV", {"n_iter": self.trials, "race": self.race, **seeded}
        if self.method is Method.BAYES:
            return "BayesSearchCV", {"n_iter": self.trials, **seeded}
        # Left to itself, halving would drop most candidates on the evidence of a few dozen rows.
        n_cuts = int(np.clip(np.log(self.n_rows / _FIRST_ROUND_ROWS) // np.log(3), 1, 3))
        halving = {"min_resources": self.n_rows // 3**n_cuts, "return_train_score": False, **seeded}
        if self._samples:
            return "HalvingRandomSearchCV", {"n_candidates": self.trials, **halving}
        return "HalvingGridSearchCV", halving


def draw_up(problem: Problem, strategy: Strategy) -> Design:
    """Settle the metric, the models and the method."""
    question, target = problem.question, problem.target
    scoring = choose_scoring(strategy.scoring or ("accuracy" if question.demo and target.labels else None), target)
    recipes = _recipes(problem, strategy, scoring)
    # XGBoost takes no classes but 0, 1, 2 and so on.
    if target.labels and (needs_positive_class(scoring) or any(r.estimator.startswith("xgboost") for r in recipes)):
        target = target.numbered(problem.development.y)
    return Design(
        target,
        problem.columns,
        recipes,
        scoring,
        sealing.Folding.of(question),
        len(problem.development),
        question.cv,
        question.seed,
        _method(strategy, recipes),
        strategy.trials or DEFAULT_TRIALS,
        strategy.race,
        strategy.widen,
    )


def _recipes(problem: Problem, strategy: Strategy, scoring: str) -> list[Recipe]:
    profile = models.Profile.of(problem, scoring)
    recipes = models.built_in(strategy.model, profile)
    if strategy.search:
        recipes += read_spec(strategy.search, problem.target.task)
    if len({recipe.name for recipe in recipes}) < len(recipes):
        raise UserError(f"Two models have the same name. Give each a 'name' of its own in {strategy.search}.")
    return recipes or ([models.DEMO] if problem.question.demo and profile.classifies else models.suited_to(profile))


def _method(strategy: Strategy, recipes: Sequence[Recipe]) -> Method:
    sampled = [name for recipe in recipes for name in recipe.sampled]
    method = strategy.method or (Method.RANDOM if sampled else Method.GRID)
    if sampled and method is Method.GRID:
        raise UserError(
            f"A grid cannot list the distribution of {quoted(sampled[0])}. Use --method random, or a range."
        )
    if strategy.trials and not sampled and method in (Method.GRID, Method.HALVING):
        raise UserError(f"--trials does nothing here, since {method} tries every combination. Use --method random.")
    if strategy.widen and method is not Method.GRID:
        raise UserError(f"--widen extends a grid, so it does not go with the {method} method.")
    if strategy.race and method not in (Method.GRID, Method.RANDOM):
        raise UserError(f"--race goes with the grid and random methods, not with {method}.")
    return method
