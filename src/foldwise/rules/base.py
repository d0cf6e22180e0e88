"""What a rule is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from foldwise.rules.shortcuts import Shortcut
from foldwise.utils.blueprint import Blueprint

if TYPE_CHECKING:
    from foldwise.rules.fold import Fold
    from foldwise.rules.workspace import Workspace


@dataclass(frozen=True)
class Needs:
    """What the scorers will ask of a model.

    Each item of `preferences` lists the methods that one scorer tries, in order. None stands for a
    scorer that may call anything.
    """

    preferences: tuple[tuple[str, ...], ...] | None

    def methods(self, available: Collection[str]) -> frozenset[str]:
        """Which methods may be called on a model that has the `available` ones."""
        if self.preferences is None:
            return frozenset(available)
        usable = ([method for method in wanted if method in available] for wanted in self.preferences)
        return frozenset(methods[0] for methods in usable if methods)


@dataclass(frozen=True)
class Fit:
    """One candidate's fit on one fold, as far as scorers and later steps can tell.

    It is used up before the rule is asked for the next, so a rule may then change what it refers to.
    """

    respond: Callable[[str, int], Any]
    """`respond(method, i)` is what the fitted estimator's `method(fold.queries[i])` returns."""
    seconds: float
    """What the candidate would cost alone: all of the shared work that it needs, a prefix pro rata."""
    classes: Any = None
    """A classifier's `classes_`."""
    transformed: Any = None
    """What a transformer's `fit_transform` returns."""
    estimator: Any = None
    """The fitted estimator, where there is one."""
    targets: Any = None
    """The `y` of the later steps, where this step may have changed it."""
    rows: Callable[[int], Any] | None = None
    """`rows(i)` is `fold.queries[i]` as `estimator` should get it: a copy, if it may write to it."""


class Rule:
    """Shares work between the candidates of some estimator classes, with the ordinary fits' results.

    A rule only sees blueprints whose parameters each meet the class's declared constraints, and whose
    numbers are Python's or NumPy's float64, int64 or int32. A combination that the estimator rejects is the
    rule's to notice.
    """

    estimators: tuple[type, ...] = ()
    """The exact classes served. Subclasses never match."""
    shares: str = ""
    """What is shared, as a phrase for the plan."""
    free: tuple[str, ...] = ()
    """Parameters whose further values cost next to nothing once one is fitted."""
    fit_params: tuple[str, ...] = ("sample_weight",)
    """The arguments of `fit` that the rule handles. With any other, it is not asked."""
    transforms: bool = False
    """Whether it serves a pipeline's leading steps, not the last."""
    thread_safe: bool = False
    """Whether its fits mostly release the GIL, and give the same results beside each other."""
    shortcuts: tuple[Shortcut, ...] = ()
    """Those that `fit` may ask for, so that the plan and `show_versions` can say which are off."""

    def needs_seed(self, blueprint: Blueprint) -> bool:
        """Whether `random_state=None` must become a seed, common to the step's candidates, to share."""
        return False

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        """Parameter changes that leave the scores as they are. Candidates that become equal merge."""
        return {}

    def group(self, blueprint: Blueprint) -> Hashable:
        """A key that is equal for the canonical blueprints that `fit` takes together, or `Decline`."""
        return blueprint.key_without(*self.free)

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        """Raise `Decline` for data that `fit` cannot serve. The plan calls it too, so keep it quick."""

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        """Yield `(position in group, fit)` in any order. The group may be any subset of a planned one.

        A member that is not yielded gets an ordinary fit, also when this raises. So leave invalid
        candidates and invalid data to the estimator's own errors. To give up on one member alone, yield
        the `Decline` or the error in place of its fit. An error that the ordinary fit does not repeat is
        recorded as a crash.
        """
        return iter(())

    def refitting(self, estimator: Any, workspace: Workspace, n_threads: int) -> AbstractContextManager[None]:
        """A context in which the unfitted winner's own `fit` is quicker, or `Decline`.

        Afterwards the estimator must be what an ordinary fit makes, with nothing of the rule left on it.
        `n_threads` is how many the search had.
        """
        return nullcontext()
