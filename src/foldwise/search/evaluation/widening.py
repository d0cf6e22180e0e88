"""Extend a grid past a winner on its edge."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sklearn.model_selection import ParameterGrid

from foldwise.analysis.axes import last_part, unboxed
from foldwise.analysis.edges import Edge, find_edges
from foldwise.analysis.folds import Folds
from foldwise.analysis.reading import feature_counts, main_metric
from foldwise.analysis.table import ScoreTable
from foldwise.assessment.plain_fits import fit_on_rows
from foldwise.search.config import MAX_CANDIDATES
from foldwise.search.evaluation.evaluation import Evaluation
from foldwise.utils.identity import value_key

_LIMITED_BY_FEATURES = ("max_features", "k", "n_features_to_select", "n_components")

Params = Mapping[str, Any]


class Grid:
    """One grid of a union."""

    def __init__(self, values: Mapping[str, Sequence[Any]]) -> None:
        self.values = values
        self._keys = {name: {value_key(unboxed(value)) for value in listed} for name, listed in values.items()}

    def __len__(self) -> int:
        return len(ParameterGrid(self.values))

    def __contains__(self, params: Params) -> bool:
        keys = self._keys
        return params.keys() == keys.keys() and all(value_key(unboxed(params[name])) in keys[name] for name in keys)


class Widening:
    """Rounds of new candidates for an evaluation that has been through its grid."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self._results = evaluation, evaluation.results
        self._grids = [Grid(values) for values in evaluation.config.spaces]
        self._added: list[dict[str, list[Any]]] = []

    def run(self, most_rounds: int) -> None:
        self._evaluation.notes |= {"widened": 0, "widened_values": self._added}
        while len(self._added) < most_rounds and not self._evaluation.evaluator.out_of_time:
            table = self._read_scores()
            if table.winner is None or not (edges := self._edges(table, table.params[table.winner])):
                return
            if not (candidates := self._extend(table.params[table.winner], edges)):
                return
            self._added.append({edge.parameter: edge.suggestion for edge in edges})
            self._evaluation.notes["widened"] = len(self._added)
            self._evaluate(candidates)

    def _read_scores(self) -> ScoreTable:
        config, results = self._evaluation.config, self._results
        return ScoreTable(
            params=results.params,
            scores=results.scores(main_metric(config.refit, results.metrics)),
            folds=Folds.from_splits(self._evaluation.splits),
            estimator=config.job.estimator,
            spaces=config.spaces,
            dropped=sorted(results.dropped),
        )

    def _edges(self, table: ScoreTable, winner: Params) -> list[Edge]:
        edges = find_edges(table)
        names = [e.parameter for e in edges if e.side == "high" and last_part(e.parameter) in _LIMITED_BY_FEATURES]
        return find_edges(replace(table, n_features=self._count_features(winner, names))) if names else edges

    def _count_features(self, winner: Params, names: Sequence[str]) -> dict[str, int]:
        """How many features these parameters' steps see. Inside a pipeline only a fit can tell."""
        job, train = self._evaluation.config.job, self._evaluation.splits[0].train
        if not any("__" in name for name in names) and len(getattr(job.X, "shape", ())) == 2:
            return {"": job.X.shape[1]}
        with warnings.catch_warnings(action="ignore"):  # the search has raised them
            return feature_counts(fit_on_rows(job, winner, train), names)

    def _extend(self, winner: Params, edges: Sequence[Edge]) -> list[Params]:
        """Widen the winner's grid, and return the candidates that no grid had."""
        position, grid = next((position, grid) for position, grid in enumerate(self._grids) if winner in grid)
        wider = Grid({**grid.values, **{e.parameter: [*grid.values[e.parameter], *e.suggestion] for e in edges}})
        n_candidates = len(self._results) + len(wider) - len(grid)
        if n_candidates > MAX_CANDIDATES:
            warnings.warn(
                f"Widening stopped: the next round would make {n_candidates:,} candidates, and the limit is "
                f"{MAX_CANDIDATES:,}. Search again with a smaller grid around the winner.",
                stacklevel=2,
            )
            return []
        new = [params for params in ParameterGrid(wider.values) if not any(params in old for old in self._grids)]
        self._grids[position] = wider
        return new

    def _evaluate(self, candidates: Sequence[Params]) -> None:
        """Values of our own choosing may all fail, and the user's search still stands."""
        try:
            self._evaluation(candidates)
        except ValueError:
            failures = self._results.failures(range(len(self._results) - len(candidates), len(self._results)))
            if len({failure.candidate for failure in failures}) < len(candidates):
                raise
            warnings.warn(f"Widening tried {self._added[-1]}, and all failed: {failures[0].message}", stacklevel=2)
