"""Eight doubles as one value, for the inner loops.

A compiler's own vector loops only pay from about 32 items, and most machines have fewer sensors than that. So
vectors and matrix rows are padded with zeros to whole lanes, and LLVM maps a lane to what the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from detector.model.kernel.memory import dtype_of, item_place

LANES = 8
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _DOUBLES)


_lanes = _Lanes()
_STORED = {"float64": ir.DoubleType(), "float32": ir.FloatType(), "int16": ir.IntType(16)}


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


def _place(builder: Any, kind: Any, table: Any, index: Any) -> Any:
    stored = ir.VectorType(_STORED[dtype_of(kind.item).name], LANES)
    return builder.bitcast(item_place(builder, table, kind, index), stored.as_pointer())


@intrinsic
def load(context: Any, table: Any, index: Any) -> Any:
    """`table[index : index + 8]`, widened to doubles."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        stored = dtype_of(table.item)
        value = builder.load(_place(builder, table, *given), align=stored.itemsize)
        if stored.itemsize == 8:
            return value
        return builder.fpext(value, _DOUBLES) if stored.kind == "f" else builder.sitofp(value, _DOUBLES)

    return _lanes(table, types.int64), emit


@intrinsic
def store(context: Any, table: Any, index: Any, value: Any) -> Any:
    """`table[index : index + 8] = value`, in a table of doubles."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> None:
        builder.store(given[2], _place(builder, table, given[0], given[1]), align=8)

    return types.none(table, types.int64, _lanes), emit


@intrinsic
def spread(context: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        return _shuffle(builder, builder.insert_element(_DOUBLES(None), given[0], _INDEX(0)), [0] * LANES)

    return _lanes(types.float64), emit


@intrinsic
def times(context: Any, a: Any, b: Any) -> Any:
    """a · b, lane by lane."""
    return _lanes(_lanes, _lanes), lambda context, builder, call, given: builder.fmul(*given)


@intrinsic
def plus(context: Any, a: Any, b: Any) -> Any:
    """a + b, lane by lane."""
    return _lanes(_lanes, _lanes), lambda context, builder, call, given: builder.fadd(*given)


@intrinsic
def times_plus(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c, lane by lane."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        shape = ir.FunctionType(_DOUBLES, [_DOUBLES] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, f"llvm.fmuladd.v{LANES}f64"), given)

    return _lanes(_lanes, _lanes, _lanes), emit


@intrinsic
def total(context: Any, value: Any) -> Any:
    """The sum of the lanes, in an order that is the same on every processor."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        value, half = given[0], LANES // 2
        while half:
            low, high = (_shuffle(builder, value, list(range(first, first + half))) for first in (0, half))
            value, half = builder.fadd(low, high), half // 2
        return builder.extract_element(value, _INDEX(0))

    return types.float64(_lanes), emit
