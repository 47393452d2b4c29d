"""The one mapper from the fields of format version 1 to today's stages.

Version 1 kept a key's sensors, holds and incidents once for each mode, each in its own order. Today the key has them,
in one order. What that version never learned starts blank, such as the context, or from an estimate that errs toward
silence. Fields are named by path, as `Block.assign` takes them.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.model.engine.blocks import packed
from detector.model.engine.keys import Open, Subject
from detector.model.engine.names import hashed, mixing_rows
from detector.model.engine.sizing import Shape
from detector.model.maths.long_run import MEMORY
from detector.model.results import KINDS, Event
from detector.model.rows import NO_TIME, Floats, iso_time
from detector.model.settings import ModelSettings
from detector.model.stages import history, incidents, stuck, work
from detector.model.stages.projection import MIXING_UNIT
from detector.model.stages.views.baseline import ROAMING
from detector.model.stages.views.record import FOLLOW
from detector.state import version1

Values = dict[str, Any]

SERIES_PAGE, SINGLE_PAGE = 40.0, 9.0
"""The evidence that paged in version 1: in unprojected `sensors`, and in every other model. Today that is 1."""
RANGE, RESTING_RANGE = 3.0, 0.5
"""A sensor's range was not kept, so it starts at this many standard deviations, and readings widen it. A sensor at the
end of its range is at rest and not stuck. So one that has had long runs starts narrow, and finds its true ends."""


class Model(NamedTuple):
    mode: str
    shape: Shape
    values: Values


class Key(NamedTuple):
    record: Values
    sensors: tuple[str, ...]
    machine: Values
    models: list[Model]
    incidents: dict[Subject, Open]
    superseded: list[Event]
    """The ends of the incidents that another of the key's now stands for."""


def settings(old: version1.Settings) -> ModelSettings:
    return msgspec.convert(msgspec.to_builtins(old), ModelSettings)


def event(old: version1.Event) -> Event:
    """An adopted incident had lost the time at which it fired, so it is `since` its adoption."""
    return msgspec.convert(msgspec.to_builtins(old) | {"since": old.time}, Event)


def incident(old: version1.Open) -> Open:
    latest = event(old.event)
    return Open(old.born, latest, latest.sensors)


def key(old: version1.Key, seed: int, watermark: float) -> Key:
    in_use = sorted(old.models, key=lambda model: model.fields["mode"] != old.fields["current"])
    names = tuple(dict.fromkeys(name for model in in_use for name in model.names))
    modes = [_Mode(model, names, model is in_use[0]) for model in in_use]
    opened = _Incidents(old, {mode.old.mode: mode for mode in modes}, len(names))
    record = _record(old.fields, watermark)
    record["open"] = sum(subject.kind != work.NO_DATA for subject in opened.entries)
    if not modes:
        return Key(record, (), {}, [], opened.entries, opened.superseded)
    if modes[0].fields["mode"] == old.fields["current"]:
        record["current"] = hashed(modes[0].old.mode)
    machine = _readings(modes, opened) | opened.fields(modes[0])
    machine |= _runs(modes, opened) if modes[0].series else {}
    models = [Model(mode.old.mode, mode.shape, _model(mode, opened, seed)) for mode in modes]
    models[0].values["used"] = old.fields["rows"]
    return Key(record, names, machine, models, opened.entries, opened.superseded)


def _record(old: Values, watermark: float) -> Values:
    kept = "rows offset time held held_until heard period longest_gap patience score gaps alive silent state"
    record, time = {name: old[name] for name in kept.split()}, old["time"]
    if time != NO_TIME:
        record["first"] = max(time - int(old["rows"] * old["period"] * 1e9), NO_TIME + 1)
        if -(2**63) < (before := (watermark - old["patience"]) * 1e9) < time - 2e9 * old["patience"]:
            record["before"], record["after"] = int(before), time  # its last time may be wild, so it may come back
    return record


