"""What is said, and recorded, before the first fit: the task, the data, the folds and the plan."""

import warnings
from collections import Counter
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import cross_val_score

from foldwise.cli import sealing
from foldwise.cli.design import Design
from foldwise.cli.messages import counted, explaining, listed, quoted, show, show_facts, warn
from foldwise.cli.problem import Problem


def brief(problem: Problem, design: Design, search: Any) -> Any:
    """Say what is about to happen, and give the search's plan."""
    rows, target = problem.development, design.target
    classes = f" ({listed(problem.target.labels, 6)})" if target.labels else ""
    kinds = Counter(column.kind for column in design.columns)
    direction = "lower" if design.metric.is_loss else "higher"
    facts = {
        "Task": f"{target.task} of {quoted(target.name)}{classes}",
        "Metric": f"{design.metric.label}; {direction} is better",
        "Columns": ", ".join(f"{kind} x {count}" for kind, count in kinds.most_common()),
        "Rows": _rows(problem),
        "Models": f"{', '.join(recipe.name for recipe in design.recipes)}; by {design.method} search",
    }
    show_facts(facts)
    with explaining("Cannot plan this search"):
        plan = search.plan(rows.X, target.encode(rows.y), **rows.fit_params)
    for line in f"{plan}\n".split("\n"):
        bullet = "  - " if line.startswith("  - ") else ""
        show(line.removeprefix(bullet), "dim", label=bullet)
    for warning in problem.warnings:
        warn(warning)
    return plan


def _rows(problem: Problem) -> str:
    question = problem.question
    how = "stratified" if problem.target.labels else "at random"
    if question.time or question.groups:
        how = f"{'in order of' if question.time else 'grouped by'} {quoted(question.time or question.groups)}"
    return (
        f"{len(problem.rows):,}: {len(problem.sealed):,} sealed and "
        f"{len(problem.development):,} in {counted(question.cv, 'fold')}, {how}"
    )


def describe_problem(problem: Problem, design: Design) -> dict[str, Any]:
    return {
        "rows": len(problem.rows),
        "sealed_rows": len(problem.sealed),
        "columns": {column.name: column.kind for column in design.columns},
        "identifiers": problem.identifiers,
        "target": design.target.name,
        "task": design.target.task,
        "scoring": design.scoring,
        "method": design.method,
        "warnings": problem.warnings,
    }


def dummy(design: Design) -> DummyClassifier | DummyRegressor:
    """A model that ignores the columns."""
    if design.target.labels:
        return DummyClassifier()
    return DummyRegressor(strategy="median" if "absolute" in design.scoring else "mean")


def baseline_scores(rows: sealing.Rows, design: Design) -> list[float]:
    """Score the dummy on the search's folds. It stays out of the search, whose statistics it would distort."""
    X, y = np.zeros((len(rows), 1)), design.target.encode(rows.y)
    with warnings.catch_warnings(action="ignore"), explaining(f"Cannot measure {design.metric.label} here"):
        scores = cross_val_score(
            dummy(design), X, y, groups=rows.groups, scoring=design.scoring, cv=design.splitter, error_score="raise"
        )
    return scores.tolist()
