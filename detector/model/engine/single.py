"""One row at a time, through columns that are bound once. Binding a batch costs more than judging a row."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from detector.model.engine.core import Engine
from detector.model.engine.ledger import Moment
from detector.model.engine.names import hashed
from detector.model.engine.workspace import Binding
from detector.model.engine.zones import seconds_ahead
from detector.model.results import Verdicts
from detector.model.rows import NO_TIME, Floats, Rows
from detector.model.stages import work as kernel

CELLS = np.dtype(
    [(name, "i8") for name in ("slot", "time", "offset")]
    + [(name, "f8") for name in ("score", "distance", "p_value")]
    + [(name, "i1") for name in ("alarm", "refusal")],
    align=True,
)
"""The columns that each row sets anew. Side by side, they take one write: numpy's own take longer than the kernel."""
_set_cells = struct.Struct("=3q3d2x").pack_into


class Single:
    """Make a new one after changing the engine's settings."""

    def __init__(self, engine: Engine) -> None:
        self._engine, cells = engine, np.zeros(1, CELLS)
        columns = {name: np.zeros(1, np.int64) for name in ("layout", "start", "zone", "off")}
        columns |= {name: cells[name] for name in CELLS.names or ()}
        self._binding = Binding(1, mode=np.array([hashed("")]), **columns)
        out, batch = self._binding.columns, self._binding.batch.base
        self._cells, self._refusal = _raw(cells), out["refusal"].data
        self._row, self._peek, self._blame = (batch[name].data for name in ("row", "peek", "blame"))
        self._rows = Rows([], out["layout"], out["start"], np.zeros(0), out["offset"], time=out["time"])
        self._verdicts = Verdicts(out["state"], out["score"], out["distance"], out["p_value"], out["alarm"].view(bool))
        self._names: tuple[str, ...] | None = None

    def judge(
        self,
        names: tuple[str, ...],
        values: Sequence[float] | Floats,
        key: str = "",
        time: int = NO_TIME,
        offset: int = 0,
        learn: bool = True,
        blame: bool = False,
    ) -> Verdicts:
        """The verdicts of a batch of this one row. The next call overwrites them."""
        engine, verdicts, slot = self._engine, self._verdicts, self._engine.table[key]
        self._load(names, values, slot, time, offset)
        verdicts.events, verdicts.refusals, verdicts.blame, verdicts.notices = [], [], {}, []
        self._peek[0], self._blame[0] = not learn, kernel.EVERY_ROW if blame else kernel.NOBODY
        if engine.settings.timezone:
            self._binding.columns["zone"][:] = seconds_ahead(self._rows.time, engine.settings.timezone)
        engine.drive(self._binding, self._rows, verdicts)
        if learn:
            engine.last = Moment(offset, time)
            if not engine.limits.is_idle:
                row = replace(self._rows, layouts=[names], values=self._binding.columns["values"], keys=[key])
                engine.limits.judge(row, verdicts, engine.table.evicted)
        if self._refusal[0]:
            engine.driver.list_refusals(self._binding, verdicts)
        engine.table.tidy()
        return verdicts

    def _load(
        self, names: tuple[str, ...], values: Sequence[float] | Floats, slot: int, time: int, offset: int
    ) -> None:
        if names is not self._names and names != self._names:
            self._bind(names)
        if type(values) is list:
            self._set_values(self._values, 0, *values)
        else:
            self._binding.columns["values"][:] = values
        _set_cells(self._cells, 0, slot, time, offset, math.nan, math.nan, math.nan)
        self._row[0] = 0

    def _bind(self, names: tuple[str, ...]) -> None:
        self._binding.bind("values", np.zeros(len(names)))
        self._binding.bind_layouts([names], self._engine.workspace)
        self._names, self._values = names, self._binding.columns["values"].data
        self._set_values = struct.Struct(f"={len(names)}d").pack_into


def _raw(records: Any) -> memoryview:
    return records.view(np.uint8).data
