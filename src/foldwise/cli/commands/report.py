"""``foldwise report``: the report on whatever the store holds so far."""

from collections.abc import Sequence
from pathlib import Path

from foldwise.cli.folder import RunFolder
from foldwise.cli.messages import explaining
from foldwise.cli.saving import trusted_design
from foldwise.cli.scores import read_scores
from foldwise.cli.summary import Summary
from foldwise.searches.stored import load_search


def run(path: Path, trust: Sequence[str]) -> Summary:
    folder = RunFolder(path)
    record = folder.read_record()
    design = trusted_design(folder, record, trust)
    with explaining("Cannot report on this run"):
        search = load_search(folder.store)
    summary = Summary(folder, design, record, read_scores(search, design))
    summary.write()
    return summary
