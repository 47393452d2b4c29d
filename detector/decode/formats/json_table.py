"""Many JSON objects of one shape at once, through a msgspec type made for that shape."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from detector.decode.formats import connect
from detector.decode.formats.json import Limits, flatten, load
from detector.decode.record import BadRecord, Table
from detector.model.rows import Ints

LEAF = int | float | str | bool | None
MOST_SHAPES = 4
"""Tried in one batch. Each costs a pass over the records that are left, which otherwise go one by one."""
REFUSALS = (msgspec.DecodeError, UnicodeDecodeError)

Shape = tuple[tuple[str, Any], ...] | int | None
"""An object's names and their shapes, an array's length, or None for a leaf."""


def tables(payloads: Sequence[Any], limits: Limits) -> Iterator[Table]:
    """Tables of the payloads that share a shape. Those in no table are for the general parser to judge."""
    places = np.arange(len(payloads))
    for _ in range(MOST_SHAPES):
        try:
            sample = load(payloads[0], limits)
            names = tuple(flatten(sample, limits))
            shape = _shape(sample, limits.depth)
            if type(sample) is not dict or connect.is_envelope(sample) or not names:
                raise ValueError
            decoder = _decoder(shape)
        except (BadRecord, ValueError):
            rest = np.arange(1, len(payloads))
        else:
            structs, rest = _decode(decoder, payloads)
            if structs:
                yield Table(names, _columns(structs, shape), np.delete(places, rest))
            rest = rest[rest > 0]
        if not len(rest):
            return
        payloads, places = [payloads[place] for place in rest.tolist()], places[rest]


def _shape(value: Any, depth: int) -> Shape:
    if type(value) is dict and depth:
        return tuple((name, _shape(item, depth - 1)) for name, item in value.items())
    if type(value) is list and not any(isinstance(item, dict | list) for item in value):
        return len(value)
    if isinstance(value, dict | list):
        raise ValueError
    return None


@lru_cache(16)
def _decoder(shape: Shape) -> msgspec.json.Decoder:
    return msgspec.json.Decoder(_type(shape))


def _type(shape: Shape) -> Any:
    if shape is None:
        return LEAF
    if isinstance(shape, int):
        return tuple[(LEAF,) * shape]  # type: ignore[misc]
    fields = [(f"f{place}", _type(inner)) for place, (_, inner) in enumerate(shape)]
    names = {f"f{place}": name for place, (name, _) in enumerate(shape)}
    return msgspec.defstruct("Shape", fields, rename=names, forbid_unknown_fields=True, gc=False)


def _decode(decoder: msgspec.json.Decoder, payloads: Sequence[bytes]) -> tuple[list[Any], Ints]:
    """The payloads that fit, decoded, and the places of those that do not."""
    structs: list[Any] = []
    misfits: list[int] = []
    remaining = map(decoder.decode, payloads)
    while len(structs) + len(misfits) < len(payloads):
        with suppress(*REFUSALS):
            structs.extend(remaining)  # keeps what came before a refusal, and the map goes on after it
            break
        misfits.append(len(structs) + len(misfits))
    return structs, np.array(misfits, np.int64)


def _columns(values: list[Any], shape: Shape) -> list[list[Any]]:
    if shape is None:
        return [values]
    inner = [None] * shape if isinstance(shape, int) else [each for _, each in shape]
    flat = list(chain.from_iterable(values if isinstance(shape, int) else map(msgspec.structs.astuple, values)))
    return [column for place, each in enumerate(inner) for column in _columns(flat[place :: len(inner)], each)]
