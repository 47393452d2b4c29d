"""The sample after decoding, sensor by sensor."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detector.decode.times import SECOND
from detector.model.rows import NO_TIME, Floats, Ints
from detector.records import Decoded, Reject


@dataclass
class Series:
    """One sensor's finite values, ordered by key and then as they came."""

    rows: Ints
    keys: Ints
    times: Ints
    values: Floats

    @cached_property
    def steps(self) -> Floats:
        """The changes from one value of a key to its next."""
        with np.errstate(over="ignore"):
            return np.diff(self.values)[self.keys[1:] == self.keys[:-1]]

    @cached_property
    def interval(self) -> float | None:
        """The usual seconds between a key's values."""
        gaps = time_steps(self.keys, self.times)
        return float(np.median(gaps[gaps > 0])) / SECOND if (gaps > 0).any() else None


@dataclass
class Profile:
    keys: list[str]
    row_keys: Ints
    """Each row's key, as its place in `keys`."""
    times: Ints
    sensors: dict[str, Series]
    rejects: list[Reject]

    @classmethod
    def of(cls, batches: Iterable[Decoded]) -> "Profile":
        numbers: dict[str, int] = {}
        keys: list[int] = []
        times: list[int] = []
        found: dict[str, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
        rejects = []
        for batch in batches:
            rows, values = batch.rows, batch.rows.values.tolist()
            assert rows.time is not None
            for row, (layout, start) in enumerate(
                zip(rows.layout.tolist(), rows.start.tolist(), strict=True), len(keys)
            ):
                for place, name in enumerate(rows.layouts[layout], start):
                    if math.isfinite(values[place]):
                        found[name][0].append(row)
                        found[name][1].append(values[place])
            keys += [numbers.setdefault(key, len(numbers)) for key in rows.keys or [""] * len(rows)]
            times += rows.time.tolist()
            rejects += batch.rejects
        row_keys, row_times = np.array(keys, np.int64), np.array(times, np.int64)
        sensors = {name: _series(*found[name], row_keys, row_times) for name in sorted(found)}
        return cls(list(numbers), row_keys, row_times, sensors, rejects)

    def missing_share(self, series: Series) -> float:
        """Among the rows of the keys that have the sensor at all."""
        return 1 - len(series.rows) / int(self._rows_by_key[np.unique(series.keys)].sum())

    @cached_property
    def gaps(self) -> Ints:
        """The nanoseconds from each row of a key to its next."""
        order = np.argsort(self.row_keys, kind="stable")
        return time_steps(self.row_keys[order], self.times[order])

    @cached_property
    def _rows_by_key(self) -> Ints:
        return np.bincount(self.row_keys)


def time_steps(keys: Ints, times: Ints) -> Ints:
    """The differences between neighbours that have times and the same key."""
    keys, times = keys[times != NO_TIME], times[times != NO_TIME]
    return np.diff(times)[keys[1:] == keys[:-1]]


def _series(rows: list[int], values: list[float], keys: Ints, times: Ints) -> Series:
    order = np.argsort(keys[rows], kind="stable")
    places = np.array(rows)[order]
    return Series(places, keys[places], times[places], np.array(values)[order])
