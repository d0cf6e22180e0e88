"""`exp` and `log` in plain arithmetic, so that loops over them are vectorised.

Their last bits differ from the C library's, so they only give an interval that holds its result. Where both ends
round alike in the caller's next operation, so would that result. Elsewhere the caller has to call the C library.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from foldwise.jit.decorators import step
from foldwise.jit.intrinsics import intrinsic

MAX_RELATIVE_ERROR = 2e-15
"""The relative distance from the C library's results is less, with room to spare for rounding."""
LOG1P_LIMIT = 2.0**-5
_LOWEST_EXPONENT = -120.0

_EXP_TERMS = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_LOG_TERMS = tuple((-1) ** power / (power + 1) for power in range(10, -1, -1))
_LN2_HEAD = 6.93147180369123816490e-01  # so short that its whole multiples are exact
_LN2_TAIL = 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves a number's nearest integer in the low bits


@step
def fast_exp(exponent: float) -> float:
    """Up to an exponent of 120. One under -120 counts as that."""
    exponent = exponent if exponent > _LOWEST_EXPONENT else _LOWEST_EXPONENT
    shifted = _multiply_add(exponent, 1 / math.log(2), _ROUNDER)
    halvings = _ROUNDER - shifted
    remainder = _multiply_add(halvings, _LN2_TAIL, _multiply_add(halvings, _LN2_HEAD, exponent))
    power_of_two = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return _polynomial(_EXP_TERMS, remainder) * power_of_two


@step
def fast_log1p(excess: float) -> float:
    """From zero to `LOG1P_LIMIT`."""
    return excess * _polynomial(_LOG_TERMS, excess)


@step
def _polynomial(terms: tuple[float, ...], x: float) -> float:
    total = terms[0]
    for term in range(1, len(terms)):
        total = _multiply_add(total, x, terms[term])
    return total


@intrinsic
def _multiply_add(_: Any, factor: Any, other_factor: Any, addend: Any) -> tuple[Any, Callable[..., Any]]:
    """In one instruction where the processor has it."""

    def generate(context: Any, builder: Any, signature: Any, numbers: Any) -> Any:
        product = builder.fmul(numbers[0], numbers[1], flags=["contract"])
        return builder.fadd(product, numbers[2], flags=["contract"])

    return types.float64(types.float64, types.float64, types.float64), generate
