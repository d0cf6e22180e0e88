"""``foldwise report``: the report on whatever the store holds so far."""

from collections.abc import Sequence
from pathlib import Path

from foldwise.cli.folder import RunFolder
from foldwise.cli.messages import UserError, explaining
from foldwise.cli.saving import trusted_design
from foldwise.cli.scores import read_scores
from foldwise.cli.summary import Summary
from foldwise.search.loading import load_search


def run(path: Path, trust: Sequence[str]) -> Summary:
    folder = RunFolder(path)
    folder.read_record()  # so that no lock is made in a folder that is not a run's
    with folder.locked():
        record = folder.read_record()
        design = trusted_design(folder, record, trust)
        with explaining("Cannot report on this run"):
            search = load_search(folder.store)
        if "winner" not in record and record.get("previous_search") == folder.latest_search():
            raise UserError(f"The search in {path} has no scores yet. Wait, or run the same `foldwise tune` again.")
        summary = Summary(folder, design, record, read_scores(search, design))
        summary.write()
    return summary
