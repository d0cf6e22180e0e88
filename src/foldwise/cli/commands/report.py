"""``foldwise report``: the report on whatever the store holds so far."""

from collections.abc import Sequence
from pathlib import Path

from foldwise.cli.messages import UserError, explaining
from foldwise.cli.runs.folder import RunFolder
from foldwise.cli.runs.model_file import trusted_spec
from foldwise.cli.runs.summary import RunSummary, read_scores
from foldwise.search.loading import load_search


def run(path: Path, trust: Sequence[str]) -> RunSummary:
    folder = RunFolder(path)
    folder.read_record()  # so that no lock is made in a folder that is not a run's
    with folder.locked():
        record = folder.read_record()
        spec = trusted_spec(folder, record, trust)
        with explaining("Cannot report on this run"):
            search = load_search(folder.store)
        if "winner" not in record and record.get("previous_search") == folder.latest_search():
            raise UserError(f"The search in {path} has no scores yet. Wait, or run the same `foldwise tune` again.")
        summary = RunSummary(folder, spec, record, read_scores(search, spec))
        summary.write()
    return summary
