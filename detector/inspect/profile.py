"""The sample after decoding, sensor by sensor."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detector.decode.names import Patterns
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
    files: Ints
    """Each row's file or topic, by number."""
    sensors: dict[str, Series]
    rejects: list[Reject]

    @classmethod
    def of(cls, batches: Sequence[Decoded], sources: Sequence[str | None]) -> "Profile":
        """There is a source for each batch."""
        numbers: dict[str, int] = {}
        keys: list[int] = []
        found: dict[str, list[tuple[Ints, Floats]]] = defaultdict(list)
        for rows in (batch.rows for batch in batches):
            for layout, names in enumerate(rows.layouts):
                places = np.flatnonzero(rows.layout == layout)
                for at, name in enumerate(names):
                    values = rows.values[rows.start[places] + at]
                    if (present := np.isfinite(values)).any():
                        found[name].append((places[present] + len(keys), values[present]))
            keys += [numbers.setdefault(key, len(numbers)) for key in rows.keys or [""] * len(rows)]
        row_keys, times = np.array(keys, np.int64), np.concatenate([batch.rows.time for batch in batches])
        files = np.repeat(list(map(sources.index, sources)), [len(batch.rows) for batch in batches])
        sensors = {name: _series(found[name], row_keys, times) for name in sorted(found)}
        return cls(
            list(numbers), row_keys, times, files, sensors, [each for batch in batches for each in batch.rejects]
        )

    def named_by(self, patterns: Iterable[str]) -> set[str]:
        """The sensors that a setting such as `counters` means."""
        return set(filter(Patterns(patterns).among(self.sensors).__contains__, self.sensors))

    def missing_share(self, series: Series) -> float:
        """Among the rows of the keys that have the sensor at all."""
        return 1 - len(series.rows) / int(self.rows_by_key[np.unique(series.keys)].sum())

    @cached_property
    def rows_by_key(self) -> Ints:
        return np.bincount(self.row_keys)

    @cached_property
    def places(self) -> Ints:
        """Each row's place among those of its key."""
        places, firsts = np.empty_like(self.row_keys), self.rows_by_key.cumsum() - self.rows_by_key
        places[np.argsort(self.row_keys, kind="stable")] = np.arange(len(places)) - np.repeat(firsts, self.rows_by_key)
        return places

    @cached_property
    def neighbours(self) -> tuple[Ints, Ints]:
        """Of the rows with times: each that has a next one of its key, and that next one."""
        order = np.argsort(self.row_keys, kind="stable")
        order = order[self.times[order] != NO_TIME]
        same = np.diff(self.row_keys[order]) == 0
        return order[:-1][same], order[1:][same]

    @cached_property
    def latest(self) -> Ints:
        """For each row, the latest time that its key has had."""
        latest, order = self.times.copy(), np.argsort(self.row_keys, kind="stable")
        for rows in np.split(order, self.rows_by_key.cumsum()[:-1]):
            latest[rows] = np.maximum.accumulate(latest[rows])
        return latest


def time_steps(keys: Ints, times: Ints) -> Ints:
    """The differences between neighbours that have times and the same key."""
    keys, times = keys[times != NO_TIME], times[times != NO_TIME]
    return np.diff(times)[keys[1:] == keys[:-1]]


def _series(parts: list[tuple[Ints, Floats]], keys: Ints, times: Ints) -> Series:
    rows, values = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((rows, keys[rows]))
    return Series(rows[order], keys[rows[order]], times[rows[order]], values[order])
