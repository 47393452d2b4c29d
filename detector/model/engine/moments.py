"""What a model has learned, in the sensors' own units, and the exact merge of two `textbook` models."""

from typing import NamedTuple

import numpy as np

from detector.errors import UsageError
from detector.model.engine.blocks import Block, new_machine, new_model, packed
from detector.model.engine.core import Engine
from detector.model.engine.sizing import shape_for, warmup_for
from detector.model.rows import Floats
from detector.model.stages.projection import MIXING_UNIT
from detector.model.stages.scaling import UNSCALED


class Moments(NamedTuple):
    """Of the sensors that are in the model. Their mean is `centre + shift`: held apart, it keeps all its digits."""

    names: tuple[str, ...]
    weight: float
    """The count of records."""
    centre: Floats
    shift: Floats
    scatter: Floats
    """Σ δ δᵀ, of the sensors or, if there is one, of their projection."""
    projection: Floats | None = None
    """Takes a deviation from the mean to the projected one, a row for each sensor."""


def read(block: Block) -> Moments:
    if block.shape.first_rows:
        return _read_early(block)
    active = np.flatnonzero(block["scaling.active"])
    names = tuple(block.names[j] for j in active)
    centre, scale = block["scaling.centre"][active], block["scaling.scale"][active]
    if not block.shape.projected:
        if not block.shape.series:
            weight, mean, scatter = block["gaussian.weight"], block["gaussian.mean"], block.square("gaussian.scatter")
        elif block.shape.drivers:
            weight, mean, scatter = _read_driven(block)
        else:  # its first view is the level, which it keeps as a covariance
            weight, mean = block["views.weight"], block["views.mean"]
            scatter = block.square("views.covariance")[0] * (weight - 1)
        scatter = scatter[np.ix_(active, active)] * scale * scale[:, None]
        return Moments(names, float(weight), centre, mean[active] * scale, scatter)
    projection = block["projection.mixing"][active] / (MIXING_UNIT * scale[:, None])
    shift, scatter = block["projection.residuals.mean"][active] * scale, block.square("projection.scatter")
    return Moments(names, float(block["projection.weight"]), centre, shift, scatter, projection)


def sensor_scatter(block: Block) -> Floats:
    """Between the sensors. A projected model knows each one's own, and what two share through the projection."""
    if block.shape.first_rows:
        rows = _early_rows(block)[1]
        deviations = rows - rows[:1]
        deviations -= deviations.sum(0) / max(len(rows), 1)
        return deviations.T @ deviations
    moments = read(block)
    if moments.projection is None:
        return moments.scatter
    active = np.flatnonzero(block["scaling.active"])
    cross = (block["projection.cross"] + block["projection.waiting"].T @ block["projection.waiting_mixed"])[active]
    scale = block["scaling.scale"][active]
    scatter = cross @ np.linalg.pinv(moments.scatter, hermitian=True) @ cross.T
    np.fill_diagonal(scatter, block["projection.residuals.scatter"][active])
    return scatter * scale * scale[:, None]


def _read_driven(block: Block) -> tuple[float, Floats, Floats]:
    """The views know only what the drivers leave, so the drivers' own part is added to it."""
    weight, gram = block["drivers.weight"], block.square("drivers.gram") / block["drivers.weight"]
    slopes, explained = block["drivers.slopes"].copy(), block["drivers.explained"] != 0
    slopes[~explained] = 0.0
    for c, j in enumerate(block["drivers.sources.sensor"] if block.shape.driver_columns else ()):
        if not block["drivers.sources.frequency"][c]:
            slopes[j, [0, 1 + c]] = block["drivers.sources.centre"][c], block["drivers.sources.unit"][c]
    band = np.where(explained, 1.25 * block["drivers.band_moment"][:, 0] / weight, 1.0)
    covariance = slopes @ (gram - np.outer(gram[0], gram[0])) @ slopes.T
    covariance += block.square("views.covariance")[0] * band * band[:, None]
    return weight, slopes @ gram[0] + band * block["views.mean"], covariance * (weight - 1)


