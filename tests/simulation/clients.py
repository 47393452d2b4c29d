"""The port over the model cluster. Each request passes `process.step()`, where anything may happen, on both sides."""

import zlib
from functools import wraps

from detector.kafka.port import Interrupted, NoTransactions, Place, Topic
from tests.simulation.cluster import TRANSACTION_SECONDS, Transaction


def request(method):
    @wraps(method)
    def disturbed(self, *arguments):
        self.process.step()
        answer = method(self, *arguments)
        self.process.step()  # it took effect, and the caller may never hear so
        return answer

    return disturbed


class Part:
    def __init__(self, process):
        self.process, self.cluster = process, process.world.cluster

    def close(self):
        pass


class Client(Part):
    brokers = "model:9092"

    def topic(self, name):
        return Topic(len(self.cluster.places(name))) if name in self.cluster.policies else None

    def cleanup_policy(self, name):
        return self.cluster.policies[name]

    def create(self, name, partitions, config, dry_run=False):
        self.cluster.create(name, partitions, config.get("cleanup.policy", "delete"))

    @request
    def offsets(self, places, bound):
        logs = {place: self.cluster.logs[place] for place in places}
        return {at: 0 if bound == "first" else log.end if bound == "end" else log.stable() for at, log in logs.items()}

    def reader(self):
        return Reader(self.process)

    def member(self, group, stable=True):
        return Member(self.process) if stable else Onlooker(self.process)

    @request
    def writer(self, transactional_id, seconds):
        if transactional_id and not self.process.world.has_transactions:
            raise NoTransactions("InitProducerId is not supported")
        return Writer(self.process, transactional_id)


class Reader(Part):
    def assign(self, starts):
        self.positions = dict(sorted(starts.items()))

    @request
    def poll(self, seconds, limit):
        random = self.cluster.random
        asked = [(at, start, min(limit, random.randint(1, 25))) for at, start in self.positions.items()]
        fetched = [self.cluster.logs[fetch[0]].fetch(*fetch) for fetch in asked if random.random() < 0.8]
        batches = [batch for batch in fetched if batch]
        self.positions |= {batch.place: batch.next for batch in batches}
        self.cluster.advance(0.03 if batches else 0.3)
        return batches


class Onlooker(Part):
    def committed(self, places):
        return {place: self.cluster.offsets[place] for place in places if place in self.cluster.offsets}


class Member(Part):
    proof = (None, -1)

    def join(self, topics):
        pass

    @request
    def poll(self):
        if ownership := self.cluster.rejoin(self):
            self.proof = ownership.generation
        else:
            self.cluster.advance(0.5)
        return ownership

    @request
    def committed(self, places):
        pending = [transaction.offsets for transaction in self.cluster.transactions.values()]
        if any(offsets.keys() & places for offsets in [*pending, self.cluster.unmarked]):
            self.cluster.advance(1)
            raise Interrupted("the offsets are unstable")
        return Onlooker(self.process).committed(places)

    @request
    def commit(self, offsets):
        self.cluster.require_current(self.proof)
        self.cluster.offsets |= offsets

    def close(self):
        if self.process.silent_since is None:
            self.cluster.leave(self)


class Writer(Part):
    """As in kafka-python, only a flush tells of a message that was lost, and a commit goes ahead without it."""

    def __init__(self, process, name):
        super().__init__(process)
        self.name, self.queue, self.lost = name, [], False
        if name:
            self.cluster.fence(name, self)

    def begin(self):
        self._transaction()

    def send(self, topic, keys, values, partition=None):
        count = len(self.cluster.places(topic))
        for key, value in zip(keys, values, strict=True):
            self.queue.append((Place(topic, zlib.crc32(key) % count if partition is None else partition), key, value))

    def flush(self):
        self._drain()
        if self.lost:
            raise Interrupted("a batch expired")

    def commit(self, offsets, ownership):
        self._drain()
        if offsets:
            self._add_offsets(offsets, ownership)
        self._end(bool(offsets))

    def close(self):
        self.process.trace = []

    def _drain(self):
        """Partitions are written in no fixed order, and each keeps its own."""
        queue, self.queue = self.queue, []
        places = sorted({place for place, _, _ in queue})
        self.cluster.random.shuffle(places)
        for place in places:
            self._write(place, [(key, value) for at, key, value in queue if at == place])

    @request
    def _write(self, place, messages):
        transaction = self._transaction()
        if self.process.world.happens(0.01):
            self.lost, messages = True, messages[: self.cluster.random.randrange(len(messages))]
        for key, value in messages:
            self.cluster.logs[place].append(key, value, transaction)

    @request
    def _add_offsets(self, offsets, ownership):
        self.cluster.require_current(ownership.generation)
        self._transaction().offsets |= offsets

    @request
    def _end(self, with_offsets):
        self._transaction()
        self.cluster.finish(self.name, "commit", marked=not self.process.world.happens(self.process.world.doubt_rate))
        if with_offsets:
            self.process.confirm()

    def _transaction(self):
        if self.name is None:
            return None
        if self.cluster.producers[self.name] is not self:
            raise Interrupted("the producer is fenced")
        return self.cluster.transactions.setdefault(self.name, Transaction(self.cluster.now + TRANSACTION_SECONDS))
