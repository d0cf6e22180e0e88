"""``foldwise assess``: score the model on the sealed rows, and count the look."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline

from foldwise.assessment.assessment import Assessment, Winner, assess
from foldwise.assessment.dependence import RowStructure
from foldwise.assessment.refit_metric import RefitMetric
from foldwise.assessment.row_hashes import RowHashes
from foldwise.cli.data.splits import Folding, LabelledRows
from foldwise.cli.messages import UserError, explaining, show, warn
from foldwise.cli.models.search_spec import SearchSpec
from foldwise.cli.runs.folder import RunFolder, read_rows
from foldwise.cli.runs.model_file import load_model
from foldwise.reporting import words
from foldwise.scoring import SINGLE
from foldwise.store import Store, fingerprint


@dataclass(frozen=True)
class AssessResult:
    final: Assessment
    scoring: str
    dummy_score: float

    def to_json(self) -> dict[str, Any]:
        facts = {name: getattr(self.final, name) for name in ("score", "interval", "looks", "is_development_data")}
        return {"rows": self.final.n_rows, "scoring": self.scoring, **facts, "baseline_score": self.dummy_score}

    def show(self) -> None:
        show(self.final.result, "bold")
        show(f"A dummy that ignores the columns has {words.score(self.dummy_score, self.final.metric)}.")
        show("\n".join(self.final.remarks), "yellow" if self.final.is_development_data else "")


def run(path: Path, trust: Sequence[str]) -> AssessResult:
    folder = RunFolder(path)
    record = folder.read_record()
    if not record["problem"]["sealed_rows"]:
        raise UserError("This run sealed no rows. Tune into another folder with a --test-size above 0.")
    with folder.locked():
        spec, model = SearchSpec.from_json(record["design"]), load_model(folder, record, trust)
        development, sealed = read_rows(folder.development), read_rows(folder.sealed)
    with explaining("Cannot score the sealed rows"):
        final = _assess(model, spec, development, sealed)
        # The library knows a test set by its cells, which --drop changes. A folder's sealed rows never change.
        with Store(folder.store) as store:
            looks = store.add_look("the sealed rows", fingerprint(record["design"], record["winner"]))
        dummy = spec.dummy.fit(development.X, spec.target.encode(development.y))
        dummy_score = float(get_scorer(spec.scoring)(dummy, sealed.X, spec.target.encode(sealed.y)))
    for warning in record["problem"]["warnings"]:
        warn(warning)
    folder.warn_of_a_better_model()
    final = replace(final, looks=len(looks), is_development_data=len(set(looks)) > 1)
    return AssessResult(final, spec.scoring, dummy_score)


def _assess(model: Pipeline, spec: SearchSpec, development: LabelledRows, sealed: LabelledRows) -> Assessment:
    metric = RefitMetric(SINGLE, get_scorer(spec.scoring), spec.scoring)
    # Neighbours are alike, so the bootstrap draws whole stretches of them.
    is_ordered = spec.folding in (Folding.TIME, Folding.STRETCHES)
    training_rows = RowHashes.of(development.X, spec.target.encode(development.y))
    winner = Winner(model, metric, training_rows, dependence=RowStructure(is_in_time_order=is_ordered))
    groups = None if is_ordered else sealed.groups
    final = assess(winner, sealed.X, spec.target.encode(sealed.y), groups=groups, seed=spec.seed)
    if np.isnan(final.score):
        raise UserError(f"The sealed rows have no {spec.metric.label}: a class is absent from them. Seal more rows.")
    return final
