"""A detector's job on the test broker, run in this process."""

import json
import random
import subprocess
import threading
from contextlib import contextmanager

from detector import config
from detector.kafka.manifest import Manifest
from detector.kafka.source import open_kafka
from detector.state.format import deserialise
from tests.support.command import COMMAND, wait_for
from tests.support.topics import fresh

OUTPUTS = ("scores", "events", "rejects")
START = 1_700_000_000
KEYS = ("pump-1", "pump-2", "pump-3", "pump-4")


def readings(ticks, keys=KEYS, fault=(), sensors=("flow", "heat")):
    """(key, record) pairs, a minute apart. The first key's first sensor is far off at the ticks in `fault`."""
    for tick in ticks:
        for key in keys:
            noise = random.Random(f"{key} {tick}")
            record = {name: round(noise.gauss(10, 1), 3) for name in sensors}
            record[sensors[0]] += 50 * (tick in fault and key == keys[0])
            yield key, {"time": START + 60 * tick} | record


def compile_now():
    """Fill the kernel's cache, so that no wait in a test has to allow for compiling."""
    lines = "".join(json.dumps(record) + "\n" for _, record in readings(range(100)))
    subprocess.run([*COMMAND, "run", "-", "--scores", "-"], input=lines, text=True, check=True, capture_output=True)


def by_key(records):
    """Each key's messages, in order. An id derives from the group, so is replaced by its rank within the key."""
    grouped, ranks = {}, {}
    for record in records:
        line = record.json
        if "id" in line:
            seen = ranks.setdefault(record.key, {})
            line["id"] = seen.setdefault(line["id"], len(seen))
        grouped.setdefault((record.key, line.get("source"), line.get("partition")), []).append(line)
    return grouped


class Job:
    """`settings` are config keys. Methods take more of them, with `kafka_` for `kafka.`; None removes one."""

    def __init__(self, broker, cli, library="kafka-python", topic=None):
        self.broker, self.cli, self.library = broker, cli, library
        self.topic, self.group = topic or broker.topic(2), fresh("g")
        self.settings = {name: broker.url(f"{self.group}-{name}") for name in OUTPUTS}
        self.settings |= {"source": broker.url(self.topic), "group": self.group, "warmup": 30, "no_data_after": 3600}
        self.settings |= {"kafka.client": library}

    def twin(self):
        """The same job on the same input, as a new group with outputs of its own."""
        twin = Job(self.broker, self.cli, self.library, self.topic)
        twin.settings = self.settings | {name: twin.settings[name] for name in (*OUTPUTS, "group")}
        return twin

    def send(self, records, **options):
        self.broker.send(self.topic, records, **options)

    def flags(self, **more):
        settings = self.settings | {name.replace("kafka_", "kafka."): value for name, value in more.items()}
        return {name: str(value) for name, value in settings.items() if value is not None}

    def arguments(self, **more):
        return [word for name, value in self.flags(**more).items() for word in ("--set", f"{name}={value}")]

    def command(self, *words, status=0, **more):
        result = self.cli(*words, *self.arguments(**more))
        assert result.exit_code == status, result.stderr + result.stdout
        return result

    def run(self, status=0, **more):
        return self.command("run", "--stop-at-end", status=status, **more)

    def error(self, status=1, **more):
        """The one line that a failing run ends with."""
        (line,) = [line for line in self.run(status, **more).stderr.splitlines() if line.startswith("error: ")]
        return line

    @contextmanager
    def running(self, **more):
        """Yields a function that turns the loop until a condition holds. Leaving the block saves nothing more."""
        with open_kafka(config.load(None, self.flags(**more)), threading.Event()) as (feed, sinks):

            def turn():
                for stream, step in feed.poll():
                    output = stream.step(step)
                    for sink in sinks:
                        sink.write(output)
                feed.checkpoint(final=False)

            self.feed = feed
            wait_for(lambda: turn() or feed.ready)
            yield lambda condition: wait_for(lambda: turn() or condition())

    def is_caught_up(self):
        ends = self.broker.ends(self.topic)
        return self.broker.committed(self.group, self.topic) == ends

    def crash(self, **more):
        """Commit all the input, but end with the models' snapshot far behind, as `kill -9` would."""
        with self.running(**more) as until:
            until(lambda: not any(self.feed.lag().values()) and self.is_caught_up())

    def records(self, name):
        return self.broker.read(f"{self.group}-{name}")

    def lines(self, name, key=None):
        return [record.json for record in self.records(name) if key is None or record.key == key.encode()]

    def state(self):
        """The live messages of the state topic."""
        latest = {record.key.decode(): record.value for record in self.broker.read(f"{self.group}.state")}
        return {key: value for key, value in latest.items() if value is not None}

    def manifests(self):
        return [deserialise(value, Manifest, key) for key, value in sorted(self.state().items()) if key.count("/") == 1]

    def outputs(self):
        return {name: by_key(self.records(name)) for name in OUTPUTS}

    def undisturbed(self, **more):
        """The outputs of one run over the whole input."""
        twin = self.twin()
        twin.run(**more)
        return twin.outputs()
