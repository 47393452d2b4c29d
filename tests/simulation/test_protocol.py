"""The protocol holds under seeded faults, and stops holding when any one of its guards is taken out."""

import inspect
import textwrap

import pytest

from detector.errors import DetectorError
from detector.kafka import restore
from detector.kafka.archive import Archive
from detector.kafka.commit import Committer
from detector.kafka.group_feed import GroupFeed
from detector.kafka.intake import Intake
from detector.kafka.partition import Partition
from detector.kafka.ranges import Scanner
from tests.simulation.oracle import amid_doubts, at_least_once, exactly_once, run_seeds, verified
from tests.simulation.world import World

SEEDS = range(1000)
QUICK_SEEDS = SEEDS[:30]
"""`make simulate` runs them all."""

# For each guard: the promise that needs it, its function, its text, and what is put in its place.
GUARDS = {
    "state is read to the true end": (exactly_once, Scanner, "extents", '"end")', '"stable")'),
    "offsets fence the transaction": (exactly_once, Committer, "commit", "writer.commit(offsets, ownership)",
        "(writer.commit({}, ownership), writer.cluster.offsets.update(offsets), writer.process.confirm())"),
    "every message is acknowledged": (exactly_once, Committer, "commit", "writer.flush()", "pass"),
    "memory is dropped after a failure": (exactly_once, GroupFeed, "_start_again",
        "self._ownership, self._archives, self._settled = None, [], True", "pass"),
    "the producer is replaced after a failure": (exactly_once, GroupFeed, "_start_again",
        "self._committer.close()", "pass"),
    "work is committed before a rebalance": (exactly_once, GroupFeed, "poll", "if self._settled:", "if True:"),
    "a held stream is kept only if no one else committed": (exactly_once, GroupFeed, "_take_up",
        "held[place].committed == committed[place]", "True"),
    "no stream is kept on offsets in doubt": (amid_doubts, GroupFeed, "_group_offsets", "self._archives = []", "pass"),
    "a snapshot counts only when whole": (exactly_once, Archive, "next_chunk", "if not draft.chunks:", "if True:"),
    "commands are journalled": (exactly_once, Partition, "step", "isinstance(step, Command) or", ""),
    "silences are journalled": (exactly_once, Partition, "step", "and output.events", "and False"),
    "a command is not applied twice": (exactly_once, Intake, "_orders", "stream.commands <= offset", "True"),
    "lag is not silence": (exactly_once, Intake, "_silences",
        "self.partitions[place].next >= ends[place]", "True"),
    "a replay uses the saved settings": (exactly_once, restore, "_load", "setup.with_registry_of(config.inputs)",
        "type(setup)(config.inputs, config.model, setup.source, setup.method)"),
    "outputs are safe before the manifest": (at_least_once, Committer, "_barrier", "writer.flush()", "pass"),
}  # fmt: skip


def test_exactly_once():
    worlds = [(world.cluster.generation, len(world.commands)) for world in run_seeds(exactly_once, QUICK_SEEDS)]
    assert sum(generations for generations, _ in worlds) > 3 * len(worlds)
    assert sum(commands for _, commands in worlds) > len(worlds)


def test_exactly_once_while_offsets_are_in_doubt():
    assert all(world.cluster.unmarked for world in run_seeds(amid_doubts, QUICK_SEEDS[:10]))


def test_exactly_once_where_only_the_manifests_tell_the_floors(monkeypatch):
    monkeypatch.setattr(restore, "mark_of", lambda commit: None)
    monkeypatch.setattr(restore, "TAIL_OFFSETS", 1)
    assert all(world.history for world in run_seeds(exactly_once, QUICK_SEEDS[:10]))


def test_an_outage_of_the_brokers_is_no_silence():
    def with_an_outage(seed):
        world = World(seed).run()
        world.outage(60)
        before = world.silences
        for _ in range(30):
            world.turn()
        return world.silences - before  # the world has checked the length of each

    assert all(run_seeds(with_an_outage, QUICK_SEEDS[:5]))


def test_a_crash_before_and_after_each_request_of_a_run():
    """The run is the first with records and a command, since what a seed gives depends on the size of a snapshot."""

    def short_run(seed, step=None):
        return verified(World(seed).with_one_crash(step).run(turns=10))

    worlds = zip(SEEDS, run_seeds(short_run, SEEDS), strict=True)
    seed, steps = next((seed, world.steps) for seed, world in worlds if world.commands and world.output("scores"))
    assert sum(1 for _ in run_seeds(lambda step: short_run(seed, step), range(1, steps + 1))) > 100


def test_at_least_once_on_a_service_without_transactions():
    repeats = 0
    for world in run_seeds(at_least_once, QUICK_SEEDS[:10]):
        repeats += sum(len(lines) - len(set(map(str, lines))) for lines in world.output("scores").values())
    assert repeats > 0


@pytest.mark.parametrize("guard", GUARDS)
def test_the_simulation_fails_without(guard, monkeypatch):
    promise, owner, name, text, replacement = GUARDS[guard]
    function = getattr(owner, name)
    source, made = textwrap.dedent(inspect.getsource(function)), {}
    assert source.count(text) == 1
    source = source.replace(text, replacement).replace("super()", f"super({owner.__name__}, self)")
    exec(source, function.__globals__, made)
    monkeypatch.setattr(owner, name, made[name])
    with pytest.raises((AssertionError, DetectorError)):
        list(run_seeds(promise, SEEDS))
