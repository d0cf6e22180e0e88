"""Fill the kernel cache: all of it for `foldwise compile`, or one kernel as a search's background process."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

import psutil

from foldwise.jit.cache import CompilingElsewhere, cache_folder, compiling

if TYPE_CHECKING:
    from foldwise.rules.shortcuts import Shortcut


def compile_kernels() -> bool:
    """Compile and check each kernel of the installed libraries, and print its state. False if none can be cached."""
    from foldwise.jit.loading import why_no_numba
    from foldwise.rules.shortcuts import check_all_cases

    if reason := why_no_numba():
        print(f"No kernel can be compiled: {reason}.", file=sys.stderr)
        return False
    for shortcut in _kernel_shortcuts():
        if (folder := cache_folder(str(shortcut.kernel))) is None:
            print("No cache folder is writable. Set NUMBA_CACHE_DIR to one that is.", file=sys.stderr)
            return False
        refusal = check_all_cases(shortcut)
        print(f"{shortcut.name}: " + (f"off, {refusal.reason}" if refusal else f"compiled in {folder.parent}"))
    return True


def _compile_at_low_priority(module: str) -> None:
    psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS if sys.platform == "win32" else 10)
    os.environ["FOLDWISE_KERNELS"] = "always"
    # The lock comes before the slow imports, so that a second process for the same kernel ends at once.
    with suppress(CompilingElsewhere), compiling(module, seconds_to_wait=0):
        from foldwise.rules.shortcuts import check_all_cases

        for shortcut in _kernel_shortcuts(module):
            check_all_cases(shortcut)


def _kernel_shortcuts(module: str | None = None) -> Iterator["Shortcut"]:
    """Those of one kernel, or of all."""
    from foldwise.rules.registry import FAMILIES, family_rules

    installed = [family for package, family in FAMILIES if find_spec(package.partition(".")[0])]
    families = [family for family in installed if module is None or module.startswith(f"foldwise.families.{family}.")]
    shortcuts = (shortcut for family in families for rule in family_rules(family)[0] for shortcut in rule.shortcuts)
    return (each for each in dict.fromkeys(shortcuts) if each.kernel is not None and module in (None, each.kernel))


if __name__ == "__main__":
    _compile_at_low_priority(sys.argv[1])
