"""A search written as plain data: enough to build it again from a run's record."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import BaseCrossValidator
from sklearn.pipeline import Pipeline

import foldwise
from foldwise.analysis.metrics import Metric
from foldwise.cli.data.dataset import Dataset
from foldwise.cli.data.splits import Folding, make_splitter
from foldwise.cli.data.target import NEED_A_POSITIVE_CLASS, Target, choose_scoring
from foldwise.cli.messages import UserError, quoted
from foldwise.cli.models.built_in import DEMO, DataProfile, built_in, suited_to
from foldwise.cli.models.model_spec import (
    ModelSpec,
    NumericRange,
    build_estimator,
    from_plain,
    make_preprocessor,
    to_plain,
)
from foldwise.cli.models.spec_file import read_spec_file
from foldwise.cli.options import DEFAULT_TRIALS, RunOptions, SearchMethod, SearchOptions, TaskType
from foldwise.cli.tables.columns import ColumnKind, ColumnSpec
from foldwise.search.base import SharedSearch
from foldwise.search.results.record import plain as as_stored

PREPARE, MODEL = "prepare", "model"
_FIRST_ROUND_ROWS = 200


@dataclass(frozen=True)
class SearchSpec:
    target: Target
    columns: Sequence[ColumnSpec]
    models: Sequence[ModelSpec]
    scoring: str
    folding: Folding
    n_rows: int
    n_splits: int
    seed: int
    method: SearchMethod
    trials: int
    race: bool
    widen: int

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "SearchSpec":
        typed: dict[str, Any] = {
            "target": Target(**saved["target"] | {"task": TaskType(saved["target"]["task"])}),
            "columns": [ColumnSpec(**column | {"kind": ColumnKind(column["kind"])}) for column in saved["columns"]],
            "models": [ModelSpec.from_json(model) for model in saved["recipes"]],
            "folding": Folding(saved["folding"]),
            "method": SearchMethod(saved["method"]),
        }
        return cls(**{key: value for key, value in saved.items() if key != "recipes"} | typed)

    def to_json(self) -> dict[str, Any]:
        return {"recipes" if key == "models" else key: to_plain(value) for key, value in asdict(self).items()}

    @property
    def metric(self) -> Metric:
        return Metric.named(self.scoring)

    @property
    def splitter(self) -> BaseCrossValidator:
        return make_splitter(self.folding, self.n_splits, self.target)

    @property
    def dummy(self) -> DummyClassifier | DummyRegressor:
        """A model that ignores the columns."""
        if self.target.labels:
            return DummyClassifier()
        return DummyRegressor(strategy="median" if "absolute" in self.scoring else "mean")

    def model_names(self, candidates: Sequence[Mapping[str, Any]]) -> list[str]:
        """Name the model that each candidate came from. A stored candidate has its steps as text."""
        if len(self.models) == 1:
            return [self.models[0].name] * len(candidates)
        known = {_signature(self.pipeline(model, {}).named_steps, model.space, {}): model.name for model in self.models}
        texts: dict[int, str] = {}
        try:
            return [known[_signature(params, settings_of(params), texts)] for params in candidates]
        except KeyError:
            raise UserError("The store's latest search is not the recorded one. Run `foldwise tune` again.") from None

    def pipeline(self, model: ModelSpec, settings: Mapping[str, Any]) -> Pipeline:
        """Build one model, with its preprocessing."""
        estimator = build_estimator(model.estimator, {**model.fixed, **settings}, self.seed)
        return Pipeline([(PREPARE, make_preprocessor(model.preparation, self.columns, self.seed)), (MODEL, estimator)])

    def search(self, run_options: RunOptions, store: Path | None = None) -> SharedSearch:
        """Build one search over all the models, so that they are scored on the same folds."""
        pipelines = [self.pipeline(model, {}) for model in self.models]
        spaces = [self.space(model) for model in self.models]
        if len(spaces) > 1:
            for space, pipeline in zip(spaces, pipelines, strict=True):
                space.update({name: [step] for name, step in pipeline.steps})
        search_class, own_options = self._class_and_options()
        return search_class(
            pipelines[0],
            spaces,
            scoring=self.scoring,
            cv=self.splitter,
            n_jobs=run_options.jobs,
            store=store,
            time_budget=run_options.budget,
            **own_options,
        )

    def space(self, model: ModelSpec) -> dict[str, Any]:
        return {f"{MODEL}__{name}": self._values(axis) for name, axis in model.space.items()}

    def _values(self, axis: Sequence[Any] | NumericRange) -> Any:
        if not isinstance(axis, NumericRange):
            return [from_plain(value, self.seed) for value in axis]
        return axis.distribution() if self._samples else axis.values()

    @property
    def _samples(self) -> bool:
        return self.method in (SearchMethod.RANDOM, SearchMethod.BAYES) or any(model.sampled for model in self.models)

    def _class_and_options(self) -> tuple[Callable[..., SharedSearch], dict[str, Any]]:
        seeded = {"random_state": self.seed}
        if self.method is SearchMethod.GRID:
            return foldwise.GridSearchCV, {"race": self.race, "widen": self.widen}
        if self.method is SearchMethod.RANDOM:
            return foldwise.RandomizedSearchCV, {"n_iter": self.trials, "race": self.race, **seeded}
        if self.method is SearchMethod.BAYES:
            return foldwise.BayesSearchCV, {"n_iter": self.trials, **seeded}
        # Left to itself, halving would drop most candidates on the evidence of a few dozen rows.
        n_cuts = int(np.clip(np.log(self.n_rows / _FIRST_ROUND_ROWS) // np.log(3), 1, 3))
        halving = {"min_resources": self.n_rows // 3**n_cuts, "return_train_score": False, **seeded}
        if self._samples:
            return foldwise.HalvingRandomSearchCV, {"n_candidates": self.trials, **halving}
        return foldwise.HalvingGridSearchCV, halving


def settings_of(params: Mapping[str, Any]) -> dict[str, Any]:
    """Give a candidate's searched values, by the estimator's own parameter names."""
    return {name.removeprefix(f"{MODEL}__"): value for name, value in params.items() if name.startswith(f"{MODEL}__")}


def _signature(steps: Mapping[str, Any], searched: Iterable[str], texts: dict[int, str]) -> Hashable:
    """`texts` remembers each step by its id, since writing out an estimator for every candidate is slow."""
    pair = steps.get(PREPARE), steps.get(MODEL)
    texts.update({id(step): as_stored(step) for step in pair if id(step) not in texts})
    return texts[id(pair[0])], texts[id(pair[1])], frozenset(searched)


def make_search_spec(dataset: Dataset, search_options: SearchOptions) -> SearchSpec:
    """Settle the metric, the models and the method."""
    options, target = dataset.options, dataset.target
    scoring = choose_scoring(search_options.scoring or ("accuracy" if options.demo and target.labels else None), target)
    models = _models(dataset, search_options, scoring)
    # XGBoost takes no classes but 0, 1, 2 and so on.
    if target.labels and (scoring in NEED_A_POSITIVE_CLASS or any(r.estimator.startswith("xgboost") for r in models)):
        target = target.numbered(dataset.development.y)
    return SearchSpec(
        target,
        dataset.columns,
        models,
        scoring,
        dataset.dependence.folding,
        len(dataset.development),
        options.cv,
        options.seed,
        _method(search_options, models),
        search_options.trials or DEFAULT_TRIALS,
        search_options.race,
        search_options.widen,
    )


def _models(dataset: Dataset, search_options: SearchOptions, scoring: str) -> list[ModelSpec]:
    profile = DataProfile(dataset, scoring)
    models = built_in(search_options.model, profile)
    if search_options.search:
        models += read_spec_file(search_options.search, dataset.target.task)
    if len({model.name for model in models}) < len(models):
        raise UserError(f"Two models have the same name. Give each a 'name' of its own in {search_options.search}.")
    return models or ([DEMO] if dataset.options.demo and profile.classifies else suited_to(profile))


def _method(search_options: SearchOptions, models: Sequence[ModelSpec]) -> SearchMethod:
    sampled = [name for model in models for name in model.sampled]
    method = search_options.method or (SearchMethod.RANDOM if sampled else SearchMethod.GRID)
    if sampled and method is SearchMethod.GRID:
        raise UserError(
            f"A grid cannot list the distribution of {quoted(sampled[0])}. Use --method random, or a range."
        )
    if search_options.trials and not sampled and method in (SearchMethod.GRID, SearchMethod.HALVING):
        raise UserError(f"--trials does nothing here, since {method} tries every combination. Use --method random.")
    if search_options.widen and method is not SearchMethod.GRID:
        raise UserError(f"--widen extends a grid, so it does not go with the {method} method.")
    if search_options.race and method not in (SearchMethod.GRID, SearchMethod.RANDOM):
        raise UserError(f"--race goes with the grid and random methods, not with {method}.")
    return method
