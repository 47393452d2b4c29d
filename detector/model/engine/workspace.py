"""The memory that one engine lends to the kernel: its settings, scratch space, and each batch's columns."""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.model.engine.blocks import aligned
from detector.model.engine.names import hashed, signature
from detector.model.engine.plans import extent
from detector.model.engine.sizing import WIDE_FIRST_ROWS, Shape
from detector.model.maths.triangle import padded
from detector.model.profiles import PROFILES
from detector.model.runtime.records import dtype_of, item_of, members_of, point, tables_of
from detector.model.settings import ModelSettings
from detector.model.stages.clock import Stream
from detector.model.stages.incidents import SLOTS
from detector.model.stages.work import DEFAULT_THRESHOLD, Batch, Column, Layout, Work

CLOCK = ("rows", "clock", "watermark", "previous")
"""The fields of `Stream` that are saved."""
_LARGEST = float(np.finfo(float).max)


def _record(kind: Any) -> tuple[Any, int]:
    array = np.zeros(1, kind.dtype)
    return array[0], array.ctypes.data


class Workspace:
    def __init__(self) -> None:
        (self.work, self.address), (self.stream, self.stream_address) = _record(Work), _record(Stream)
        self.tables: dict[str, NDArray] = {}
        self._room = {"width": 0, "dims": 0, "features": 0, "charted": 0}
        for name in "watermark", "previous", "clock_due", "watermark_due":
            self.stream[name] = -math.inf
        self.make_room(Shape(WIDE_FIRST_ROWS, 1))

    def configure(self, settings: ModelSettings) -> None:
        work, stream = self.work, self.stream
        for part, value in PROFILES[settings.profile]._asdict().items():
            work[part] = value
        work["alpha"], work["threshold"] = settings.alpha, -NormalDist().inv_cdf(settings.alpha)
        work["stricter"] = max(0.0, work["threshold"] - DEFAULT_THRESHOLD)
        work["needed"], work["min_duration"] = settings.evidence, settings.min_duration
        work["lower_tail"], work["adapt"] = settings.lower_tail, settings.adapt
        stream["no_data_after"] = math.nan if settings.no_data_after is None else settings.no_data_after
        stream["evict_after"], stream["max_keys"] = settings.evict_after or math.inf, settings.max_keys
        stream["clock_due"] = -math.inf
        self.layout = lru_cache(maxsize=256)(lambda names: self._describe(names, settings))

    def make_room(self, shape: Shape) -> None:
        """See that the scratch space does for a row or model of this size. Not while the kernel has a row in hand."""
        room, charted = self._room, shape.width * bool(shape.charted)
        needed = shape.width, shape.dims, max(shape.drivers, shape.peers, charted), charted
        if any(length > has for length, has in zip(needed, room.values(), strict=True)):
            for axis, length in zip(room, needed, strict=True):
                room[axis] = room[axis] if length <= room[axis] else padded(length + length // 4)
            # Each sensor and incident can begin or end in each way at once.
            self._lend(Work, self.work, "", room | {"notes": 4 * (room["width"] + SLOTS)})

    def _lend(self, record: Any, fields: Any, path: str, lengths: dict[str, int]) -> None:
        for name, (hint, declared) in members_of(record).items():
            if members_of(hint):
                self._lend(hint, fields[name], f"{path}{name}.", lengths)
            elif declared.axes:
                dtype, count = dtype_of(item_of(hint)), math.prod(extent(declared.axes, item_of(hint), lengths)[1])
                if path + name not in self.tables or len(self.tables[path + name]) < count:
                    self.tables[path + name] = aligned(count * dtype.itemsize)[0].view(dtype)
                    point(fields, name, self.tables[path + name])

    def _describe(self, names: tuple[str, ...], settings: ModelSettings) -> tuple[NDArray, Any]:
        """A `Layout`, and the arrays that must outlive it."""
        columns, keep, layout = np.zeros(len(names), Column.dtype), [], np.zeros(1, Layout.dtype)
        columns["name"], columns["low"], columns["high"] = [hashed(name) for name in names], -_LARGEST, _LARGEST
        for column, name in zip(columns, names, strict=True) if settings.rules else ():
            rule = settings.rule_for(name)
            keep.append(np.array(rule.sentinels, np.float64))
            column["low"], column["high"] = max(rule.min, -_LARGEST), min(rule.max, _LARGEST)
            column["sentinel_count"] = len(rule.sentinels)
            point(column, "sentinels", keep[-1])
        limited = (columns["low"] > -_LARGEST) | (columns["high"] < _LARGEST) | (columns["sentinel_count"] > 0)
        point(layout, "columns", columns)
        layout["width"], layout["signature"], layout["plain"] = len(names), signature(names), not limited.any()
        return layout.view(np.uint8), (columns, keep)


class Binding:
    """A `Batch` record that points at these arrays, which it keeps alive."""

    _COLUMNS = tables_of(Batch)

    def __init__(self, count: int, **columns: NDArray) -> None:
        self.batch, self.address = _record(Batch)
        self.batch["count"] = count
        self.columns: dict[str, NDArray] = {}
        self.layouts: Sequence[tuple[str, ...]] = ()
        for name in "score", "distance", "p_value":
            self.bind(name, np.empty(count))
        for name in "state", "refusal", "alarm":
            self.bind(name, np.zeros(count, np.int8))
        for name, column in columns.items():
            self.bind(name, column)

    def bind(self, name: str, column: NDArray) -> None:
        self.columns[name] = column = np.ascontiguousarray(column, self._COLUMNS[name])
        point(self.batch, name, column)
        if name in ("slot", "time", "zone", "mode", "off"):
            self.batch[name + "_step"] = len(column) > 1

    def slot_of(self, row: int) -> int:
        return int(self.columns["slot"][row * self.batch["slot_step"]])

    def bind_layouts(self, layouts: Sequence[tuple[str, ...]], workspace: Workspace) -> None:
        self.layouts, self._described = layouts, [workspace.layout(names) for names in layouts]
        described = [layout for layout, _ in self._described] or [np.zeros(0, np.uint8)]
        self.bind("layouts", np.concatenate(described).view(Layout.dtype))
        workspace.make_room(Shape(max(map(len, layouts), default=0)))
