"""A place in a group that outlasts the client's member, which is of no more use once the broker has fenced it."""

from collections.abc import Callable, Collection, Mapping, Sequence

from detector.errors import DetectorError
from detector.kafka.port import Client, Commit, Fenced, Member, Ownership, Place, Unseated

MOST_FENCES = 3
"""In a row. A request of our own that a frozen broker served late can cause one, but only a namesake goes on."""
CALM_SECONDS = 60.0
"""Of unbroken membership, which end such a row."""


class Seat:
    """A `Member` that is made anew when it has been unseated."""

    def __init__(self, client: Client, group: str, clock: Callable[[], float]) -> None:
        self._client, self._group, self._clock = client, group, clock
        self._member: Member | None = client.member(group)
        self._topics: Sequence[str] = ()
        self._fences, self._calm_for, self._seen_at = 0, 0.0, clock()

    def join(self, topics: Sequence[str]) -> None:
        self._topics = topics
        self._current().join(topics)

    def poll(self) -> Ownership | None:
        try:
            ownership = self._current().poll()
        except Unseated as error:
            self._fences, self._calm_for = self._fences + isinstance(error, Fenced), 0.0
            if self._fences >= MOST_FENCES:
                raise DetectorError(str(error)) from None
            self.close()
            raise
        now = self._clock()
        self._calm_for += min(1.0, now - self._seen_at) if ownership else 0.0  # a long restore proves nothing
        self._fences, self._seen_at = self._fences if self._calm_for < CALM_SECONDS else 0, now
        return ownership

    def committed(self, places: Collection[Place]) -> dict[Place, Commit]:
        return self._current().committed(places)

    def commit(self, offsets: Mapping[Place, Commit]) -> None:
        self._current().commit(offsets)

    def close(self) -> None:
        member, self._member = self._member, None
        if member is not None:
            member.close()

    def _current(self) -> Member:
        if self._member is None:
            self._member = self._client.member(self._group)
            self._member.join(self._topics)
        return self._member
