"""``foldwise assess``: open the sealed rows, and count the look."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline

from foldwise import GridSearchCV
from foldwise.assessment.assessment import Assessment
from foldwise.cli.briefing import dummy
from foldwise.cli.design import Design
from foldwise.cli.folder import RunFolder, read_rows
from foldwise.cli.messages import UserError, explaining, show, warn
from foldwise.cli.saving import load_model
from foldwise.cli.sealing import Folding, Rows
from foldwise.reporting import words
from foldwise.store import Store, fingerprint

_BLOCKS_OF_TIME = 20


@dataclass(frozen=True)
class Verdict:
    final: Assessment
    scoring: str
    dummy_score: float

    def to_json(self) -> dict[str, Any]:
        facts = {name: getattr(self.final, name) for name in ("score", "interval", "looks", "is_development_data")}
        return {"rows": self.final.n_rows, "scoring": self.scoring, **facts, "baseline_score": self.dummy_score}

    def show(self) -> None:
        result, *remarks = repr(self.final).splitlines()
        show(result, "bold")
        show(f"A dummy that ignores the columns has {words.score(self.dummy_score, self.final.metric)}.")
        show("\n".join(remarks), "yellow" if self.final.is_development_data else "")


def run(path: Path, trust: Sequence[str]) -> Verdict:
    folder = RunFolder(path)
    record = folder.read_record()
    if not record["problem"]["sealed_rows"]:
        raise UserError("This run sealed no rows. Tune into another folder with a --test-size above 0.")
    with folder.locked():
        design, model = Design.from_json(record["design"]), load_model(folder, record, trust)
        development, sealed = read_rows(folder.development), read_rows(folder.sealed)
    with explaining("Cannot score the sealed rows"):
        final = _assess(model, design, development, sealed)
        # The library knows a test set by its cells, which --drop changes. A folder's sealed rows never change.
        with Store(folder.store) as store:
            looks = store.add_look("the sealed rows", fingerprint(record["design"], record["winner"]))
        dummy_score = _dummy_score(design, development, sealed)
    for warning in record["problem"]["warnings"]:
        warn(warning)
    return Verdict(
        replace(final, looks=len(looks), is_development_data=len(set(looks)) > 1), design.scoring, dummy_score
    )


def _assess(model: Pipeline, design: Design, development: Rows, sealed: Rows) -> Assessment:
    """Wrap the saved model in a search that cannot change it, and let the library assess that."""
    search = GridSearchCV(FrozenEstimator(model), {}, scoring=design.scoring, cv=design.splitter, progress=False)
    search.fit(development.X, design.target.encode(development.y), **development.fit_params)
    final = search.assess(
        sealed.X, design.target.encode(sealed.y), groups=_resampling_units(design, sealed), random_state=design.seed
    )
    if np.isnan(final.score):
        raise UserError(f"The sealed rows have no {design.metric.label}: a class is absent from them. Seal more rows.")
    return final


def _resampling_units(design: Design, sealed: Rows) -> np.ndarray | None:
    if design.folding is Folding.TIME:
        # Neighbours in time are alike, so the bootstrap draws whole stretches.
        return np.arange(len(sealed)) * _BLOCKS_OF_TIME // len(sealed)
    return sealed.groups


def _dummy_score(design: Design, development: Rows, sealed: Rows) -> float:
    model = dummy(design).fit(development.X, design.target.encode(development.y))
    return float(get_scorer(design.scoring)(model, sealed.X, design.target.encode(sealed.y)))
