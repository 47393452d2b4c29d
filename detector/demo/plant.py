"""A simulated plant: three pumps at a steady duty, one that follows demand, and a round of faults that repeats."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from detector.model.rows import Floats, iso_time

KEY = "machine"
MACHINES = {"pump-1": 1.0, "pump-2": 1.15, "pump-3": 0.9, "booster": 1.3}
"""Each pump's size, which scales all its readings."""
BOOSTER = "booster"
"""The pump whose speed follows demand, from half to full."""

ROUND = 2880
"""Ticks until the faults repeat: two days, at a tick a minute."""
HISTORY = 500
"""Ticks that a live feed sends at once. They are healthy, and more than a detector needs to warm up."""
INERTIA = 0.8
"""The share of the load that carries over from one tick to the next."""
SWELLS = ((0.17, 360), (0.06, 96))
"""The waves of demand: each one's share of full speed, and its period in ticks."""
WARMING = 0.1
"""The share of the way to its final temperature that the booster goes in a tick."""


@dataclass(frozen=True)
class Sensor:
    """At a steady duty a reading is `level + gain · load + noise`, and the load has a standard deviation of 1.

    On the booster it is `level · (idle + (1 − idle) · speed ^ power) + noise`, by the affinity laws of a pump.
    """

    level: float
    gain: float
    noise: float
    power: int
    idle: float = 0.0


SENSORS = {
    "speed": Sensor(1450, 40, 5, 1),  # rpm
    "flow": Sensor(32, 2.4, 0.25, 1),  # m³/h
    "pressure": Sensor(4.2, 0.2, 0.04, 2),  # bar
    "current": Sensor(11, 0.9, 0.14, 3, 0.2),  # A
    "vibration": Sensor(2.1, 0.1, 0.07, 2, 0.4),  # mm/s
    "temperature": Sensor(61, 0.5, 0.3, 3, 0.6),  # °C
}


@dataclass(frozen=True)
class Injection:
    """A fault of the ticks from `start` up to `stop`. With no sensor, the machine sends nothing."""

    note: str
    machine: str
    start: int
    stop: int
    sensor: str | None = None
    effect: Callable[[Floats, np.random.Generator], Any] = lambda healthy, rng: np.nan


FAULTS = (
    Injection("clogged strainer", "pump-1", 560, 700, "flow", lambda x, rng: x - 3),
    Injection("worn bearing", "pump-2", 920, 1060, "vibration", lambda x, rng: x + rng.exponential(0.7, len(x))),
    Injection("frozen transmitter", "pump-3", 1280, 1420, "pressure", lambda x, rng: x[0]),
    Injection("fouling cooler", "pump-1", 1640, 1940, "temperature", lambda x, rng: x + np.linspace(0, 9, len(x))),
    Injection("worn impeller", BOOSTER, 2180, 2320, "pressure", lambda x, rng: 0.88 * x),
    Injection("broken wire", "pump-2", 2360, 2500, "current"),
    Injection("network outage", "pump-3", 2600, 2740),
)


def ticks(start: int, step: int, seed: int = 0) -> Iterator[list[dict[str, Any]]]:
    """The records of each tick, for ever. `start` and `step` are nanoseconds."""
    rngs = dict(zip(MACHINES, np.random.default_rng(seed).spawn(len(MACHINES)), strict=True))
    runs = [_readings(machine, rng) for machine, rng in rngs.items()]
    for time, readings in zip(itertools.count(start, step), zip(*runs, strict=True), strict=False):
        stamp = iso_time(time)
        yield [
            {"time": stamp, KEY: machine, **reading}
            for machine, reading in zip(MACHINES, readings, strict=True)
            if reading
        ]


def _readings(machine: str, rng: np.random.Generator) -> Iterator[dict[str, float]]:
    """One machine's readings at each tick, without those that are missing."""
    loads = _loads(rng)
    while True:
        exact = (_following if machine == BOOSTER else _steady)(np.fromiter(loads, float, ROUND))
        columns = {
            name: MACHINES[machine] * (exact[name] + rng.normal(0, sensor.noise, ROUND))
            for name, sensor in SENSORS.items()
        }
        for fault in (fault for fault in FAULTS if fault.machine == machine):
            for name in [fault.sensor] if fault.sensor else SENSORS:
                during = columns[name][fault.start : fault.stop]
                during[:] = fault.effect(during, rng)
        for values in np.column_stack(list(columns.values())).round(3).tolist():
            yield {name: value for name, value in zip(SENSORS, values, strict=True) if not math.isnan(value)}


def _steady(load: Floats) -> dict[str, Floats]:
    return {name: sensor.level + sensor.gain * load for name, sensor in SENSORS.items()}


def _following(load: Floats) -> dict[str, Floats]:
    """The temperature lags behind the speed. A round ends where it began, so its end also leads into its start."""
    angle = 2 * np.pi * np.arange(ROUND)
    speed = 0.75 + 0.02 * load + sum(share * np.sin(angle / period) for share, period in SWELLS)
    exact = {name: s.level * (s.idle + (1 - s.idle) * speed**s.power) for name, s in SENSORS.items()}
    lagging = itertools.accumulate(np.tile(exact["temperature"], 2), lambda now, final: now + WARMING * (final - now))
    return exact | {"temperature": np.fromiter(lagging, float)[ROUND:]}


def _loads(rng: np.random.Generator) -> Iterator[float]:
    load = rng.normal()
    while True:
        load = INERTIA * load + rng.normal(0, math.sqrt(1 - INERTIA**2))
        yield load
