"""Keys as an operator sees them."""

import math

import numpy as np

from detector.model.kernel.work import OFF, WARMING
from detector.model.keys import Keys
from detector.model.results import Census, KeyStatus
from detector.model.rows import iso_time
from detector.model.settings import ModelSettings
from detector.model.sizing import warmup_for


def census(keys: Keys) -> Census:
    alive, held = keys.records["alive"] != 0, keys.records["held"] != 0
    warming = alive & ~held & (keys.records["state"] == WARMING)
    return Census(int(alive.sum()), int(warming.sum()), int(np.count_nonzero(held)))


def describe(keys: Keys, slot: int, settings: ModelSettings) -> KeyStatus:
    record, block = keys.records[slot], keys.current(slot)
    incidents = [entry.event for entry in keys.incidents.get(slot, {}).values()]
    warmup = int(block.model["warmup"]) if block else warmup_for(settings, 1)
    learned = min(int(block.model["learned"]), warmup) if block else 0
    calm = "off" if record["state"] == OFF else "warming" if learned < warmup else "normal"
    return KeyStatus(
        key=keys.names[slot],
        state="held" if record["held"] else "incident" if incidents else calm,  # type: ignore[arg-type]
        records=int(record["rows"]),
        learned=learned,
        warmup=warmup,
        sensors=len(block.known()) if block else 0,
        score=None if math.isnan(record["score"]) or not block else float(record["score"]),
        time=iso_time(int(record["time"])),
        held_until=iso_time(int(record["held_until"])) if record["held"] else None,
        held_sensors=sorted({b.names[j] for b in keys.models[slot] for j in np.flatnonzero(b["sensors"]["held"])}),
        incidents=incidents,
    )
