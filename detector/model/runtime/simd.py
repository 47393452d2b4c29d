"""Eight doubles as one value, for the inner loops.

    for i in lanes(size):
        target[i] += scale * source[i]

Here `i` stands for eight places at once, and the arithmetic is done on eight numbers. A compiler's own vector loops
only pay from about 32 items, and most machines have fewer sensors than that. So vectors and matrix rows are padded
with zeros to whole lanes, and LLVM maps a lane to what the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing import signature, templates
from numba.extending import lower_builtin, models, register_model

from detector.model.runtime.jit import inlined
from detector.model.runtime.records import Pointer, address_in, dtype_of, intrinsic, item_place

LANES = 8
_INDEX, _WORD = ir.IntType(32), ir.IntType(64)
_DOUBLES, _BITS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(1), LANES)
_STORED = {"float64": ir.DoubleType(), "float32": ir.FloatType(), "int16": ir.IntType(16)}


class _Value(types.Type):
    def __init__(self, name: str, stored: Any) -> None:
        self.stored = stored
        super().__init__(name)


class _Steps(types.SimpleIteratorType):
    stored = _WORD.as_pointer()  # to the next place and the end


@register_model(_Value)
@register_model(_Steps)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.stored)


_numbers, _truths, _places = _Value("Lanes", _DOUBLES), _Value("LaneTruths", _BITS), _Value("LanePlaces", _WORD)
_steps = _Steps("LaneSteps", _places)


@intrinsic
def lanes(context: Any, size: Any) -> Any:
    """The lanes that cover `size` places."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        state = cgutils.alloca_once(builder, _WORD, 2)
        builder.store(_WORD(0), state)
        builder.store(given[0], builder.gep(state, [_WORD(1)]))
        return state

    return _steps(types.int64), emit


@lower_builtin("iternext", _Steps)
@iternext_impl(RefType.UNTRACKED)
def _next_lane(context: Any, builder: Any, call: Any, given: Any, result: Any) -> None:
    place, end = builder.load(given[0]), builder.load(builder.gep(given[0], [_WORD(1)]))
    result.set_valid(builder.icmp_signed("<", place, end))
    result.yield_(place)
    builder.store(builder.add(place, _WORD(LANES), flags=["nsw"]), given[0])


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INDEX(0))
    return _shuffle(builder, first, [0] * LANES)


