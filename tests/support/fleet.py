"""Groups of real processes, disturbed while records flow. `python -m tests.support.fleet` is the long run."""

import json
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from detector.kafka.topics import STATE_CONFIG
from tests.support import broker as brokers
from tests.support.command import COMMAND, wait_for
from tests.support.job import START, Job, compile_now

PARTITIONS, KEYS = 6, 200
TICK_SECONDS = 0.25
"""Between records of a key. In event time it is a minute."""
LEAD_TICKS = 12
"""How far the input may run ahead of the group, so that a slow machine is not buried."""
PATIENCE = 300
BRISK = {"kafka.session_timeout": 3, "kafka.timeout": 8, "kafka.snapshot_interval": 2, "warmup": 30}
EAGER_COMPACTION = STATE_CONFIG | {"segment.ms": "1000", "min.cleanable.dirty.ratio": "0.01"}


def records_at(tick, narrow, chance):
    """Each key has a fault of 15 ticks in every 60, and one in twenty falls silent for over an hour."""
    for number in range(KEYS):
        key, time = f"pump-{number}", START + 60 * tick
        if number % 20 == 0 and 30 <= tick % 120 < 100:
            continue
        values = {name: round(chance.gauss(10, 1), 3) for name in ("flow", "heat", "load")}
        values["flow"] += 30 * (tick > 35 and (tick + number) % 60 < 15)
        if chance.random() < 0.01:
            yield key, chance.choice([None, b"\xff{poison", b"[1,"])
        for record in [{"name": name, "value": value} for name, value in values.items()] if narrow else [values]:
            yield key, json.dumps({"time": time} | record)


class Fleet:
    """One group. Its first member has a stable name, and the others have none."""

    def __init__(self, broker, library, narrow, folder, seed, settings=BRISK):
        self.broker, self.narrow, self.chance = broker, narrow, random.Random(seed)
        self.job = Job(broker, None, library, broker.topic(PARTITIONS))
        self.job.settings |= settings | ({"pivot": "name,value"} if narrow else {})
        self.state = broker.topic(PARTITIONS, f"{self.job.group}.state", EAGER_COMPACTION)
        self.log = Path(folder, f"{self.job.group}.log")
        self.members, self.ticks, self._quiet = {}, 0, threading.Event()
        self.sent = [0] * LEAD_TICKS
        """The count of records after each tick."""
        self._producer = threading.Thread(target=self._produce, args=[random.Random(seed)])

    def __enter__(self):
        self._producer.start()
        self.start(0)
        return self

    def __exit__(self, kind, *_):
        self._quiet.set()
        self._producer.join()
        for process in self.members.values():
            process.kill()
            process.wait()
        if kind:
            print(self.log.read_text()[-5000:], file=sys.stderr)

    def _produce(self, chance):
        producer, sent = self.broker.producer(), self.sent
        while not self._quiet.wait(TICK_SECONDS):
            if self.committed() >= sent[-LEAD_TICKS]:
                records = list(records_at(self.ticks, self.narrow, chance))
                for key, value in records:
                    producer.produce(self.job.topic, value, key)
                producer.poll(0)  # its reports fill its queue until they are served
                sent.append(sent[-1] + len(records))
                self.ticks += 1
        producer.flush(PATIENCE)

    def committed(self):
        return sum(self.broker.committed(self.job.group, self.job.topic).values())

    def start(self, number):
        arguments = self.job.arguments(kafka_instance=None if number else "first")
        with self.log.open("ab") as log:
            self.members[number] = subprocess.Popen([*COMMAND, "run", *arguments], stderr=log)

    def end(self, number, how):
        process = self.members.pop(number)
        process.send_signal(how)
        assert process.wait(PATIENCE) == (0 if how == signal.SIGTERM else -how), self.log.read_text()[-5000:]

    def until(self, condition):
        def holds():
            time.sleep(TICK_SECONDS)
            assert all(process.poll() is None for process in self.members.values()), "a member exited"
            assert self._producer.is_alive() or self._quiet.is_set(), "the producer failed"
            return condition()

        return wait_for(holds, PATIENCE)

    def working(self, members=None):
        """Wait until the group has this many members, and has committed on every partition since."""
        group, topic, members = self.job.group, self.job.topic, members or len(self.members)

        def moved_on():
            now = self.broker.committed(group, topic)
            return all(now.get(number, 0) > before.get(number, 0) for number in range(PARTITIONS))

        self.until(lambda: self.broker.members(group) == members)
        before = self.until(lambda: self.broker.committed(group, topic))
        self.until(moved_on)

    def kill(self):
        """Usually at work, and sometimes while starting, joining or restoring."""
        if self.chance.random() < 0.7:
            self.working()
        time.sleep(self.chance.uniform(0, 1.5))
        number = self.chance.choice(list(self.members))
        self.end(number, signal.SIGKILL)
        self.start(number)

    def freeze(self):
        self.working()
        frozen = self.members[self.chance.choice(list(self.members))]
        frozen.send_signal(signal.SIGSTOP)
        self.working(len(self.members) - 1)
        frozen.send_signal(signal.SIGCONT)
        self.working()

    def verify(self):
        """Stop, and compare the outputs with those of one undisturbed run. Returns how many were compared."""
        self.until(lambda: self.ticks > 125)
        self._quiet.set()
        self._producer.join()
        self.until(self.job.is_caught_up)
        self.end(0, signal.SIGTERM)
        twin = self.job.twin()
        subprocess.run([*COMMAND, "run", "--stop-at-end", *twin.arguments()], check=True, capture_output=True)
        ours, theirs = self.job.outputs(), twin.outputs()
        for name, expected in theirs.items():
            assert expected and ours[name].keys() == expected.keys(), name
            for key, lines in expected.items():
                assert ours[name][key] == lines, (name, key)
        first_manifest = next(record for record in self.broker.read(self.state) if record.key.count(b"/") == 1)
        assert first_manifest.offset > 10, "the state topic was never compacted"
        return {name: sum(map(len, lines.values())) for name, lines in ours.items()}


def at_once(fleets, action):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(action, fleets))


def storm(broker, kinds, kills, folder, seed=0):
    """Take a fleet of each (library, narrow) through every kind of trouble, with `kills` at each of two sizes."""

    def grow(fleet):
        for _ in range(kills):
            fleet.kill()
        fleet.start(1)
        fleet.start(2)
        for _ in range(kills):
            fleet.kill()
        fleet.freeze()

    def shrink(fleet):
        fleet.working()
        fleet.end(2, signal.SIGTERM)
        fleet.end(1, signal.SIGTERM)
        return fleet.verify()

    with ExitStack() as stack:
        fleets = [stack.enter_context(Fleet(broker, *kind, folder, seed + rank)) for rank, kind in enumerate(kinds)]
        at_once(fleets, grow)
        at_once(fleets, Fleet.working)
        broker.kill() if seed % 2 else broker.stop()
        broker.start()
        return at_once(fleets, shrink)


def main(seed=1, kills=12):
    """An odd seed swaps the clients' wide and narrow records, and kills the broker where an even one stops it."""
    compile_now()
    kinds = [("kafka-python", seed % 2 == 1), ("confluent", seed % 2 == 0)]
    with brokers.running() as broker, tempfile.TemporaryDirectory() as folder:
        for (library, narrow), counts in zip(kinds, storm(broker, kinds, kills, folder, seed), strict=True):
            print(f"{library}, {'narrow' if narrow else 'wide'}, seed {seed}: equal after {2 * kills} kills: {counts}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
