"""A record's fields as they are saved: a schema of names, types and shapes, and their values one after another.

Nothing here depends on where the fields lie in memory. A field that the schema lacks stays blank, and one that the
record lacks is passed over, so a stage can gain and lose fields without a new version of the format.
"""

import math
import zlib
from functools import lru_cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.model.engine.plans import Plan

SMALL = 1 << 16
"""A block of up to this many bytes is copied in one step, through a table of its bytes' places."""

Schema = list[tuple[str, str, tuple[int, ...]]]


class Fields(msgspec.Struct, array_like=True):
    schema: bytes
    """A `Schema` in JSON, which deflates further than MessagePack."""
    values: bytes


@lru_cache(maxsize=256)
def _schema_of(plan: Plan) -> bytes:
    schema = [(path, field.dtype.str, field.packed_shape) for path, field in plan.saved.items()]
    return zlib.compress(msgspec.json.encode(schema))


@lru_cache(maxsize=32)
def _places(plan: Plan) -> NDArray[np.intp]:
    counting = np.arange(plan.size)
    low, high = (np.frombuffer(_gathered(plan, part.astype(np.uint8)), np.uint8) for part in (counting, counting >> 8))
    return low + (high.astype(np.intp) << 8)


def _gathered(plan: Plan, memory: NDArray[np.uint8]) -> bytes:
    return b"".join(
        field._replace(dtype=np.dtype(f"u{field.dtype.itemsize}")).values(memory).tobytes()
        for field in plan.saved.values()
    )


def saved(plan: Plan, memory: NDArray[np.uint8]) -> Fields:
    values = memory.take(_places(plan)).tobytes() if plan.size <= SMALL else _gathered(plan, memory)
    return Fields(_schema_of(plan), values)


def load_unchanged(fields: Fields, plan: Plan, memory: NDArray[np.uint8]) -> bool:
    """The quick way in, for a small block whose schema is today's. False if nothing was done."""
    if plan.size > SMALL or fields.schema != _schema_of(plan) or len(fields.values) != len(_places(plan)):
        return False
    memory[_places(plan)] = np.frombuffer(fields.values, np.uint8)
    return True


def named(fields: Fields) -> dict[str, NDArray]:
    """Raises ValueError if the values do not fit the schema."""
    try:
        schema = msgspec.json.decode(zlib.decompress(fields.schema), type=Schema)
        arrays, start = {}, 0
        for path, kind, shape in schema:
            arrays[path] = np.frombuffer(fields.values, kind, math.prod(shape), start).reshape(shape)
            start += arrays[path].nbytes
    except (zlib.error, TypeError) as error:
        raise ValueError(error) from None
    if start != len(fields.values):
        raise ValueError("there are more values than fields")
    return arrays
