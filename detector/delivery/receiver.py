"""What every kind of receiver does."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

from detector.errors import DetectorError
from detector.model.results import Event
from detector.model.rows import iso_time
from detector.state.outbox import Letter, Queue

PAGING = ("firing", "escalated")
"""The statuses of the events that page a person."""
SEVERITY = {"anomaly": "critical", "no_data": "critical", "limit": "critical", "outage": "critical"}
"""Any other kind is a warning, since it can wait for working hours. The shipped alert rules agree."""


class Refused(DetectorError):
    """The receiver asks not to be tried again for some seconds, which may be infinite."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Receiver(ABC):
    """Its methods block, so a thread of its own calls them. A failure is a DetectorError that holds no secret."""

    name: str
    """Its kind, a space, and what tells it from others of the kind. It goes into logs, metrics and the state."""
    fingerprint = ""
    """By which its queue is found again when receivers of the same name are added, removed or reordered."""
    for_people = True
    """It is not told of incidents that ended long ago, and keeps an incident's first letter until its end."""
    clustered = False
    """The receivers of its kind pass on the same page, so it is enough that one takes it."""

    @abstractmethod
    def serve(self, queues: Sequence[Queue], hurry: bool) -> int | None:
        """Send some of what is due. Returns how many letters were taken, or None if nothing was tried.

        There is a queue for each stream. `hurry` says that the run is ending.
        """

    def close(self, queues: Sequence[Queue]) -> None:  # noqa: B027
        """The run is over."""

    @abstractmethod
    def test(self, event: Event) -> None:
        """Send this event now, and keep nothing of it."""


def by_incident(letters: Sequence[Letter]) -> dict[str, list[Letter]]:
    incidents: dict[str, list[Letter]] = {}
    for letter in letters:
        incidents.setdefault(letter.incident, []).append(letter)
    return incidents


def kind_of(name: str) -> str:
    return name.partition(" ")[0]


def fingerprint_of(url: str) -> str:
    """It goes into the state, so it leaves out a password, and is too short to confirm a guess at a token.

    The user stays in, since it may be all that tells two recipients apart, as in `pover://USER@TOKEN`.
    """
    return hashlib.sha256(re.sub("(//[^/:]*):[^/]*@", r"\1@", url).encode(errors="replace")).hexdigest()[:4]


def unnumbered(name: str) -> str:
    return name.partition(" #")[0]


def number_alike(receivers: Sequence[Receiver]) -> None:
    """What tells two receivers on one service apart may be a secret, so they go by their order."""
    seen: Counter[str] = Counter()
    for receiver in receivers:
        seen[receiver.name] += 1
        if (number := seen[receiver.name]) > 1:
            receiver.name += f" #{number}"


def trial_event(now: float) -> Event:
    """What `detector check --send-test` sends."""
    time = iso_time(int(now) * 10**9)
    return Event(
        id=f"test{int(now * 1000):x}",
        status="firing",
        kind="test",
        key="detector check",
        offset=0,
        time=time,
        since=time,
        summary="This is a test, and nothing is wrong",
        sensors=[],
    )
