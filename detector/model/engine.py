"""The engine: all the models of one stream. Rows go in, verdicts and events come out; it has no I/O and no clock."""

import math
from collections.abc import Sequence

import numpy as np

from detector.model import silence, status, steering
from detector.model.actions import Action, Silence
from detector.model.blocks import Block
from detector.model.growth import Growth, Refused
from detector.model.kernel import loop
from detector.model.kernel import work as kernel
from detector.model.kernel.readings import LARGEST
from detector.model.keys import Keys, Subject
from detector.model.ledger import SILENCE, Ledger, Moment, blame
from detector.model.names import hashed
from detector.model.results import Census, Event, KeyStatus, Refusal, Verdicts
from detector.model.rows import NO_TIME, Rows
from detector.model.settings import ModelSettings
from detector.model.sizing import warmup_for
from detector.model.workspace import Binding, Workspace

METHOD = 1
"""Raised by any release that would judge the same rows differently, so that a replay knows it may not match."""
MOST_NOTICES = 20


class Engine:
    """`group` goes into incidents' ids, and `place` into the id of a whole stream's silence."""

    def __init__(self, settings: ModelSettings, group: str = "", place: str = "") -> None:
        self.workspace = Workspace()
        self.table = Keys(self.workspace.work)
        self.ledger = Ledger(self.table, group, place)
        self.last = Moment(0, NO_TIME)
        """The latest row."""
        self.pending: list[Event] = []
        """Events that come out with the next row: the ends of incidents whose sensors a new config leaves out."""
        self._told: set[str] = set()
        self._settings = settings
        self.settings = settings

    @property
    def settings(self) -> ModelSettings:
        """All but the STRUCTURAL ones may be changed, and apply from the next row."""
        return self._settings

    @settings.setter
    def settings(self, settings: ModelSettings) -> None:
        old, self._settings, self._growth = self._settings, settings, Growth(settings)
        self.workspace.configure(settings)
        self._run = loop.run_series if (settings.profile, settings.project) == ("sensors", None) else loop.run
        self.refit(list(self.table.values()), old)

    def refit(self, slots: Sequence[int], old: ModelSettings) -> None:
        """Bring these keys' models from other settings to the engine's. One that is warm stays warm."""
        for slot in slots if (old.rules, old.warmup) != (self._settings.rules, self._settings.warmup) else ():
            self.table.records["changed"][slot] = True
            for block in self.table.models[slot]:
                block.apply_rules(self._settings)
                if (model := block.model)["learned"] < model["warmup"]:
                    model["warmup"] = max(warmup_for(self._settings, block.shape.dims), block.shape.founding)

    def process(self, rows: Rows, blame: bool = False) -> Verdicts:
        """Score each row and then learn it. With `blame`, sensors are named for every alarm."""
        count = len(rows)
        modes = np.full(count, hashed("")) if rows.modes is None else np.fromiter(map(hashed, rows.modes), np.int64)
        binding = Binding(
            count,
            layout=rows.layout,
            start=rows.start,
            values=rows.values,
            offset=rows.offset,
            slot=self.table.slots_of(rows.keys, count),
            time=np.full(count, NO_TIME) if rows.time is None else rows.time,
            mode=modes,
            off=np.zeros(count, np.int8) if rows.off is None else rows.off,
        )
        binding.bind_layouts(rows.layouts, self.workspace)
        binding.batch["blame"] = kernel.ALARMS if blame else kernel.NOBODY
        out = binding.columns
        verdicts = Verdicts(out["state"], out["score"], out["distance"], out["p_value"], out["alarm"].view(np.bool_))
        if count:
            self.drive(binding, rows, verdicts)
            self.last = _moment(rows, count - 1)
            self.list_refusals(binding, verdicts)
        self.table.tidy()
        return verdicts

    def drive(self, binding: Binding, rows: Rows, verdicts: Verdicts) -> None:
        """Run the kernel over a batch, doing what it asks whenever it stops."""
        work, stop = self.workspace.work, -1
        if (self.ledger.silence or self.pending) and not binding.batch["peek"]:
            verdicts.events += self.pending + self.ledger.resolve_silence("recovered", _moment(rows, 0))
            self.pending = []
        while stop:
            stop = self._run(self.workspace.address, binding.address)
            if work["blamed_count"]:
                self._take_blame(binding, rows, verdicts)
            if stop:
                self._serve(stop, binding, rows, verdicts)

    def run(self, binding: Binding) -> int:
        """The kernel alone. Anything but 0 asks for what `drive` does."""
        return self._run(self.workspace.address, binding.address)

    def _serve(self, stop: int, binding: Binding, rows: Rows, verdicts: Verdicts) -> None:
        row = int(binding.batch["row"]) - (not stop & kernel.NEW_SENSORS)
        slot, mode = int(binding.columns["slot"][row]), rows.modes[row] if rows.modes else ""
        block = self.table.model(slot, mode)
        if stop & kernel.NEW_SENSORS:
            self._widen(binding, row, slot, mode, verdicts)
        if stop & kernel.FOUNDED and block:
            self.table.put(slot, Block(block.shape._replace(founding=0), block.names, mode, block.memory))
        if stop & kernel.NOTES:
            self._take_notes(slot, block, _moment(rows, row), verdicts)
        if stop & kernel.OVERDUE:
            verdicts.events += silence.settle_overdue(self.table, self.ledger, _moment(rows, row), self._rows)

    @property
    def _rows(self) -> int:
        return int(self.workspace.work["rows"])

    def _widen(self, binding: Binding, row: int, slot: int, mode: str, verdicts: Verdicts) -> None:
        names = binding.layouts[binding.columns["layout"][row]]
        readings = self.workspace.tables["cleaned"][: len(names)].tolist()
        given = tuple(name for name, reading in zip(names, readings, strict=True) if not math.isnan(reading))
        try:
            block = self._growth.widen(self.table.model(slot, mode), given, mode, len(self.table.models[slot]))
        except Refused as refusal:
            verdicts.state[row], binding.batch["row"] = kernel.REJECTED, row + 1
            verdicts.refusals.append(Refusal(row, *refusal.args))
            return
        self.workspace.make_room(block.shape.width, block.shape.dims)
        self.table.put(slot, block)
        asked, dims = self._settings.warmup, block.shape.dims
        if asked and block.shape.founding and (needed := warmup_for(self._settings, dims)) > asked:
            self._tell(f"a warm-up of {asked} is too short for {dims} dimensions, so it is {needed}", verdicts)

    def _take_blame(self, binding: Binding, rows: Rows, verdicts: Verdicts) -> None:
        names: tuple[str, ...] = ()
        for row, sensor, *numbers in self.workspace.tables["blamed"][: self.workspace.work["blamed_count"]].tolist():
            if row not in verdicts.blame:
                block = self.table.model(binding.columns["slot"][row], rows.modes[row] if rows.modes else "")
                names, verdicts.blame[row] = block.names if block else (), []
            verdicts.blame[row].append(blame(names[sensor], *numbers))

    def _take_notes(self, slot: int, block: Block | None, at: Moment, verdicts: Verdicts) -> None:
        work, tables, key = self.workspace.work, self.workspace.tables, self.table.names[slot]
        cited, of_key = tables["cited"][: work["cited_count"]].tolist(), f" of {key!r}" if key else ""
        for kind, step, which, first, count in tables["notes"][: work["note_count"]].tolist():
            if kind == kernel.NO_DATA or block is None:
                verdicts.events += self.ledger.resolve(slot, SILENCE, "recovered", at)
            elif kind == kernel.JOINED:
                self._tell(f"the sensor {block.names[which]!r}{of_key} has warmed up and joined its model", verdicts)
            elif kind == kernel.LEFT:
                self._tell(
                    f"the sensor {block.names[which]!r}{of_key} stopped, so the warm-up goes on without it", verdicts
                )
            else:
                sensors = [blame(block.names[j], *numbers) for _, j, *numbers in cited[first : first + count]]
                verdicts.events += self.ledger.step(
                    slot, Subject(block.mode, kind, which), step, sensors, at, self._rows
                )

    def _tell(self, notice: str, verdicts: Verdicts) -> None:
        if notice not in self._told and len(self._told) < MOST_NOTICES:
            self._told.add(notice)
            verdicts.notices.append(notice)

    def list_refusals(self, binding: Binding, verdicts: Verdicts) -> None:
        """Put the kernel's refusals in words."""
        reasons = {
            kernel.NO_VALUES: ("no_values", "no sensor has a usable value"),
            kernel.TOO_LARGE: ("out_of_range", f"a value is beyond ±{LARGEST:g}"),
            kernel.TOO_MANY_KEYS: ("too_many_keys", f"a new key, and there are max_keys ({self._settings.max_keys:,})"),
        }
        causes = binding.columns["refusal"]
        verdicts.refusals += [Refusal(row, *reasons[causes[row]]) for row in np.flatnonzero(causes).tolist()]
        verdicts.refusals.sort(key=lambda refusal: refusal.row)

    def apply(self, action: Action) -> list[Event]:
        """A silence that gives no event changes nothing, and nor does a command that matches no key."""
        if isinstance(action, Silence):
            fixed = self._settings.no_data_after
            return silence.wait(self.table, self.ledger, action.seconds, fixed, self.last, self._rows)
        self.workspace.work["clock_due"] = -math.inf
        slots = self.table.matching(action.key)
        events = [event for slot in slots for event in steering.obey(action, self.table, self.ledger, slot)]
        if self.ledger.silence and action.verb in steering.REASONS and (action.key, action.sensor) == ("*", None):
            self.table.records["silent"][slots] = True  # so that the same silence does not page again
            events += self.ledger.resolve_silence(steering.REASONS[action.verb], self.last)
        return events

    def keys(self, pattern: str = "*") -> list[str]:
        return [self.table.names[slot] for slot in self.table.matching(pattern)]

    def sensors(self, key: str) -> list[str]:
        blocks = self.table.models[self.table[key]] if key in self.table else ()
        return list(dict.fromkeys(name for block in blocks for name in block.known()))

    def census(self) -> Census:
        return status.census(self.table)

    def incidents(self) -> list[Event]:
        """The latest event of each open incident, oldest incident first."""
        return self.ledger.all()

    def status(self, pattern: str = "*", limit: int | None = None) -> list[KeyStatus]:
        """By name, but keys with an open incident first."""
        slots = sorted(self.table.matching(pattern), key=lambda slot: slot not in self.table.incidents)
        return [status.describe(self.table, slot, self._settings) for slot in slots[:limit]]


def _moment(rows: Rows, row: int) -> Moment:
    index = None if rows.index is None or rows.index[row] < 0 else int(rows.index[row])
    return Moment(int(rows.offset[row]), NO_TIME if rows.time is None else int(rows.time[row]), index)
