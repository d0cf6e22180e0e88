"""A vectorised argmax. Among equals the last wins, as in libsvm's choice of a working set."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from foldwise.jit.decorators import step
from foldwise.jit.intrinsics import intrinsic

BLOCK = 32
LOWEST = -1e308


@step
def last_argmax(scores: np.ndarray, length: int) -> int:
    """Of the first `length` scores, or -1 if all are minus infinity."""
    best_block, top = 0, LOWEST
    tail = length - length % BLOCK
    for block in range(0, tail, BLOCK):
        largest = _largest_in_block(scores, block)
        if largest >= top:
            best_block, top = block, largest
    found = -1
    for start, stop in ((best_block, best_block + BLOCK), (tail, length)):
        for index in range(start, stop):
            if scores[index] >= top:
                found, top = index, scores[index]
    return found


@intrinsic
def _largest_in_block(_: Any, scores: Any, start: Any) -> tuple[Any, Callable[..., Any]]:
    """The maximum of `scores[start : start + BLOCK]`. LLVM vectorises one only if told that there is no NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), BLOCK)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        block = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), align=8)
        maximum = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.DoubleType(), [vector]), f"llvm.vector.reduce.fmax.v{BLOCK}f64"
        )
        return builder.call(maximum, [block], fastmath=("nnan", "nsz"))

    return types.float64(scores, start), generate