class _Mode:
    """A model of version 1, with its tables in the order of the key's sensors."""

    def __init__(self, old: version1.Model, names: tuple[str, ...], is_current: bool) -> None:
        self.is_current = is_current
        self.old, self.fields, self.tables, self.names = old, old.fields, old.tables, names
        self.series, self.in_order = old.profile == "sensors", old.names == names
        self.has_baseline = self.series and not old.projected
        at = {name: j for j, name in enumerate(names)}
        self.places = np.array([at[name] for name in old.names])
        """Where each of its sensors is among the key's."""
        dims = old.dims if old.projected else len(names)
        lengths = (int(self.series), int(not self.series), int(old.projected), old.fields["founding"])
        self.shape = Shape(len(names), dims, *lengths)
        self.sensors = self.by_sensor(old.tables["sensors"])

    def by_sensor(self, table: NDArray, blank: float = 0.0) -> NDArray:
        """A table whose last axis is the model's sensors. Those that it lacks are `blank`."""
        if self.in_order:
            return table
        wider = np.full((*table.shape[:-1], len(self.names)), blank, table.dtype)
        wider[..., self.places] = table
        return wider

    def by_dimension(self, table: NDArray, blank: float = 0.0) -> NDArray:
        return table if self.old.projected else self.by_sensor(table, blank)

    def vector(self, name: str, blank: float = 0.0) -> NDArray:
        return self.by_dimension(self.tables[name], blank)

    def triangle(self, name: str) -> NDArray:
        return packed(self.by_dimension(self.vector(name).swapaxes(-1, -2)).swapaxes(-1, -2))

    def factors(self, stage: str) -> Values:
        """A factor depends on the order of the dimensions. In a new order it is made anew at the next row."""
        if not (self.in_order or self.old.projected):
            return {}
        kept = {"fresh": self.fields["fresh"], "precision": self.tables["precision"]}
        return _within(stage, kept | {"inverse": packed(self.tables["inverse"])})

    def moments(self) -> tuple[Floats, Floats]:
        """The long-run mean and variance of each sensor's value."""
        if self.old.projected:
            residuals = self.by_sensor(self.tables["residuals"])
            return residuals["mean"], residuals["scatter"] / max(self.fields["wide_weight"], 1)
        if self.series:
            return self.vector("usual"), self.vector("variance")
        return self.vector("mean"), self.by_sensor(self.tables["scatter"].diagonal()) / max(self.fields["weight"], 1)

    def in_units(self, values: Floats) -> Floats:
        return self.by_sensor(self.tables["centre"]) + self.by_sensor(self.tables["scale"]) * values


class _Slot(NamedTuple):
    """An anomaly or a drift, in the mode and the slot that it had."""

    mode: _Mode
    slot: int
    event: Event

    @property
    def old(self) -> Any:
        return self.mode.tables["incidents"][self.slot]

    @property
    def lead(self) -> int:
        return int(self.mode.places[self.old["lead"]])

    @property
    def quiet(self) -> int:
        """Only the mode in use can have a loud incident. With no baseline, one was loud for as long as it fired."""
        always_loud = self.old["status"] == version1.FIRING and not self.mode.has_baseline
        return max(0 if always_loud else int(self.old["quiet"]), not self.mode.is_current)

    def members(self) -> NDArray[np.bool_]:
        """Under a projection, version 1 could lay a fault's alarms to an incident that did not have its sensor."""
        mode = self.mode
        owned = mode.sensors["owners"] >> self.slot & 1 != 0
        if mode.series and mode.old.projected and not (self.quiet or mode.fields["evidence"]):
            mean, variance = mode.moments()
            far = (mode.by_sensor(mode.tables["last"]) - mean) ** 2 > work.NOTABLE**2 * variance
            owned |= far & (mode.sensors["owners"] == 0) & (mode.sensors["active"] != 0)
        return owned


