"""Keys and their incidents as an operator sees them."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from detector.model.engine.keys import Keys, Open, Subject, is_held, span_of
from detector.model.engine.ledger import blame
from detector.model.engine.sizing import warmup_for
from detector.model.results import Census, Event, Hold, KeyStatus
from detector.model.rows import NO_TIME, iso_time
from detector.model.settings import ModelSettings
from detector.model.stages.work import ANOMALY, DRIFT, OFF, WARMING


def _held(records: Any, now: float) -> Any:
    """A hold can run out while its key is silent."""
    return is_held(records, np.maximum(now, records["time"] * 1e-9))


def holds_of(keys: Keys, key: str, now: float) -> list[Hold]:
    """Those that have not run out. The key need not have reported yet."""
    holds = [(hold.sensor, *span_of(hold), hold.note) for hold in keys.waiting.get(key, ())]
    if key in keys:
        record, note = keys.records[keys[key]], keys.notes.get(keys[key], {}).get(None)
        now = max(now, float(record["time"]) * 1e-9)
        holds += [(None, int(record["held_from"]), int(record["held_until"]), note)] if record["held"] else []
        holds += [(hold.sensor, *span_of(hold), hold.note) for hold in keys.sensor_holds(keys[key])]
    return [
        Hold(
            key=key,
            sensor=sensor,
            begun=start == NO_TIME or start * 1e-9 <= now,
            start=iso_time(start),
            until=iso_time(until),
            note=note,
        )
        for sensor, start, until, note in sorted(holds, key=lambda hold: hold[0] or "")
        if until == NO_TIME or now < until * 1e-9
    ]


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
            observed, expected, turn = math.nan, math.nan, 0.0
            if sensor.name in machine.names:  # it may have left the incident, and been retired since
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
    sensors, holds, warming = keys.sensors(slot), holds_of(keys, keys.names[slot], now), []
    idle = [hold.sensor for hold in holds if hold.sensor is not None and hold.begun]
    if model and learned >= warmup:
        unjudged = (model["scaling.active"] == 0) | (model["scaling.trials.accepting"] != 0)
        reports = machine is not None and machine["readings.sensors.absent"] == 0
        warming = [model.names[j] for j in np.flatnonzero(unjudged & reports).tolist() if model.names[j] not in idle]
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
        held_sensors=idle,
        holds=holds,
        warming_sensors=warming,
        incidents=incidents,
    )
