"""Runs the kernel over a batch, and does what it asks whenever it stops: make a model, or put its notes in words."""

import math

import numpy as np

from detector.model import silence
from detector.model.engine.blocks import Block
from detector.model.engine.growth import Growth, Refused
from detector.model.kernel import loop
from detector.model.kernel import work as kernel
from detector.model.stages.reading import LARGEST
from detector.model.engine.keys import Keys, Subject
from detector.model.engine.ledger import SILENCE, Ledger, Moment, blame, moment_of
from detector.model.results import Refusal, Verdicts
from detector.model.rows import Rows
from detector.model.settings import ModelSettings
from detector.model.engine.sizing import warmup_for
from detector.model.engine.workspace import Binding, Workspace

MOST_NOTICES = 20
SENSOR_NOTICES = {
    kernel.JOINED: "has warmed up and joined its model",
    kernel.LEFT: "stopped, so the warm-up goes on without it",
}


class Driver:
    """For one engine under one set of settings."""

    def __init__(self, settings: ModelSettings, workspace: Workspace, table: Keys, ledger: Ledger) -> None:
        self._settings, self._workspace, self._table, self._ledger = settings, workspace, table, ledger
        series = loop.run_series if settings.project is None else loop.run_projected_series
        self._run = series if settings.profile == "sensors" else loop.run_exact
        self._growth = Growth(settings)
        self._told: set[str] = set()

    def run(self, binding: Binding) -> int:
        """The kernel alone. Anything but 0 asks for what `drive` does."""
        return self._run(self._workspace.address, binding.address)

    def drive(self, binding: Binding, rows: Rows, verdicts: Verdicts) -> None:
        work, stop = self._workspace.work, -1
        while stop:
            stop = self.run(binding)
            if work["blamed_count"]:
                self._take_blame(binding, rows, verdicts)
            if stop:
                self._serve(stop, binding, rows, verdicts)

    def list_refusals(self, binding: Binding, verdicts: Verdicts) -> None:
        """Put the kernel's refusals in words."""
        reasons = {
            kernel.NO_VALUES: ("no_values", "no sensor has a usable value"),
            kernel.TOO_LARGE: ("out_of_range", f"a value is beyond ±{LARGEST:g}"),
            kernel.TOO_MANY_KEYS: ("too_many_keys", f"a new key past max_keys, which is {self._settings.max_keys:,}"),
        }
        causes = binding.columns["refusal"]
        verdicts.refusals += [Refusal(row, *reasons[causes[row]]) for row in np.flatnonzero(causes).tolist()]
        verdicts.refusals.sort(key=lambda refusal: refusal.row)

    def _serve(self, stop: int, binding: Binding, rows: Rows, verdicts: Verdicts) -> None:
        row = int(binding.batch["row"]) - (not stop & kernel.NEW_SENSORS)
        slot, mode = binding.slot_of(row), rows.modes[row] if rows.modes else ""
        block = self._table.model(slot, mode)
        if stop & kernel.NEW_SENSORS:
            self._widen(binding, row, slot, mode, verdicts)
        if stop & kernel.FOUNDED and block:
            self._table.put(slot, Block(block.shape._replace(founding=0), block.names, mode, block.memory))
        if stop & kernel.NOTES:
            self._take_notes(slot, block, moment_of(rows, row), verdicts)
        if stop & kernel.OVERDUE:
            verdicts.events += silence.settle_overdue(self._table, self._ledger, moment_of(rows, row))

    def _widen(self, binding: Binding, row: int, slot: int, mode: str, verdicts: Verdicts) -> None:
        names = binding.layouts[binding.columns["layout"][row]]
        readings = self._workspace.tables["cleaned"][: len(names)].tolist()
        given = tuple(name for name, reading in zip(names, readings, strict=True) if not math.isnan(reading))
        try:
            block = self._growth.widen(self._table.model(slot, mode), given, mode, len(self._table.models[slot]))
        except Refused as refusal:
            verdicts.state[row], binding.batch["row"] = kernel.REJECTED, row + 1
            verdicts.refusals.append(Refusal(row, *refusal.args))
            return
        self._workspace.make_room(block.shape.width, block.shape.dims)
        self._table.put(slot, block)
        asked, dims = self._settings.warmup, block.shape.dims
        if asked and block.shape.founding and (needed := warmup_for(self._settings, dims)) > asked:
            self._tell(f"a warm-up of {asked} is too short for {dims} dimensions, so it is {needed}", verdicts)

    def _take_blame(self, binding: Binding, rows: Rows, verdicts: Verdicts) -> None:
        names: tuple[str, ...] = ()
        for row, sensor, *numbers in self._workspace.tables["blamed"][: self._workspace.work["blamed_count"]].tolist():
            if row not in verdicts.blame:
                block = self._table.model(binding.slot_of(row), rows.modes[row] if rows.modes else "")
                names, verdicts.blame[row] = block.names if block else (), []
            verdicts.blame[row].append(blame(names[sensor], *numbers))

    def _take_notes(self, slot: int, block: Block | None, at: Moment, verdicts: Verdicts) -> None:
        work, tables, key = self._workspace.work, self._workspace.tables, self._table.names[slot]
        cited, of_key = tables["cited"][: work["cited_count"]].tolist(), f" of {key!r}" if key else ""
        for kind, step, which, first, count in tables["notes"][: work["note_count"]].tolist():
            if kind == kernel.NO_DATA or block is None:
                verdicts.events += self._ledger.resolve(slot, SILENCE, "recovered", at)
            elif kind in SENSOR_NOTICES:
                self._tell(f"the sensor {block.names[which]!r}{of_key} {SENSOR_NOTICES[kind]}", verdicts)
            else:
                sensors = [blame(block.names[j], *numbers) for _, j, *numbers in cited[first : first + count]]
                verdicts.events += self._ledger.step(slot, Subject(block.mode, kind, which), step, sensors, at)

    def _tell(self, notice: str, verdicts: Verdicts) -> None:
        if notice not in self._told and len(self._told) < MOST_NOTICES:
            self._told.add(notice)
            verdicts.notices.append(notice)
