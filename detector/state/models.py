"""An engine as named entries of saved state: one for the stream as a whole, one for each key, and one for a fleet."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from detector.errors import StateError
from detector.model.actions import Command
from detector.model.engine import Engine
from detector.model.engine.blocks import Block, new_machine, new_model
from detector.model.engine.keys import BLANK, TIMES, Marked, Open, Subject
from detector.model.engine.ledger import Moment
from detector.model.engine.names import hashed
from detector.model.engine.plans import plan_for
from detector.model.engine.sizing import Shape
from detector.model.engine.workspace import CLOCK
from detector.model.results import Event
from detector.model.rows import NO_TIME
from detector.model.settings import STRUCTURAL, ModelSettings
from detector.model.stages.clock import Key
from detector.state import fields, limits, migration, version1
from detector.state.fields import Fields
from detector.state.format import deserialise, serialise, version_of

ENGINE, KEY, FLEET = "engine", "key/", "fleet"
KEY_PLAN = plan_for(Key, Shape(0))


class _Engine(msgspec.Struct):
    settings: ModelSettings
    clock: tuple[int, float, float, float]
    last: Moment
    silence: Open | None
    pending: list[Event]
    waiting: dict[str, list[Command]] = {}


class _Model(msgspec.Struct):
    mode: str
    lengths: dict[str, int]
    fields: Fields


class _Blocks(msgspec.Struct):
    sensors: tuple[str, ...]
    machine: Fields
    models: list[_Model]


class _Key(msgspec.Struct):
    record: Fields
    blocks: _Blocks | None
    incidents: list[tuple[Subject, Open]]
    ended: list[Marked] = []
    notes: list[tuple[str | None, str]] = []


def snapshot(engine: Engine, changed_only: bool = False) -> dict[str, bytes | None]:
    """All the entries, or those changed since the last snapshot or restore. None deletes an entry."""
    table, fleet = engine.table, engine.fleet
    entries: dict[str, bytes | None] = {KEY + key: None for key in table.deleted if changed_only}
    clock: Any = engine.workspace.stream[list(CLOCK)].item()
    header = _Engine(engine.settings, clock, engine.last, engine.ledger.silence, engine.pending, table.waiting)
    entries[ENGINE] = serialise(header)
    if fleet.blocks and (fleet.changed or not changed_only):
        entries[FLEET], fleet.changed = serialise(_saved_blocks(*fleet.blocks)), False
    slots = np.flatnonzero(table.records["changed" if changed_only else "alive"])
    table.records["changed"], table.saved[slots] = False, True
    table.deleted.clear()
    records = table.records.view(np.uint8).reshape(-1, Key.dtype.itemsize)
    for slot in slots.tolist():
        blocks = _saved_blocks(machine, table.models[slot]) if (machine := table.machines[slot]) else None
        incidents, notes = list(table.incidents.get(slot, {}).items()), list(table.notes.get(slot, {}).items())
        saved = _Key(fields.saved(KEY_PLAN, records[slot]), blocks, incidents, table.ended.get(slot, []), notes)
        entries[KEY + table.names[slot]] = serialise(saved)
    return entries | limits.snapshot(engine, changed_only)


def entries_of(engine: Engine) -> dict[str, bytes]:
    """A whole snapshot."""
    return {name: entry for name, entry in snapshot(engine).items() if entry is not None}


def without_models(entries: Mapping[str, bytes]) -> dict[str, bytes]:
    """What is left of a saved state for another engine's entries to be laid over."""
    return {name: entry for name, entry in entries.items() if not name.startswith((KEY, FLEET, limits.WATCH))}


def _saved_blocks(machine: Block, models: tuple[Block, ...]) -> _Blocks:
    saved = [_Model(model.mode, _lengths(model.shape), fields.saved(model.plan, model.memory)) for model in models]
    return _Blocks(machine.names, fields.saved(machine.plan, machine.memory), saved)


@lru_cache(maxsize=64)
def _lengths(shape: Shape) -> dict[str, int]:
    return {axis: length for axis, length in shape._asdict().items() if length}


def saved_settings(entries: Mapping[str, bytes]) -> ModelSettings:
    """The settings that the entries were saved under."""
    return _header(entries).settings if ENGINE in entries else ModelSettings()


def restore(engine: Engine, entries: Mapping[str, bytes]) -> None:
    """Load a snapshot into a new engine."""
    if ENGINE not in entries:
        return
    header = _header(entries)
    slots = _load_keys(engine, entries, header, lambda key: True)
    for field, value in zip(CLOCK, header.clock, strict=True):
        engine.workspace.stream[field] = value
    engine.last, engine.ledger.silence, engine.pending = header.last, header.silence, header.pending + engine.pending
    engine.table.saved[slots], engine.table.waiting = True, header.waiting
    limits.restore(engine, entries)


def seed(engine: Engine, entries: Mapping[str, bytes], belongs: Callable[[str], bool]) -> None:
    """Give a new engine some of another stream's keys. They count as silent only after their first record here."""
    if ENGINE not in entries:
        return
    slots, records = _load_keys(engine, entries, _header(entries), belongs), engine.table.records
    for field, value in (dict.fromkeys(TIMES, NO_TIME) | {"heard": 0, "patience": math.inf, "changed": True}).items():
        records[field][slots] = value
    engine.fleet.changed = True
    seed_holds(engine, entries, lambda key: KEY + key not in entries or belongs(key))  # a new key may come anywhere


