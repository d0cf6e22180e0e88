"""What a search found: on the terminal, as JSON, and as the report and table in the run's folder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from foldwise.cli.design import MODEL, Design
from foldwise.cli.folder import RunFolder, replacing
from foldwise.cli.messages import show, show_facts, show_table
from foldwise.cli.options import Method
from foldwise.cli.phrases import AFTER_NESTING, PHRASES
from foldwise.cli.recipes import plain
from foldwise.cli.tables.writing import to_csv
from foldwise.reporting import Nested, Report, ScoreTable, words
from foldwise.reporting.verdict import qualified_score

DUMMY = "dummy"
_PYTHON_ONLY = ("estimator", "choice", "refit", "scoring", "train_scores")


@dataclass(frozen=True)
class Summary:
    folder: RunFolder
    design: Design
    record: Mapping[str, Any]
    scores: ScoreTable

    @cached_property
    def report(self) -> Report:
        """The library's report, with what only the command line knows, and advice in its terms."""
        saved = self.record.get("nested")
        nested = Nested(saved["mean"], saved["tuning_score"]) if saved else None
        scores = replace(self.scores, baseline=self._baseline, nested=nested, record=self._shown_record())
        return Report(scores, phrases=AFTER_NESTING if nested else PHRASES)

    def write(self) -> None:
        with replacing(self.folder.results) as path:
            path.write_bytes(to_csv(self._results()))
        recipes = self.design.recipes
        how = f" with {recipes[0].name}" if len(recipes) == 1 else ""
        with replacing(self.folder.report) as path:
            self.report.to_html(path, title=f"Predicting {self.design.target.name}{how}")

    def to_json(self) -> dict[str, Any]:
        report = self.report
        best = {} if report.best_index is None else self._entry(report.best_index)
        dummy = {"model": DUMMY, "score": self._baseline, "params": {}, "complete": True}
        return {
            **self.record["problem"],
            "n_candidates": len(self.scores),
            "n_unfinished": len(self.scores.unfinished),
            "best_model": best.get("model"),
            "best_params": best.get("params"),
            "best_score": report.best_score,
            "corrected_score": report.corrected_score,
            "interval": report.interval,
            "baseline_score": self._baseline,
            "nested": self.record.get("nested"),
            "models": [*map(self._entry, self._leaders), dummy],
            "findings": report.findings,
        }

    def show(self) -> None:
        rows = [
            (self._model_of(index), qualified_score(self.scores, index), _settings(self._entry(index)["params"]))
            for index in self._leaders
        ]
        show_table(
            ("model", self.design.metric.label, "best settings"), [*rows, (DUMMY, self._score(self._baseline), "")]
        )
        show_facts(self._facts())
        for finding in self.report.findings:
            is_alarm = finding in self.report.alarms
            show(finding, "yellow" if is_alarm else "", label="! " if is_alarm else "- ")
        show("")
        show_facts(self._next_steps())

    def _facts(self) -> dict[str, str]:
        report, metric = self.report, self.design.metric
        if report.best_index is None:
            return {}
        best = self._entry(report.best_index)
        facts = {
            "Winner": f"{best['model']} with {_settings(best['params']) or 'its fixed settings'}",
            "Score": f"{self._score(best['score'])} {metric.label}, by cross-validation",
        }
        if report.corrected_score is not None:
            interval = f", 95% interval {words.interval(report.interval, metric)}" if report.interval else ""
            facts["Corrected"] = self._score(report.corrected_score) + interval
        if nested := self.record.get("nested"):
            facts["Nested"] = self._score(nested["mean"])
        return facts

    def _next_steps(self) -> dict[str, str]:
        steps = {"Report": str(self.folder.report)}
        if self.scores.unfinished:
            steps["Resume"] = "run the same `foldwise tune` again, unless it is still running"
        elif self.report.edges and self.design.method is Method.GRID:
            steps["Widen"] = f"add --widen {self.design.widen + 2} to search past the edge"
        if "winner" in self.record:
            # A look at the sealed rows is wasted on a winner that may yet change.
            if self.record["problem"]["sealed_rows"] and not self.scores.unfinished:
                steps["Assess"] = f"foldwise assess {self.folder.argument}"
            steps["Predict"] = f"foldwise predict {self.folder.argument} FILE"
        return steps

    def _shown_record(self) -> dict[str, Any]:
        searched = {name: item for name, item in self.scores.record.items() if name not in _PYTHON_ONLY}
        warnings = self.record["problem"]["warnings"]
        cautions = [{"kind": f"data_{number}", "message": message} for number, message in enumerate(warnings)]
        return searched | {
            "space": {recipe.name: str(recipe) for recipe in self.design.recipes},
            "seed": self.design.seed,
            "cautions": [*cautions, *searched.get("cautions", ())],
            **{name: self.record["problem"][name] for name in ("columns", "identifiers", "sealed_rows")},
        }

    @property
    def _baseline(self) -> float:
        return float(np.mean(self.record["baseline"]))

    @cached_property
    def _leaders(self) -> np.ndarray:
        """Each model's best candidate so far, best first."""
        return self.scores.best_of_each(np.array([self._model_of(index) for index in range(len(self.scores))]))

    def _model_of(self, index: int) -> str:
        return self.design.recipes[0].name if len(self.design.recipes) == 1 else self.scores.params[index][MODEL]

    def _entry(self, index: int) -> dict[str, Any]:
        model, params = self._model_of(index), dict(self.scores.params[index])
        if len(self.design.recipes) > 1:
            params = {name.removeprefix(f"{model}__"): value for name, value in params.items() if name != MODEL}
        score, is_complete = float(self.scores.means[index]), index in self.scores.finalists
        return {"model": model, "score": score, "params": plain(params), "complete": is_complete}

    def _results(self) -> pd.DataFrame:
        table, metric = self.report.table.copy(), self.design.metric
        table.insert(1, MODEL, table.pop(MODEL) if MODEL in table else self.design.recipes[0].name)
        folds = {f"fold_{fold}": metric.shown(score) for fold, score in enumerate(self.record["baseline"])}
        dummy = {MODEL: DUMMY, metric.name: metric.shown(self._baseline), "status": "baseline", **folds}
        rows = [*(dict(zip(table, row, strict=True)) for row in table.to_numpy(object)), dummy]
        # An empty cell means that the model has no such parameter, so None must be spelt out.
        return pd.DataFrame(
            [{name: "None" if cell is None else cell for name, cell in row.items()} for row in rows], dtype=object
        )

    def _score(self, score: float) -> str:
        return words.score(score, self.design.metric)


def _settings(params: Mapping[str, Any]) -> str:
    return words.settings(params) if params else ""
