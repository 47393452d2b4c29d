"""One row at a time, through columns that are bound once. Binding a batch costs more than judging a row."""

import math
from collections.abc import Sequence

import numpy as np

from detector.model.engine import Engine
from detector.model.kernel import work as kernel
from detector.model.ledger import Moment
from detector.model.names import hashed
from detector.model.results import Verdicts
from detector.model.rows import NO_TIME, Floats, Rows
from detector.model.workspace import Binding


class Single:
    """Make a new one after changing the engine's settings."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._names, self._values = engine, None, np.zeros(0)
        columns = {name: np.zeros(1, np.int64) for name in ("layout", "start", "offset", "slot", "time", "off")}
        self._binding = Binding(1, mode=np.array([hashed("")]), **columns)
        out = self._binding.columns
        self._rows = Rows([], out["layout"], out["start"], self._values, out["offset"], time=out["time"])
        self._verdicts = Verdicts(out["state"], out["score"], out["distance"], out["p_value"], out["alarm"].view(bool))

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
        engine, binding, verdicts = self._engine, self._binding, self._verdicts
        table, batch, columns = engine.table, binding.batch, binding.columns
        if names != self._names:
            self._bind(names)
        self._values[:] = values
        verdicts.events, verdicts.refusals, verdicts.blame, verdicts.notices = [], [], {}, []
        verdicts.score[0] = verdicts.distance[0] = verdicts.p_value[0] = math.nan
        verdicts.alarm[0] = columns["refusal"][0] = batch["row"] = 0
        columns["slot"][0], columns["time"][0], columns["offset"][0] = (slot := table[key]), time, offset
        batch["peek"], batch["blame"] = not learn, kernel.EVERY_ROW if blame else kernel.NOBODY
        block = None if learn else table.model(slot, "")
        before = block and block.memory.copy()
        engine.drive(binding, self._rows, verdicts)
        if block:
            block.memory[:] = before
        if learn:
            engine.last = Moment(offset, time)
        if columns["refusal"][0]:
            engine.list_refusals(binding, verdicts)
        table.tidy()
        return verdicts

    def _bind(self, names: tuple[str, ...]) -> None:
        self._binding.bind("values", np.zeros(len(names)))
        self._binding.bind_layouts([names], self._engine.workspace)
        self._names, self._values = names, self._binding.columns["values"]  # type: ignore[assignment]