def seed_holds(engine: Engine, entries: Mapping[str, bytes], belongs: Callable[[str], bool]) -> None:
    """Take over the holds that are in no key's entry: those that wait for their key or sensor, and the limits'."""
    engine.table.waiting |= {key: holds for key, holds in _header(entries).waiting.items() if belongs(key)}
    limits.seed(engine, entries, belongs)


def add(engine: Engine, entries: Mapping[str, bytes]) -> None:
    """Give an engine the keys of a fit. Each keeps its latest time, and is idle from now by this stream's clock."""
    slots = _load_keys(engine, entries, _header(entries), lambda key: True)
    engine.table.records["heard"][slots] = engine.workspace.stream["clock"]


def _header(entries: Mapping[str, bytes]) -> _Engine:
    if version_of(entries[ENGINE]) > 1:
        return deserialise(entries[ENGINE], _Engine, "the saved state")
    old = version1.read_engine(entries[ENGINE])
    silence, pending = migration.incident(old.silence) if old.silence else None, list(map(migration.event, old.pending))
    return _Engine(migration.settings(old.settings), old.clock, Moment(*old.last), silence, pending)


def _load_keys(
    engine: Engine, entries: Mapping[str, bytes], header: _Engine, belongs: Callable[[str], bool]
) -> list[int]:
    settings = header.settings
    for name in STRUCTURAL:
        if (was := getattr(settings, name)) != (now := getattr(engine.settings, name)):
            raise StateError(
                f"the saved models have {name} {was}, not {now}: go back to that setting, "
                "or start afresh with another state folder or group"
            )
    loader = _Loader(engine, header)
    if FLEET in entries:
        place = "the saved model of the fleet"
        engine.fleet.blocks = loader.blocks(deserialise(entries[FLEET], _Blocks, place), place)
    keys = [name.removeprefix(KEY) for name in entries if name.startswith(KEY)]
    slots = [loader.key(key, entries[KEY + key]) for key in keys if belongs(key)]
    engine.table.tidy()
    engine.refit(slots, settings)
    return slots


class _Loader:
    """Keys are mostly alike, so each starts as a copy of a blank one, and shares its names."""

    def __init__(self, engine: Engine, header: _Engine) -> None:
        self._engine, self._watermark = engine, header.clock[CLOCK.index("watermark")]
        self._machine = lru_cache(maxsize=4)(lambda names, series: new_machine(names, series, engine.settings))
        self._model = lru_cache(maxsize=4)(lambda shape: new_model(shape, (), ""))

    def key(self, key: str, entry: bytes) -> int:
        if version_of(entry) <= 1:
            return self._migrated(key, version1.read_key(key, entry))
        place = f"the saved model of {key!r}"
        saved, table = deserialise(entry, _Key, place), self._engine.table
        slot = self._engine.install(key, *(self.blocks(saved.blocks, place) if saved.blocks else (None, ())))
        record = table.records[slot : slot + 1]
        if not fields.load_unchanged(saved.record, KEY_PLAN, record.view(np.uint8)):
            for name, value in self._named(saved.record, place).items():
                if name in KEY_PLAN.saved:
                    record[name] = value
        record["changed"] = BLANK["changed"]
        if saved.incidents:
            table.incidents[slot] = dict(saved.incidents)
        if saved.ended:
            table.ended[slot] = saved.ended
        if saved.notes:
            table.notes[slot] = dict(saved.notes)
        return slot

    def _migrated(self, key: str, old: version1.Key) -> int:
        """The key counts as changed, so the next save has it in today's form, with the events that this gave."""
        engine, machine, models = self._engine, None, []
        if any(model.profile != engine.settings.profile for model in old.models):
            raise StateError(f"the saved model of {key!r} is damaged: it has another profile")
        new = migration.key(old, engine.settings.seed, self._watermark)
        if new.models:
            machine = self._machine(new.sensors, new.models[0].shape.series).copy()
            machine.assign(new.machine)
            for each in new.models:
                models.append(model := self._model(each.shape).copy())
                model.assign(each.values)
                model.names, model.mode, model["mode"] = machine.names, each.mode, hashed(each.mode)
        slot = engine.install(key, machine, tuple(models))
        for name, value in new.record.items():
            engine.table.records[name][slot] = value
        if new.incidents:
            engine.table.incidents[slot] = new.incidents
        engine.pending += new.superseded
        return slot

    def blocks(self, saved: _Blocks, place: str) -> tuple[Block, tuple[Block, ...]]:
        series = int(self._engine.workspace.work["series"])
        machine = self._filled(self._machine(saved.sensors, series), saved.machine, place)
        models = []
        for each in saved.models:
            shape = Shape(*(each.lengths.get(axis, 0) for axis in Shape._fields))
            if (shape.width, shape.series) != (len(saved.sensors), series):
                raise StateError(f"{place} is damaged: its sensors do not fit its tables")
            models.append(model := self._filled(self._model(shape), each.fields, place))
            model.names, model.mode, model["mode"] = machine.names, each.mode, hashed(each.mode)
        return machine, tuple(models)

    def _filled(self, blank: Block, saved: Fields, place: str) -> Block:
        block = blank.copy()
        if not fields.load_unchanged(saved, block.plan, block.memory):
            block.assign(self._named(saved, place))
        return block

    @staticmethod
    def _named(saved: Fields, place: str) -> dict[str, Any]:
        try:
            return fields.named(saved)
        except ValueError:
            raise StateError(f"{place} is damaged: its values do not fit its fields") from None