class _Incidents:
    """A key's open incidents, under today's subjects. Each keeps its id, so that receivers see it end."""

    def __init__(self, old: version1.Key, modes: dict[str, _Mode], width: int) -> None:
        self.entries: dict[Subject, Open] = {}
        self.superseded: list[Event] = []
        self.slots: list[_Slot] = []
        self.member = np.zeros(width, int)
        by_age = sorted(old.incidents, key=lambda pair: pair[1].born)
        for (mode, old_kind, which), old_entry in sorted(by_age, key=lambda pair: pair[1].event.status != "firing"):
            kind, entry = KINDS.index(version1.KINDS[old_kind]), incident(old_entry)
            if kind in (work.STUCK, work.MISSING):
                which = int(modes[mode].places[which])
            elif kind != work.NO_DATA:
                which, slot = len(self.slots), _Slot(modes[mode], which, entry.event)
                self.slots += [slot] if which < incidents.SLOTS else []
            if Subject(kind, which) in self.entries or (
                kind in (work.ANOMALY, work.DRIFT) and which >= incidents.SLOTS
            ):
                self.superseded.append(_superseded(entry.event, old.fields))
            else:
                self.entries[Subject(kind, which)] = entry
        self.entries = dict(sorted(self.entries.items(), key=lambda pair: pair[1].born))
        # A sensor is now part of one incident: one that it leads before any other, and then the least quiet.
        loudest_last = sorted(enumerate(self.slots), key=lambda pair: (-pair[1].quiet, -pair[0]))
        for place, slot in loudest_last:
            self.member[slot.members()] = place + 1
        for place, slot in loudest_last:
            self.member[slot.lead] = place + 1

    def leads(self, kind: int) -> list[int]:
        return [subject.which for subject in self.entries if subject.kind == kind]

    def fields(self, current: _Mode) -> Values:
        page = SERIES_PAGE if current.has_baseline else SINGLE_PAGE
        values = {"evidence": current.fields["evidence"] / page, "since": current.fields["since"]}
        if self.slots:
            slots = [self._slot(place, slot) for place, slot in enumerate(self.slots)]
            columns = {name: np.array([slot[name] for slot in slots]) for name in slots[0]}
            loud = np.count_nonzero(columns["quiet"] == 0)
            firing = (self.member != 0) & (columns["state"][self.member - 1] == incidents.FIRING)
            values |= _within("slots", columns) | _within("suspects", self._suspects(current.names))
            values |= {"serial": len(slots), "open": len(slots), "loud": loud, "member": self.member, "firing": firing}
            if loud and not current.has_baseline:  # those models spent their evidence on the page
                values["evidence"] = incidents.STORED
        return _within("incidents", values)

    @staticmethod
    def _slot(place: int, slot: _Slot) -> Values:
        """Its size is measured anew, so it escalates only if it grows from here."""
        old, first, kind = slot.old, slot.event.sensors[0], KINDS.index(slot.event.kind)
        return {name: old[name] for name in ("age", "away", "back")} | {
            "state": incidents.FIRING if old["status"] == version1.FIRING else incidents.ADOPTED,
            "kind": kind,
            "witness": work.BY_HISTORY if kind == work.DRIFT else work.BY_GAUSSIAN,
            "sign": 1 if (first.observed or 0.0) > (first.expected or 0.0) else -1,
            "lead": slot.lead,
            "serial": place + 1,
            "quiet": slot.quiet,
        }

    def _suspects(self, names: tuple[str, ...]) -> Values:
        observed, expected = np.full((2, len(names)), math.nan)
        for sensor in (sensor for slot in self.slots for sensor in slot.event.sensors if sensor.name in names):
            j = names.index(sensor.name)
            observed[j], expected[j] = np.array([sensor.observed, sensor.expected], float)
        return {"observed": observed, "expected": expected, "peak": np.nan_to_num(observed - expected)}

    def relations(self, mode: _Mode) -> Values:
        """What each incident's first sensor must obey to be back. A mode that has none is given one at its next row."""
        homes, variance = mode.moments()
        if mode.has_baseline:
            homes, variance = (
                mode.vector("anchor"),
                mode.vector("sd") ** 2 + ROAMING / FOLLOW * variance * mode.vector("gain"),
            )
        homes, slopes = homes.copy(), np.zeros((len(self.slots), mode.shape.dims))
        serial, intercept, spread, leverage = np.zeros((4, len(self.slots)))
        for place, own in self._as_seen_in(mode):
            serial[place], intercept[place], spread[place] = place + 1, own.old["intercept"], own.old["spread"]
            slopes[place] = mode.vector("relations")[own.slot]
            if mode.old.projected:
                leverage[place] = slopes[place] @ mode.by_sensor(mode.tables["mixing"].T).T[own.lead] / MIXING_UNIT
                spread[place] /= 1 - leverage[place]
            if mode.has_baseline:
                home, gain = mode.vector("homes")[own.slot], mode.vector("gain")
                homes[self.member == place + 1] = home[self.member == place + 1]
                wanders = gain > 2 * gain[own.lead]  # version 1 followed these sensors; today they have no slope
                spread[place] = math.hypot(spread[place], *(slopes[place] * mode.vector("sd"))[wanders])
                slopes[place, wanders] = 0.0
                intercept[place] = home[own.lead] - slopes[place] @ home
        columns = {"serial": serial, "intercept": intercept, "spread": spread, "leverage": leverage}
        relations = _within("relations", columns)
        spreads = np.sqrt(np.where(variance > 0, variance, 1.0))
        return relations | {"slopes": slopes, "homes": homes, "spreads": spreads}

    def _as_seen_in(self, mode: _Mode) -> Iterator[tuple[int, _Slot]]:
        """A fault that paged in several modes has, in each of them, the relation that it had there."""
        for place, slot in enumerate(self.slots):
            alike = [other for other in (slot, *self.slots) if other.mode is mode and other.lead == slot.lead]
            if alike:
                yield place, alike[0]


