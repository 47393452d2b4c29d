"""Whether the loop is turning, and whether it has its models."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from detector.stream import Stream

STALL_SECONDS = 30.0
"""The loop turns at least once a second, unless it is waiting for Kafka's brokers."""


class Watched(Protocol):
    """What other threads read of a feed. None of it does I/O."""

    @property
    def ready(self) -> bool:
        """The saved models are restored, and the brokers answer."""

    @property
    def committed_at(self) -> float | None:
        """When all work was last known to be saved, or None if nothing is being saved."""

    @property
    def aborts(self) -> int:
        """Kafka transactions that were aborted and redone."""

    @property
    def excused_until(self) -> float:
        """Until when a wait for brokers, which no restart would bring back, counts as the loop turning."""

    def streams(self) -> Sequence["Stream"]: ...

    def lag(self) -> dict[tuple[str, int], int]: ...


class Health:
    """Follows the loop's beat. The HTTP thread answering proves nothing about the loop."""

    def __init__(self) -> None:
        self.feed: Watched | None = None
        self._beat = time.monotonic()

    def beat(self) -> None:
        self._beat = time.monotonic()

    def quiet_for(self) -> float:
        """Seconds since the loop last turned. Until there is a feed there is no loop to stall."""
        if self.feed is None:
            return 0.0
        return max(0.0, time.monotonic() - max(self._beat, self.feed.excused_until))

    @property
    def healthy(self) -> bool:
        return self.quiet_for() < STALL_SECONDS

    @property
    def ready(self) -> bool:
        return self.feed is not None and self.feed.ready
