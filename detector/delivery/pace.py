"""Whether a stream is live or is catching up on old records, told by how its event time moves against the clock."""

WINDOW_SECONDS = 5.0
SLACK = 0.2
"""Event time keeps pace if in a window it moves by the window's length, give or take this share."""


class Pace:
    """All times are seconds since 1970. No time is old if `max_age` is 0."""

    def __init__(self, max_age: float, now: float) -> None:
        self._max_age = max_age
        self.window_start = now
        self._newest: float | None = None
        """The newest event time in this window."""
        self._previous: float | None = None
        self._skew = 0.0
        """How far the records' clock is behind ours, as with a wrong time zone, once they are seen to keep pace."""

    def is_old(self, time: float, now: float) -> bool:
        return 0 < self._max_age < now - self._skew - time

    def see(self, oldest: float, newest: float) -> None:
        """Take the range of a batch's event times."""
        self._newest = max(newest, self._newest or newest)
        if self._previous is None:
            self._previous = oldest

    def is_due(self, now: float) -> bool:
        """The clock may have been set back."""
        return abs(now - self.window_start) >= WINDOW_SECONDS

    def end_window(self, now: float, unread: bool) -> bool:
        """Says whether the stream has caught up. `unread` says that the source is known to hold more records."""
        newest, previous, length = self._newest, self._previous, abs(now - self.window_start)
        self._newest, self.window_start = None, now
        if newest is None or previous is None:
            return not unread
        speed, self._previous = (newest - previous) / length, newest
        if abs(speed - 1) <= SLACK:
            self._skew = max(0.0, now - newest)
        return speed <= 1 + SLACK or not self.is_old(newest, now)