def _superseded(last: Event, record: Values) -> Event:
    """At the key's latest record."""
    summary = f"{last.sensors[0].name} is still at fault, and another incident of this key now stands for it"
    at = {"offset": record["offset"], "index": None, "time": iso_time(record["time"])}
    return msgspec.structs.replace(last, status="resolved", reason="superseded", summary=summary, **at)


def _within(stage: str, values: Values) -> Values:
    return {f"{stage}.{path}": value for path, value in values.items()}


def _columns(table: NDArray) -> Values:
    return {name: table[name] for name in table.dtype.names or ()}


def _latest(modes: list[_Mode], tables: list[NDArray]) -> NDArray:
    """Each sensor's entry in the mode that was last used, or else in another that has the sensor."""
    return np.select([mode.sensors["active"] != 0 for mode in modes], tables, tables[0])


def _readings(modes: list[_Mode], opened: _Incidents) -> Values:
    """A sensor that was held in any mode is held, for the longest of its times."""
    sensors = np.array([mode.sensors for mode in modes])
    held, until = sensors["held"] != 0, sensors["held_until"]
    missing, absent = np.zeros(sensors.shape[1], int), _latest(modes, list(sensors["absent"]))
    for j in opened.leads(work.MISSING):
        missing[j], absent[j] = j + 1, sensors["absent"][:, j].max()
    values = {
        "held": held.any(0),
        "held_from": np.full(len(missing), NO_TIME),
        "held_until": np.where((held & (until == NO_TIME)).any(0), NO_TIME, np.where(held, until, NO_TIME).max(0)),
        "absent": absent,
        "missing": missing,
        "longest_absence": sensors["longest_absence"].max(0),
    }
    return _within("readings.sensors", values)


