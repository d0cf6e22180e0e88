"""A search's scores in the command line's terms: models by their names, and no preparation step."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sklearn.pipeline import Pipeline

from foldwise.analysis.reading import read_search
from foldwise.analysis.table import ScoreTable
from foldwise.cli.design import MODEL, PREPARE, Design
from foldwise.cli.messages import UserError
from foldwise.cli.recipes import Recipe
from foldwise.search.results.record import plain as as_stored

_PREFIX = f"{MODEL}__"


def read_scores(search: Any, design: Design) -> ScoreTable:
    """Read a fitted or a stored search. Among several models, `model__C` becomes `svm__C`."""
    table = read_search(search)
    recipes = recipes_of(table.params, design)
    steps = [(recipe.name, design.pipeline(recipe, {})[MODEL]) for recipe in design.recipes]
    is_alone = len(steps) == 1

    def rename(recipe: Recipe, params: Mapping[str, Any], label: Any) -> dict[str, Any]:
        settings = settings_of(params)
        if is_alone:
            return settings
        return {MODEL: label} | {f"{recipe.name}__{name}": value for name, value in settings.items()}

    return replace(
        table,
        params=[rename(recipe, params, recipe.name) for recipe, params in zip(recipes, table.params, strict=True)],
        spaces=[rename(recipe, design.space(recipe), [recipe.name]) for recipe in design.recipes],
        # The report looks up each parameter's valid range by its path, so the models hang from one root.
        estimator=steps[0][1] if is_alone else Pipeline(steps),
        n_features={},
    )


def settings_of(params: Mapping[str, Any]) -> dict[str, Any]:
    """Give a candidate's searched values, by the names that its recipe uses."""
    return {name.removeprefix(_PREFIX): value for name, value in params.items() if name.startswith(_PREFIX)}


def recipes_of(candidates: Sequence[Mapping[str, Any]], design: Design) -> list[Recipe]:
    """Give the recipe that each candidate came from."""
    if len(design.recipes) == 1:
        return list(design.recipes) * len(candidates)
    known = {_signature(design.pipeline(recipe, {}).named_steps, recipe.space): recipe for recipe in design.recipes}
    found: dict[Hashable, Recipe | None] = {}
    for params in candidates:
        if (key := _identity(params)) not in found:
            found[key] = known.get(_signature(params, settings_of(params)))
    if None in found.values():
        raise UserError("The store's latest search is not the one in the record. Run `foldwise tune` again.")
    return [recipe for params in candidates if (recipe := found[_identity(params)])]


def _identity(params: Mapping[str, Any]) -> Hashable:
    """A cheap key, since writing out an estimator for each of many candidates is slow."""
    steps = (params.get(name) for name in (PREPARE, MODEL))
    return (*(step if isinstance(step, str) else id(step) for step in steps), *params)


def _signature(steps: Mapping[str, Any], searched: Iterable[str]) -> Hashable:
    return as_stored(steps.get(PREPARE)), as_stored(steps.get(MODEL)), frozenset(searched)
