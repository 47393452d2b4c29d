"""Named records and plain pointers, so that the kernel reads as `model.sensors[j].scale`.

A subclass of `Record` is a numpy dtype in Python and a C struct in the kernel. numba's own arrays would do the
same job, but each costs seven arguments a call and a reference count, which at eight sensors is most of the time.

With NUMBA_BOUNDSCHECK=1 every pointer carries the bounds of its table, and an access outside them raises IndexError.
"""

import operator
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, types
from numba.core.typing import signature, templates
from numba.extending import lower_builtin, lower_getattr_generic, lower_setattr_generic, models
from numba.extending import register_model as register_numba_model

from detector.model.runtime.jit import CHECKED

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
END = "_end"
"""In the checked mode, a table's field has a second one with this suffix, for the address at which it ends."""
_BYTES, _WORD = ir.IntType(8).as_pointer(), ir.IntType(64)
_BOUNDED = ir.LiteralStructType([_BYTES, _WORD, _WORD])
_members: dict[type, dict[str, Any]] = {}


class Triangle(NamedTuple):
    """The last axis of a table that is a lower triangle with this many rows."""

    rows: str


Axis = int | str | Triangle
"""A length, or the name of one that the owner of the record gives."""


class Declared(NamedTuple):
    """What stands after a field's annotation. A field with nothing there is learned."""

    part: str = "learned"
    axes: tuple[Axis, ...] = ()
    when: str | None = None
    renamed: Mapping[str, str] = {}


def learned(*axes: Axis) -> Any:
    """What can be fitted, frozen and copied to another key."""
    return Declared("learned", axes)


def live(*axes: Axis) -> Any:
    """What belongs to one key's present: running means, incidents, holds and clocks."""
    return Declared("live", axes)


def cache(*axes: Axis) -> Any:
    """What follows from the rest or from the settings, and is never saved."""
    return Declared("cache", axes)


def stage(when: str | None = None, **renamed: str) -> Any:
    """A record within a record. Its tables are empty unless the length `when` is above 0."""
    return Declared(when=when, renamed=renamed)


class Record:
    """Subclasses list their fields as annotations. Fields are stored widest first, so none needs padding."""

    dtype: ClassVar[np.dtype]

    def __init_subclass__(cls) -> None:
        _members[cls] = cls.__annotations__
        fields = [(name, dtype_of(hint)) for name, hint in cls.__annotations__.items()]
        fields += [(name + END, ADDRESS) for name in tables_of(cls) if CHECKED]
        cls.dtype = np.dtype(sorted(fields, key=lambda field: -field[1].alignment), align=True)


def members_of(record: Any) -> dict[str, tuple[Any, Declared]]:
    """Each field's annotation and declaration. Nothing, for what is no record."""
    return {name: (hint, getattr(record, name, Declared())) for name, hint in _members.get(record, {}).items()}


def item_of(hint: Any) -> Any:
    """The annotation of a table's items, or None for what is no table."""
    return get_args(hint)[0] if get_origin(hint) is Table else None


def dtype_of(hint: Any) -> np.dtype:
    """How a field or table item with this annotation is stored."""
    if item_of(hint):
        return ADDRESS
    if hint in _members:
        return hint.dtype
    return np.dtype(get_args(hint)[1] if get_origin(hint) is Annotated else {float: "<f8", int: "<i8"}[hint])


def offset_of(record: Any, field: str) -> int:
    return record.dtype.fields[field][1]


def tables_of(record: type) -> dict[str, np.dtype]:
    """The record's pointer fields, each with the dtype of its items."""
    return {name: dtype_of(item_of(hint)) for name, hint in _members[record].items() if item_of(hint)}


def point(record: Any, field: str, array: np.ndarray) -> None:
    """Make a table's field point at an array, which the caller must keep alive."""
    record[field] = address = array.ctypes.data
    if CHECKED:
        record[field + END] = address + array.nbytes


class Pointer(types.Type):
    """numba's type for a table, and for a record, which is a table of one."""

    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Pointer_{item.__name__ if item in _members else dtype_of(item)}")


@register_numba_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pointer) -> None:
        super().__init__(manager, kind, _BOUNDED if CHECKED else _BYTES)


def address_in(builder: Any, pointer: Any) -> Any:
    """Emit a pointer without its bounds."""
    return builder.extract_value(pointer, 0) if CHECKED else pointer


def _bounded(builder: Any, place: Any, end: Callable[[Any], Any]) -> Any:
    if not CHECKED:
        return place
    pointer, start = _BOUNDED(None), builder.ptrtoint(place, _WORD)
    for index, part in enumerate((place, start, end(start))):
        pointer = builder.insert_value(pointer, part, index)
    return pointer


def _record_at(builder: Any, place: Any, record: Any) -> Any:
    return _bounded(builder, place, lambda start: builder.add(start, _WORD(record.dtype.itemsize)))


