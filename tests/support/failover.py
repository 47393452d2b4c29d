"""Groups of real processes on a cluster of three nodes, which are killed and frozen while transactions are open.

`python -m tests.support.failover [SEED [ROUNDS]]` is the long run, with the brokers' usual time-outs.
"""

import random
import signal
import sys
import tempfile
import time
from contextlib import ExitStack

from tests.support import broker as brokers
from tests.support.command import wait_for
from tests.support.fleet import PATIENCE, Fleet, at_once
from tests.support.job import compile_now
from tests.support.topics import Topics

CATCH_UP_SECONDS = 45
"""From the cluster's recovery."""
FREEZE_SECONDS = 12
USUAL = {"kafka.snapshot_interval": 2, "warmup": 30}
TROUBLES = [(how, role) for how in ("kill", "freeze") for role in ("group", "transaction", "any")]
"""What is done, and to the coordinator of what."""


class Failover:
    def __init__(self, cluster, fleets, seed):
        self.cluster, self.fleets, self.chance = cluster, fleets, random.Random(seed)

    def strike(self, how, role, fleet, freeze=FREEZE_SECONDS):
        """Returns the seconds that each fleet took to catch up once the cluster had recovered."""
        at_once(self.fleets, Fleet.working)
        cluster, group = self.cluster, fleet.job.group
        names = {"group": ("__consumer_offsets", group), "transaction": ("__transaction_state", f"{group}.first")}
        node = cluster.coordinator(*names[role]) if role in names else cluster.nodes[self.chance.randint(1, 3)]
        onlooker = Topics(cluster.address)  # an older client may hold on to former leaders
        wait_for(lambda: _is_in_a_transaction(onlooker, f"{group}-scores"), PATIENCE)
        if how == "freeze":
            node.process.send_signal(signal.SIGSTOP)
            time.sleep(freeze)
            node.process.send_signal(signal.SIGCONT)
        else:
            node.kill()
            wait_for(lambda: time.sleep(0.2) or cluster.has_leaders(without=node), PATIENCE)
        recovered = time.monotonic()
        seconds = at_once(self.fleets, lambda each: self._catch_up(each) - recovered)
        if how == "kill":
            node.start()
        wait_for(lambda: time.sleep(0.5) or cluster.is_whole(), PATIENCE)
        return seconds

    def _catch_up(self, fleet):
        """The input runs ahead of the group until it is held back, so there is a backlog."""
        goal = fleet.sent[-1]
        fleet.until(lambda: fleet.committed() >= goal)
        return time.monotonic()


def _is_in_a_transaction(onlooker, topic):
    ends, stable = onlooker.ends(topic), onlooker.ends(topic, stable=True)
    return any(stable[number] < end for number, end in ends.items())


def weather(cluster, kinds, troubles, folder, seed=0, members=2, freeze=FREEZE_SECONDS, say=lambda text: None):
    """Take a fleet of each (library, settings) through the troubles. Returns the longest wait, and the counts."""
    with ExitStack() as stack:
        fleets = [
            stack.enter_context(Fleet(cluster, library, False, folder, seed + rank, settings))
            for rank, (library, settings) in enumerate(kinds)
        ]
        for fleet in fleets:
            for number in range(1, members):
                fleet.start(number)
        failover, longest = Failover(cluster, fleets, seed), 0.0
        for turn, (how, role) in enumerate(troubles):
            seconds = failover.strike(how, role, fleets[(seed + turn) % len(fleets)], freeze)
            say(f"{how} {role}: caught up after " + ", ".join(f"{each:.0f} s" for each in seconds))
            longest = max(longest, *seconds)

        def finish(fleet):
            for number in range(1, members):
                fleet.end(number, signal.SIGTERM)
            return fleet.verify()

        return longest, at_once(fleets, finish)


def main(seed=0, rounds=1):
    """An odd seed sets kafka.timeout to 30 s."""
    compile_now()
    settings = USUAL | ({"kafka.timeout": 30} if seed % 2 else {})
    kinds = [("kafka-python", settings), ("confluent", settings)]
    troubles = [trouble for trouble in TROUBLES * rounds for _ in kinds]
    with brokers.three_nodes() as cluster, tempfile.TemporaryDirectory() as folder:
        longest, counts = weather(cluster, kinds, troubles, folder, seed, say=lambda text: print(text, flush=True))
    print(f"seed {seed}: equal after {len(troubles)} failures: {counts}")
    assert longest < CATCH_UP_SECONDS, f"a group took {longest:.0f} s to catch up"


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
