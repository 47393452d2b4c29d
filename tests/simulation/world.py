"""Real feeds, streams and sinks on the model cluster, under a seeded storm of faults.

Any request may crash its process, fail, or freeze it while the others run. A freeze is a nested call, so that there
are no threads and a seed always gives the same run.
"""

import json
import random
import threading
from contextlib import ExitStack, suppress

from detector import pipeline
from detector.config import Config
from detector.config.kafka import KafkaSettings
from detector.decode.settings import InputSettings
from detector.errors import DetectorError
from detector.kafka.port import Interrupted, Place
from detector.kafka.source import open_feed
from detector.model.actions import Command, Silence
from detector.model.settings import ModelSettings
from detector.state.format import serialise
from tests.simulation.clients import Client
from tests.simulation.cluster import Cluster

GROUP = "g"
OUTPUTS = ("scores", "events", "rejects")
STORM_TURNS = 50
CALM_TURNS = 400
KEYS_PER_PARTITION = 2


class Crash(BaseException):
    pass


class Stop(threading.Event):
    def wait(self, timeout=None):
        return self.is_set()


class Process:
    """One run of the product, taken a turn of its loop at a time."""

    def __init__(self, world, config):
        self.world, self.config = world, config
        self.silent_since, self.trace = None, []
        """The steps that were taken since the last commit."""
        self.stack, self.stop, self.feed = ExitStack(), Stop(), None

    def step(self):
        world = self.world
        world.steps += 1
        if world.happens(world.crash_rate) or world.steps == world.crash_at:
            self.silent_since = world.cluster.now
            raise Crash
        if world.is_down or world.happens(world.failure_rate):
            raise Interrupted("the connection dropped")
        if world.freezes and len(world.running) < 2 and world.happens(0.01):
            self.silent_since = world.cluster.now
            for _ in range(world.random.randint(1, 20)):
                world.turn()
            self.silent_since = None

    def turn(self):
        """False once it has exited."""
        if self.feed is None:
            opened = open_feed(Client(self), self.config, self.stop, lambda: self.world.cluster.now)
            self.feed, self.sinks = self.stack.enter_context(opened)
        if self.stop.is_set():
            pipeline.run(self.feed, self.sinks, self.stop)
            return False
        ends = {place: log.end for place, log in self.world.cluster.logs.items()}
        spoke_at = dict(self.world.spoke_at)
        for stream, step in self.feed.poll():
            if isinstance(step, Silence):
                assert stream.next >= ends[stream.place], "lag was taken for silence"
                assert step.seconds <= self.world.cluster.now - spoke_at[stream.place], "a silence was overstated"
                self.world.silences += 1
            output = stream.step(step)
            self.trace.append((stream.place, self.config, step))
            for sink in self.sinks:
                sink.write(output)
        self.feed.checkpoint(final=False)
        return True

    def confirm(self):
        """The steps in the trace were committed."""
        self.world.history += self.trace
        self.trace = []

    def owns_its_partitions(self):
        return any(member.process is self for member in self.world.cluster.members)