def _widened(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A plain number counts as that number in every lane."""
    return value if isinstance(kind, _Value) else _spread(builder, context.cast(builder, value, kind, types.float64))


def _llvm(builder: Any, name: str, result: Any, *given: Any) -> Any:
    shape = ir.FunctionType(result, [value.type for value in given])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}"), given)


def _define(function: Any, result: Any, emit: Callable[..., Any], *patterns: tuple[Any, ...]) -> None:
    """Give a Python operator or function its meaning for arguments of which some are lanes."""

    class Typing(templates.AbstractTemplate):
        key = staticmethod(function)

        def generic(self, given: Any, keywords: Any) -> Any:
            return signature(result, *given) if any(isinstance(kind, _Value) for kind in given) else None

    def lower(context: Any, builder: Any, call: Any, given: Any) -> Any:
        return emit(builder, *(_widened(context, builder, *pair) for pair in zip(call.args, given, strict=True)))

    templates.infer_global(function, types.Function(Typing))
    for pattern in patterns or ((_Value, _Value), (_Value, types.Number), (types.Number, _Value)):
        lower_builtin(function, *pattern)(lower)


for _name in "add", "sub", "mul", "truediv":
    for _function in getattr(operator, _name), getattr(operator, "i" + _name):
        _method = getattr(ir.IRBuilder, "f" + _name[-3:])
        _define(_function, _numbers, lambda builder, a, b, method=_method: method(builder, a, b, flags=["contract"]))
for _function, _sign in {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.eq: "=="}.items():
    _define(_function, _truths, lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b))
_define(operator.and_, _truths, lambda builder, a, b: builder.and_(a, b))
_define(operator.or_, _truths, lambda builder, a, b: builder.or_(a, b))
_define(operator.neg, _numbers, lambda builder, a: builder.fneg(a), (_Value,))
_define(abs, _numbers, lambda builder, a: _llvm(builder, f"fabs.v{LANES}f64", _DOUBLES, a), (_Value,))


def _lane_place(context: Any, builder: Any, kind: Any, table: Any, index: Any, count: int = LANES) -> Any:
    stored = ir.VectorType(_STORED[dtype_of(kind.item).name], LANES)
    return builder.bitcast(item_place(context, builder, table, kind, index, count), stored.as_pointer())


@templates.infer_global(operator.getitem)
@templates.infer_global(operator.setitem)
class _Items(templates.AbstractTemplate):
    def generic(self, given: Any, keywords: Any) -> Any:
        return signature(_numbers if len(given) == 2 else types.none, *given) if given[1] == _places else None


@lower_builtin(operator.getitem, Pointer, _Value)
def _load(context: Any, builder: Any, call: Any, given: Any) -> Any:
    stored = dtype_of(call.args[0].item)
    value = builder.load(_lane_place(context, builder, call.args[0], *given), align=stored.itemsize)
    return builder.fpext(value, _DOUBLES) if stored.kind == "f" else builder.sitofp(value, _DOUBLES)


@lower_builtin(operator.setitem, Pointer, _Value, types.Any)
def _store(context: Any, builder: Any, call: Any, given: Any) -> None:
    place = _lane_place(context, builder, call.args[0], given[0], given[1])
    value = builder.fptrunc(_widened(context, builder, call.args[2], given[2]), place.type.pointee)
    # Unfenced, `a[i] = where(c, b, a[i])` becomes a masked store, which is microcoded and slow on AMD's processors.
    value = _llvm(builder, f"arithmetic.fence.v{LANES}{value.type.element.intrinsic_name}", value.type, value)
    builder.store(value, place, align=dtype_of(call.args[0].item).itemsize)


@intrinsic
def unpadded(context: Any, table: Any, index: Any, size: Any) -> Any:
    """`table[index]` for a table of doubles with no padding: places from `size` on are not read, and give 0."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        left = _spread(builder, builder.sub(given[2], given[1]))
        there = builder.icmp_signed("<", ir.Constant(left.type, list(range(LANES))), left)
        place = _lane_place(context, builder, table, given[0], given[1], 1)
        return _llvm(builder, f"masked.load.v{LANES}f64.p0", _DOUBLES, place, _INDEX(8), there, _DOUBLES(None))

    return _numbers(table, _places, types.int64), emit


@intrinsic
def spread(context: Any, number: Any) -> Any:
    """The number in every lane."""
    return _numbers(types.float64), lambda context, builder, call, given: _spread(builder, given[0])


@intrinsic
def where(context: Any, truths: Any, yes: Any, no: Any) -> Any:
    """`yes if truths else no`, lane by lane."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        return builder.select(*(_widened(context, builder, *pair) for pair in zip(call.args, given, strict=True)))

    return _numbers(_truths, yes, no), emit


@intrinsic
def every(context: Any, truths: Any) -> Any:
    """Whether it holds in all lanes."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        return builder.icmp_signed("==", builder.bitcast(given[0], ir.IntType(LANES)), ir.IntType(LANES)(-1))

    return types.boolean(_truths), emit


@intrinsic
def total(context: Any, value: Any) -> Any:
    """The sum of the lanes, in an order that is the same on every processor."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        value, half = given[0], LANES // 2
        while half:
            low, high = (_shuffle(builder, value, list(range(first, first + half))) for first in (0, half))
            value, half = builder.fadd(low, high), half // 2
        return builder.extract_element(value, _INDEX(0))

    return types.float64(_numbers), emit


@intrinsic
def totals(context: Any, values: Any) -> Any:
    """The sums of eight values, one in each lane. Far cheaper than eight of `total`."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        values = cgutils.unpack_tuple(builder, given[0])
        while half := len(values) // 2:  # the widest halves first, which AVX2 has apart anyway
            low = [lane + LANES - half if lane & half else lane for lane in range(LANES)]
            orders = [ir.Constant(ir.VectorType(_INDEX, LANES), [lane + up for lane in low]) for up in (0, half)]
            pairs = zip(values[:half], values[half:], strict=True)
            values = [builder.fadd(*(builder.shuffle_vector(*pair, order) for order in orders)) for pair in pairs]
        return values[0]

    return _numbers(values), emit


@intrinsic
def root(context: Any, value: Any) -> Any:
    """The square root of each lane."""
    return _numbers(_numbers), lambda _, builder, __, given: _llvm(builder, f"sqrt.v{LANES}f64", _DOUBLES, *given)


@inlined
def clipped(value: float, bound: float) -> float:
    """Each lane, cut to ±bound."""
    return where(value > bound, bound, where(value < -bound, -bound, value))


@intrinsic
def prefetch(context: Any, address: Any) -> Any:
    """Ask for the cache line at this address or table, which need not be valid."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> None:
        is_table = isinstance(address, Pointer)
        place = address_in(builder, given[0]) if is_table else builder.inttoptr(given[0], cgutils.voidptr_t)
        _llvm(builder, "prefetch.p0", ir.VoidType(), place, _INDEX(0), _INDEX(3), _INDEX(1))

    return types.none(address), emit
