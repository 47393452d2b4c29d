"""Kills a detector that reads from Mosquitto, again and again, while its webhook comes and goes.

`python -m tests.support.mqtt_chaos KILLS SEED` is the long form.
"""

import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from itertools import count, takewhile
from pathlib import Path

from tests.support.command import COMMAND, json_lines
from tests.support.mosquitto import Mosquitto, running
from tests.support.receivers import hooked
from tests.support.watched import WARMUP, Pumps, as_lines

FLAGS = ["--warmup", str(WARMUP), "--set", "no_data_after=0", "--key", "machine"]
VERDICT = ("offset", "key", "score", "distance", "alarm")


class Plant(threading.Thread):
    """Publishes until told to stop: two pumps at a time, with a fault every few hundred records and no time field.

    They are replaced after a few faults, before a model could take those for normal.
    """

    def __init__(self, broker):
        super().__init__(daemon=True)
        self.broker, self.sent, self.done, self.lock = broker, [], threading.Event(), threading.Lock()

    def run(self):
        pumps = Pumps()
        for cycle in takewhile(lambda _: not self.done.is_set(), count()):
            keys = (f"a{cycle // 5}", f"b{cycle // 5}")
            first, second = (pumps.healthy(key, 2 * WARMUP) + pumps.faulty(key) for key in keys)
            records = [record for pair in zip(first, second, strict=True) for record in pair]
            for start in range(0, len(records), 20):
                with self.lock:
                    self.broker.publish((f"plant/{each['machine']}", each) for each in records[start : start + 20])
                self.sent += records[start : start + 20]
                time.sleep(0.01)


def survive(folder, kills, seed):
    """Returns how many readings and events there were, and how many lines and posts were repeats."""
    chance, log = random.Random(seed), folder / "log"
    with Mosquitto(folder) as broker, hooked() as hook:
        command = [f"{broker.url}/plant/#", *FLAGS, "--state", folder / "state", "--webhook", hook.url]
        command += ["--events", folder / "events", "--scores", "-"]
        plant, printed = Plant(broker), []
        for kill in range(kills):
            hook.status = chance.choice([200, 200, 503, None])
            flags = [*command, "--set", f"checkpoint_interval={chance.choice([0, 0.2, 1])}"]
            with (folder / "scores").open("wb") as scores, running(log, *flags, stdout=scores):
                if not kill:
                    plant.start()
                if kill % 10 == 5:
                    with plant.lock:
                        broker.stop()
                        broker.start()
                time.sleep(chance.uniform(0, 0.8))
            printed += (folder / "scores").read_bytes().split(b"\n")[:-1]
        plant.done.set()
        plant.join()
        hook.status = 200
        last = subprocess.run([*COMMAND, "run", *command, "--stop-at-end"], capture_output=True)
        assert last.returncode == 0, last.stderr
        printed += last.stdout.splitlines()

    scores = [json.loads(line) for line in dict.fromkeys(printed)]
    assert len(scores) == len(plant.sent), "a reading was lost, or judged twice or differently"
    # A gap in time moves a wandering baseline, so the undisturbed run gets the same times of arrival.
    arrived = [record | {"time": line["time"]} for record, line in zip(plant.sent, scores, strict=True)]
    (folder / "all.jsonl").write_text(as_lines(arrived))
    undisturbed = [*COMMAND, "run", folder / "all.jsonl", *FLAGS, "--scores", "-", "--events", folder / "expected"]
    expected = json_lines(subprocess.run(undisturbed, capture_output=True, check=True).stdout)
    assert _only(scores, VERDICT) == _only(expected, VERDICT), "the verdicts differ"

    events, posts = (folder / "events").read_bytes().splitlines(), defaultdict(set)
    steps = ("id", "status", "offset", "summary")
    assert _only(map(json.loads, events), steps) == _only(json_lines(folder / "expected"), steps), "the events differ"
    assert list(dict.fromkeys(request.body for request in hook.taken())) == events, "a post was lost or out of order"
    for request in hook.requests:
        posts[request.headers["webhook-id"]].add(request.body)
    assert [len(bodies) for bodies in posts.values()] == [1] * len(events), "a repeat differs"
    return len(scores), len(events), len(printed) - len(scores), len(hook.taken()) - len(events)


def _only(lines, fields):
    return [[line[field] for field in fields] for line in lines]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = survive(Path(scratch), *map(int, sys.argv[1:]))
    print("{:,} readings and {:,} events were whole; {:,} lines and {:,} posts came again, identical".format(*found))