class World:
    """With `steered`, operators send commands, change `alpha` between runs, and keys may fall silent."""

    def __init__(self, seed, has_transactions=True, steered=True, freezes=True):
        self.random = chance = random.Random(seed)
        self.has_transactions, self.steered, self.freezes = has_transactions, steered, freezes
        self.crash_rate, self.failure_rate = chance.choice([0.002, 0.01]), chance.choice([0.002, 0.01])
        self.cluster, self.storm = Cluster(chance), True
        self.topics = chance.choice([{"a": 1}, {"a": 2}, {"a": 1, "b": 1}])
        self.narrow = chance.random() < 0.3
        for topic, partitions in self.topics.items():
            self.cluster.create(topic, partitions, "compact" if chance.random() < 0.05 else "delete")
            self.cluster.inputs += self.cluster.places(topic)
        self.processes, self.running, self.history, self.commands = {}, [], [], []
        self.spoke_at = dict.fromkeys(self.cluster.inputs, 0.0)
        """When each input partition last got a usable record, or came back from an outage."""
        self.is_down, self.silences = False, 0
        self.steps, self.crash_at = 0, None
        self.join_rate, self.stop_rate, self.doubt_rate = 0.03, 0.02, 0.05

    def with_many_doubts(self):
        """Members come and go without failing, so they keep their streams, and many commits leave offsets in doubt."""
        self.crash_rate, self.failure_rate, self.join_rate, self.stop_rate, self.doubt_rate = 0, 0, 0.2, 0.1, 0.8
        return self

    def with_one_crash(self, step):
        """No fault is left to chance, so that the run is the same up to that step."""
        self.crash_rate, self.failure_rate, self.freezes, self.crash_at = 0, 0, False, step
        return self

    def happens(self, rate):
        return self.storm and self.random.random() < rate

    def config(self, name=None):
        alpha = self.random.choice([0.01, 0.3]) if self.steered else 0.01
        return Config(
            source=(f"kafka://model/{','.join(self.topics)}",),
            group=GROUP,
            **{output: f"kafka://model/{output}" for output in OUTPUTS},
            inputs=InputSettings(pivot=("sensor", "value") if self.narrow else ()),
            model=ModelSettings(profile="independent", warmup=5, alpha=alpha, no_data_after=2 * self.steered),
            kafka=KafkaSettings(instance=name, snapshot_interval=self.random.choice([1, 60]), timeout=2),
        )

    def run(self, turns=STORM_TURNS):
        for _ in range(turns):
            self.turn()
        self.storm = False
        for _ in range(CALM_TURNS):
            self.turn()
            if self._all_done():
                return self
        raise AssertionError("the group never caught up")

    def outage(self, seconds):
        """Every request fails for so long."""
        self.is_down = True
        for _ in range(seconds):
            self.turn()
            self.cluster.advance(1)
        self.is_down, self.spoke_at = False, dict.fromkeys(self.spoke_at, self.cluster.now)

    def turn(self):
        self._disturb()
        idle = [name for name in self.processes if name not in self.running]
        if not idle or (len(self.processes) < 3 and self.happens(self.join_rate)):
            name = min(set("vwxyz") - self.processes.keys())
            self.processes[name] = Process(self, self.config(name if self.random.random() < 0.5 else None))
        else:
            name = self.random.choice(idle)
        process, alive = self.processes[name], False
        if self.happens(self.stop_rate):
            process.stop.set()
        self.running.append(name)
        try:
            with suppress(Crash, Interrupted):  # a failure at start-up ends the process
                alive = process.turn()
        except DetectorError:
            if process.owns_its_partitions():  # an evicted one may find that compaction has moved on under it
                raise
        self.running.pop()
        if not alive:
            self.processes.pop(name).stack.close()

    def _disturb(self):
        for place in self.cluster.inputs:
            if self.happens(0.35):
                self._produce(place)
        if self.steered and self._started() and self.happens(0.08):
            verb = self.random.choice(["reset", "hold", "resume", "resume", "accept"])
            self.commands.append(Command(verb=verb, key=f"*{self.random.randrange(KEYS_PER_PARTITION)}"))
            self.cluster.logs[Place(f"{GROUP}.commands", 0)].append(None, serialise(self.commands[-1]))
        for place in self.cluster.places(f"{GROUP}.state"):
            if self.random.random() < 0.3:
                self.cluster.logs[place].compact()

    def _produce(self, place):
        log, chance = self.cluster.logs[place], self.random
        self.spoke_at[place] = self.cluster.now
        for _ in range(chance.randint(1, 8)):
            key = f"{place.partition}-{chance.randrange(KEYS_PER_PARTITION)}".encode()
            time, values = 1_700_000_000 + log.end / 100, {name: chance.gauss(0, 1) ** 3 for name in "xy"}
            records = [{"sensor": name, "value": value} for name, value in values.items()] if self.narrow else [values]
            for record in records:
                log.append(key, json.dumps({"time": time} | record).encode())
        if chance.random() < 0.2:
            log.append(key, chance.choice([None, b"{broken"]))
        log.end += chance.random() < 0.3  # a transaction marker

    def _started(self):
        return self.cluster.offsets.keys() >= set(self.cluster.inputs)

    def _all_done(self):
        cluster = self.cluster
        commits = [*cluster.offsets.items(), *cluster.unmarked.items()]
        read = {at for at, commit in commits if commit.offset == cluster.logs[at].end} == set(cluster.inputs)
        orders = sum(isinstance(step, Command) for _, _, step in self.history)
        stable = all(log.stable() == log.end for log in cluster.logs.values())
        return read and stable and orders >= len(self.commands) * len(cluster.inputs)

    def output(self, name):
        """The committed messages, by input partition and key, in order."""
        lines = [entry.value for at in self.cluster.places(name) for entry in self.cluster.logs[at].committed()]
        return by_key(lines)


def by_key(lines):
    grouped = {}
    for line in map(json.loads, lines):
        grouped.setdefault((line.get("source"), line["partition"], line.get("key")), []).append(line)
    return {key: sorted(found, key=str) if key[2] is None else found for key, found in grouped.items()}