def _runs(modes: list[_Mode], opened: _Incidents) -> Values:
    """`last` stays blank: a reading cannot be had back from its value exactly, and a run goes on across a blank."""
    runs, longest, liveliness = (
        [mode.by_sensor(mode.tables[name]) for mode in modes] for name in ("run", "longest_run", "liveliness")
    )
    run, groups, leads = _latest(modes, runs), np.zeros(len(modes[0].names), int), opened.leads(work.STUCK)
    for lead in leads:
        own = max(runs, key=lambda each: each[lead])
        groups[(own == own[lead]) & (own > 0) & (groups == 0)] = lead + 1
    groups[leads] = np.array(leads, int) + 1
    lowest, highest = np.full(len(run), math.inf), np.full(len(run), -math.inf)
    for mode, own in zip(modes, runs, strict=True):
        mean, variance = mode.moments()
        reach = np.where(np.max(longest, axis=0) < stuck.FROZEN, RANGE, RESTING_RANGE) * np.sqrt(variance)
        freezing = own >= np.maximum(2 * np.max(longest, axis=0), stuck.FROZEN)  # which must not pass for rest
        reach += freezing * np.abs(mode.by_sensor(mode.tables["last"]) - mean)
        known = mode.sensors["active"] != 0
        lowest = np.minimum(lowest, np.where(known, mode.in_units(mean - reach), math.inf))
        highest = np.maximum(highest, np.where(known, mode.in_units(mean + reach), -math.inf))
    values = {
        "records": min(sum(mode.fields["learned"] for mode in modes if not mode.shape.first_rows), MEMORY),
        "open": len(leads),
        "lowest": lowest,
        "highest": highest,
        "run": run,
        "longest": np.max(longest, axis=0),
        "liveliness": _latest(modes, liveliness),
        "stuck": groups,
    }
    return _within("runs", values)


def _model(mode: _Mode, opened: _Incidents, seed: int) -> Values:
    values = {"records": mode.fields["learned"], "warmup": mode.fields["warmup"]} | _scaling(mode)
    if mode.shape.first_rows:
        mixing = mixing_rows(mode.names, seed, mode.shape.dims) if mode.shape.projected else None
        return values if mixing is None else values | {"projection.mixing": mixing}
    values |= _views(mode) | _history(mode) if mode.series else _gaussian(mode)
    values |= _projection(mode) if mode.shape.projected else {}
    if opened.slots:
        values |= _within("relations", relations := opened.relations(mode))
        if mode.has_baseline:
            values["views.anchor"] = np.where(opened.member, relations["homes"], values["views.anchor"])
        if mode.series and not mode.is_current:
            values |= _as_if_calm(mode, values, opened.member != 0)
    if mode.series:
        values["duties.level"] = values["history.moments.smooth"]
    return values


def _as_if_calm(mode: _Mode, values: Values, members: NDArray[np.bool_]) -> Values:
    """A mode's running means stopped when the key left it. A fault that has since ended must not return with them."""
    baseline = values["views.mean"]
    calm = {"views.shift": np.zeros_like(baseline), "views.long_run.smooth": baseline}
    if mode.has_baseline:
        calm = {path: np.where(members, level, values[path]) for path, level in calm.items()}
        calm["history.moments.smooth"] = calm["views.long_run.smooth"]
    return calm


def _scaling(mode: _Mode) -> Values:
    sensors, tables = mode.sensors, mode.tables
    values = {
        "centre": mode.by_sensor(tables["centre"]),
        "scale": mode.by_sensor(tables["scale"], 1.0),
        "active": sensors["active"],
        "changes": sensors["changes"],
        "trials.mean": sensors["trial_mean"],
        "trials.scatter": sensors["trial_scatter"],
        "trials.count": sensors["trial"],
        "trials.accepting": sensors["accepting"],
    }
    return _within(
        "scaling", values | ({"early": mode.by_sensor(tables["early"], math.nan)} if mode.shape.first_rows else {})
    )


