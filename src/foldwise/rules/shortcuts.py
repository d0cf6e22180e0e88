"""Code that repeats a library's internals is a `Shortcut`, and `gate` alone decides whether it may run."""

import math
import platform
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from foldwise.compat.config import default_settings
from foldwise.compat.releases import SKLEARN_RELEASES, Releases
from foldwise.jit import loading
from foldwise.rules.refusals import Cause, Refusal

Case = tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class Shortcut:
    """Declared once, beside its rule, and listed in that rule's `shortcuts`."""

    name: str
    """For users, such as "the SVM kernel"."""
    self_check: Callable[..., bool] | None
    """Called with a case: whether the shortcut gives the library's result on a tiny table, to the last bit.

    None for one that is compared on the user's data alone, by `Workspace.require_match`.
    """
    cases: tuple[Case, ...] = ((),)
    """The self-check's arguments. A search runs only the cases that it needs, each once in a process."""
    releases: tuple[Releases, ...] = (SKLEARN_RELEASES,)
    """Empty for a shortcut that relies on public behaviour alone."""
    platforms: tuple[str, ...] | None = None
    """Such as "linux x86_64": where it was verified, if its self-check cannot see all, or where it can match at all."""
    kernel: str | None = None
    """The name of its compiled module. Import that only after the gate, and in the self-check."""
    verdicts: dict[Case, Refusal | None] = field(default_factory=dict, init=False, repr=False)
    """Of the self-checks that this process has run."""

    def mismatch(self, where: str) -> Refusal:
        return Refusal(self.name, f"it does not match the installed library {where}", Cause.MISMATCH)

    def known_refusal(self) -> Refusal | None:
        """Why it is off, as far as that is known without running anything."""
        return _why_unavailable(self) or next(filter(None, self.verdicts.values()), None)


def gate(shortcut: Shortcut, case: Case = (), seconds_saved: float = 0.0) -> Refusal | None:
    """Why the shortcut may not be used, or None. `seconds_saved` is weighed against loading its kernel."""
    if (refusal := _why_unavailable(shortcut)) is not None:
        return refusal
    if shortcut.kernel is None:
        return _run_self_check(shortcut, case)
    try:
        with loading.kernel_loaded(shortcut.kernel, shortcut.name, seconds_saved):
            return _run_self_check(shortcut, case)
    except loading.KernelNotLoaded as reason:
        return Refusal(shortcut.name, str(reason))
    except Exception as error:
        return Refusal.of(shortcut.name, error, "loading it")


def check_all_cases(shortcut: Shortcut) -> Refusal | None:
    """The gate's verdict for a search that would gain enough. This compiles all that a kernel needs."""
    return next(filter(None, [gate(shortcut, case, math.inf) for case in shortcut.cases]), None)


def _why_unavailable(shortcut: Shortcut) -> Refusal | None:
    for releases in shortcut.releases:
        if reason := releases.why_unverified():
            return Refusal(shortcut.name, reason, Cause.UNAVAILABLE, unverified=releases.installed)
    if shortcut.platforms is not None and (here := f"{sys.platform} {platform.machine()}") not in shortcut.platforms:
        reason = f"it is limited to {', '.join(shortcut.platforms)}, and this is {here}"
        return Refusal(shortcut.name, reason, Cause.UNAVAILABLE)
    if shortcut.kernel is not None and loading.policy() == "never":
        return Refusal(shortcut.name, "FOLDWISE_KERNELS is 'never'")
    return None


def _run_self_check(shortcut: Shortcut, case: Case) -> Refusal | None:
    """The verdict outlives the search that asks first, so none of that search's settings apply."""
    if shortcut.self_check is None:
        return None
    if case not in shortcut.verdicts:
        with default_settings():
            try:
                verdict = None if shortcut.self_check(*case) else shortcut.mismatch("in its self-check")
            except Exception as error:
                verdict = replace(Refusal.of(shortcut.name, error, "its self-check"), cause=Cause.CRASH)
        shortcut.verdicts[case] = verdict
    return shortcut.verdicts[case]
