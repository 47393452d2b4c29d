"""One model as one block of memory: the `Model` record, then its tables. Copying or saving it is copying bytes."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.model.runtime.simd import LANES
from detector.model.kernel.layout import INCIDENTS, Model
from detector.model.runtime.records import ADDRESS, offset_of, tables_of
from detector.model.stages.projection import WAITING
from detector.model.maths.triangle import padded, triangle_size
from detector.model.engine.names import hashed, mixing_rows, rule_for, signature
from detector.model.settings import ModelSettings
from detector.model.engine.sizing import Shape

LINE = 8 * LANES
"""Vectors start on a multiple of this many bytes, so that no lane straddles two cache lines."""
TABLES = tables_of(Model)
_FIRST = offset_of(Model, next(iter(TABLES)))
_POINTERS = slice(_FIRST, _FIRST + len(TABLES) * ADDRESS.itemsize)

_SERIES = (
    *("shift", "smooth", "anchor", "usual", "variance", "jitter", "sd", "gain", "slow", "lag", "wander", "step"),
    *("reference", "reference_sd"),
)


class Plan(NamedTuple):
    shape: Shape
    size: int
    starts: NDArray[np.uint64]
    tables: dict[str, tuple[slice, tuple[int, ...]]]


def _extents(shape: Shape) -> dict[str, tuple[int, ...]]:
    """The extent of each table that the model has. Growing a model keeps each item at its index."""
    width, vector, triangle = shape.width, padded(shape.dims), triangle_size(shape.dims)
    views = (2,) if shape.profile == "sensors" else ()
    extents: dict[str, tuple[int, ...]] = {
        **dict.fromkeys(("sensors", "by_name"), (width,)),
        **dict.fromkeys(("centre", "scale"), (padded(width),)),
        **dict.fromkeys(("inverse", "scatter"), (*views, triangle)),
        "mean": (vector,),
        "precision": (*views, vector),
        "incidents": (INCIDENTS,),
        "relations": (INCIDENTS, vector),
        "early": (shape.founding, width),
    }
    if views:
        extents |= dict.fromkeys(_SERIES, (vector,)) | {
            "fourth": (2, vector),
            "views": (2,),
            "homes": (INCIDENTS, vector),
        }
        extents |= dict.fromkeys(("last", "run", "longest_run", "liveliness"), (padded(width),))
    else:
        extents["slack"] = (vector,)
    if shape.projected or not views:
        extents["habits"] = (3,) if shape.projected else (1,)
    if shape.projected:
        extents |= dict.fromkeys(("mixing", "slopes", "cross"), (width, vector))
        extents |= {"residuals": (width,), "wide_mean": (vector,), "wide_scatter": (triangle,)}
        extents |= {"waiting": (WAITING, width), "waiting_mixed": (WAITING, vector)}
    return extents


@lru_cache(maxsize=256)
def plan(shape: Shape) -> Plan:
    extents, end, tables = _extents(shape), Model.dtype.itemsize, {}
    for name, dtype in TABLES.items():
        extent = extents.get(name, (0,))
        start = end + -end % (LANES * dtype.itemsize if dtype.kind == "f" else ADDRESS.itemsize)
        end = start + math.prod(extent) * dtype.itemsize
        tables[name] = slice(start, end), extent
    return Plan(shape, end, np.array([span.start for span, _ in tables.values()], ADDRESS), tables)


def aligned(size: int) -> tuple[NDArray[np.uint8], int]:
    """Zeroed bytes that start on a cache line, and their address."""
    memory = np.zeros(size + LINE, np.uint8)
    address = memory.ctypes.data
    skip = -address % LINE
    return memory[skip : skip + size], address + skip


class Block:
    __slots__ = ("address", "memory", "mode", "names", "plan")

    def __init__(self, shape: Shape, names: tuple[str, ...], mode: str, content: NDArray[np.uint8] | None = None):
        """A model with a copy of as much of `content` as it has room for, or else all zeros."""
        self.plan, self.names, self.mode = plan(shape), names, mode
        self.memory, self.address = aligned(self.plan.size)
        if content is not None:
            self.memory[:] = content[: self.plan.size]
        self.memory[_POINTERS].view(ADDRESS)[:] = self.plan.starts + self.address

    @property
    def shape(self) -> Shape:
        return self.plan.shape

    @property
    def model(self) -> np.void:
        """The `Model` record. Like the tables, it is a view that can be written to."""
        return np.frombuffer(self.memory, Model.dtype, 1)[0]

    def __getitem__(self, table: str) -> NDArray:
        span, extent = self.plan.tables[table]
        return self.memory[span].view(TABLES[table]).reshape(extent)

    def saved(self) -> bytes:
        """The content without its addresses, which mean nothing to another process."""
        copy = self.memory.copy()
        copy[_POINTERS] = 0
        np.frombuffer(copy, Model.dtype, 1)["following"] = 0
        return copy.tobytes()

    def apply_rules(self, settings: ModelSettings) -> None:
        rules, sensors = [rule_for(name, settings) for name in self.names], self["sensors"]
        sensors["least_rise"] = [math.inf if rule.direction == "down" else rule.min_change for rule in rules]
        sensors["least_fall"] = [math.inf if rule.direction == "up" else rule.min_change for rule in rules]

    def drop(self, j: int) -> None:
        """Take a sensor out of the model, which keeps all that it knows of the others. A reading starts a trial."""
        sensor = self["sensors"][j]
        for field in (
            "active",
            "plain",
            "accepting",
            "missing",
            "stuck",
            "steady",
            "owners",
            "trial",
            "changes",
            "absent",
        ):
            sensor[field] = 0
        self["early"][:, j] = math.nan
        self.model["fresh"] = self.model["plain"] = 0

    def known(self) -> list[str]:
        """The sensors that are in the model or on their way in."""
        sensors = self["sensors"]
        there = (sensors["active"] != 0) | (sensors["trial"] > 0) | (sensors["held"] != 0)
        there |= np.isfinite(self["early"]).any(0)
        return [name for name, is_there in zip(self.names, there.tolist(), strict=True) if is_there]


def build(shape: Shape, names: tuple[str, ...], mode: str, settings: ModelSettings, old: Block | None = None) -> Block:
    """A blank model, or one that knows all that `old` does. The old sensors must come first in `names`."""
    block = Block(shape, names, mode)
    block["early"][:], block["slack"][:], block["scale"][:] = math.nan, math.inf, 1.0
    if old is not None:
        block.memory[: _POINTERS.start] = old.memory[: _POINTERS.start]
        block.memory[_POINTERS.stop : Model.dtype.itemsize] = old.memory[_POINTERS.stop : Model.dtype.itemsize]
        for table in TABLES:
            if old[table].size and block[table].size:
                shared = tuple(slice(min(pair)) for pair in zip(old[table].shape, block[table].shape, strict=True))
                block[table][shared] = old[table][shared]
        block["slack"][old.shape.dims :] = math.inf
    model = block.model
    model["mode"], model["signature"], model["plain"] = hashed(mode), signature(names), False
    model["width"], model["dims"], model["projected"], model["founding"] = shape[1:]
    block["sensors"]["name"] = hashes = np.array([hashed(name) for name in names])
    block["by_name"][:] = np.argsort(hashes)
    if shape.projected and shape.founding:
        first = old.shape.width if old and old.shape.projected else 0
        block["mixing"][first:, : shape.dims] = mixing_rows(names[first:], settings.seed, shape.dims)
    if settings.rules:
        block.apply_rules(settings)
    return block
