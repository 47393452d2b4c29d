"""One row at a time, through columns that are bound once. Binding a batch costs more than judging a row."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from detector.model.engine.blocks import Block
from detector.model.engine import Engine
from detector.model.kernel import work as kernel
from detector.model.engine.ledger import Moment
from detector.model.engine.names import hashed
from detector.model.results import Verdicts
from detector.model.rows import NO_TIME, Floats, Rows
from detector.model.engine.workspace import Binding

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
        columns = {name: np.zeros(1, np.int64) for name in ("layout", "start", "off")}
        columns |= {name: cells[name] for name in CELLS.names or ()}
        self._binding = Binding(1, mode=np.array([hashed("")]), **columns)
        out, batch = self._binding.columns, self._binding.batch.base
        self._cells, self._refusal = _raw(cells), out["refusal"].data
        self._row, self._peek, self._blame = (batch[name].data for name in ("row", "peek", "blame"))  # type: ignore[index]
        self._rows = Rows([], out["layout"], out["start"], np.zeros(0), out["offset"], time=out["time"])
        self._verdicts = Verdicts(out["state"], out["score"], out["distance"], out["p_value"], out["alarm"].view(bool))
        self._work = _raw(engine.workspace.work.base)
        self._names: tuple[str, ...] | None = None
        self._block: Block | None = None
        self._before: list[tuple[memoryview, bytes]] = []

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
        block = None if learn else engine.table.model(slot, "")
        self._before = [(block.memory.data, block.memory.tobytes())] if block else []
        try:
            engine.drive(self._binding, self._rows, verdicts)
        finally:
            self.undo()
        if learn:
            engine.last = Moment(offset, time)
        if self._refusal[0]:
            engine.driver.list_refusals(self._binding, verdicts)
        engine.table.tidy()
        return verdicts

    def learn_ahead(self, names: tuple[str, ...], values: Sequence[float] | Floats, offset: int) -> float | None:
        """Learn a row of the only key, "", and give its score. `confirm` or `undo` must come next.

        If the kernel cannot do it alone, so that more than its own memory would change: None, and nothing is done.
        """
        engine, slot = self._engine, self._engine.table.get("")
        if slot is None or not (block := engine.table.model(slot, "")) or len(engine.table) > 1 or engine.pending:
            return None
        self._load(names, values, slot, NO_TIME, offset)
        self._peek[0], self._blame[0] = False, kernel.NOBODY
        if block is not self._block:
            self._block, self._changing = block, (block.memory.data, _raw(engine.table.records), self._work)
        self._before = [(memory, memory.tobytes()) for memory in self._changing]
        if engine.driver.run(self._binding) or self._refusal[0]:
            self.undo()
            return None
        return self._verdicts.score.item()

    def confirm(self, offset: int) -> None:
        self._engine.last = Moment(offset, NO_TIME)

    def undo(self) -> None:
        for memory, content in self._before:
            memory[:] = content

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
