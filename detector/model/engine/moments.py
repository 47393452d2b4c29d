"""What a model has learned, in the sensors' own units, and the exact merge of two `textbook` models."""

from typing import NamedTuple

import numpy as np

from detector.errors import UsageError
from detector.model.engine.blocks import Block, build
from detector.model.engine import Engine
from detector.model.stages.projection import MIXING_UNIT
from detector.model.stages.reading import UNSCALED
from detector.model.maths.triangle import row_start
from detector.model.rows import Floats
from detector.model.engine.sizing import shape_for, warmup_for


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
    if block.shape.founding:
        return _read_early(block)
    active, dims = np.flatnonzero(block["sensors"]["active"]), block.shape.dims
    names = tuple(block.names[j] for j in active)
    centre, scale = block["centre"][active], block["scale"][active]
    if not block.shape.projected:
        packed = block["scatter"]
        if block.shape.profile == "sensors":  # its first view is the level, which it keeps as a covariance
            packed = packed[0] * (block.model["weight"] - 1)
        scatter = _square(packed, dims)[np.ix_(active, active)] * scale * scale[:, None]
        return Moments(names, float(block.model["weight"]), centre, block["mean"][active] * scale, scatter)
    projection = block["mixing"][active, :dims] / (MIXING_UNIT * scale[:, None])
    shift, scatter = block["residuals"]["mean"][active] * scale, _square(block["wide_scatter"], dims)
    return Moments(names, float(block.model["wide_weight"]), centre, shift, scatter, projection)


def sensor_scatter(block: Block) -> Floats:
    """Between the sensors. A projected model knows each one's own, and what two share through the projection."""
    if block.shape.founding:
        rows = _early_rows(block)[1]
        deviations = rows - rows[:1]
        deviations -= deviations.sum(0) / max(len(rows), 1)
        return deviations.T @ deviations
    moments = read(block)
    if moments.projection is None:
        return moments.scatter
    active = np.flatnonzero(block["sensors"]["active"])
    cross = (block["cross"] + block["waiting"].T @ block["waiting_mixed"])[active, : block.shape.dims]
    scale = block["scale"][active]
    scatter = cross @ np.linalg.pinv(moments.scatter, hermitian=True) @ cross.T
    np.fill_diagonal(scatter, block["residuals"]["scatter"][active])
    return scatter * scale * scale[:, None]


def _square(triangle: Floats, dims: int) -> Floats:
    starts = np.array([row_start(row) for row in range(dims)])
    rows, columns = np.indices((dims, dims))
    return triangle[starts[np.maximum(rows, columns)] + np.minimum(rows, columns)]


def _early_rows(block: Block) -> tuple[tuple[str, ...], Floats]:
    """The complete ones among a key's first records, which are kept aside until they have set the scales."""
    rows = block["early"][: block.model["learned"]]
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
                _install(target, slot, block.mode, moments)
        record, other = target.table.records[slot], source.table.records[theirs]
        target.workspace.work["alive"] += not record["alive"]
        record["alive"], record["changed"], record["current"] = True, True, other["current"]
        record["rows"] += other["rows"]
    target.table.tidy()


def _install(engine: Engine, slot: int, mode: str, moments: Moments) -> None:
    width = len(moments.names)
    block = build(shape_for(engine.settings, width)._replace(founding=0), moments.names, mode, engine.settings)
    model, sensors = block.model, block["sensors"]
    model["weight"], model["learned"], model["warmup"] = (
        moments.weight,
        moments.weight,
        warmup_for(engine.settings, width),
    )
    block["centre"][:width], sensors["active"], sensors["changes"] = moments.centre, True, UNSCALED
    block["mean"][:width] = moments.shift
    for row in range(width):
        block["scatter"][row_start(row) :][: row + 1] = moments.scatter[row, : row + 1]
    engine.workspace.make_room(width, width)
    engine.table.put(slot, block)
