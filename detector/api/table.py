"""Several records as a user gives them, with their keys and times."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.api.autumn import Autumn
from detector.api.frames import Origin
from detector.api.labels import local_times, own_time, read_keys, read_times
from detector.api.values import Names, read_table
from detector.errors import UsageError
from detector.model.rows import NO_TIME, Floats, Ints


@dataclass
class Table:
    names: Names | None
    """None for vectors, whose names are their key's."""
    values: Floats
    keys: list[str] | None
    distinct: set[str]
    time: Ints | None
    origin: Origin
    local: NDArray[np.bool_] | None = None
    """The rows whose time came with no zone, and was read in the detector's."""

    @classmethod
    def read(cls, rows: Any, keys: Any, time: Any, zone: str | None) -> "Table":
        """`time` may also name a column of a frame, and by default is its index, if that holds times."""
        column = time if isinstance(time, str) else None
        if column is not None and column not in getattr(rows, "columns", ()):
            raise UsageError(f"time={column!r} names no column of a frame; otherwise give a time for each row")
        names, values = read_table(rows, lambda label: column is None or label != column)
        if isinstance(keys, str) and keys in (names or ()):
            raise UsageError(f"keys={keys!r} names a column: pass that column as keys, and the others as rows")
        each, distinct = (None, {""}) if keys is None else read_keys(keys, len(values))
        time = own_time(rows) if time is None else time if column is None else rows[column]
        times = None if time is None else read_times(time, len(values), zone)
        local = local_times(time, len(values)) if zone and time is not None else None
        return cls(names, values, each, distinct, times, Origin.of(rows), local)

    def place_times(self, autumn: Autumn, zone: str | None, learn: bool, any_order: bool = False) -> None:
        """Put the hour that repeats in order. With `any_order`, the rows may be the newest first."""
        if zone and self.time is not None and self.local is not None:
            steps = np.sign(np.diff(self.time)).sum() if any_order else 0
            self.time = autumn.place_all(self.time, self.local, self.keys, zone, learn, -1 if steps < 0 else 1)

    def oldest_first(self) -> Ints | None:
        """The rows' places in the order of their times, if each has a time and those of some key ever go back."""
        if self.time is None or (self.time == NO_TIME).any() or (np.diff(self.time) >= 0).all():
            return None
        keys = np.unique(self.keys or [""] * len(self.time), return_inverse=True)[1]
        by_key = np.argsort(keys, kind="stable")
        goes_back = (np.diff(self.time[by_key]) < 0) & (np.diff(keys[by_key]) == 0)
        return np.argsort(self.time, kind="stable") if goes_back.any() else None

    def take(self, places: Ints) -> "Table":
        keys = self.keys and [self.keys[place] for place in places.tolist()]
        return replace(
            self, values=self.values[places], keys=keys, time=None if self.time is None else self.time[places]
        )

    def mask(self, given: Any, name: str) -> NDArray[np.bool_]:
        mask = np.asarray(given)
        if mask.dtype != np.bool_ or mask.shape != (len(self.values),):
            raise UsageError(f"{name} must be true or false for each of the {len(self.values)} rows")
        return mask
