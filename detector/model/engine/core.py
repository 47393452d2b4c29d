"""The engine: all the models of one stream. Rows go in, verdicts and events come out; it has no I/O and no clock."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from detector.model.actions import Absence, Action, Command, Silence
from detector.model.engine import silence, status, steering, teaching
from detector.model.engine.blocks import Block, name_sensors, reshaped
from detector.model.engine.driver import Driver
from detector.model.engine.fleet import Fleet
from detector.model.engine.founding import Founding
from detector.model.engine.keys import Keys
from detector.model.engine.ledger import Ledger, Moment, moment_of
from detector.model.engine.limits import Limits
from detector.model.engine.names import hashed
from detector.model.engine.sizing import warmup_for
from detector.model.engine.workspace import Binding, Workspace
from detector.model.engine.zones import seconds_ahead
from detector.model.results import Census, Event, Hold, KeyStatus, Quality, Verdicts
from detector.model.rows import NO_TIME, Rows
from detector.model.settings import ModelSettings
from detector.model.stages import work as kernel

METHOD = 2
"""Raised by any release that would judge the same rows differently, so that a replay knows it may not match."""


class Engine:
    """`group` goes into incidents' ids, and `place` into the id of a whole stream's silence.

    `held_back` is how many seconds of a key's rows the caller may keep until a later record completes them.
    """

    def __init__(self, settings: ModelSettings, group: str = "", place: str = "", held_back: float = 0.0) -> None:
        self.workspace = Workspace()
        self.workspace.stream["held_back"] = held_back
        self.table, self.fleet = Keys(self.workspace.stream), Fleet()
        self.ledger = Ledger(self.table, self.workspace.stream, group, place)
        self.last = Moment(0, NO_TIME)
        """The latest row."""
        self.pending: list[Event] = []
        """Events that come out with the next row: those of a restore, a fit or a call that raised."""
        self.limits = Limits(settings, group, place)
        self._lesson: teaching.Lesson | None = None
        self._settings = settings
        self.settings = settings

    @property
    def settings(self) -> ModelSettings:
        """All but the STRUCTURAL ones may be changed, and apply from the next row."""
        return self._settings

    @settings.setter
    def settings(self, settings: ModelSettings) -> None:
        old, self._settings = self._settings, settings
        self.driver = Driver(settings, self.workspace, self.table, self.ledger, self.fleet, self.review)
        self.workspace.configure(settings)
        self.limits.configure(settings)
        self.refit(list(self.table.values()), old)

    def refit(self, slots: Sequence[int], old: ModelSettings) -> None:
        """Bring these keys' models from other settings to the engine's. One that is warm stays warm."""
        new = self._settings
        context_differs = (old.inputs, old.seasons) != (new.inputs, new.seasons)
        for slot in slots if context_differs or (old.rules, old.warmup) != (new.rules, new.warmup) else ():
            self.table.records["changed"][slot] = True
            if machine := self.table.machines[slot]:
                name_sensors(machine, machine.names, new)
            for model in self.table.models[slot]:
                if model["records"] < model["warmup"]:
                    model["warmup"] = max(warmup_for(new, model.shape.dims), model.shape.first_rows)
                if context_differs and model.shape.series:
                    model["views.rough"], model["review_from"] = True, 0

    def install(self, key: str, machine: Block | None, models: tuple[Block, ...]) -> int:
        """Give a key these blocks, and return its slot."""
        slot = self.table[key]
        self.workspace.stream["alive"] += not self.table.records["alive"][slot]
        self.table.records["alive"][slot] = self.table.records["changed"][slot] = True
        self.table.set_blocks(slot, machine, models)
        for model in models:
            self.workspace.make_room(model.shape)
        return slot

    def review(self, slot: int, model: Block, final: bool = False) -> None:
        """Give a model the context that its history supports, unless that would pass `max_memory`."""
        machine, timed = self.table.machines[slot], self.table.records["time"][slot] != NO_TIME
        assert machine is not None
        if not (self._settings.adapt or self._lesson or final) and model["records"] > model["warmup"]:
            return self.table.put(slot, reshaped(model, sample=0))  # a frozen model keeps the context that it has
        founding = Founding(machine, model, self._settings, partial(teaching.relearn, Engine))
        model = founding.review(timed, final, cramped=self.table.memory > 0.9 * (self._settings.max_memory << 20))
        self.workspace.make_room(model.shape)
        self.table.put(slot, model)

    def process(self, rows: Rows, blame: bool = False, expected: bool = False, learn: bool = True) -> Verdicts:
        """Score each row and then learn it, or without `learn` change nothing.

        With `blame`, sensors are named for every alarm. With `expected`, every reading gets its expected value.
        """
        count, lesson = len(rows), self._lesson if learn else None
        modes = np.array([hashed("")]) if rows.modes is None else np.fromiter(map(hashed, rows.modes), np.int64)
        binding = Binding(
            count,
            layout=rows.layout,
            start=rows.start,
            values=rows.values,
            offset=rows.offset,
            slot=self.table.slots_of(rows.keys),
            time=np.array([NO_TIME]) if rows.time is None else rows.time,
            zone=seconds_ahead(rows.time, self._settings.timezone),
            mode=modes,
            off=np.zeros(1, np.int8) if rows.off is None else rows.off,
        )
        binding.bind_layouts(rows.layouts, self.workspace)
        binding.batch["blame"], binding.batch["peek"] = kernel.ALARMS if blame else kernel.NOBODY, not learn
        out = binding.columns
        verdicts = Verdicts(out["state"], out["score"], out["distance"], out["p_value"], out["alarm"].view(np.bool_))
        if expected or lesson:
            binding.bind("expected", np.full(len(rows.values), math.nan))
            binding.batch["expecting"], verdicts.expected = True, out["expected"]
        if count:
            self.drive(binding, rows, verdicts)
            self.driver.list_refusals(binding, verdicts)
        if count and learn:
            self.last = moment_of(rows, count - 1)
            self.limits.judge(rows, verdicts, self.table.evicted)
        if lesson:
            lesson.observe(rows, verdicts, self._settings)
        self.table.tidy()
        return verdicts

    def drive(self, binding: Binding, rows: Rows, verdicts: Verdicts) -> None:
        """Run the kernel over a bound batch that has a row."""
        if (self.ledger.silence or self.pending) and not binding.batch["peek"]:
            verdicts.events += self.pending + self.ledger.resolve_silence("recovered", moment_of(rows, 0))
            self.pending = []
        self.driver.drive(binding, rows, verdicts)

    def apply(self, action: Action) -> list[Event]:
        """A silence that gives no event changes nothing. A hold waits for a key that has yet to report."""
        if isinstance(action, Silence):
            fixed = self._settings.no_data_after
            return silence.wait(self.table, self.ledger, action.seconds, fixed, self.last)
        if isinstance(action, Absence):
            self.ledger.excuse_gaps()
            return []
        self.workspace.stream["clock_due"] = -math.inf
        steering.wait_for_key(action, self.table)
        slots = self.table.matching(action.key)
        events = [event for slot in slots for event in steering.obey(action, self.table, self.ledger, slot)]
        if self.ledger.silence and self._ends_silence(action, self.ledger.silence.event):
            self.table.records["silent"][slots] = True  # so that the same silence does not page again
            events += self.ledger.resolve_silence(steering.REASONS[action.verb], self.last)
        for event in events:
            event.note = action.note
        events += self.limits.obey(action, self.keys(action.key), max(self._now, self.last.time * 1e-9))
        return self._take_pending({event.id for event in events}) + events

    def _take_pending(self, ids: set[str]) -> list[Event]:
        """The pending events of these incidents, which must come out before any later one."""
        taken = [event for event in self.pending if event.id in ids]
        self.pending[:] = [event for event in self.pending if event.id not in ids]  # a caller may be adding to it
        return taken

    @staticmethod
    def _ends_silence(command: Command, event: Event) -> bool:
        if command.verb == "mark":
            return (command.incident, command.verdict) == (event.id, "false")
        return command.verb in steering.REASONS and (command.key, command.sensor) == ("*", None)

    def begin_fit(self, fleet: bool = False) -> None:
        """The rows that follow are history. With `fleet`, they also make the model from which every new key starts."""
        self._lesson = teaching.Lesson(fleet)
        self.workspace.configure(replace(self._settings, adapt=True))  # what is frozen is the whole fit

    def fleet_history(self) -> dict[str, list[Rows]]:
        """During a fit: each key's rows from which the fleet's model will be made. `end_fit` changes their values."""
        return dict(self._lesson.rows) if self._lesson else {}

    def end_fit(self) -> dict[str, dict[str, Quality]]:
        """Close every incident in silence, and say how well each key's sensors were predicted."""
        lesson, self._lesson = self._lesson, None
        assert lesson is not None
        self.workspace.configure(self._settings)
        self.apply(Command(verb="accept", key="*"))
        self.limits.forget()
        self.table.ended.clear()
        if lesson.for_fleet and (blocks := lesson.fleet(Engine, self._settings)):
            self.fleet.blocks, self.fleet.changed = blocks, True
        for slot in self.table.values():
            for model in self.table.models[slot]:
                if model.shape.sample and model["records"] >= model["warmup"]:
                    self.review(slot, model, final=True)
            if self.fleet.blocks and all(model["records"] < model["warmup"] for model in self.table.models[slot]):
                self.table.set_blocks(slot, *self.fleet.start(self._settings) or (None, ()))
            for model in self.table.models[slot]:
                self.workspace.make_room(model.shape)
        records = self.table.records  # the history's end is no silence
        records["patience"], records["silent"] = math.inf, False
        self.ledger.excuse_gaps()
        return lesson.qualities()

    def keys(self, pattern: str = "*") -> list[str]:
        return [self.table.names[slot] for slot in self.table.matching(pattern)]

    def awaited(self) -> list[str]:
        """The keys that have a hold and have yet to report."""
        return [key for key in self.table.waiting if key not in self.table]

    def awaited_holds(self) -> list[Hold]:
        return [hold for key in self.awaited() for hold in status.holds_of(self.table, key, self._now)]

    def markable(self) -> dict[str, str | None]:
        """The key of each incident that is open, or ended lately enough to be marked, by the incident's id."""
        ended = {each.id: self.table.names[slot] for slot, marked in self.table.ended.items() for each in marked}
        return {**ended, **{event.id: event.key for event in self.incidents()}}

    def sensors(self, key: str, awaited: bool = True) -> list[str]:
        return self.table.sensors(self.table[key], awaited) if key in self.table else []

    def census(self) -> Census:
        return status.census(self.table, self._now)

    def incidents(self) -> list[Event]:
        """The latest event of each open incident, oldest incident first."""
        found = [
            (entry.born, status.incident(self.table, slot, subject, entry))
            for slot, entries in self.table.incidents.items()
            for subject, entry in entries.items()
        ]
        found += [(self.ledger.silence.born, self.ledger.silence.event)] if self.ledger.silence else []
        return self.limits.among([event for _, event in sorted(found, key=lambda pair: (pair[0], pair[1].id))])

    def status(self, pattern: str = "*", limit: int | None = None) -> list[KeyStatus]:
        """By name, but keys with an open incident first."""
        table, limits = self.table, self.limits
        slots = table.matching(pattern)
        slots.sort(key=lambda slot: not (slot in table.incidents or limits.has_incident(table.names[slot])))
        return [limits.added_to(status.describe(table, slot, self._settings, self._now)) for slot in slots[:limit]]

    @property
    def _now(self) -> float:
        """The stream's event time, in seconds."""
        return float(self.workspace.stream["watermark"])
