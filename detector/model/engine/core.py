"""The engine: all the models of one stream. Rows go in, verdicts and events come out; it has no I/O and no clock."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from detector.model import silence, status, steering
from detector.model.actions import Action, Command, Silence
from detector.model.engine.driver import Driver
from detector.model.kernel import work as kernel
from detector.model.engine.keys import Keys
from detector.model.engine.ledger import Ledger, Moment, moment_of
from detector.model.limits import Limits
from detector.model.engine.names import hashed
from detector.model.results import Census, Event, KeyStatus, Verdicts
from detector.model.rows import NO_TIME, Rows
from detector.model.settings import ModelSettings
from detector.model.engine.sizing import warmup_for
from detector.model.engine.workspace import Binding, Workspace

METHOD = 1
"""Raised by any release that would judge the same rows differently, so that a replay knows it may not match."""


class Engine:
    """`group` goes into incidents' ids, and `place` into the id of a whole stream's silence."""

    def __init__(self, settings: ModelSettings, group: str = "", place: str = "") -> None:
        self.workspace = Workspace()
        self.table = Keys(self.workspace.work)
        self.ledger = Ledger(self.table, self.workspace.work, group, place)
        self.last = Moment(0, NO_TIME)
        """The latest row."""
        self.pending: list[Event] = []
        """Events that come out with the next row: the ends of incidents whose sensors a new config leaves out."""
        self.limits = Limits(settings, group, place)
        self._settings = settings
        self.settings = settings

    @property
    def settings(self) -> ModelSettings:
        """All but the STRUCTURAL ones may be changed, and apply from the next row."""
        return self._settings

    @settings.setter
    def settings(self, settings: ModelSettings) -> None:
        old, self._settings = self._settings, settings
        self.driver = Driver(settings, self.workspace, self.table, self.ledger)
        self.workspace.configure(settings)
        self.limits.configure(settings)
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
        modes = np.array([hashed("")]) if rows.modes is None else np.fromiter(map(hashed, rows.modes), np.int64)
        binding = Binding(
            count,
            layout=rows.layout,
            start=rows.start,
            values=rows.values,
            offset=rows.offset,
            slot=self.table.slots_of(rows.keys),
            time=np.array([NO_TIME]) if rows.time is None else rows.time,
            mode=modes,
            off=np.zeros(1, np.int8) if rows.off is None else rows.off,
        )
        binding.bind_layouts(rows.layouts, self.workspace)
        binding.batch["blame"] = kernel.ALARMS if blame else kernel.NOBODY
        out = binding.columns
        verdicts = Verdicts(out["state"], out["score"], out["distance"], out["p_value"], out["alarm"].view(np.bool_))
        if count:
            self.drive(binding, rows, verdicts)
            self.last = moment_of(rows, count - 1)
            self.driver.list_refusals(binding, verdicts)
            self.limits.judge(rows, verdicts)
        self.table.tidy()
        return verdicts

    def drive(self, binding: Binding, rows: Rows, verdicts: Verdicts) -> None:
        """Run the kernel over a bound batch that has a row."""
        if (self.ledger.silence or self.pending) and not binding.batch["peek"]:
            verdicts.events += self.pending + self.ledger.resolve_silence("recovered", moment_of(rows, 0))
            self.pending = []
        self.driver.drive(binding, rows, verdicts)

    def apply(self, action: Action) -> list[Event]:
        """A silence that gives no event changes nothing, and nor does a command that matches no key."""
        if isinstance(action, Silence):
            fixed = self._settings.no_data_after
            return silence.wait(self.table, self.ledger, action.seconds, fixed, self.last)
        self.workspace.work["clock_due"] = -math.inf
        slots = self.table.matching(action.key)
        events = [event for slot in slots for event in steering.obey(action, self.table, self.ledger, slot)]
        if self.ledger.silence and action.verb in steering.REASONS and (action.key, action.sensor) == ("*", None):
            self.table.records["silent"][slots] = True  # so that the same silence does not page again
            events += self.ledger.resolve_silence(steering.REASONS[action.verb], self.last)
        return events + self.limits.obey(action, self.keys(action.key))

    def begin_fit(self, fleet: bool = False) -> None:
        """The rows that follow are history."""

    def end_fit(self) -> dict[str, dict[str, Any]]:
        """Close every incident in silence."""
        self.apply(Command(verb="accept", key="*"))
        self.limits.forget()
        return {}

    def keys(self, pattern: str = "*") -> list[str]:
        return [self.table.names[slot] for slot in self.table.matching(pattern)]

    def sensors(self, key: str) -> list[str]:
        blocks = self.table.models[self.table[key]] if key in self.table else ()
        return list(dict.fromkeys(name for block in blocks for name in block.known()))

    def census(self) -> Census:
        return status.census(self.table, self._now)

    def incidents(self) -> list[Event]:
        """The latest event of each open incident, oldest incident first."""
        return self.limits.among(self.ledger.all())

    def status(self, pattern: str = "*", limit: int | None = None) -> list[KeyStatus]:
        """By name, but keys with an open incident first."""
        table, limits = self.table, self.limits
        slots = table.matching(pattern)
        slots.sort(key=lambda slot: not (slot in table.incidents or limits.has_incident(table.names[slot])))
        return [limits.added_to(status.describe(table, slot, self._settings, self._now)) for slot in slots[:limit]]

    @property
    def _now(self) -> float:
        """The stream's event time, in seconds."""
        return float(self.workspace.work["watermark"])
