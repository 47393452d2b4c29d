"""Keys as an operator sees them."""

import math
from typing import Any

import numpy as np

from detector.model.stages.work import OFF, WARMING
from detector.model.engine.keys import Keys
from detector.model.results import Census, KeyStatus
from detector.model.rows import NO_TIME, iso_time
from detector.model.settings import ModelSettings
from detector.model.engine.sizing import warmup_for


def _held(records: Any, now: float) -> Any:
    """A hold can run out while its key is silent."""
    until = records["held_until"]
    return (records["held"] != 0) & ((until == NO_TIME) | (now < until * 1e-9))


def census(keys: Keys, now: float) -> Census:
    alive, held = keys.records["alive"] != 0, _held(keys.records, now)
    warming = alive & ~held & (keys.records["state"] == WARMING)
    return Census(int(alive.sum()), int(warming.sum()), int(np.count_nonzero(held)))


def describe(keys: Keys, slot: int, settings: ModelSettings, now: float) -> KeyStatus:
    record, block = keys.records[slot], keys.current(slot)
    held = _held(record, now)
    incidents = [entry.event for entry in keys.incidents.get(slot, {}).values()]
    warmup = int(block.model["warmup"]) if block else warmup_for(settings, 1)
    learned = min(int(block.model["learned"]), warmup) if block else 0
    calm = "off" if record["state"] == OFF else "warming" if learned < warmup else "normal"
    return KeyStatus(
        key=keys.names[slot],
        state="held" if held else "incident" if incidents else calm,  # type: ignore[arg-type]
        records=int(record["rows"]),
        learned=learned,
        warmup=warmup,
        sensors=len(block.known()) if block else 0,
        score=None if math.isnan(record["score"]) or not block else float(record["score"]),
        time=iso_time(int(record["time"])),
        held_until=iso_time(int(record["held_until"])) if held else None,
        held_sensors=sorted({b.names[j] for b in keys.models[slot] for j in np.flatnonzero(b["sensors"]["held"])}),
        incidents=incidents,
    )
