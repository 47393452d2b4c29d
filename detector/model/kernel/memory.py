"""Named records and plain pointers, so that the kernel reads as `model.sensors[j].scale`.

A subclass of `Record` is a numpy dtype in Python and a C struct in the kernel. numba's own arrays would do the
same job, but each costs seven arguments a call and a reference count, which at eight sensors is most of the time.
Nothing here checks bounds: `blocks.py` sizes every table, and checks a saved one before the kernel sees it.
"""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, types
from numba.core.typing import signature, templates
from numba.extending import lower_builtin, lower_getattr_generic, lower_setattr_generic, models
from numba.extending import register_model as register_numba_model

Item = TypeVar("Item")
intrinsic: Any = extending.intrinsic
"""Untyped, since what it makes is called without the first argument of the function that it decorates."""


class Table(Generic[Item]):
    """The annotation of a pointer to items. `table + n` points n items further on."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Item: ...
        def __setitem__(self, index: int, value: Any) -> None: ...
        def __add__(self, count: int) -> "Table[Item]": ...


Single = Annotated[float, np.float32]
Count = Annotated[int, np.int32]
Small = Annotated[int, np.int16]
Flag = Annotated[int, np.int8]
Vector = Table[float]

ADDRESS = np.dtype("<u8")
_BYTE = ir.IntType(8)
_members: dict[type, dict[str, Any]] = {}


class Record:
    """Subclasses list their fields as annotations. Fields are stored widest first, so none needs padding."""

    dtype: np.dtype

    def __init_subclass__(cls) -> None:
        _members[cls] = cls.__annotations__
        fields = [(name, dtype_of(hint)) for name, hint in cls.__annotations__.items()]
        cls.dtype = np.dtype(sorted(fields, key=lambda field: -field[1].itemsize), align=True)


def dtype_of(hint: Any) -> np.dtype:
    """How a field or table item with this annotation is stored."""
    if get_origin(hint) is Table:
        return ADDRESS
    if hint in _members:
        return hint.dtype
    return np.dtype(get_args(hint)[1] if get_origin(hint) is Annotated else {float: "<f8", int: "<i8"}[hint])


def offset_of(record: Any, field: str) -> int:
    return record.dtype.fields[field][1]


def tables_of(record: type) -> dict[str, np.dtype]:
    """The record's pointer fields, each with the dtype of its items."""
    return {name: dtype_of(get_args(hint)[0]) for name, hint in _members[record].items() if get_origin(hint) is Table}


class Pointer(types.Type):
    """numba's type for a table, and for a record, which is a table of one."""

    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Pointer_{item.__name__ if item in _members else dtype_of(item)}")


@register_numba_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pointer) -> None:
        super().__init__(manager, kind, _BYTE.as_pointer())


def _stored_type(hint: Any) -> Any:
    return Pointer(get_args(hint)[0]) if get_origin(hint) is Table else from_dtype(dtype_of(hint))


def _value_type(hint: Any) -> Any:
    """Narrow numbers widen as they are read, so that every function is compiled once."""
    if hint in _members:
        return Pointer(hint)
    stored = _stored_type(hint)
    return stored if isinstance(stored, Pointer) else types.float64 if isinstance(stored, types.Float) else types.int64


def _load(context: Any, builder: Any, place: Any, hint: Any) -> Any:
    if hint in _members:
        return place
    stored = _stored_type(hint)
    value = builder.load(builder.bitcast(place, context.get_value_type(stored).as_pointer()))
    return context.cast(builder, value, stored, _value_type(hint))


def _store(context: Any, builder: Any, place: Any, hint: Any, value: Any) -> None:
    value = context.cast(builder, value, _value_type(hint), _stored_type(hint))
    builder.store(value, builder.bitcast(place, value.type.as_pointer()))


def item_place(builder: Any, table: Any, kind: Pointer, index: Any) -> Any:
    """Emit the address of `table[index]`."""
    return builder.gep(table, [builder.mul(index, index.type(dtype_of(kind.item).itemsize))], inbounds=True)


def _field_place(builder: Any, record: Any, kind: Pointer, name: str) -> Any:
    return builder.gep(record, [ir.IntType(64)(offset_of(kind.item, name))], inbounds=True)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):
    key = Pointer

    def generic_resolve(self, kind: Pointer, name: str) -> Any:  # type: ignore[override]
        hint = _members.get(kind.item, {}).get(name)
        return hint and _value_type(hint)


@lower_getattr_generic(Pointer)
def _get_field(context: Any, builder: Any, kind: Pointer, record: Any, name: str) -> Any:
    return _load(context, builder, _field_place(builder, record, kind, name), _members[kind.item][name])


@lower_setattr_generic(Pointer)
def _set_field(context: Any, builder: Any, call: Any, arguments: Any, name: str) -> None:
    kind = call.args[0]
    _store(context, builder, _field_place(builder, arguments[0], kind, name), _members[kind.item][name], arguments[1])


def _table_operator(operation: Any, typed: Callable[[Pointer], Any], *extra: Any) -> Any:
    @templates.infer_global(operation)
    class _Typing(templates.AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            fits = isinstance(arguments[0], Pointer) and isinstance(arguments[1], types.Integer)
            return typed(arguments[0]) if fits else None

    return lower_builtin(operation, Pointer, types.int64, *extra)


@_table_operator(operator.getitem, lambda kind: signature(_value_type(kind.item), kind, types.int64))
def _get_item(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    return _load(context, builder, item_place(builder, arguments[0], call.args[0], arguments[1]), call.args[0].item)


@_table_operator(
    operator.setitem, lambda kind: signature(types.none, kind, types.int64, _value_type(kind.item)), types.Any
)
def _set_item(context: Any, builder: Any, call: Any, arguments: Any) -> None:
    place = item_place(builder, arguments[0], call.args[0], arguments[1])
    _store(context, builder, place, call.args[0].item, arguments[2])


@_table_operator(operator.add, lambda kind: signature(kind, kind, types.int64))
def _advance(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    return item_place(builder, arguments[0], call.args[0], arguments[1])


def finder(item: type[Item]) -> Callable[[int], Table[Item]]:
    """A kernel function that gives the table of such items at an address."""

    def at(context: Any, address: Any) -> Any:
        return Pointer(item)(types.int64), lambda _, builder, __, given: builder.inttoptr(given[0], _BYTE.as_pointer())

    return intrinsic(at)
