"""What `Detector` says of one record, and of many."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.api.frames import Origin
from detector.errors import UsageError
from detector.model.results import Blame, Event, RowState
from detector.model.rows import Floats


@dataclass(slots=True)
class Verdict:
    """While the key is warming, the three numbers are None and `alarm` is false."""

    score: float | None
    """−Φ⁻¹(p_value), which keeps rising after the p-value underflows."""
    distance: float | None
    """The Mahalanobis distance, not its square."""
    p_value: float | None
    alarm: bool
    sensors: list[Blame]
    """Up to five, most to blame first, each with `name`, `observed`, `expected` and `share`."""
    events: list[Event]
    """The steps that incidents took at this record."""


@dataclass(eq=False)
class Verdicts:
    """The fields of `Verdict` as arrays, an item for each row. The numbers are NaN where a row was not scored."""

    score: Floats
    distance: Floats
    p_value: Floats
    alarm: NDArray[np.bool_]
    events: list[Event]
    """Of all the rows, in order."""
    rejects: dict[int, str]
    """The rows that were refused, each with the reason."""
    _blame: dict[int, list[Blame]] = field(repr=False)
    _state: NDArray[np.int8] = field(repr=False)
    _origin: Origin = field(repr=False)
    _names: tuple[str, ...] = field(repr=False)
    expected: Floats | None = field(default=None, repr=False)
    """If asked for: what each reading should have been, in the rows' shape. NaN for inputs and unscored rows."""

    def __len__(self) -> int:
        return len(self.score)

    @cached_property
    def sensors(self) -> NDArray[np.object_]:
        """For an alarm, the sensors most to blame. For any other row, none."""
        sensors = np.empty(len(self), object)
        sensors.fill(())
        for row, blamed in self._blame.items():
            sensors[row] = blamed
        return sensors

    def to_frame(self) -> Any:
        """A row for each row: the three numbers, `alarm`, `state`, and the `sensor` most to blame for an alarm."""
        sensor = np.full(len(self), None)
        for row, blamed in self._blame.items():
            sensor[row] = blamed[0].name if blamed else None
        states = np.array([state.name.lower() for state in RowState], object)
        numbers = {"score": self.score, "distance": self.distance, "p_value": self.p_value}
        return self._origin.by_row(numbers | {"alarm": self.alarm, "state": states[self._state], "sensor": sensor})

    def expected_frame(self) -> Any:
        """`expected`, with a column for each sensor."""
        if self.expected is None:
            raise UsageError("the expected values were not kept: ask for them with expected=True")
        return self._origin.by_row(dict(zip(self._names, self.expected.T, strict=True)))

    def events_frame(self) -> Any:
        """A row for each event, with the `sensor` most to blame, and its `observed` and `expected`."""
        return self._origin.of_events(self.events)
