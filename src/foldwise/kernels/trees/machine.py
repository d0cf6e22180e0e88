"""Instructions that numba has no words for, in portable LLVM.

Growing a tree is mostly comparisons that no processor can predict. These do them without branching.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

BLOCK = 64  # the marks that `take_marks` reads at once
LANES = 16  # the numbers that `count_below` compares at once

# An index of this type is spared numba's check for counting from the end.
unsigned = np.uint64
# Callers do not pass the typing context, so the signatures below are not theirs.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic


@intrinsic
def select(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false`, which the compiler may not turn back into a branch."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    common = typing_context.unify_types(if_true, if_false)
    return common(types.boolean, common, common), generate


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.int64), generate


@intrinsic
def take_marks(typing_context: Any, marks: Any, block: Any) -> Any:
    """Clear one block of a uint8 array, and return a word with a bit for each byte that was set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), BLOCK)
        data = context.make_array(marks)(context, builder, args[0]).data
        address = builder.gep(data, [builder.mul(args[1], args[1].type(BLOCK))])
        address = builder.bitcast(address, vector.as_pointer())
        are_set = builder.icmp_unsigned("!=", builder.load(address, align=1), vector(None))
        builder.store(vector(None), address, align=1)
        return builder.bitcast(are_set, ir.IntType(BLOCK))

    return types.int64(marks, types.int64), generate


@intrinsic
def count_below(typing_context: Any, lanes: Any, bound: Any) -> Any:
    """How many of the first `LANES` items of an int32 array are less than `bound`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(32), LANES)
        data = context.make_array(lanes)(context, builder, args[0]).data
        first = builder.insert_element(vector(None), args[1], ir.IntType(32)(0))
        bounds = builder.shuffle_vector(first, first, vector(None))
        below = builder.icmp_signed("<", builder.load(builder.bitcast(data, vector.as_pointer()), align=4), bounds)
        return builder.zext(builder.ctpop(builder.bitcast(below, ir.IntType(LANES))), ir.IntType(64))

    return types.int64(lanes, types.int32), generate
