"""What a search found: on the terminal, as JSON, and as the report and table in the run's folder."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from foldwise.analysis.reading import read_search
from foldwise.cli.messages import UserError, show, show_facts, show_table
from foldwise.cli.models.model_spec import ModelSpec, to_plain
from foldwise.cli.models.search_spec import MODEL, PREPARE, SearchSpec
from foldwise.cli.options import SearchMethod
from foldwise.cli.phrases import AFTER_NESTING, PHRASES
from foldwise.cli.runs.folder import RunFolder, replacing
from foldwise.cli.tables.writing import to_csv
from foldwise.reporting import Nested, Report, ScoreTable, words
from foldwise.reporting.text import qualified_score
from foldwise.search.results.record import plain as as_stored

DUMMY = "dummy"
_PYTHON_ONLY = ("estimator", "choice", "refit", "scoring", "train_scores")
_PREFIX = f"{MODEL}__"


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
        return Report(scores, phrases=AFTER_NESTING if nested else PHRASES)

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
        show_table(
            ("model", self.spec.metric.label, "best settings"), [*rows, (DUMMY, self._score(self._baseline), "")]
        )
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
            "space": {model_spec.name: str(model_spec) for model_spec in self.spec.models},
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
        return pd.DataFrame(
            [{name: "None" if cell is None else cell for name, cell in row.items()} for row in rows], dtype=object
        )

    def _score(self, score: float) -> str:
        return words.score(score, self.spec.metric)


def _settings(params: Mapping[str, Any]) -> str:
    return words.settings(params) if params else ""


def read_scores(search: Any, spec: SearchSpec) -> ScoreTable:
    """Read a fitted or a stored search. Among several models, `model__C` becomes `svm__C`."""
    table = read_search(search)
    models = models_of(table.params, spec)
    steps = [(model_spec.name, spec.pipeline(model_spec, {})[MODEL]) for model_spec in spec.models]
    is_alone = len(steps) == 1

    def rename(model_spec: ModelSpec, params: Mapping[str, Any], label: Any) -> dict[str, Any]:
        settings = settings_of(params)
        if is_alone:
            return settings
        return {MODEL: label} | {f"{model_spec.name}__{name}": value for name, value in settings.items()}

    return replace(
        table,
        params=[
            rename(model_spec, params, model_spec.name) for model_spec, params in zip(models, table.params, strict=True)
        ],
        spaces=[rename(model_spec, spec.space(model_spec), [model_spec.name]) for model_spec in spec.models],
        # The report looks up each parameter's valid range by its path, so the models hang from one root.
        estimator=steps[0][1] if is_alone else Pipeline(steps),
        n_features={},
    )


def settings_of(params: Mapping[str, Any]) -> dict[str, Any]:
    """Give a candidate's searched values, by the names that its recipe uses."""
    return {name.removeprefix(_PREFIX): value for name, value in params.items() if name.startswith(_PREFIX)}


def models_of(candidates: Sequence[Mapping[str, Any]], spec: SearchSpec) -> list[ModelSpec]:
    """Give the recipe that each candidate came from."""
    if len(spec.models) == 1:
        return list(spec.models) * len(candidates)
    known = {
        _signature(spec.pipeline(model_spec, {}).named_steps, model_spec.space): model_spec
        for model_spec in spec.models
    }
    found: dict[Hashable, ModelSpec | None] = {}
    for params in candidates:
        if (key := _identity(params)) not in found:
            found[key] = known.get(_signature(params, settings_of(params)))
    if None in found.values():
        raise UserError("The store's latest search is not the one in the record. Run `foldwise tune` again.")
    return [model_spec for params in candidates if (model_spec := found[_identity(params)])]


def _identity(params: Mapping[str, Any]) -> Hashable:
    """A cheap key, since writing out an estimator for each of many candidates is slow."""
    steps = (params.get(name) for name in (PREPARE, MODEL))
    return (*(step if isinstance(step, str) else id(step) for step in steps), *params)


def _signature(steps: Mapping[str, Any], searched: Iterable[str]) -> Hashable:
    return as_stored(steps.get(PREPARE)), as_stored(steps.get(MODEL)), frozenset(searched)
