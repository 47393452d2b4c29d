"""A record and its tables as one block of memory, read and written by the names of their fields."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.model.engine.names import hashed, is_input, signature
from detector.model.engine.plans import Plan, packing, plan_for
from detector.model.engine.sizing import Shape
from detector.model.layout import Machine, Model
from detector.model.results import KINDS
from detector.model.runtime.records import ADDRESS
from detector.model.runtime.simd import LANES
from detector.model.settings import ModelSettings
from detector.model.stages.sample import FIRST_ROOM

LINE = 8 * LANES
"""Vectors start on a multiple of this many bytes, so that no lane straddles two cache lines."""
BLANKS = {
    "readings.sensors.bearing": math.nan,
    "runs.last": math.nan,
    "runs.lowest": math.inf,
    "runs.highest": -math.inf,
    "scaling.early": math.nan,
    "gaussian.slack": math.inf,
    "history.bound": math.inf,
    "history.range": math.inf,
    "sample.values": math.nan,
}
"""The fields that do not start at 0."""


def aligned(size: int) -> tuple[NDArray[np.uint8], int]:
    """Zeroed bytes that start on a cache line, and their address."""
    memory = np.zeros(size + LINE, np.uint8)
    address = memory.ctypes.data
    skip = -address % LINE
    return memory[skip : skip + size], address + skip


class Block:
    """`block["views.mean"]` is a view that can be written to, and `block["records"]` a number."""

    __slots__ = ("address", "memory", "mode", "names", "plan")

    def __init__(self, plan: Plan, names: tuple[str, ...], mode: str = "", content: NDArray | None = None) -> None:
        """With a copy of as much of `content` as it has room for, or else blank."""
        self.plan, self.names, self.mode = plan, names, mode
        self.memory, self.address = aligned(plan.size)
        if content is not None:
            self.memory[:] = content[: plan.size]
        else:
            self._blank()
        self.memory[: plan.record.dtype.itemsize].view(ADDRESS)[plan.words] = plan.targets + self.address

    def _blank(self) -> None:
        for path in BLANKS.keys() & self.plan.fields.keys():
            self[path] = BLANKS[path]
        if scale := self.plan.fields.get("scaling.scale"):  # its padding is divided by too
            scale._replace(shape=(-(-scale.shape[0] // LANES) * LANES,)).view(self.memory)[:] = 1.0

    @property
    def shape(self) -> Shape:
        return self.plan.shape

    def __contains__(self, path: str) -> bool:
        return path in self.plan.fields

    def __getitem__(self, path: str) -> Any:
        return self.plan.fields[path].view(self.memory)[()]

    def __setitem__(self, path: str, value: Any) -> None:
        self.plan.fields[path].view(self.memory)[...] = value

    def copy(self) -> "Block":
        return Block(self.plan, self.names, self.mode, self.memory)

    def values(self, *stages: str) -> dict[str, NDArray]:
        """All that is saved, or only these stages' part of it. Triangles are packed by rows."""
        wanted = tuple(f"{stage}." for stage in stages) or ""
        return {path: field.values(self.memory) for path, field in self.plan.saved.items() if path.startswith(wanted)}

    def assign(self, values: Mapping[str, Any]) -> None:
        """Take each value whose name is a saved field here, as far as both reach."""
        for path, value in values.items():
            field, given = self.plan.saved.get(path), np.asarray(value)
            if field is None:
                continue
            target = field.view(self.memory)
            if given.shape == field.shape and not field.triangle:
                target[...] = given
                continue
            shared: Any = tuple(slice(min(pair)) for pair in zip(field.packed_shape, given.shape, strict=True))
            target[(*shared[:-1], packing(field.triangle)[shared[-1]]) if field.triangle else shared] = given[shared]

    def square(self, path: str) -> NDArray:
        """A field of triangles as full symmetric matrices."""
        field = self.plan.fields[path]
        rows, columns = np.tril_indices(field.triangle)
        full = np.zeros((*field.shape[:-1], field.triangle, field.triangle))
        full[..., rows, columns] = full[..., columns, rows] = field.values(self.memory)
        return full


def packed(matrices: NDArray) -> NDArray:
    """The lower triangles of square matrices, as `assign` takes them."""
    rows, columns = np.tril_indices(matrices.shape[-1])
    return matrices[..., rows, columns]


def new_machine(names: tuple[str, ...], series: int, settings: ModelSettings, old: Block | None = None) -> Block:
    """A key's sensors and incidents: blank, or with all that `old` has. The old sensors must come first in `names`."""
    block = Block(plan_for(Machine, Shape(len(names), series=series)), names)
    if old is not None:
        block.assign(old.values())
    name_sensors(block, names, settings)
    return block


