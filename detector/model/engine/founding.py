"""Choosing a model's context from a sample of its history, and how long that sample goes on.

A model that is no steady Gaussian takes a sample, and is reviewed at the end of its warm-up and whenever the sample
has doubled. Once the sample is full it keeps every other row, until it spans the weeks that a season needs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.model.engine.blocks import Block, columns_of, new_model, reshaped
from detector.model.engine.calibration import calibrate, find_dirt
from detector.model.engine.regression import Design, Fit, ewma, fit
from detector.model.engine.sizing import NEVER
from detector.model.paging.following import SLOW_PATIENCE
from detector.model.rows import Floats
from detector.model.settings import ModelSettings
from detector.model.stages import charts
from detector.model.stages.sample import FIRST_ROOM, is_oversized

FULL_ROOM = 4096
"""Rows in a sample. A longer warm-up is kept whole, up to the next figure."""
MOST_CELLS = 1 << 20
LEAST_ROWS, LEAST_PEER_ROWS = 100, 1000
MOST_PEERS, MOST_CHARTED, MOST_INPUTS, WIDEST = 16, 64, 32, 256
"""Past these widths a model has no peers, no charts, no further inputs, and no context unless it has inputs."""
CYCLES = 3
"""A season is looked for once the sample spans this many of it."""
HOURS = {"day": 24.0, "week": 168.0}
SEASONAL, BY_PEERS, BETTER = 0.7, 0.6, 0.9
"""The share of a sensor's error that may be left: by the clock alone, by its peers, and by a longer season."""
BESIDE_INPUTS = 0.98
"""And by the hour of the day beside inputs, which mostly follow the day themselves."""
LONE = 0.6
"""A stretch with more than this share of a sample's faulty rows has not recurred, and is not fitted."""
Relearn = Callable[[Block, Floats], Block]
"""Gives a model like this one that has learned only these points."""


