"""Sensors that a run's settings leave out. Their models keep what they learned, for a later run that wants them."""

from collections.abc import Callable, Mapping
from itertools import chain

from detector.model.actions import Command
from detector.model.engine import Engine
from detector.model.engine.names import only
from detector.model.rows import NO_TIME
from detector.state.format import deserialise, serialise

ENTRY = "shelf"


class Shelf:
    """A sensor on the shelf is held, as by an operator, so it is neither judged nor missed."""

    def __init__(self, engine: Engine, wanted: Callable[[str], bool]) -> None:
        self._engine, self._wanted = engine, wanted
        self._names: list[str] = []
        self._saved: list[str] = []

    def restore(self, entries: Mapping[str, bytes]) -> None:
        """Call once the engine is restored."""
        engine = self._engine
        self._saved = deserialise(entries[ENTRY], list[str], ENTRY) if ENTRY in entries else []
        for name in filter(self._wanted, self._saved):
            engine.apply(Command(verb="resume", key="*", sensor=name))
        names = {name for key in engine.keys("*") for name in engine.sensors(key)}
        if engine.fleet.blocks:  # a new key starts as a copy of it, with its holds
            names.update((machine := engine.fleet.blocks[0]).names)
            machine["readings.sensors.held"] = [not self._wanted(name) for name in machine.names]
            machine["readings.sensors.held_from"] = machine["readings.sensors.held_until"] = NO_TIME
        self._names = sorted(name for name in names if not self._wanted(name))
        for event in engine.incidents() if self._names else ():
            # No reading will end such an incident, and only a reset ends one without taking its fault for normal.
            if event.key is not None and event.sensors and (name := event.sensors[0].name) in self._names:
                engine.pending += engine.apply(Command(verb="reset", key=only(event.key), sensor=name))
        for model in chain(*engine.table.models):  # a sensor that was reset needs no hold, but must not be missed
            for j in model["scaling.awaited"].nonzero()[0]:
                model["scaling.awaited"][j] = self._wanted(model.names[j])
        self.hold("*")

    def hold(self, pattern: str) -> None:
        """Hold the shelved sensors of these keys, as is needed again after an operator has resumed them."""
        shelved = set(self._names)
        for status in self._engine.status(pattern) if shelved else ():
            for name in sorted(shelved.intersection(self._engine.sensors(status.key)).difference(status.held_sensors)):
                self._engine.apply(Command(verb="hold", key=only(status.key), sensor=name))

    def snapshot(self, changed_only: bool) -> dict[str, bytes | None]:
        is_news = self._names != (self._saved if changed_only else [])
        self._saved = self._names
        return {ENTRY: serialise(self._names) if self._names else None} if is_news else {}
