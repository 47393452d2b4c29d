"""Messages a second from Mosquitto at QoS 1, against a bare paho subscriber that only counts them.

The broker holds a backlog for each contender, so neither waits for a publisher. Each is measured from its first tenth
to its end, so start-up is left out. Ours saves before it acknowledges, decodes, scores, and writes every score.
"""

import json
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable
from functools import partial
from itertools import product
from pathlib import Path

import psutil

from benchmarks import harness
from benchmarks.harness import DETECTOR, Figure, Report
from tests.support.mosquitto import Mosquitto

KEYS, SENSORS = 100, 8
FLOOR = 0.7
VERSIONS = ("5", "3.1.1")
"""Of the bare subscriber. We use 5, and paho by default 3.1.1, which costs it far less."""
BARE = """
import sys
from paho.mqtt import client as paho, packettypes, properties

port, name, version, count = int(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4])
seen = 0

def on_message(client, data, message):
    global seen
    seen += 1
    if seen % 1000 == 0:
        print("\\n" * 999, flush=True)

if version == "5":
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, name, protocol=paho.MQTTv5)
    terms = properties.Properties(packettypes.PacketTypes.CONNECT)
    terms.ReceiveMaximum, terms.SessionExpiryInterval = 32768, 600
    client.connect("127.0.0.1", port, clean_start=False, properties=terms)
else:
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, name, clean_session=False)
    client.connect("127.0.0.1", port)
client.on_message, client.on_subscribe = on_message, lambda *_: count or client.disconnect()
client.subscribe(name + "/#", 1)
client.loop_forever()
"""
"""It prints a line for each message, a thousand at a time, so that both contenders are followed in the same way."""

Messages = list[tuple[str, bytes]]
Rates = tuple[float, float]


def made_up(count: int) -> tuple[Messages, Messages]:
    """Whole records, and as many bare values."""
    import numpy as np

    table = np.random.default_rng(0).normal(50, 5, (count, SENSORS)).round(3).tolist()
    records = [
        (
            f"m{row % KEYS}",
            json.dumps({"time": 1.7e9 + row // KEYS} | {f"s{i}": x for i, x in enumerate(cells)}).encode(),
        )
        for row, cells in enumerate(table)
    ]
    rows = enumerate(table[: count // SENSORS])
    return records, [(f"m{row % KEYS}/s{i}", str(x).encode()) for row, cells in rows for i, x in enumerate(cells)]


def follow(command: Iterable[object], lines: int, messages_per_line: int = 1) -> Rates:
    """Messages a second by the clock, and by the process's own CPU time."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        usage, seen, marks = psutil.Process(process.pid), 0, []
        for goal in (lines // 10, lines):
            while seen < goal:
                if not (chunk := process.stdout.read1(2**20)):
                    raise RuntimeError(f"{command} ended after {seen} lines")
                seen += chunk.count(b"\n")
            marks.append((seen, time.perf_counter(), sum(usage.cpu_times()[:2])))
        process.kill()
    done, seconds, cpu_seconds = (last - first for first, last in zip(*marks, strict=True))
    return done * messages_per_line / seconds, done * messages_per_line / cpu_seconds


def ours(broker: Mosquitto, folder: Path, messages: Messages, narrow: bool = False) -> Rates:
    name = uuid.uuid4().hex[:12]
    command = [*DETECTOR, "run", f"{broker.url}/{name}/#", "--state", folder / name, "--scores", "-"]
    subprocess.run([*command, "--stop-at-end"], check=True, capture_output=True)
    broker.publish((f"{name}/{topic}", payload) for topic, payload in messages)
    return follow(command, len(messages) // SENSORS - KEYS, SENSORS) if narrow else follow(command, len(messages))


def bare(broker: Mosquitto, messages: Messages, version: str) -> Rates:
    command = [sys.executable, "-c", BARE, str(broker.port), name := uuid.uuid4().hex[:12], version]
    subprocess.run([*command, "0"], check=True)
    broker.publish((f"{name}/{topic}", payload) for topic, payload in messages)
    return follow([*command, len(messages)], len(messages))


def main() -> None:
    quick = harness.start(__doc__, one_core=False)
    count, repeats = (40_000, 1) if quick else (100_000, 3)
    records, values = made_up(count)
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(folder := Path(scratch)) as broker:
        contenders = {
            "records": partial(ours, broker, folder, records),
            "values": partial(ours, broker, folder, values, narrow=True),
            **{version: partial(bare, broker, records, version) for version in VERSIONS},
        }
        rounds = [{name: once() for name, once in contenders.items()} for _ in range(repeats)]
    with Report(f"MQTT with --state: {KEYS} keys, {SENSORS} sensors, all scores written") as report:
        for column, unit in enumerate(("messages/s", "messages per CPU second")):
            found = {name: Figure([results[name][column] for results in rounds]) for name in contenders}
            for work, version in product(("records", "values"), VERSIONS):
                report.compare(f"{work}, {unit}", found[work], f"bare paho, MQTT {version}", found[version], FLOOR)


if __name__ == "__main__":
    main()
    harness.finish()
