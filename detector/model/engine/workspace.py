"""The memory that one engine lends to the kernel: its settings, scratch space, and each batch's columns."""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.model.engine.blocks import aligned
from detector.model.kernel import work as kernel
from detector.model.kernel.layout import INCIDENTS
from detector.model.kernel.loop import BLAMED_ROOM
from detector.model.runtime.records import tables_of
from detector.model.maths.triangle import padded, row_start
from detector.model.stages.work import MOST_BLAMED, Batch, Column, Layout, Work
from detector.model.engine.names import hashed, rule_for, signature
from detector.model.settings import ModelSettings
from detector.model.engine.sizing import WIDE_FOUNDING

PROFILES = {"textbook": kernel.TEXTBOOK, "independent": kernel.INDEPENDENT, "sensors": kernel.SENSORS}
CLOCK = ("rows", "clock", "watermark", "previous")
"""The fields of `Work` that are saved."""
_TABLES = tables_of(Work)
_BY_SENSOR = ("cleaned", "placed", "value", "gaps", "guess", "strength", "miss", "alone", "alone_sd", "sorted")
_BY_DIMENSION = (
    *("mixed", "wide_delta", "delta", "parts", "pull", "weights", "diagonal", "loads", "spare", "other"),
    *("small_precision", "small_slack"),
)
_LARGEST = float(np.finfo(float).max)


def _record(kind: Any) -> tuple[np.void, int]:
    array = np.zeros(1, kind.dtype)
    return array[0], array.ctypes.data


class Workspace:
    def __init__(self) -> None:
        self.work, self.address = _record(Work)
        self.tables: dict[str, NDArray] = {}
        self._width = self._dims = 0
        for name in "watermark", "previous", "clock_due", "watermark_due":
            self.work[name] = -math.inf
        self._lend("blamed", BLAMED_ROOM)
        self._lend("seen", 2)
        self.make_room(WIDE_FOUNDING, 1)

    def configure(self, settings: ModelSettings) -> None:
        work = self.work
        work["profile"], work["lower_tail"] = PROFILES[settings.profile], settings.lower_tail
        work["alpha"], work["threshold"] = settings.alpha, -NormalDist().inv_cdf(settings.alpha)
        work["needed"], work["min_duration"] = settings.evidence, settings.min_duration
        work["no_data_after"] = math.nan if settings.no_data_after is None else settings.no_data_after
        work["evict_after"], work["max_keys"] = settings.evict_after or math.inf, settings.max_keys
        work["clock_due"] = -math.inf
        self.layout = lru_cache(maxsize=256)(lambda names: self._describe(names, settings))

    def make_room(self, width: int, dims: int = 0) -> None:
        """See that the scratch space does for a row or model of this size. Not while the kernel has a row in hand."""
        if width > self._width:
            self._width = width = 2 * width
            for name in _BY_SENSOR:
                self._lend(name, padded(width))
            notes = 3 * (width + INCIDENTS)  # each sensor and incident can begin or end in each way at once
            self._lend("notes", notes)
            self._lend("cited", notes + INCIDENTS * MOST_BLAMED)
        if dims > self._dims:
            self._dims = dims = padded(dims + dims // 4)
            for name in _BY_DIMENSION:
                self._lend(name, dims)
            self._lend("columns", dims * dims)
            self._lend("small", row_start(dims))
            self._lend("small_inverse", row_start(dims))

    def _lend(self, name: str, count: int) -> None:
        memory, self.work[name] = aligned(count * _TABLES[name].itemsize)
        self.tables[name] = memory.view(_TABLES[name])

    def _describe(self, names: tuple[str, ...], settings: ModelSettings) -> tuple[tuple[int, ...], Any]:
        """A `Layout`'s fields, and the arrays that must outlive it."""
        columns, keep = np.zeros(len(names), Column.dtype), []
        columns["name"], columns["low"], columns["high"] = [hashed(name) for name in names], -_LARGEST, _LARGEST
        for column, name in zip(columns, names, strict=True) if settings.rules else ():
            rule = rule_for(name, settings)
            keep.append(np.array(rule.sentinels, np.float64))
            column["low"], column["high"] = max(rule.min, -_LARGEST), min(rule.max, _LARGEST)
            column["sentinels"], column["sentinel_count"] = keep[-1].ctypes.data, len(rule.sentinels)
        limited = (columns["low"] > -_LARGEST) | (columns["high"] < _LARGEST) | (columns["sentinel_count"] > 0)
        return (columns.ctypes.data, len(names), signature(names), not limited.any()), (columns, keep)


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
        self.batch[name] = column.ctypes.data
        if name in ("slot", "time", "mode", "off"):
            self.batch[name + "_step"] = len(column) > 1

    def slot_of(self, row: int) -> int:
        return int(self.columns["slot"][row * self.batch["slot_step"]])

    def bind_layouts(self, layouts: Sequence[tuple[str, ...]], workspace: Workspace) -> None:
        self.layouts, self._described = layouts, [workspace.layout(names) for names in layouts]
        self.bind("layouts", np.array([fields for fields, _ in self._described], Layout.dtype))
        workspace.make_room(max(map(len, layouts), default=0))
