"""A model of a Kafka cluster: logs, transactions, compaction and one consumer group, on a simulated clock."""

from collections import deque
from dataclasses import dataclass, field

from detector.kafka.port import Batch, Interrupted, Ownership, Place

SESSION_SECONDS = 3
TRANSACTION_SECONDS = 5
LONGEST_MARKER_DELAY = 1.5


@dataclass
class Transaction:
    deadline: float
    outcome: str | None = None
    offsets: dict = field(default_factory=dict)
    marked_at: float = 0.0
    """When the partitions learn the outcome. The coordinator may know it well before."""


@dataclass
class Entry:
    offset: int
    key: bytes | None
    value: bytes | None
    transaction: Transaction | None


class Log:
    def __init__(self, cluster):
        self.cluster, self.entries, self.end = cluster, [], 0
        self._unsettled = deque()

    def append(self, key, value, transaction=None):
        self.entries.append(Entry(self.end, key, value, transaction))
        self._unsettled.append(self.entries[-1])
        self.end += 1

    def stable(self):
        """The last stable offset."""
        while self._unsettled and self.cluster.is_settled(self._unsettled[0].transaction):
            self._unsettled.popleft()
        return self._unsettled[0].offset if self._unsettled else self.end

    def committed(self, start=0):
        stable = self.stable()
        return [
            entry
            for entry in self.entries
            if start <= entry.offset < stable and (not entry.transaction or entry.transaction.outcome == "commit")
        ]

    def fetch(self, place, start, limit):
        entries = self.committed(start)
        position = entries[limit].offset if len(entries) > limit else self.stable()
        columns = zip(*((entry.offset, entry.key, entry.value, 0) for entry in entries[:limit]), strict=True)
        return Batch(place, position, *columns) if position > start else None

    def compact(self):
        stable = self.stable()
        latest = {entry.key: entry for entry in self.committed()}
        kept = {entry.offset for entry in latest.values() if entry.value is not None}
        self.entries = [entry for entry in self.entries if entry.offset >= stable or entry.offset in kept]


class Cluster:
    def __init__(self, random):
        self.random, self.now = random, 0.0
        self.logs, self.policies = {}, {}
        self.transactions, self.producers = {}, {}
        """By transactional id: the open transaction, and the one producer that is not fenced."""
        self.offsets, self.generation = {}, 0
        self.unmarked = {}
        """Offsets whose commit never reached the group's coordinator. They stay in doubt."""
        self.members, self.rejoined, self.rebalancing = {}, set(), False
        """Each member's ownership, as it will be told it."""
        self.inputs = []

    def create(self, topic, partitions, policy="delete"):
        self.policies[topic] = policy
        for number in range(partitions):
            self.logs.setdefault(Place(topic, number), Log(self))

    def places(self, topic):
        return [place for place in self.logs if place.topic == topic]

    def advance(self, seconds):
        self.now += seconds
        for name, transaction in list(self.transactions.items()):
            if self.now > transaction.deadline:
                self.fence(name, None)
        for member in list(self.members):
            if member.process.silent_since is not None and self.now - member.process.silent_since > SESSION_SECONDS:
                self.leave(member)

    def is_settled(self, transaction):
        return transaction is None or (transaction.outcome is not None and transaction.marked_at <= self.now)

    def fence(self, name, successor):
        if name in self.transactions:
            self.finish(name, "abort")
        self.producers[name] = successor

    def finish(self, name, outcome, marked=True):
        transaction = self.transactions.pop(name)
        late = self.random.random() < 0.2
        transaction.outcome, transaction.marked_at = outcome, self.now + late * LONGEST_MARKER_DELAY
        if outcome == "commit":
            (self.offsets if marked else self.unmarked).update(transaction.offsets)

    def leave(self, member):
        if member in self.members:
            del self.members[member]
            self.rebalancing = True

    def rejoin(self, member):
        """The member's ownership. A new generation starts once every member has polled since the change."""
        if member not in self.members:
            self.members[member], self.rebalancing = None, True
        if self.rebalancing:
            self.rejoined.add(member)
            if self.members.keys() <= self.rejoined:
                self._assign()
        return None if self.rebalancing else self.members[member]

    def _assign(self):
        self.generation += 1
        self.rejoined, self.rebalancing = set(), False
        owners = {place: self.random.choice(list(self.members)) for place in self.inputs}
        for member in self.members:
            places = frozenset(place for place, owner in owners.items() if owner is member)
            self.members[member] = Ownership(places, (member, self.generation))

    def require_current(self, proof):
        member, generation = proof
        if member not in self.members or generation != self.generation:
            raise Interrupted("the group has moved on")
