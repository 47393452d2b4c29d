"""An engine as named entries of saved state: one for the stream as a whole, and one for each key."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from detector.errors import StateError
from detector.model.actions import Command
from detector.model.engine.blocks import Block, plan
from detector.model.engine import Engine
from detector.model.kernel.layout import Key
from detector.model.engine.keys import Open, Subject
from detector.model.engine.ledger import Moment
from detector.model.results import Event
from detector.model.rows import NO_TIME
from detector.model.settings import STRUCTURAL, ModelSettings
from detector.model.engine.sizing import Shape
from detector.model.engine.workspace import CLOCK
from detector.state import limits
from detector.state.format import seal, unseal

ENGINE, KEY = "engine", "key/"


class _Engine(msgspec.Struct):
    settings: ModelSettings
    clock: tuple[int, float, float, float]
    last: Moment
    silence: Open | None
    pending: list[Event]


class _Model(msgspec.Struct, array_like=True):
    mode: str
    names: tuple[str, ...]
    shape: Shape
    content: bytes


class _Key(msgspec.Struct, array_like=True):
    record: bytes
    models: list[_Model]
    incidents: list[tuple[Subject, Open]]


def snapshot(engine: Engine, changed_only: bool = False) -> dict[str, bytes | None]:
    """All the entries, or those changed since the last snapshot or restore. None deletes an entry."""
    table, work = engine.table, engine.workspace.work
    entries: dict[str, bytes | None] = {KEY + key: None for key in table.deleted if changed_only}
    clock: Any = work[list(CLOCK)].item()
    entries[ENGINE] = seal(_Engine(engine.settings, clock, engine.last, engine.ledger.silence, engine.pending))
    slots = np.flatnonzero(table.records["changed" if changed_only else "alive"])
    table.records["changed"], table.saved[slots] = False, True
    table.deleted.clear()
    records = np.zeros(len(slots), Key.dtype)  # field by field, which leaves out the padding and the address
    for field in set(Key.dtype.names or ()) - {"model"}:
        records[field] = table.records[field][slots]
    for slot, record in zip(slots.tolist(), records.view((np.void, Key.dtype.itemsize)).tolist(), strict=True):
        models = [_Model(block.mode, block.names, block.shape, block.saved()) for block in table.models[slot]]
        entries[KEY + table.names[slot]] = seal(_Key(record, models, list(table.incidents.get(slot, {}).items())))
    return entries | limits.snapshot(engine, changed_only)


def saved_settings(entries: Mapping[str, bytes]) -> ModelSettings:
    """The settings that the entries were saved under."""
    return _header(entries).settings if ENGINE in entries else ModelSettings()


def restore(engine: Engine, entries: Mapping[str, bytes], wanted: Callable[[str], bool] | None = None) -> None:
    """Load a snapshot into a new engine. Sensors that are no longer `wanted` leave their models."""
    if ENGINE not in entries:
        return
    header = _header(entries)
    slots = _load_keys(engine, entries, header.settings, lambda key: True)
    for field, value in zip(CLOCK, header.clock, strict=True):
        engine.workspace.work[field] = value
    engine.last, engine.ledger.silence, engine.pending = header.last, header.silence, header.pending
    engine.table.saved[slots] = True
    limits.restore(engine, entries)
    if wanted is not None:
        names = {
            name for names in {block.names for slot in slots for block in engine.table.models[slot]} for name in names
        }
        for name in sorted(names):
            if not wanted(name):
                engine.pending += engine.apply(Command(verb="reset", key="*", sensor=name))


def seed(engine: Engine, entries: Mapping[str, bytes], belongs: Callable[[str], bool]) -> None:
    """Give a new engine some of another stream's keys. They count as silent only after their first record here."""
    slots, records = _load_keys(engine, entries, saved_settings(entries), belongs), engine.table.records
    for field, value in {"time": NO_TIME, "heard": 0.0, "patience": math.inf, "changed": True}.items():
        records[field][slots] = value


def _header(entries: Mapping[str, bytes]) -> _Engine:
    return unseal(entries[ENGINE], _Engine, "the saved state")


def _load_keys(
    engine: Engine, entries: Mapping[str, bytes], settings: ModelSettings, belongs: Callable[[str], bool]
) -> list[int]:
    for name in STRUCTURAL:
        if (was := getattr(settings, name)) != (now := getattr(engine.settings, name)):
            raise StateError(
                f"the saved models have {name} {was}, not {now}: go back to that setting, "
                "or start afresh with another state folder or group"
            )
    keys = [name.removeprefix(KEY) for name in entries if name.startswith(KEY)]
    slots = [_load_key(engine, key, entries[KEY + key]) for key in keys if belongs(key)]
    engine.workspace.work["alive"] += len(slots)
    engine.table.tidy()
    engine.refit(slots, settings)
    return slots


@lru_cache(maxsize=64)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """One copy of the names for all the keys that have them."""
    return names


def _load_key(engine: Engine, key: str, entry: bytes) -> int:
    place = f"the saved model of {key!r}"
    saved, table, blocks = unseal(entry, _Key, place), engine.table, []
    for model in saved.models:
        shape = model.shape
        if shape.profile != engine.settings.profile or len(model.content) != plan(shape).size:
            raise StateError(f"{place} is damaged: its size does not fit its sensors")
        blocks.append(Block(shape, _shared(model.names), model.mode, np.frombuffer(model.content, np.uint8)))
        if blocks[-1].model[["width", "dims", "projected", "founding"]].item() != (len(model.names), *shape[2:]):
            raise StateError(f"{place} is damaged: its sensors do not fit its tables")
        engine.workspace.make_room(shape.width, shape.dims)
    slot = table[key]
    table.records[slot] = np.frombuffer(saved.record, Key.dtype)[0]
    table.set_models(slot, tuple(blocks))
    if saved.incidents:
        table.incidents[slot] = dict(saved.incidents)
    return slot
