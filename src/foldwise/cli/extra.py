"""The `cli` extra, which the commands on tables need and the library does not."""

import json
import os
import sys
from importlib import metadata
from importlib.util import find_spec
from urllib.parse import urlsplit
from urllib.request import url2pathname

from foldwise.cli.messages import UserError

MODULES = ("skrub", "skops", "charset_normalizer", "clevercsv", "pyarrow", "python_calamine")


def require_extra() -> None:
    if not all(map(find_spec, MODULES)):
        raise UserError(f"This command needs foldwise's `cli` extra. Install it with:\n{install_command(_origin())}")


def install_command(origin: str | None) -> str:
    """From where foldwise itself came, by pip's `direct_url.json`. Its name alone could fetch a stranger's package."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    source = json.loads(origin or "{}")
    url = source.get("url", "")
    if vcs := source.get("vcs_info"):
        return f'{python} -m pip install "foldwise[cli] @ {vcs["vcs"]}+{url}@{vcs["commit_id"]}"'
    if url and not url.startswith("file:"):
        return f'{python} -m pip install "foldwise[cli] @ {url}"'
    if os.path.exists(path := url2pathname(urlsplit(url).path)):
        editable = "-e " if source.get("dir_info", {}).get("editable") else ""
        return f'{python} -m pip install {editable}"{path}[cli]"'
    return f'{python} -m pip install ".[cli]"  # in a clone of foldwise'


def _origin() -> str | None:
    return next((found.read_text("direct_url.json") for found in metadata.distributions(name="foldwise")), None)
