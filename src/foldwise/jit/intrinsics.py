"""LLVM intrinsics that numba does not expose.

Growing a tree is mostly comparisons that no processor can predict. These do them without branching.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

BLOCK = 64  # the marks that `take_marks` reads at once
PACK = 8  # the int32 items that `move_onto` and `squared_distance` take at once
LANES = 16  # the numbers that `count_below` compares at once

# An index of this type is spared numba's check for counting from the end.
unsigned = np.uint64
signed: Any = np.int64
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
        address = _address(context, builder, marks, args[0], vector, args[1])
        are_set = builder.icmp_unsigned("!=", builder.load(address, align=1), vector(None))
        builder.store(vector(None), address, align=1)
        return builder.bitcast(are_set, ir.IntType(BLOCK))

    return types.int64(marks, types.int64), generate


@intrinsic
def count_below(typing_context: Any, lanes: Any, bound: Any) -> Any:
    """How many of the first `LANES` items of an int32 array are less than `bound`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(32), LANES)
        address = _address(context, builder, lanes, args[0], vector, ir.IntType(64)(0))
        first = builder.insert_element(vector(None), args[1], ir.IntType(32)(0))
        bounds = builder.shuffle_vector(first, first, vector(None))
        below = builder.icmp_signed("<", builder.load(address, align=4), bounds)
        return builder.zext(builder.ctpop(builder.bitcast(below, ir.IntType(LANES))), ir.IntType(64))

    return types.int64(lanes, types.int32), generate


@intrinsic
def move_onto(typing_context: Any, target: Any, base: Any, source: Any, pack: Any) -> Any:
    """For one pack of three int32 arrays: `target = base + source`, and then `source = 0`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(32), PACK)
        into, start, extra = (_address(context, builder, target, array, vector, args[3]) for array in args[:3])
        builder.store(builder.add(builder.load(start, align=4), builder.load(extra, align=4)), into, align=4)
        builder.store(vector(None), extra, align=4)
        return context.get_dummy_value()

    return types.none(target, target, target, types.int64), generate


@intrinsic
def squared_distance(typing_context: Any, one: Any, other: Any, pack: Any) -> Any:
    """The sum of the squared differences in one pack of two int32 arrays."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, wide = (ir.VectorType(ir.IntType(bits), PACK) for bits in (32, 64))
        addresses = (_address(context, builder, one, array, vector, args[2]) for array in args[:2])
        gaps = builder.sext(builder.sub(*(builder.load(address, align=4) for address in addresses)), wide)
        add_up = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(wide.element, [wide]), f"llvm.vector.reduce.add.v{PACK}i64"
        )
        return builder.call(add_up, [builder.mul(gaps, gaps)])

    return types.int64(one, one, types.int64), generate


def _address(context: Any, builder: Any, array_type: Any, array: Any, vector: Any, index: Any) -> Any:
    """Of one of the vectors that a contiguous array consists of."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [builder.mul(index, index.type(vector.count))]), vector.as_pointer())
