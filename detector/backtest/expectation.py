"""What the model expected of every reading. Only a report needs it, so it comes from a replay of its own."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from detector.backtest.history import History, Part
from detector.backtest.replay import engine_for
from detector.backtest.tape import Tape
from detector.model.rows import Floats, Ints
from detector.model.settings import ModelSettings


class Expectation:
    def __init__(self, history: History, settings: ModelSettings) -> None:
        self._history, self._settings = history, settings

    def table(self, rows: Part, names: Sequence[str]) -> Floats:
        """As the history's table of readings, with NaN where the model expected nothing."""
        tape, first_rows, shifts = self._replayed
        batch = first_rows.searchsorted(rows.row, "right") - 1
        return self._history.table_on(tape, rows.address + shifts[batch], rows.layout, names)

    @cached_property
    def _replayed(self) -> tuple[Tape, Ints, Ints]:
        """The tape; and of each batch its first row, and how far its values lie from the readings on their tape."""
        engine, tape, first_rows, shifts = engine_for(self._history, self._settings), Tape(), [], []
        for part, rows in zip(self._history.parts(), self._history.batches(), strict=True):
            expected = engine.process(rows, expected=True).expected
            assert expected is not None
            first_rows.append(part.row[0])
            shifts.append(tape.size + expected.itemsize * rows.start[0] - part.address[0])
            tape.append({"expected": expected})
        return tape, np.array(first_rows), np.array(shifts)
