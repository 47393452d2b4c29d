"""A simulated machine, and short ways to put its rows through an engine."""

import numpy as np

from detector.model.engine import Engine
from detector.model.rows import Rows
from detector.model.settings import ModelSettings

NAMES = ("current", "flow", "pressure", "speed", "temperature", "vibration")
CURRENT, FLOW, PRESSURE, SPEED, TEMPERATURE, VIBRATION = range(6)
LEVELS = np.array([1.2, 32.0, 2.5, 1450.0, 70.0, 0.2])
SD = np.array([0.05, 0.5, 0.1, 5.0, 1.0, 0.01])
SECOND = 10**9


def healthy(count, seed=0):
    """The first four sensors follow a common load, with a correlation of 0.64 between any two."""
    rng = np.random.default_rng(seed)
    share = np.array([0.8, 0.8, 0.8, 0.8, 0, 0])
    return LEVELS + SD * (share * rng.normal(size=(count, 1)) + np.sqrt(1 - share**2) * rng.normal(size=(count, 6)))


def engine(**settings):
    return Engine(ModelSettings(**{"warmup": 400} | settings))


def rows(table, first=0, names=NAMES, seconds=None, **columns):
    batch = Rows.from_table(names, np.asarray(table, float), first + np.arange(len(table)))
    if seconds is not None:
        batch.time = (np.asarray(seconds) * SECOND).astype(np.int64)
    for name, column in columns.items():
        setattr(batch, name, column)
    return batch


def run(table, **settings):
    return engine(**settings).process(rows(table), blame=True)


def story(events):
    """Each event as its reason or status, its kind and its first sensor."""
    return [(event.reason or event.status, event.kind, *(s.name for s in event.sensors[:1])) for event in events]
