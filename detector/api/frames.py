"""Results as data frames, in the library that the rows came in. Neither pandas nor polars is needed until then."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detector.errors import UsageError
from detector.model.results import Event

EVENT_FIELDS = ("id", "status", "kind", "key", "offset", "time", "since", "summary", "reason", "limit", "note")


@dataclass(frozen=True)
class Origin:
    """What a frame of results takes over from the rows."""

    library: str = "pandas"
    index: Any = None

    @classmethod
    def of(cls, rows: Any) -> "Origin":
        if type(rows).__module__.partition(".")[0] == "polars":
            return cls("polars")
        return cls("pandas", getattr(rows, "index", None) if hasattr(rows, "columns") else None)

    def by_row(self, columns: Mapping[str, np.ndarray]) -> Any:
        """A frame with a row for each of the rows, and their index."""
        return _frame(self.library, columns, self.index)

    def of_events(self, events: Sequence[Event]) -> Any:
        """A row for each event, with the first of its sensors."""
        columns = {name: np.array([getattr(event, name) for event in events], object) for name in EVENT_FIELDS}
        columns["offset"] = columns["offset"].astype(np.int64)
        for name in ("time", "since"):
            columns[name] = np.array([text and text.removesuffix("Z") for text in columns[name]], "datetime64[us]")
        firsts = [event.sensors[0] if event.sensors else None for event in events]
        columns["sensor"] = np.array([first and first.name for first in firsts], object)
        for name in ("observed", "expected"):
            columns[name] = np.array([getattr(first, name, None) for first in firsts], float)
        return _frame(self.library, columns, None, in_utc=("time", "since"))


def _frame(library: str, columns: Mapping[str, np.ndarray], index: Any, in_utc: Sequence[str] = ()) -> Any:
    """A column of objects holds text and None."""
    try:
        module = importlib.import_module(library)
    except ImportError:
        raise UsageError(f"a data frame needs {library}: pip install {library}") from None
    if library == "pandas":
        frame = module.DataFrame(dict(columns), index=index)
        return frame.assign(**{name: frame[name].dt.tz_localize("UTC") for name in in_utc})
    series = [
        module.Series(name, column.tolist(), module.String)
        if column.dtype == object
        else module.Series(name, column, nan_to_null=True)
        for name, column in columns.items()
    ]
    return module.DataFrame(series).with_columns(module.col(name).dt.replace_time_zone("UTC") for name in in_utc)
