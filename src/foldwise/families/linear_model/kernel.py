"""Each row's log loss and gradient, as `loss_gradient` in sklearn/_loss/_loss.pyx.tp gives them, releases 1.6 to 1.10.

There, half of the time goes to branches that no processor can predict, some of them inside `exp` and `log1p`.
Here the same functions get the same arguments, but in loops of their own and in an order that is predictable.
"""

import math

import numpy as np

from foldwise.jit.decorators import jit
from foldwise.jit.intrinsics import select, unsigned

_BLOCK = 256
_LOG1P_TURNS_AT = math.sqrt(2) - 1  # where the C library takes another path. Only the speed depends on it


@jit
def binomial(
    raw: np.ndarray, intercept: np.ndarray, y: np.ndarray, weights: np.ndarray, sw_sum: float, losses: np.ndarray
) -> None:
    """`raw` has a row for each candidate, as `losses` has. It is replaced by the gradient over `sw_sum`."""
    exps, logs, order = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK, np.uint64)
    for candidate in range(len(raw)):
        for start in range(0, len(y), _BLOCK):
            rows, shift = slice(start, start + _BLOCK), intercept[candidate]
            scores, y_true, weight, loss_out = raw[candidate, rows], y[rows], weights[rows], losses[candidate, rows]
            n_rows = len(scores)
            for i in range(n_rows):
                scores[i] += shift
                exps[i] = scores[i] if scores[i] <= -2 else -scores[i]
            for i in range(n_rows):
                exps[i] = math.exp(exps[i])
            n_small, last = 0, n_rows - 1
            for i in range(n_rows):
                order[unsigned(n_small)] = order[unsigned(last)] = i
                is_small = exps[i] < _LOG1P_TURNS_AT
                n_small, last = n_small + is_small, last - 1 + is_small
            for i in range(n_rows):
                logs[order[i]] = math.log1p(exps[order[i]])
            for i in range(n_rows):
                score, label, power = scores[i], y_true[i], exps[i]
                log = power if (score <= -37) | (score > 18) else logs[i]
                loss_out[i] = weight[i] * (log - label * score if score <= -2 else log + (1 - label) * score)
                numerator = (1 - label) * power - label if score <= -2 else (1 - label) - label * power
                gradient = power - label if score <= -37 else numerator / (1 + power)
                scores[i] = weight[i] * gradient / sw_sum


@jit
def multinomial(
    raw: np.ndarray, intercepts: np.ndarray, y: np.ndarray, weights: np.ndarray, sw_sum: float, losses: np.ndarray
) -> np.ndarray:
    """As `binomial`, but the axes of `raw` are the rows, the candidates and the classes. Returns its sums over rows."""
    n_candidates, n_classes = intercepts.shape
    exps, sums = np.empty((n_classes, _BLOCK)), np.empty(_BLOCK)
    maxima, winners, of_label = np.empty(_BLOCK), np.empty(_BLOCK, np.uint64), np.empty(_BLOCK)
    totals, last = np.zeros((n_candidates, n_classes)), n_classes - 1
    for start in range(0, len(y), _BLOCK):
        rows = slice(start, start + _BLOCK)
        scores, y_true, weight = raw[rows], y[rows], weights[rows]
        n_rows = len(scores)
        for candidate in range(n_candidates):
            loss_out = losses[candidate, rows]
            for k in range(n_classes):
                shift = intercepts[candidate, k]
                for i in range(n_rows):
                    exps[k, i] = scores[i, candidate, k] + shift
            for i in range(n_rows):
                maxima[i], winners[i], of_label[i], sums[i] = exps[0, i], 0, exps[unsigned(y_true[i]), i], 0.0
            for k in range(1, n_classes):
                for i in range(n_rows):
                    is_larger = maxima[i] < exps[k, i]
                    winners[i] = select(is_larger, unsigned(k), winners[i])
                    maxima[i] = select(is_larger, exps[k, i], maxima[i])
            # The winner's exponential is 1, so the last class borrows its place.
            for i in range(n_rows):
                exps[winners[i], i] = exps[last, i]
            for k in range(last):
                for i in range(n_rows):
                    exps[k, i] = math.exp(exps[k, i] - maxima[i])
            for i in range(n_rows):
                exps[last, i] = exps[winners[i], i]
                exps[winners[i], i] = 1.0 + (maxima[i] - maxima[i])  # NaN for an infinite score
            for k in range(n_classes):
                for i in range(n_rows):
                    sums[i] += exps[k, i]
            for i in range(n_rows):
                loss_out[i] = (math.log(sums[i]) + maxima[i] - of_label[i]) * weight[i]
            for k in range(n_classes):
                for i in range(n_rows):
                    exps[k, i] = (exps[k, i] / sums[i] - (y_true[i] == k)) * weight[i] / sw_sum
                total = totals[candidate, k]
                for i in range(n_rows):
                    scores[i, candidate, k] = exps[k, i]
                    total += exps[k, i]
                totals[candidate, k] = total
    return totals