class Founding:
    """One review of one model."""

    def __init__(self, machine: Block, model: Block, settings: ModelSettings, relearn: Relearn) -> None:
        self._machine, self._model, self._settings, self._relearn = machine, model, settings, relearn
        self._is_input = machine["incidents.suspects.is_input"] != 0

    def review(self, timed: bool, final: bool, cramped: bool) -> Block:
        """The model with a sample begun, or with the context that its sample supports and room for more.

        With `final`, no more rows are at hand. A model is `cramped` when the models are near their limit of memory.
        """
        model, width = self._model, self._model.shape.width
        if cramped:
            model["review_from"] = 2 * model["records"]
            return reshaped(model, sample=0) if model.shape.sample else model
        if not model.shape.sample:
            seasonal = timed and self._settings.seasons != "none" and width <= WIDEST
            if not (seasonal or self._is_input.any() or 1 < width <= MOST_PEERS) or final:
                model["review_from"] = 4 * model["records"]
                return model
            model = reshaped(model, sample=FIRST_ROOM)
            model["sample.stride"] = 1
            return model
        count, warm = int(model["sample.count"]), model["records"] >= model["warmup"]
        if is_oversized(count, model.shape.sample) and not final:
            return reshaped(model, sample=max(FIRST_ROOM, 2 * count))
        hours = model["sample.hours"][:count].astype(float)
        span = float(np.nansum(np.diff(hours) % HOURS["week"]))
        kept = ~_lone_fault(model["sample.faulty"][:count], int(model["sample.stride"]))
        if warm and kept.sum() >= max(LEAST_ROWS, count / 2) and self._can_replace(count, span):
            model = self._found(model["sample.values"][:count][kept].astype(float), hours[kept], span)
        most = min(max(FULL_ROOM, 0 if warm else int(model["warmup"])), max(MOST_CELLS // width, 2 * LEAST_ROWS))
        if warm and count >= most - FIRST_ROOM and (span == 0 or span >= (CYCLES + 1) * HOURS["week"]):
            model = reshaped(model, sample=0)
            model["review_from"] = 4 * model["records"] if not (model.shape.drivers or model.shape.peers) else NEVER
        elif count == model.shape.sample < most:
            model = reshaped(model, sample=min(2 * count, most))
        elif count == model.shape.sample:
            for table in model["sample.values"], model["sample.hours"], model["sample.faulty"]:
                table[: count // 2] = table[1::2]
            model["sample.count"], model["sample.stride"] = count // 2, 2 * model["sample.stride"]
        return model

    def _can_replace(self, count: int, span: float) -> bool:
        """A sample that was begun late, as after a sensor's reset, must first match drivers that are still right."""
        model = self._model
        inputs = set(np.flatnonzero(self._is_input & (model["scaling.active"] != 0)))
        if not model.shape.drivers or inputs != columns_of(model, "drivers"):
            return True
        season = "week" if model["drivers.days"] else "day" if model["drivers.timed"] else None
        long = count * model["sample.stride"] >= min(model["drivers.weight"], LEAST_PEER_ROWS)
        awaited = span > 0 and season in self._seasons(np.inf)
        return long and (not awaited or season in self._seasons(span))

    def _found(self, values: Floats, hours: Floats, span: float) -> Block:
        model, known = self._model, np.isfinite(values)
        usable = (model["scaling.active"] != 0) & (known.sum(0) >= len(values) / 2)
        usable &= np.where(known, values, -np.inf).max(0) > np.where(known, values, np.inf).min(0)
        inputs = np.flatnonzero(usable & self._is_input).tolist()[:MOST_INPUTS]
        targets = np.flatnonzero(usable & ~self._is_input).tolist()
        if not targets:
            return model
        with np.errstate(over="ignore"):  # an angle that has hardly moved is then no angle, as its frequency is 0
            turns = self._machine["readings.sensors.turn"] / model["scaling.scale"]

        def fitted(columns: list[int], season: str, peers: bool = False) -> Fit:
            design = Design(
                values, hours, columns, turns, season, int(model["sample.stride"]), self._settings.seed, targets
            )
            return fit(design, values, targets, peers)

        drivers = plain = fitted(inputs, "none")
        for season in self._seasons(span):
            seasonal = fitted(inputs, season)
            bar = {"day": BESIDE_INPUTS if inputs else SEASONAL, "week": BETTER, self._settings.seasons: 1.0}[season]
            if (seasonal.error < bar * drivers.error).any():
                drivers = seasonal
        bar = SEASONAL if self._settings.seasons == "auto" else BETTER
        driven = np.isfinite(drivers.error) if inputs else drivers.error < bar * plain.error
        # A sensor in an incident stays as it is judged, or the incident could not tell its return.
        was = model["drivers.explained"] != 0 if model.shape.drivers else np.zeros_like(driven)
        driven = np.where(self._machine["incidents.member"] != 0, was & np.isfinite(drivers.error), driven)
        contexts = {"drivers": (drivers, driven)} if driven.any() else {}
        if not inputs and 1 < len(targets) <= MOST_PEERS and len(values) >= LEAST_PEER_ROWS:
            peers = fitted(targets, "none" if drivers.design.season == "none" else "day", peers=True)
            alone = np.minimum(plain.error, _duty_error(model, values))
            explained = peers.error < np.min([BY_PEERS * alone, BETTER * drivers.error, _own_error(values)], axis=0)
            if explained.any():
                contexts["peers"] = peers, explained
        return self._install(contexts, values, was)

    def _seasons(self, span: float) -> list[str]:
        asked = self._settings.seasons
        wanted = {"auto": ["day", "week"], "week": ["day", "week"], "day": ["day"], "none": []}[asked]
        return [season for season in wanted if span >= (CYCLES - (asked != "auto")) * HOURS[season]]

    def _install(
        self, contexts: dict[str, tuple[Fit, NDArray[np.bool_]]], values: Floats, was: NDArray[np.bool_]
    ) -> Block:
        old, lengths = self._model, dict.fromkeys(("drivers", "driver_columns", "peers", "peer_columns"), 0)
        if not (contexts or old.shape.drivers or old.shape.peers):
            return old
        fields: dict[str, Any] = {
            path: x for path, x in old.values().items() if not path.startswith(("drivers.", "peers."))
        }
        for name, (found, explained) in contexts.items():
            lengths |= {name: found.design.features.shape[1], f"{name[:-1]}_columns": len(found.design.sensors)}
            own = found.design.fields() | found.fields | {"explained": explained}
            fields |= {f"{name}.{path}": value for path, value in own.items()}
        charted = bool(contexts) and old.shape.width <= MOST_CHARTED
        model = new_model(old.shape._replace(charted=int(charted), **lengths), old.names, old.mode)
        model.assign(fields)
        if charted:
            found, explained = contexts.get("peers") or contexts["drivers"]
            model.assign(calibrate(found, explained, joint="peers" not in contexts))
        drivers, driven = contexts.get("drivers", (None, np.zeros_like(was)))
        if (driven != was).any():
            self._relearn_views(model, drivers, driven, values)
        return model

    def _relearn_views(self, model: Block, drivers: Fit | None, driven: NDArray[np.bool_], values: Floats) -> None:
        """The views and the history knew the values, and must now know the points."""
        points, stride = values.copy(), int(model["sample.stride"])
        if drivers:
            points[:, driven], points[:, drivers.design.sensors] = drivers.residuals[:, driven], 0.0
            points[find_dirt(drivers.residuals[:, driven])] = np.nan
        # Neighbouring records are more alike than a thinned sample's rows.
        taught = self._relearn(model, np.repeat(points, min(stride, 4), axis=0))
        members = np.flatnonzero(self._machine["incidents.member"] if not model.shape.projected else ())
        kept = {path: model[path][members] for path in ("views.mean", "views.anchor")}
        model.assign(taught.values("views", "history", "duties", "projection"))
        for path, levels in kept.items():
            model[path][members] = levels
        model["history.driven"] = driven
        if stride > 1:
            model["views.weight"] = min(model["views.weight"], 400.0)
        if not model.shape.projected:
            model["views.least"], model["views.fresh"] = driven, 0


def _lone_fault(faulty: NDArray[np.int8], stride: int) -> NDArray[np.bool_]:
    """A stretch that was adopted and holds most of the faulty rows. What recurs, as a weekend does, may be normal."""
    stretch = np.cumsum(np.diff(faulty, prepend=0) > 0) * faulty
    lengths = np.bincount(stretch, faulty)
    return (lengths > max(LONE * faulty.sum(), SLOW_PATIENCE / stride))[stretch]


def _own_error(values: Floats) -> Floats:
    """Each sensor's mean miss of its own recent mean. Peers that do no better only match one trend to another."""
    known = np.where(np.isnan(values), np.nan_to_num(values).mean(0), values)
    return np.abs(known[1:] - ewma(known, 2 / charts.SPANS[charts.MIDDLE], known[0])[:-1]).mean(0)


def _duty_error(model: Block, values: Floats) -> Floats:
    """Each sensor's mean miss given the others, less the recurring duties. The views do that well without peers."""
    offsets = model["duties.offsets"][model["duties.duties.recurs"] != 0].astype(float)
    if model.shape.drivers or not len(offsets):
        return np.full(values.shape[1], np.inf)
    misses = np.nan_to_num(values - model["duties.level"])
    shares = np.clip(misses @ offsets.T / (offsets**2).sum(1), 0, 1)
    left = misses - shares.T[:, :, None] * offsets[:, None]
    left = left[(left**2).sum(2).argmin(0), np.arange(len(values))]
    precision = np.linalg.inv(left.T @ left + 1e-6 * len(left) * np.eye(left.shape[1]))
    return np.abs(left @ precision / np.diag(precision)).mean(0)
