"""Sets of small numbers, as the bits of a word."""

from typing import Any

from llvmlite import ir
from numba import types

from foldwise.jit.intrinsics import intrinsic

WIDE_LANES = 32  # the numbers that `lanes_below` compares at once


@intrinsic
def lanes_below(typing_context: Any, lanes: Any, bound: Any) -> Any:
    """A bit for each of the first `WIDE_LANES` items of an int32 array that is less than `bound`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(32), WIDE_LANES)
        address = builder.bitcast(context.make_array(lanes)(context, builder, args[0]).data, vector.as_pointer())
        first = builder.insert_element(vector(None), args[1], ir.IntType(32)(0))
        bounds = builder.shuffle_vector(first, first, vector(None))
        below = builder.icmp_signed("<", builder.load(address, align=4), bounds)
        return builder.zext(builder.bitcast(below, ir.IntType(WIDE_LANES)), ir.IntType(64))

    return types.int64(lanes, types.int32), generate


@intrinsic
def bit_count(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), generate
