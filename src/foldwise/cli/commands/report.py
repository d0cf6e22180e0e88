"""``foldwise report``: what a search has found, on the terminal, as JSON and in its folder. `tune` ends with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from foldwise.analysis.reading import read_search
from foldwise.analysis.remedies import Remedy
from foldwise.cli.messages import UserError, explaining, show, show_facts, show_table
from foldwise.cli.models.model_spec import to_plain
from foldwise.cli.models.search_spec import MODEL, SearchSpec, settings_of
from foldwise.cli.options import SearchMethod
from foldwise.cli.runs.folder import RunFolder, replacing
from foldwise.cli.runs.model_file import trusted_spec
from foldwise.cli.tables.files import to_csv
from foldwise.reporting import Nested, Report, ScoreTable, words
from foldwise.reporting.text import qualified_score
from foldwise.search.loading import load_search

DUMMY = "dummy"
_PYTHON_ONLY = ("estimator", "choice", "refit", "scoring", "error_score", "train_scores")
WORDING = {
    Remedy.NESTED_CV: "Add --nested to measure the optimism.",
    Remedy.SCORE_BY_ERROR: "Use --scoring rmse or mae, or add --nested.",
    Remedy.MORE_FOLDS: "Use --cv 5 or more.",
    Remedy.TEST_ON_LATEST: "Confirm it on the latest rows, with `foldwise assess`.",
    Remedy.LARGER_ROUNDS: "Search again without halving.",
    Remedy.RESUME: "Run the same `foldwise tune` again to resume.",
    Remedy.SEE_FAILURES: "Correct the causes above, and search again to see these.",
    Remedy.SEE_ERROR: "Check that --scoring suits the model and every fold.",
    Remedy.CONVERGE: "Raise max_iter under [fixed] in a --search spec, and search again.",
    Remedy.INSPECT_FOLD: "Look at its rows for a batch that differs from the rest, or outliers.",
    Remedy.FINER_GRID: "Give --search a finer grid around it, to see whether it holds.",
    Remedy.LOG_SCALE: 'Use a log scale, with scale = "log" or distribution = "loguniform" in the spec.',
    Remedy.DROP_PARAMETER: "Leave such parameters out of a --search spec.",
}
_WORDING_IF_NESTED = WORDING | {
    Remedy.NESTED_CV: "Go by the nested score.",
    Remedy.SCORE_BY_ERROR: "Use --scoring rmse or mae, or go by the nested score.",
}


@dataclass(frozen=True)
class RunSummary:
    folder: RunFolder
    spec: SearchSpec
    record: Mapping[str, Any]
    scores: ScoreTable

    @cached_property
    def report(self) -> Report:
        """The library's report, with what only the command line knows, and advice in its terms."""
        saved = self.record.get("nested")
        nested = Nested(saved["mean"], saved["tuning_score"]) if saved else None
        scores = replace(self.scores, baseline=self._baseline, nested=nested, record=self._shown_record())
        return Report(scores, wording=_WORDING_IF_NESTED if nested else WORDING)

    def write(self) -> None:
        with replacing(self.folder.results) as path:
            path.write_bytes(to_csv(self._results()))
        models = self.spec.models
        how = f" with {models[0].name}" if len(models) == 1 else ""
        with replacing(self.folder.report) as path:
            self.report.to_html(path, title=f"Predicting {self.spec.target.name}{how}")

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
        rows.append((DUMMY, self._score(self._baseline), ""))
        show_table(("model", self.spec.metric.label, "best settings"), rows)
        show_facts(self._facts())
        for finding in self.report.findings:
            is_alarm = finding in self.report.alarms
            show(finding, "yellow" if is_alarm else "", label="! " if is_alarm else "- ")
        show("")
        show_facts(self._next_steps())

    def _facts(self) -> dict[str, str]:
        report, metric = self.report, self.spec.metric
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
        elif self.report.edges and self.spec.method is SearchMethod.GRID:
            steps["Widen"] = f"add --widen {self.spec.widen + 2} to search past the edge"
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
            "space": {model.name: str(model) for model in self.spec.models},
            "seed": self.spec.seed,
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
        return self.spec.models[0].name if len(self.spec.models) == 1 else self.scores.params[index][MODEL]

    def _entry(self, index: int) -> dict[str, Any]:
        model, params = self._model_of(index), dict(self.scores.params[index])
        if len(self.spec.models) > 1:
            params = {name.removeprefix(f"{model}__"): value for name, value in params.items() if name != MODEL}
        score, is_complete = float(self.scores.means[index]), index in self.scores.finalists
        return {"model": model, "score": score, "params": to_plain(params), "complete": is_complete}

    def _results(self) -> pd.DataFrame:
        table, metric = self.report.table.copy(), self.spec.metric
        table.insert(1, MODEL, table.pop(MODEL) if MODEL in table else self.spec.models[0].name)
        folds = {f"fold_{fold}": metric.shown(score) for fold, score in enumerate(self.record["baseline"])}
        dummy = {MODEL: DUMMY, metric.name: metric.shown(self._baseline), "status": "baseline", **folds}
        rows = [*(dict(zip(table, row, strict=True)) for row in table.to_numpy(object)), dummy]
        # An empty cell means that the model has no such parameter, so None must be spelt out.
        rows = [{name: "None" if cell is None else cell for name, cell in row.items()} for row in rows]
        return pd.DataFrame(rows, dtype=object)

    def _score(self, score: float) -> str:
        return words.score(score, self.spec.metric)


def _settings(params: Mapping[str, Any]) -> str:
    return words.settings(params) if params else ""


def read_scores(search: BaseEstimator, spec: SearchSpec) -> ScoreTable:
    """Read a fitted or a stored search, without the preprocessing. Among several models, `model__C` is `svm__C`."""
    table = read_search(search)
    steps = [(model.name, spec.pipeline(model, {})[MODEL]) for model in spec.models]

    def rename(name: str, params: Mapping[str, Any], label: object) -> dict[str, Any]:
        own = settings_of(params)
        return own if len(steps) == 1 else {MODEL: label} | {f"{name}__{key}": value for key, value in own.items()}

    names = spec.model_names(table.params)
    return replace(
        table,
        params=[rename(name, params, name) for name, params in zip(names, table.params, strict=True)],
        spaces=[rename(model.name, spec.space(model), [model.name]) for model in spec.models],
        # The report looks up each parameter's valid range by its path, so the models share one root.
        estimator=steps[0][1] if len(steps) == 1 else Pipeline(steps),
        n_features={},
    )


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