def _early_rows(block: Block) -> tuple[tuple[str, ...], Floats]:
    """The complete ones among a key's first records, which are kept aside until they have set the scales."""
    rows = block["scaling.early"][: block["records"]]
    seen = np.flatnonzero(np.isfinite(rows).any(0))
    return tuple(block.names[j] for j in seen), rows[np.isfinite(rows[:, seen]).all(1)][:, seen]


def _read_early(block: Block) -> Moments:
    """A projection has no scales yet, so it has no scatter."""
    names, rows = _early_rows(block)
    centre = rows[0] if len(rows) else np.zeros(len(names))
    shift = (rows - centre).sum(0) / max(len(rows), 1)
    if block.shape.projected:
        return Moments(names, len(rows), centre, shift, np.zeros((0, 0)), np.zeros((len(names), 0)))
    return Moments(names, len(rows), centre, shift, sensor_scatter(block))


def combine(a: Moments, b: Moments) -> Moments:
    """The moments of both sets of records, by Chan's formula: S₁ + S₂ + δ δᵀ n₁ n₂ / n, where δ = mean₂ − mean₁."""
    if not (a.weight and b.weight):
        return a if a.weight else b
    if odd := sorted(set(a.names) ^ set(b.names)):
        raise UsageError(f"only one of the two has the sensor {odd[0]!r}")
    place = {name: j for j, name in enumerate(b.names)}
    order, count = [place[name] for name in a.names], a.weight + b.weight
    delta = (b.centre[order] - a.centre) + (b.shift[order] - a.shift)
    scatter = a.scatter + b.scatter[np.ix_(order, order)] + np.outer(delta, delta) * (a.weight * b.weight / count)
    return Moments(a.names, count, a.centre, a.shift + delta * (b.weight / count), scatter)


def merge(target: Engine, source: Engine) -> None:
    """Add the records that the source's `textbook` models have learned to the target's. Incidents do not carry over."""
    for key, theirs in source.table.items():
        slot = target.table[key]
        for block in source.table.models[theirs]:
            if block.shape.projected:
                raise UsageError("projected models cannot be merged, since each has frozen its own scales")
            ours, moments = target.table.model(slot, block.mode), read(block)
            try:
                moments = combine(read(ours), moments) if ours else moments
            except UsageError as error:
                raise UsageError(f"the models of the key {key!r} cannot be merged: {error}") from None
            if moments.weight:
                _install(target, key, block.mode, moments)
        target.install(key, target.table.machines[slot], target.table.models[slot])
        record, other = target.table.records[slot], source.table.records[theirs]
        record["current"] = other["current"]
        record["rows"] += other["rows"]
    target.table.tidy()


def _install(engine: Engine, key: str, mode: str, moments: Moments) -> None:
    slot = engine.table[key]
    old = engine.table.machines[slot]
    names = tuple(dict.fromkeys((old.names if old else ()) + moments.names))
    shape = shape_for(engine.settings, len(names))._replace(first_rows=0)
    model, places = new_model(shape, names, mode), [names.index(name) for name in moments.names]
    model["gaussian.weight"] = model["records"] = moments.weight
    model["warmup"], scatter = warmup_for(engine.settings, len(names)), np.zeros((len(names), len(names)))
    for path, value in {"centre": moments.centre, "active": True, "changes": UNSCALED}.items():
        model[f"scaling.{path}"][places] = value
    model["gaussian.mean"][places], scatter[np.ix_(places, places)] = moments.shift, moments.scatter
    model.assign({"gaussian.scatter": packed(scatter)})
    others = [
        new_model(other.shape._replace(width=len(names), dims=len(names)), names, other.mode, other)
        for other in engine.table.models[slot]
        if other.mode != mode
    ]
    engine.install(key, new_machine(names, 0, engine.settings, old), (*others, model))
