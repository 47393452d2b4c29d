"""Making a key's models, and widening them when a row brings new sensors."""

from functools import lru_cache

import numpy as np

from detector.model.engine import steering
from detector.model.engine.blocks import Block, columns_of, drop, name_sensors, new_machine, new_model
from detector.model.engine.fleet import Fleet
from detector.model.engine.keys import Keys, Subject
from detector.model.engine.ledger import Ledger, Moment
from detector.model.engine.names import mixing_rows
from detector.model.engine.plans import plan_for
from detector.model.engine.sizing import MOST_DIMENSIONS, Shape, shape_for, warmup_for
from detector.model.layout import Machine, Model
from detector.model.results import Event
from detector.model.settings import ModelSettings
from detector.model.stages.scaling import TRIAL
from detector.model.stages.work import MISSING

MOST_MODES = 64
"""A further mode takes the place of the one that was used longest ago."""
STRAYS, STRAY_AFTER, GONE_AFTER = 32, 100, 10_000
"""A new name takes an old one's place, if that was in no model and is one of this many that have been absent for so
many records, or if it has been missing for the last figure."""


class Refused(Exception):
    """The row would take its key past a limit. The arguments are the cause and the reason."""


class Growth:
    """Builds models under one set of settings."""

    def __init__(self, settings: ModelSettings, keys: Keys, ledger: Ledger, fleet: Fleet) -> None:
        self._settings, self._keys, self._ledger, self._fleet = settings, keys, ledger, fleet
        self._memory = 0
        """The bytes of all the blocks, once those planned for the row in hand are made."""
        self._blank = lru_cache(maxsize=4)(self._first_blocks)

    def widen(self, slot: int, given: tuple[str, ...], mode: str, at: Moment, events: list[Event]) -> None:
        """Give the key these sensors beside its own, and a model for this mode. Adds to `events`, refused or not."""
        keys, self._memory = self._keys, self._keys.memory
        machine, models = keys.machines[slot], keys.models[slot]
        if machine is None:
            machine, models = self._start(given, mode)
        elif (own := set(machine.names)) and (new := [name for name in given if name not in own]):
            events += self._retire(slot, machine, new, at)
        names = tuple(dict.fromkeys(machine.names + given))
        if len(names) > len(machine.names):
            self._memory += plan_for(Machine, machine.shape._replace(width=len(names))).size - machine.plan.size
            models = tuple(self._widened(model, names) for model in models)
            machine = new_machine(names, machine.shape.series, self._settings, machine)
        if all(model.mode != mode for model in models):
            kept = sorted(models, key=lambda model: model["used"])[1 - MOST_MODES :]
            self._memory -= sum(model.plan.size for model in models if model not in kept)
            models = (*kept, self._new(names, mode, self._checked(shape_for(self._settings, len(names)))))
        keys.set_blocks(slot, machine, models)
        if keys.waiting:
            steering.set_waiting_holds(keys, slot)

    def _start(self, names: tuple[str, ...], mode: str) -> tuple[Block, tuple[Block, ...]]:
        if started := self._fleet.start(self._settings):
            self._spend(sum(block.plan.size for block in (started[0], *started[1])))
            return started
        self._checked(shape_for(self._settings, len(names)))
        machine, model = self._blank(names, mode)
        self._spend(machine.plan.size)
        return machine.copy(), (model.copy(),)

    def _first_blocks(self, names: tuple[str, ...], mode: str) -> tuple[Block, Block]:
        shape = shape_for(self._settings, len(names))
        return new_machine(names, shape.series, self._settings), self._new(names, mode, shape)

    def _new(self, names: tuple[str, ...], mode: str, shape: Shape, old: Block | None = None) -> Block:
        model = new_model(shape, names, mode, old)
        model["warmup"] = warmup_for(self._settings, shape.dims)
        if shape.projected:
            model["projection.mixing"] = mixing_rows(names, self._settings.seed, shape.dims)
        if shape.series and self._settings.inputs:
            model["views.rough"] = True
        return model

    def _widened(self, old: Block, names: tuple[str, ...]) -> Block:
        shape, self._memory = shape_for(self._settings, len(names)), self._memory - old.plan.size
        if old.shape.first_rows:
            shape = shape._replace(first_rows=max(shape.first_rows, old.shape.first_rows))
            return self._new(names, old.mode, self._checked(shape), old)
        if self._starts_again(old, shape):
            return self._new(names, old.mode, self._checked(shape))
        shape = old.shape._replace(width=len(names), dims=old.shape.dims if old.shape.projected else len(names))
        return new_model(self._checked(shape), names, old.mode, old)

    def _starts_again(self, old: Block, shape: Shape) -> bool:
        """`textbook` learns complete rows only, and with a new sensor the few that it has are not.

        Under `project: auto`, a model that is now mostly new sensors, or too wide to go on, is made again projected.
        """
        if old.shape.projected:
            return False
        if self._settings.project == "auto" and shape.projected:
            return shape.width > min(2 * int(old["scaling.active"].sum()), MOST_DIMENSIONS // 4)
        return self._settings.profile == "textbook" and old["records"] < min(TRIAL, old["warmup"])

    def _retire(self, slot: int, machine: Block, new: list[str], at: Moment) -> list[Event]:
        """Give new names the places of old ones, so that names which keep changing cannot fill a key."""
        models, absent = self._keys.models[slot], machine["readings.sensors.absent"]
        active = np.any([model["scaling.active"] for model in models], axis=0)
        idle = (machine["readings.sensors.held"] == 0) & (machine["incidents.member"] == 0)
        for model in models:  # or the context would take the new sensor for its input
            idle[list(columns_of(model, "drivers"))] = False
        if machine.shape.series:  # an incident goes by its first sensor's place, which is kept while others are in it
            leads = machine["runs.stuck"] - 1
            idle[leads[(leads >= 0) & (leads != np.arange(len(leads)))]] = False
        strays = idle & ~active & (absent >= STRAY_AFTER)
        places = np.flatnonzero((strays & (strays.sum() >= STRAYS)) | (idle & (absent >= GONE_AFTER)))
        places = places[np.argsort(-absent[places], kind="stable")][: len(new)].tolist()
        names, events = list(machine.names), []
        for j, name in zip(places, new, strict=False):
            if group := machine["readings.sensors.missing"][j]:
                events += self._ledger.resolve(slot, Subject(MISSING, int(group) - 1), "retired", at)
                steering.forget_missing(machine, models, int(group))
            for subject in steering.leave_incidents(machine, models, j, restore=True):
                events += self._ledger.resolve(slot, subject, "retired", at)
            steering.forget_sensor(machine, j)
            names[j] = name
            for model in models:
                drop(model, j)
        if places:
            name_sensors(machine, tuple(names), self._settings)
            for model in models:
                model.names = machine.names
        return events

    def _checked(self, shape: Shape) -> Shape:
        if shape.width > self._settings.max_sensors:
            reason = f"the key would have {shape.width:,} sensors, and max_sensors is {self._settings.max_sensors:,}"
            raise Refused("too_many_sensors", reason)
        if shape.dims > MOST_DIMENSIONS:
            reason = (
                f"{shape.dims:,} dimensions are too many for a full covariance, whose limit is {MOST_DIMENSIONS:,}: "
                "use --project auto or a smaller --project, or choose some with --sensors"
            )
            raise Refused("too_wide", reason)
        self._spend(plan_for(Model, shape).size)
        return shape

    def _spend(self, size: int) -> None:
        self._memory += size
        if self._memory > self._settings.max_memory << 20:
            reason = (
                f"its model needs {size / (1 << 20):.3g} MB, and the models would pass max_memory, which is "
                f"{self._settings.max_memory:,} MB: raise that, use --project auto, or choose sensors with --sensors"
            )
            raise Refused("too_much_memory", reason)