def _value_type(hint: Any) -> Any:
    """Narrow numbers widen as they are read, so that every function is compiled once."""
    if hint in _members or item_of(hint):
        return Pointer(item_of(hint) or hint)
    return types.float64 if dtype_of(hint).kind == "f" else types.int64


def _load(context: Any, builder: Any, place: Any, hint: Any) -> Any:
    if hint in _members:
        return _record_at(builder, place, hint)
    stored = from_dtype(dtype_of(hint))
    value = builder.load(builder.bitcast(place, context.get_value_type(stored).as_pointer()))
    return context.cast(builder, value, stored, _value_type(hint))


def _store(context: Any, builder: Any, place: Any, hint: Any, value: Any) -> None:
    value = context.cast(builder, value, _value_type(hint), from_dtype(dtype_of(hint)))
    builder.store(value, builder.bitcast(place, value.type.as_pointer()))


def _moved(builder: Any, table: Any, kind: Pointer, index: Any) -> Any:
    step = builder.mul(index, index.type(dtype_of(kind.item).itemsize))
    return builder.gep(address_in(builder, table), [step], inbounds=not CHECKED)


def item_place(context: Any, builder: Any, table: Any, kind: Pointer, index: Any, count: int = 1) -> Any:
    """Emit the address of `table[index]`, from which `count` items will be read or written."""
    place = _moved(builder, table, kind, index)
    if CHECKED:
        first = builder.ptrtoint(place, _WORD)
        last = builder.add(first, _WORD(count * dtype_of(kind.item).itemsize))
        below = builder.icmp_unsigned("<", first, builder.extract_value(table, 1))
        with builder.if_then(builder.or_(below, builder.icmp_unsigned(">", last, builder.extract_value(table, 2)))):
            context.call_conv.return_user_exc(builder, IndexError, (f"out of bounds in {builder.function.name}",))
    return place


def _field_place(builder: Any, record: Any, kind: Pointer, name: str, stored: Any = None) -> Any:
    place = builder.gep(address_in(builder, record), [_WORD(offset_of(kind.item, name))], inbounds=True)
    return builder.bitcast(place, stored.as_pointer()) if stored else place


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):
    key = Pointer

    def generic_resolve(self, kind: Pointer, name: str) -> Any:  # type: ignore[override]
        hint = _members.get(kind.item, {}).get(name)
        return hint and _value_type(hint)


@lower_getattr_generic(Pointer)
def _get_field(context: Any, builder: Any, kind: Pointer, record: Any, name: str) -> Any:
    hint = _members[kind.item][name]
    if not item_of(hint):
        return _load(context, builder, _field_place(builder, record, kind, name), hint)
    place = builder.load(_field_place(builder, record, kind, name, _BYTES))
    return _bounded(builder, place, lambda _: builder.load(_field_place(builder, record, kind, name + END, _WORD)))


@lower_setattr_generic(Pointer)
def _set_field(context: Any, builder: Any, call: Any, arguments: Any, name: str) -> None:
    kind, (record, value) = call.args[0], arguments
    hint = _members[kind.item][name]
    if not item_of(hint):
        _store(context, builder, _field_place(builder, record, kind, name), hint, value)
        return
    builder.store(address_in(builder, value), _field_place(builder, record, kind, name, _BYTES))
    if CHECKED:
        builder.store(builder.extract_value(value, 2), _field_place(builder, record, kind, name + END, _WORD))


def _table_operator(operation: Any, typed: Callable[[Pointer], Any], *extra: Any) -> Any:
    @templates.infer_global(operation)
    class _Typing(templates.AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            fits = isinstance(arguments[0], Pointer) and isinstance(arguments[1], types.Integer)
            return typed(arguments[0]) if fits else None

    return lower_builtin(operation, Pointer, types.int64, *extra)


@_table_operator(operator.getitem, lambda kind: signature(_value_type(kind.item), kind, types.int64))
def _get_item(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    return _load(
        context, builder, item_place(context, builder, arguments[0], call.args[0], arguments[1]), call.args[0].item
    )


@_table_operator(
    operator.setitem, lambda kind: signature(types.none, kind, types.int64, _value_type(kind.item)), types.Any
)
def _set_item(context: Any, builder: Any, call: Any, arguments: Any) -> None:
    place = item_place(context, builder, arguments[0], call.args[0], arguments[1])
    _store(context, builder, place, call.args[0].item, arguments[2])


@_table_operator(operator.add, lambda kind: signature(kind, kind, types.int64))
def _advance(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    place = _moved(builder, arguments[0], call.args[0], arguments[1])
    return builder.insert_value(arguments[0], place, 0) if CHECKED else place


def finder(record: type[Item]) -> Callable[[int], Item]:
    """A kernel function that gives the record at an address."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        return _record_at(builder, builder.inttoptr(given[0], _BYTES), record)

    return intrinsic(lambda context, address: (Pointer(record)(types.int64), emit))