def _gaussian(mode: _Mode) -> Values:
    values = {name: mode.fields[name] for name in ("weight", "rank", "log_gamma", "prior", "restrained")}
    values |= {
        "mean": mode.vector("mean"),
        "slack": mode.vector("slack", math.inf),
        "scatter": mode.triangle("scatter"),
    }
    values |= _within("shrunken", _columns(mode.tables["habits"][0]))
    return _within("gaussian", values) | mode.factors("gaussian")


def _views(mode: _Mode) -> Values:
    values = {name: mode.fields[name] for name in ("weight", "based", "last_distance", "last_shift")}
    for name in "mean", "anchor", "shift", "fourth", "gain", "slow", "lag", "wander", "step":
        values[name] = mode.vector(name)
    values |= {
        "null_weight": mode.fields["law_weight"],
        "sd": mode.vector("sd", 1.0),
        "last": mode.vector("smooth" if mode.old.projected else "last"),
        "covariance": mode.triangle("scatter"),
    }
    values |= _within("nulls", _columns(mode.tables["views"])) | _within("long_run", _long_run(mode))
    return _within("views", values) | mode.factors("views")


def _long_run(mode: _Mode) -> Values:
    return {"mean": mode.vector("usual")} | {name: mode.vector(name) for name in ("variance", "jitter", "smooth")}


def _history(mode: _Mode) -> Values:
    """Its limits stay blank until the stage next sets them, within a few records."""
    tables, (mean, variance) = mode.tables, mode.moments()
    if mode.old.projected:  # only the mixtures had a jitter, and no sensor had a reference
        share = tables["jitter"] / np.maximum(tables["variance"], 1e-300)
        moments = {"mean": mean, "variance": variance, "jitter": variance * share.mean(), "smooth": mean}
        steady = (share >= history.STEADY).all() & (mode.by_sensor(tables["liveliness"]) >= stuck.COARSE)
        values = {"reference": mean, "reference_sd": np.sqrt(variance), "steady": steady}
    else:
        moments = _long_run(mode)
        values = {name: mode.vector(name) for name in ("reference", "reference_sd")} | {
            "steady": mode.sensors["steady"]
        }
    if mode.shape.width == 1:
        # The range was not kept. The extreme of n normal values, or the one value that would explain the kurtosis.
        count, level = max(mode.fields["weight"], 2.0), tables["scatter"][version1.LEVEL, 0, 0]
        excess = max(tables["fourth"][version1.LEVEL, 0] - 3 * level**2, 0.0)
        reach = max(math.sqrt(2 * math.log(count) * variance[0]), (count * excess) ** 0.25)
        values |= {"lowest": mean[0] - reach, "highest": mean[0] + reach}
    return _within("history", values | {"weight": mode.fields["weight"]} | _within("moments", moments))


def _projection(mode: _Mode) -> Values:
    tables = mode.tables
    values = {name: mode.fields[f"wide_{name}"] for name in ("weight", "due", "dof")}
    values |= {name: mode.by_sensor(tables[name].T).T for name in ("mixing", "slopes", "cross")}
    values |= {
        "waiting_count": mode.fields["waiting_count"],
        "waiting": mode.by_sensor(tables["waiting"]),
        "waiting_mixed": tables["waiting_mixed"],
        "mean": tables["wide_mean"],
        "scatter": packed(tables["wide_scatter"]),
    }
    residuals, weight = _columns(mode.by_sensor(tables["residuals"])), values["weight"]
    values |= _within("residuals", residuals) | {"fills": values["due"] > 0}
    healthy = {"mean": residuals["mean"], "variance": residuals["scatter"] / max(weight, 1)}
    values |= _within("healthy", healthy | {"weight": np.full(len(residuals["mean"]), weight)})
    values |= _within("worst", _columns(tables["habits"][1])) | _within("broad", _columns(tables["habits"][2]))
    return _within("projection", values)
