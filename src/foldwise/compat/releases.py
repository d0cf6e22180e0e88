"""Which releases of other libraries are installed, and which of them foldwise has been compared with."""

import re
from functools import cache
from importlib import import_module
from typing import NamedTuple


def installed_release(module: str) -> tuple[int, ...]:
    """The major and minor number. A patch release is taken to compute as its minor release does."""
    return _parse(import_module(module).__version__)


@cache
def _parse(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


class Releases(NamedTuple):
    """The releases of one library whose source a shortcut was read against, and whose results it matched."""

    module: str
    versions: tuple[str, ...]

    @property
    def installed(self) -> str:
        return f"{self.module} {import_module(self.module).__version__}"

    def why_unverified(self) -> str | None:
        if installed_release(self.module) in map(_parse, self.versions):
            return None
        installed = import_module(self.module).__version__
        return f"it was verified on {self.module} {', '.join(self.versions)}, and {installed} is installed"


SKLEARN_RELEASES = Releases("sklearn", ("1.6", "1.7", "1.8", "1.9", "1.10"))

SINCE_1_7 = installed_release("sklearn") >= (1, 7)
SINCE_1_8 = installed_release("sklearn") >= (1, 8)
SINCE_1_9 = installed_release("sklearn") >= (1, 9)
SINCE_1_10 = installed_release("sklearn") >= (1, 10)
