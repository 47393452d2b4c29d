"""One machine's history, played to an engine in stretches, with commands in between."""

import os

import numpy as np

from detector.model.actions import Command
from detector.state import models
from tests.support.engine import NAMES, SD, engine, healthy, rows

SEEDS = range(int(os.environ.get("SEEDS", 1)))
SHIFT = 100
"""Records in one mode before the next."""


def restored(detector):
    copy = type(detector)(detector.settings)
    models.restore(copy, models.snapshot(detector))
    return copy


class Scene:
    """Records come one a second. With `modes`, two take turns, at levels that are 40 standard deviations apart."""

    def __init__(self, count, seed=0, modes=False, **settings):
        self.table, self.names, self.at, self.events = healthy(count, seed), NAMES, 0, []
        self.modes = np.where(np.arange(count) // SHIFT % 2, "high", "low") if modes else None
        if modes:
            self.table[self.modes == "high"] += 40 * SD
        self.engine, self.rng = engine(**settings), np.random.default_rng([seed, 1])

    def add(self, sensor, start, end, size):
        """`size` is in standard deviations: one for all these rows, or one for each."""
        self.table[start:end, sensor] += size * SD[sensor]

    def play(self, end=None):
        """Go on to this row from a restored copy of the engine. Returns the stretch's verdicts."""
        span = slice(self.at, end or len(self.table))
        if self.at:
            self.engine = restored(self.engine)
        columns = {} if self.modes is None else {"modes": self.modes[span].tolist()}
        batch = rows(self.table[span], span.start, self.names, range(span.start, span.stop), **columns)
        verdicts, self.at = self.engine.process(batch), span.stop
        self.events += verdicts.events
        return verdicts

    def order(self, verb, **details):
        events = self.engine.apply(Command(verb=verb, key="", **details))
        self.events += events
        return events

    def said(self, *steps):
        """The first sensor and the row of each event with one of these statuses or reasons."""
        chosen = [event for event in self.events if event.status in steps or event.reason in steps]
        return [(event.sensors[0].name if event.sensors else event.kind, event.offset) for event in chosen]

    def expect(self, step, *wanted):
        """Exactly these events of that status or reason, each given as its sensor, first row and last row."""
        found = self.said(step)
        right = len(found) == len(wanted) and all(
            name == sensor and first <= row <= last
            for (name, row), (sensor, first, last) in zip(found, wanted, strict=True)
        )
        assert right, [(e.reason or e.status, e.kind, *(s.name for s in e.sensors), e.offset) for e in self.events]

    def open(self):
        return [event.sensors[0].name for event in self.engine.incidents()]
