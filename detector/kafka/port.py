"""All that the product asks of a Kafka client. Every call is bounded in time.

An adapter raises `Interrupted` for a failure that may pass, and a plain `DetectorError` for one that will not.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from detector.errors import DetectorError

MESSAGE_BYTES = 900_000
"""The largest message that we write. A broker's default limit is 1 MiB for a batch, with its headers."""

Bound = Literal["first", "stable", "end"]
"""A partition's oldest offset, the start of its oldest open transaction, or its high watermark."""


class Interrupted(DetectorError):
    """The brokers were out of reach, or the group moved on. Whether a write took effect is unknown."""


class OutOfRange(Interrupted):
    """A reader's position is no longer in its partition."""


class Unseated(Interrupted):
    """The member has lost its place in the group, and only a new one can take it up again."""


class Fenced(Unseated):
    """The broker has given the member's name to another."""


class NoTransactions(DetectorError):
    """The service does not implement transactions."""


class Place(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.partition}]"


class Topic(NamedTuple):
    partitions: int
    allowed: frozenset[str] | None = None
    """The operations that we may do, such as READ and WRITE, if the broker says."""


class Commit(NamedTuple):
    """A group's offset, with the text that is stored beside it."""

    offset: int
    mark: str


@dataclass(slots=True)
class Batch:
    """Consecutive committed records of one partition. It may be empty, when only transaction markers were passed."""

    place: Place
    next: int
    """Every committed record before this offset has been delivered."""
    offsets: Sequence[int] = ()
    keys: Sequence[bytes | None] = ()
    values: Sequence[bytes | None] = ()
    times: Sequence[int] = ()
    """Milliseconds, or -1."""
    headers: Sequence[Any] = ()
    """Of each record: its pairs of a name and bytes, or None."""


@dataclass(frozen=True, eq=False)
class Ownership:
    """The partitions that one generation of the group gave us. Each assignment is a new object."""

    places: frozenset[Place]
    generation: Any
    """The client's proof of membership, captured at the assignment. The broker refuses it once the group moves on."""


class Reader(Protocol):
    """A `read_committed` consumer that joins no group and never skips."""

    def assign(self, starts: Mapping[Place, int]) -> None:
        """Read these partitions, from these offsets, and no others."""

    def poll(self, seconds: float, limit: int) -> list[Batch]:
        """At most `limit` records, in at most one batch a partition."""

    def close(self) -> None: ...


class Member(Protocol):
    """A seat in a consumer group. It fetches nothing, and it gives up partitions only inside `poll`."""

    def join(self, topics: Sequence[str]) -> None: ...

    def poll(self) -> Ownership | None:
        """What we own: at once if the group is stable, or None after about a second of rebalancing."""

    def committed(self, places: Collection[Place]) -> dict[Place, Commit]:
        """The group's offsets, once no open transaction holds any."""

    def commit(self, offsets: Mapping[Place, Commit]) -> None:
        """Commit outside a transaction. It fails if the group has moved on."""

    def close(self) -> None: ...


class Writer(Protocol):
    """A producer. After any failure it is closed, never used again."""

    def begin(self) -> None: ...

    def send(
        self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes | None], partition: int | None = None
    ) -> None:
        """Queue messages, stamped with the present time. By default keys are placed as Java's producer would."""

    def flush(self) -> None:
        """Wait for every queued message, and raise unless all were written."""

    def commit(self, offsets: Mapping[Place, Commit], ownership: Ownership) -> None:
        """End the transaction, with the group's offsets if there are any."""

    def close(self) -> None: ...


class Client(Protocol):
    """A connection to one cluster."""

    brokers: str

    def topic(self, name: str) -> Topic | None: ...

    def cleanup_policy(self, name: str) -> str | None:
        """None if we may not see it."""

    def create(self, name: str, partitions: int, config: Mapping[str, str], dry_run: bool = False) -> None:
        """It is no error if the topic exists."""

    def offsets(self, places: Collection[Place], bound: Bound) -> dict[Place, int]: ...

    def reader(self) -> Reader: ...

    def member(self, group: str, stable: bool = True) -> Member:
        """Unless `stable`, its `committed` does not wait for open transactions, so may be out of date."""

    def writer(self, transactional_id: str | None, seconds: float) -> Writer:
        """`seconds` bounds each wait. A transactional writer first ends whatever an earlier one of its id left open."""

    def close(self) -> None: ...
