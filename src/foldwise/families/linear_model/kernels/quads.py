"""Four doubles as one value. numba does not vectorise loops this short by itself.

Each operation rounds every lane as the scalar one would, on any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # its annotations count the typing context, which callers never pass

WIDTH = 4
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Quad(types.Type):
    pass


_QUAD = _Quad("Quad")
register_model(_Quad)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """One row of a contiguous table of doubles that is `WIDTH` wide."""
    return _QUAD(table, types.intp), lambda *call: call[1].load(_address(*call), align=8)


@intrinsic
def store(_: Any, table: Any, row: Any, quad: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(table, types.intp, _QUAD), emit


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        quad = ir.Constant(_VECTOR, ir.Undefined)
        for lane in range(WIDTH):
            quad = builder.insert_element(quad, arguments[0], ir.IntType(32)(lane))
        return quad

    return _QUAD(types.float64), emit


@intrinsic
def if_above(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left > right else otherwise`, lane by lane and without a branch."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return _QUAD(_QUAD, _QUAD, _QUAD, _QUAD), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for an item of a contiguous array ahead of its use. An index out of range does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        items, whole = context.make_array(array)(context, builder, arguments[0]).data, ir.IntType(32)
        address = builder.bitcast(builder.gep(items, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, whole, whole, whole])
        for_reading, into_nearest_cache, as_data = whole(0), whole(3), whole(1)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, for_reading, into_nearest_cache, as_data])

    return types.void(array, types.intp), emit


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _QUAD(_QUAD, _QUAD), lambda _, builder, __, operands: getattr(builder, instruction)(*operands)

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _QUAD else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
