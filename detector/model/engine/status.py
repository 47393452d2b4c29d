"""Keys and their incidents as an operator sees them."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from detector.model.engine.keys import Keys, Open, Subject
from detector.model.engine.ledger import blame
from detector.model.engine.sizing import warmup_for
from detector.model.engine.steering import holds_of
from detector.model.results import Census, Event, KeyStatus
from detector.model.rows import NO_TIME, iso_time
from detector.model.settings import ModelSettings
from detector.model.stages.work import ANOMALY, DRIFT, OFF, WARMING


def _held(records: Any, now: float) -> Any:
    """A hold can run out while its key is silent."""
    start, until = records["held_from"], records["held_until"]
    begun = (records["held"] != 0) & ((start == NO_TIME) | (np.maximum(now, records["time"] * 1e-9) >= start * 1e-9))
    return begun & ((until == NO_TIME) | (np.maximum(now, records["time"] * 1e-9) < until * 1e-9))


def census(keys: Keys, now: float) -> Census:
    alive, held = keys.records["alive"] != 0, _held(keys.records, now)
    warming = alive & ~held & (keys.records["state"] == WARMING)
    return Census(int(alive.sum()), int(warming.sum()), int(np.count_nonzero(held)))


def incident(keys: Keys, slot: int, subject: Subject, entry: Open) -> Event:
    """Its latest event, with its sensors' first and latest readings."""
    first, machine = entry.first or entry.event.sensors, keys.machines[slot]
    latest = entry.event.sensors
    if machine is not None and subject.kind in (ANOMALY, DRIFT):
        paths = "incidents.suspects.observed", "incidents.suspects.expected", "readings.sensors.turn"
        latest = []
        for sensor in first:
            observed, expected, turn = (float(machine[path][machine.names.index(sensor.name)]) for path in paths)
            latest.append(blame(sensor.name, observed, expected, sensor.share, turn))
    return replace(entry.event, first=first, latest=latest) if first else entry.event


def describe(keys: Keys, slot: int, settings: ModelSettings, now: float) -> KeyStatus:
    record, machine, model = keys.records[slot], keys.machines[slot], keys.current(slot)
    held = _held(record, now)
    incidents = [incident(keys, slot, *pair) for pair in keys.incidents.get(slot, {}).items()]
    warmup = int(model["warmup"]) if model else warmup_for(settings, 1)
    learned = min(int(model["records"]), warmup) if model else 0
    calm = "off" if record["state"] == OFF else "warming" if learned < warmup else "normal"
    sensors, holds, warming = keys.sensors(slot), holds_of(machine, int(record["time"])) if machine else {}, []
    if model and learned >= warmup:
        unjudged = (model["scaling.active"] == 0) | (model["scaling.trials.accepting"] != 0)
        reports = machine is not None and machine["readings.sensors.absent"] == 0
        warming = [model.names[j] for j in np.flatnonzero(unjudged & reports).tolist() if model.names[j] not in holds]
    return KeyStatus(
        key=keys.names[slot],
        state="held" if held else "incident" if incidents else calm,  # type: ignore[arg-type]
        records=int(record["rows"]),
        learned=learned,
        warmup=warmup,
        sensors=len(sensors),
        score=None if math.isnan(record["score"]) or not model else float(record["score"]),
        time=iso_time(int(record["time"])),
        held_until=iso_time(int(record["held_until"])) if held else None,
        held_sensors=list(holds),
        sensor_holds=holds,
        warming_sensors=warming,
        incidents=incidents,
    )
