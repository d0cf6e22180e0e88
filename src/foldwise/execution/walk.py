"""Fit a tree of steps on one fold, depth first, so that one path's intermediates are alive at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

from sklearn.utils.validation import check_is_fitted

from foldwise.execution.fit_results import FitWarning
from foldwise.planning import Group, Node, Role, Step, grow_tree
from foldwise.planning.routes import Router
from foldwise.planning.steps import Slot, fit_params_of
from foldwise.rules import Blueprint, Decline, Fit, Fold
from foldwise.rules.refusals import Refusal
from foldwise.utils.containers import is_container

_ORDINARY_FITS = {
    Role.PREDICT: Fold.fit,
    Role.TRANSFORM: Fold.fit_transform,
    Role.RESAMPLE: Fold.fit_resample,
}


@dataclass(frozen=True)
class PathCost:
    """What the steps above a node have cost, and what they warned of."""

    fit_seconds: float = 0.0
    query_seconds: float = 0.0
    warnings: tuple[FitWarning, ...] = ()


@dataclass(frozen=True)
class RouteFitted:
    """A route has been fitted to its end."""

    node: Node
    fit: Fit
    fold: Fold
    cost: PathCost


@dataclass(frozen=True)
class StepFailed:
    """A step raised, or cannot be shared, so no route through it goes on."""

    node: Node
    error: Exception
    while_fitting: bool
    cost: PathCost


@dataclass
class Walk:
    fit_params: Mapping[str, Any]
    seed_for: Callable[[str], int | None]
    take_warnings: Callable[[], tuple[FitWarning, ...]]
    on_start: Callable[[Group], None]

    def __call__(self, groups: Sequence[Group], fold: Fold, cost: PathCost) -> Iterator[RouteFitted | StepFailed]:
        for group in groups:
            self.on_start(group)
            slot = group[0].step.slot
            own_fold = replace(fold, fit_params=fit_params_of(slot, self.fit_params), in_pipeline=bool(slot.path))
            for node, fit in self._fit_group(group, own_fold):
                warnings = cost.warnings + self.take_warnings()
                if isinstance(fit, Exception):
                    yield StepFailed(node, fit, True, replace(cost, warnings=warnings))
                    continue
                onward = PathCost(cost.fit_seconds + fit.seconds, cost.query_seconds, warnings)
                if slot.ends_pipeline and node.step.rule is None and (error := _why_not_fitted(fit.estimator)):
                    yield StepFailed(node, error, False, onward)
                elif slot.role is Role.PREDICT:
                    yield RouteFitted(node, fit, own_fold, onward)
                else:
                    yield from self._descend(node, fit, own_fold, onward)

    def _descend(self, node: Node, fit: Fit, fold: Fold, cost: PathCost) -> Iterator[RouteFitted | StepFailed]:
        start = perf_counter()
        try:
            queries = tuple(fit.respond("transform", query) for query in range(len(fold.queries)))
            if not all(is_container(type(output)) for output in (fit.transformed, *queries)):
                raise Decline("a step's output, such as a generator, cannot be copied")
        except Exception as error:
            yield StepFailed(node, error, False, cost)
            return
        seconds = cost.query_seconds + perf_counter() - start
        cost = PathCost(cost.fit_seconds, seconds, cost.warnings + self.take_warnings())
        y = fold.y if fit.targets is None else fit.targets
        output = replace(fold, X=fit.transformed, y=y, queries=queries, origin=None)
        if node.ends:
            yield RouteFitted(node, fit, output, cost)
        yield from self(node.groups, output, cost)

    def _fit_group(self, group: Group, fold: Fold) -> Iterator[tuple[Node, Fit | Exception]]:
        step = group[0].step
        blueprints = [self._seeded(node.step) for node in group]
        waiting = dict.fromkeys(range(len(group)), step.declined)
        if step.rule is not None:
            refusal = Refusal(step.name, "its rule does not cover some of the candidates")
            try:
                step.rule.check_data(fold.X, fold.y, fold.fit_params)
                for member, fit in step.rule.fit(blueprints, fold):
                    if isinstance(fit, Exception):
                        waiting[member] = Refusal.of(step.name, fit)
                        self.take_warnings()
                        continue
                    del waiting[member]
                    fold.workspace.counts.shared[step.name] += 1
                    yield group[member], fit
            except Exception as error:
                refusal = Refusal.of(step.name, error)
            waiting = {member: own or refusal for member, own in waiting.items()}
            self.take_warnings()  # the ordinary fits raise their own
        for member, reason in waiting.items():
            yield group[member], self._fit_ordinarily(step, blueprints[member], fold, reason)

    def _fit_ordinarily(self, step: Step, blueprint: Blueprint, fold: Fold, reason: Refusal | None) -> Fit | Exception:
        """The reason counts only if this fit works. Otherwise the rule has met the estimator's own error."""
        fold.workspace.counts.ordinary[step.name] += 1
        try:
            fit = _ORDINARY_FITS[step.role](fold, blueprint)
        except Exception as error:
            return error
        if reason is not None:
            fold.workspace.counts.count_declined(reason)
        return fit

    def _seeded(self, step: Step) -> Blueprint:
        return step.blueprint.replace(random_state=self.seed_for(step.path)) if step.seeded else step.blueprint


def _why_not_fitted(estimator: Any) -> Decline | None:
    """Unless its last step looks fitted, a pipeline warns or refuses to predict, depending on the release."""
    try:
        check_is_fitted(estimator)
    except Exception as error:
        return Decline(f"it does not look fitted to its pipeline ({type(error).__name__})")
    return None


def transform_each(transformers: Sequence[Any], fold: Fold) -> Iterator[tuple[int, Fit]]:
    """Fit the branches of a composite transformer with all the sharing that a pipeline's steps get."""
    router = Router(lambda _: fold.workspace.needs)
    slot = Slot("", Role.TRANSFORM, tuple((name, name) for name in fold.fit_params))
    tree = grow_tree(enumerate(router.routes_of(transformer, slot)({}) for transformer in transformers))
    # No seeds: `share=False` fits the composite whole, and so could not repeat them.
    walk = Walk(fold.fit_params, lambda _: None, tuple, lambda _: None)
    for event in walk(tree, fold, PathCost()):
        if isinstance(event, StepFailed):
            raise event.error
        for position in event.node.ends:
            yield position, _as_one_fit(event)


def _as_one_fit(end: RouteFitted) -> Fit:
    estimator, fold = None if end.node.step.path else end.fit.estimator, end.fold
    return Fit(
        lambda _, i: fold.queries[i], end.cost.fit_seconds, transformed=fold.X, estimator=estimator, targets=fold.y
    )
