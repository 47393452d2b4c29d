"""What `Detector` says of one record, and of many."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from detector.model.results import Blame, Event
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
    """The incidents that began, were adopted or ended at this record."""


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
