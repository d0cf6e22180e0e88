"""Made-up score tables, for testing what is said about them."""

import numpy as np
from sklearn.model_selection import ParameterGrid

from foldwise.reporting import Folds, Metric, ScoreTable

FOLD_EFFECTS = np.array([-0.01, 0.005, 0.0, 0.01, -0.005])


def grid_table(grid, mean_of, noise=0.0, **known):
    """Five folds of accuracy around `mean_of(params)`, for each candidate of the grid."""
    params = list(ParameterGrid(grid))
    return table_of(params, [mean_of(each) for each in params], noise, spaces=grid, **known)


def table_of(params, means, noise=0.0, **known):
    scores = np.array(means, dtype=float)[:, None] + FOLD_EFFECTS
    scores += np.random.default_rng(0).normal(0, noise, scores.shape)
    return ScoreTable(params, scores, **{"metric": Metric("accuracy"), "folds": Folds("kfold"), **known})


def line_table(name, values, means, **known):
    """One parameter's values, with a mean score for each."""
    return table_of([{name: value} for value in values], means, spaces={name: values}, **known)


def numbered(scores, **known):
    """Candidates that have no order, with these fold scores."""
    params = [{"name": f"candidate {number}"} for number in range(len(scores))]
    return ScoreTable(params, scores, **{"folds": Folds("kfold"), **known})
