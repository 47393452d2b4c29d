"""Collects rows, singly or by the table, into one columnar batch in the order of the input."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from detector.decode.settings import InputSettings
from detector.model.rows import Floats, Ints, Rows
from detector.records import Decoded


class Context(msgspec.Struct, gc=False):
    """What a record says about its row as a whole. None is what it does not say."""

    mode: str | None = None
    off: bool | None = None
    label: str | None = None
    tested: dict[str, float | str] | None = None
    """The values of the fields in `off_when`, from which `off` is decided once the row is whole."""

    def merged(self, later: "Context") -> "Context":
        tested = (self.tested or {}) | later.tested if later.tested else self.tested
        mode, label = (self.mode if later.mode is None else later.mode), later.label or self.label
        return Context(mode, self.off, label, tested)


NO_CONTEXT = Context()


class Row(msgspec.Struct, gc=False):
    sensors: tuple[str, ...]
    values: list[float]
    key: str
    time: int
    offset: int
    index: int
    context: Context


@dataclass(slots=True)
class Block:
    """Rows with the same sensors. A list is empty if the settings have no use for it."""

    sensors: tuple[str, ...]
    values: Floats
    time: Ints
    offset: Ints
    keys: list[str]
    modes: list[str]
    tested: list[dict[str, float | str]]
    labels: list[str]
    names: list[str]
    """Of narrow records: the sensor of each one's value."""


def as_rows(blocks: Sequence[Block], rows: list[Row]) -> list[Row]:
    """The same rows one by one, in the order that `assemble` gives them."""
    found: list[Row] = []
    for block in blocks:
        none = repeat(None)
        contexts = map(Context, block.modes or none, none, block.labels or none, block.tested or none)
        columns = block.values.tolist(), block.keys, block.time.tolist(), block.offset.tolist()
        found += map(Row, repeat(block.sensors), *columns, repeat(-1), contexts)
    return sorted(found + rows, key=attrgetter("offset")) if blocks else rows


def assemble(blocks: Sequence[Block], rows: Sequence[Row], inputs: InputSettings) -> Decoded:
    """One batch. With any blocks it is sorted by offset; otherwise the rows keep their order.

    Only single rows can say that the machine is off.
    """
    numbers: dict[tuple[str, ...], int] = {}
    layout = _joined(
        [np.full(len(block.offset), numbers.setdefault(block.sensors, len(numbers))) for block in blocks],
        [numbers.setdefault(row.sensors, len(numbers)) for row in rows],
    )
    widths = np.array([len(sensors) for sensors in numbers], np.int64)[layout]
    offset = _joined([block.offset for block in blocks], [row.offset for row in rows])
    order = np.argsort(offset, kind="stable") if blocks and len(blocks) + len(rows) > 1 else None

    def array(parts: list[Any], rest: list[Any]) -> Any:
        return _joined(parts, rest) if order is None else _joined(parts, rest)[order]

    def items(parts: list[list[Any]], rest: list[Any]) -> list[Any]:
        joined = parts[0] if len(parts) == 1 and not rest else list(chain(*parts, rest))
        return joined if order is None else list(map(joined.__getitem__, order.tolist()))

    loose = list(chain.from_iterable(row.values for row in rows))
    values = _joined([block.values.ravel() for block in blocks], loose, np.float64)
    batch = Rows(list(numbers), array([layout], []), array([widths.cumsum() - widths], []), values, array([offset], []))
    if any(any(block.keys) for block in blocks) or any(row.key for row in rows):
        batch.keys = items([block.keys for block in blocks], [row.key for row in rows])
    batch.time = array([block.time for block in blocks], [row.time for row in rows])
    if any(row.index >= 0 for row in rows):
        batch.index = array([np.full(len(block.offset), -1) for block in blocks], [row.index for row in rows])
    if inputs.mode:
        batch.modes = items([block.modes for block in blocks], [row.context.mode or "" for row in rows])
    if inputs.off_when and not blocks:
        batch.off = np.array([bool(row.context.off) for row in rows], np.bool_)
    decoded = Decoded(batch)
    if inputs.label:
        decoded.labels = items([block.labels for block in blocks], [row.context.label or "" for row in rows])
    return decoded


def _joined(parts: list[Any], rest: list[Any], kind: type = np.int64) -> Any:
    return parts[0] if len(parts) == 1 and not rest else np.concatenate([*parts, np.array(rest, kind)])
