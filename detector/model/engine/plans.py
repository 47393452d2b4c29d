"""Where each field of a record and its tables lies, for one shape. Fields are named by path, as in `views.mean`."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.model.engine.sizing import Shape
from detector.model.maths.triangle import padded, row_start, triangle_size
from detector.model.runtime.jit import CHECKED
from detector.model.runtime.records import ADDRESS, END, Axis, Triangle, dtype_of, item_of, members_of, offset_of
from detector.model.runtime.simd import LANES


class Field(NamedTuple):
    part: str
    dtype: np.dtype
    offset: int
    shape: tuple[int, ...] = ()
    """Without the padding, except in a triangle."""
    strides: tuple[int, ...] = ()
    triangle: int = 0
    """The rows of the lower triangle that its last axis holds."""

    def view(self, memory: NDArray) -> NDArray:
        return np.ndarray(self.shape, self.dtype, memory.data, self.offset, self.strides)

    def values(self, memory: NDArray) -> NDArray:
        """A triangle is packed by rows, so that a larger one begins with a smaller."""
        return self.view(memory)[..., packing(self.triangle)] if self.triangle else self.view(memory)

    @property
    def packed_shape(self) -> tuple[int, ...]:
        return (*self.shape[:-1], self.triangle * (self.triangle + 1) // 2) if self.triangle else self.shape


@lru_cache(maxsize=16)
def packing(rows: int) -> NDArray[np.int64]:
    """The places of a lower triangle's entries in memory, row by row."""
    return np.concatenate([row_start(row) + np.arange(row + 1) for row in range(rows)])


def extent(axes: tuple[Axis, ...], item: Any, lengths: Mapping[str, int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A table's shape, and that of its memory. Rows of numbers whose length varies are padded to whole lanes."""
    shape = tuple(
        axis if isinstance(axis, int) else lengths[axis] if isinstance(axis, str) else triangle_size(lengths[axis.rows])
        for axis in axes
    )
    pads = isinstance(axes[-1], str) and not members_of(item)
    return shape, (*shape[:-1], padded(shape[-1])) if pads else shape


class Plan:
    """The record comes first, and its tables follow."""

    def __init__(self, record: Any, shape: Shape) -> None:
        self.record, self.shape, self.size = record, shape, record.dtype.itemsize
        self._pointers: list[tuple[int, int]] = []
        self.fields = dict(self._walk(record, "", 0, shape._asdict()))
        self.words, self.targets = np.array(self._pointers, ADDRESS).reshape(-1, 2).T.copy()
        """Which words of the record are pointers, and the offsets that they point at."""

    def _walk(self, record: Any, path: str, base: int, lengths: dict[str, int]) -> Iterator[tuple[str, Field]]:
        for name, (hint, declared) in members_of(record).items():
            at = base + offset_of(record, name)
            if members_of(hint):
                if not declared.when or lengths[declared.when]:
                    renamed = lengths | {axis: lengths[length] for axis, length in declared.renamed.items()}
                    yield from self._walk(hint, f"{path}{name}.", at, renamed)
            elif not (item := item_of(hint)):
                yield path + name, Field(declared.part, dtype_of(hint), at)
            elif declared.axes:
                dtype, (shape, stored) = dtype_of(item), extent(declared.axes, item, lengths)
                start = self.size + -self.size % (LANES * dtype.itemsize if dtype.kind == "f" else ADDRESS.itemsize)
                self.size = start + math.prod(stored) * dtype.itemsize
                self._pointers.append((at // ADDRESS.itemsize, start))
                if CHECKED:
                    self._pointers.append(((base + offset_of(record, name + END)) // ADDRESS.itemsize, self.size))
                strides = tuple(math.prod(stored[axis + 1 :]) * dtype.itemsize for axis in range(len(stored)))
                rows = lengths[last.rows] if isinstance(last := declared.axes[-1], Triangle) else 0
                if start < self.size:
                    yield from _columns(path + name, item, Field(declared.part, dtype, start, shape, strides, rows))

    @cached_property
    def saved(self) -> dict[str, Field]:
        return {path: field for path, field in self.fields.items() if field.part != "cache"}


def _columns(path: str, item: Any, table: Field) -> Iterator[tuple[str, Field]]:
    """A table of records is a field for each of their members."""
    if not members_of(item):
        yield path, table
    for name, (hint, declared) in members_of(item).items():
        part = declared.part if table.part == "learned" else table.part
        yield (
            f"{path}.{name}",
            table._replace(part=part, dtype=dtype_of(hint), offset=table.offset + offset_of(item, name)),
        )


plan_for = lru_cache(maxsize=512)(Plan)
