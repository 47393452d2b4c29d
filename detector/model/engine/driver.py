"""Runs the kernel over a batch, and does what it asks whenever it stops: make a model, or put its notes in words."""

import math
from collections.abc import Callable, Iterable
from itertools import groupby
from operator import itemgetter

import numpy as np

from detector.model import loop
from detector.model.actions import Command
from detector.model.engine import silence, steering, wording
from detector.model.engine.blocks import Block, without_first_rows
from detector.model.engine.fleet import Fleet
from detector.model.engine.growth import Growth, Refused
from detector.model.engine.keys import Keys, Subject
from detector.model.engine.ledger import SILENCE, Ledger, Moment, blame, moment_of
from detector.model.engine.sizing import warmup_for
from detector.model.engine.workspace import Binding, Workspace
from detector.model.results import KINDS, Blame, Event, Refusal, Verdicts
from detector.model.rows import Rows, iso_time
from detector.model.settings import ModelSettings
from detector.model.stages import work as kernel
from detector.model.stages.reading import LARGEST

MOST_NOTICES = 20
SENSOR_NOTICES = {
    kernel.JOINED: "has warmed up and joined its model",
    kernel.LEFT: "stopped, so the warm-up goes on without it",
    kernel.SHRUNK: "was accepted on a much smaller scale, so it warms up again",
}