def name_sensors(machine: Block, names: tuple[str, ...], settings: ModelSettings) -> None:
    """Fill in all that follows from the sensors' names and the operator's rules."""
    machine.names, hashes = names, np.array([hashed(name) for name in names])
    machine["readings.sensors.name"], machine["readings.by_name"] = hashes, np.argsort(hashes)
    machine["readings.width"], machine["readings.signature"] = len(names), signature(names)
    machine["readings.plain"] = False
    rules = [settings.rule_for(name) for name in names] if settings.rules else [settings.rule_for("")]
    machine["readings.sensors.turn"] = [rule.wraps or 0.0 for rule in rules]
    machine["readings.sensors.muted"] = ["missing" in rule.mute for rule in rules]
    machine["incidents.suspects.least_rise"] = [math.inf if r.direction == "down" else r.min_change for r in rules]
    machine["incidents.suspects.least_fall"] = [math.inf if r.direction == "up" else r.min_change for r in rules]
    machine["incidents.suspects.mutes"] = [sum(1 << KINDS.index(kind) for kind in set(rule.mute)) for rule in rules]
    machine["incidents.suspects.is_input"] = [is_input(name, settings) for name in names] if settings.inputs else 0
    if machine.shape.series:
        machine["runs.muted"] = ["stuck" in rule.mute for rule in rules]


def new_model(shape: Shape, names: tuple[str, ...], mode: str, old: Block | None = None) -> Block:
    """A blank model, or one that knows all that `old` does."""
    block = Block(plan_for(Model, shape), names, mode)
    if old is not None:
        block.assign(old.values())
    block["mode"], block["dims"], block["projected"] = hashed(mode), shape.dims, shape.projected
    block["scaling.first_rows"] = shape.first_rows
    if shape.sample:
        block["sample.room"] = shape.sample
    return block


def reshaped(model: Block, **lengths: int) -> Block:
    return new_model(model.shape._replace(**lengths), model.names, model.mode, model)


def without_first_rows(model: Block) -> Block:
    """As `reshaped`, but quick: every new key comes this way. The tables after those rows move up by whole lines."""
    early, memory = model.plan.fields["scaling.early"], model.memory
    content = np.concatenate([memory[: early.offset], memory[early.offset + early.shape[0] * early.strides[0] :]])
    return Block(plan_for(Model, model.shape._replace(first_rows=0)), model.names, model.mode, content)


def columns_of(model: Block, context: str) -> set[int]:
    """The sensors by which this context explains others."""
    path = f"{context}.sources.sensor"
    return set(model[path].tolist()) if path in model else set()


def drop(model: Block, j: int, returns: bool = False) -> None:
    """Take a sensor out of a model, which keeps all that it knows of the others. A reading starts a trial.

    If it `returns`, its absence pages meanwhile, and a new sample gives it its context again.
    An input keeps the centre and scale in which its context is fitted, and if it `returns`, its place in the model too.
    Peers are not used until they are fitted again.
    """
    drives, is_peer = j in columns_of(model, "drivers"), j in columns_of(model, "peers")
    model["scaling.awaited"][j] = returns and (known(model)[j] or model["scaling.awaited"][j])
    nearly_warm = 0 < model["warmup"] - model["records"] <= FIRST_ROOM  # a new sample would be too short at its end
    if model.shape.sample and (drives or is_peer or (returns and not nearly_warm)):
        model["sample.count"], model["sample.stride"] = 0, 1
    if drives:
        model["views.rough"], model["review_from"] = True, 0
        if returns:
            return
    else:
        model["scaling.changes"][j] = 0
    if is_peer:
        model["peers.explained"] = False
        if model.shape.charted:
            model["charts.charted"] = False
    for path in "active", "trials.count", "trials.accepting", "trials.refining":
        model[f"scaling.{path}"][j] = 0
    for path in "drivers.explained", "peers.explained", "charts.charted":
        if path in model:
            model[path][j] = False
    if model.shape.first_rows:
        model["scaling.early"][:, j] = math.nan
    if model.shape.sample:
        model["sample.values"][:, j] = math.nan
    if model.shape.series:
        model["views.least"][j if not model.shape.projected else slice(0)] = model["duties.offsets"][:, j] = 0
        model["review_from"] = 0
    if model.shape.charted:
        model["charts.due"] = 0
    model["views.fresh" if model.shape.series else "gaussian.fresh"] = model["scaling.plain"] = 0


def known(model: Block) -> NDArray[np.bool_]:
    """Which sensors are in the model or on their way in."""
    there = (model["scaling.active"] != 0) | (model["scaling.trials.count"] > 0)
    return there | np.isfinite(model["scaling.early"]).any(0) if model.shape.first_rows else there