class Driver:
    """For one engine under one set of settings. `review` gives the model in a slot its context."""

    def __init__(
        self,
        settings: ModelSettings,
        workspace: Workspace,
        table: Keys,
        ledger: Ledger,
        fleet: Fleet,
        review: Callable[[int, Block], None],
    ) -> None:
        self._settings, self._workspace, self._table, self._ledger = settings, workspace, table, ledger
        self._growth, self._review = Growth(settings, table, ledger, fleet), review
        self._told: set[str] = set()
        self._set_aside: dict[int, tuple[Block, ...]] = {}
        """By slot: the models whose place a copy takes while a batch only peeks."""

    def drive(self, binding: Binding, rows: Rows, verdicts: Verdicts) -> None:
        workspace, stop = self._workspace, -1
        verdicts.event_rows = [-1] * len(verdicts.events)
        try:
            while stop:
                stop = loop.run(workspace.address, workspace.stream_address, binding.address)
                if workspace.work["blamed_count"]:
                    self._take_blame(binding, verdicts)
                if stop:
                    self._serve(stop, binding, rows, verdicts)
        finally:
            while self._set_aside:
                slot, models = self._set_aside.popitem()
                self._table.set_blocks(slot, self._table.machines[slot], models)

    def list_refusals(self, binding: Binding, verdicts: Verdicts) -> None:
        """Put the kernel's refusals in words."""
        reasons = {
            kernel.NO_VALUES: ("no_values", "no sensor has a usable value"),
            kernel.TOO_LARGE: ("out_of_range", f"a value is beyond ±{LARGEST:g}"),
            kernel.TOO_MANY_KEYS: ("too_many_keys", f"a new key past max_keys, which is {self._settings.max_keys:,}"),
            kernel.LATE: ("late", "its time is before that of its key's latest record, or repeats it in a replay"),
        }
        causes = binding.columns["refusal"]
        verdicts.refusals += [Refusal(row, *reasons[causes[row]]) for row in np.flatnonzero(causes).tolist()]
        verdicts.refusals.sort(key=lambda refusal: refusal.row)

    def _serve(self, stop: int, binding: Binding, rows: Rows, verdicts: Verdicts) -> None:
        table, row = self._table, int(binding.batch["row"]) - (not stop & loop.RETRY)
        slot, mode, at = binding.slot_of(row), rows.modes[row] if rows.modes else "", moment_of(rows, row)
        if stop & kernel.NOTES:
            self._take_notes(slot, mode, at, verdicts)
        if stop & kernel.NEW_SENSORS:
            self._widen(binding, row, mode, at, verdicts)
        if stop & kernel.GAP:
            verdicts.events += silence.settle_gap(table, self._ledger, slot, self._workspace.stream["previous"], at)
        if stop & kernel.DUE and (model := table.model(slot, mode)):
            self._set_aside.setdefault(slot, table.models[slot])
            table.put(slot, model := model.copy())
            model["disposable"] = True
        if stop & kernel.SCALED and (model := table.model(slot, mode)):
            table.put(slot, without_first_rows(model))
        if stop & kernel.REVIEW and (model := table.model(slot, mode)):
            self._review(slot, model)
        if stop & kernel.OVERDUE:
            verdicts.events += silence.settle_overdue(table, self._ledger, at)
        verdicts.event_rows += [row] * (len(verdicts.events) - len(verdicts.event_rows))

    def _widen(self, binding: Binding, row: int, mode: str, at: Moment, verdicts: Verdicts) -> None:
        names, slot = binding.layouts[binding.columns["layout"][row]], binding.slot_of(row)
        readings = self._workspace.tables["cleaned"][: len(names)].tolist()
        given = tuple(name for name, reading in zip(names, readings, strict=True) if not math.isnan(reading))
        try:
            self._growth.widen(slot, given, mode, at, verdicts.events)
        except Refused as refusal:
            verdicts.state[row], binding.batch["row"] = kernel.REJECTED, row + 1
            verdicts.refusals.append(Refusal(row, *refusal.args))
            return
        for shape in (model.shape for model in self._table.models[slot]):
            self._workspace.make_room(shape)
            asked = self._settings.warmup
            if asked and shape.first_rows and (needed := warmup_for(self._settings, shape.dims)) > asked:
                self._tell(
                    f"a warm-up of {asked} is too short for {shape.dims} dimensions, so it is {needed}", verdicts
                )

    def _machine(self, slot: int) -> Block:
        machine = self._table.machines[slot]
        assert machine is not None
        return machine

    def _named(self, slot: int, citations: Iterable[tuple[int, int, float, float, float]]) -> list[Blame]:
        machine = self._machine(slot)
        turns = machine["readings.sensors.turn"].tolist() if self._settings.rules else None
        return [
            blame(machine.names[j], observed, expected, share, turns[j] if turns else 0.0)
            for _, j, observed, expected, share in citations
        ]

    def _take_blame(self, binding: Binding, verdicts: Verdicts) -> None:
        citations = self._workspace.tables["blamed"][: self._workspace.work["blamed_count"]].tolist()
        for row, cited in groupby(citations, itemgetter(0)):
            verdicts.blame[row] = self._named(binding.slot_of(row), cited)

    def _take_notes(self, slot: int, mode: str, at: Moment, verdicts: Verdicts) -> None:
        work, tables, key = self._workspace.work, self._workspace.tables, self._table.names[slot]
        cited, of_key = tables["cited"][: work["cited_count"]].tolist(), f" of {key!r}" if key else ""
        for kind, status, which, first, count in tables["notes"][: work["note_count"]].tolist():
            if kind == kernel.NO_DATA:
                verdicts.events += self._ledger.resolve(slot, SILENCE, "recovered", at)
            elif kind == kernel.CLOCK:
                self._tell(
                    f"the clock{of_key} was set back to {iso_time(at.time)}, and is followed from there", verdicts
                )
            elif kind in SENSOR_NOTICES:
                name = self._machine(slot).names[which]
                self._tell(f"the sensor {name!r}{of_key} {SENSOR_NOTICES[kind]}", verdicts)
                if kind == kernel.SHRUNK:
                    reset = Command(verb="reset", key=key, sensor=name)
                    verdicts.events += steering.obey(reset, self._table, self._ledger, slot)
            else:
                named = self._named(slot, cited[first : first + count])
                verdicts.events += self._step(slot, Subject(kind, which), status, named, at, mode)

    def _step(self, slot: int, subject: Subject, status: int, named: list[Blame], at: Moment, mode: str) -> list[Event]:
        """The event for one of the kernel's notes."""
        sensors = [each for each in named if each.share != kernel.CONTEXT]
        context = {each.name: each.observed for each in named if each not in sensors and each.observed is not None}
        if status in (kernel.RESOLVED, kernel.SUPERSEDED):
            reason = "recovered" if status == kernel.RESOLVED else "superseded"
            return self._ledger.resolve(slot, subject, reason, at, sensors)
        if status != kernel.FIRING:
            said = "adopted" if status == kernel.ADOPTED else "escalated"
            return self._ledger.update(slot, subject, said, at, sensors, context or None)
        summary = wording.summary(KINDS[subject.kind], "firing", sensors, context)
        if subject.kind == kernel.MISSING and sensors[0].observed is not None:
            summary = wording.invalid(sensors[0], self._settings.rule_for(sensors[0].name))
        event = self._ledger.fire(slot, subject, sensors, summary, at, mode)
        event.context = context or None
        return [event]

    def _tell(self, notice: str, verdicts: Verdicts) -> None:
        if notice not in self._told and len(self._told) < MOST_NOTICES:
            self._told.add(notice)
            verdicts.notices.append(notice)
