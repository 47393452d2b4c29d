"""The outbox's saved form, alone and in the simulation of a Kafka group."""

import json
import random
from contextlib import contextmanager

import pytest

from detector.config import Config
from detector.delivery import roster
from detector.delivery.receivers import receivers_of
from detector.kafka.archive import Archive
from detector.state import outbox as module
from detector.state.outbox import Outbox
from tests.simulation import world as simulation
from tests.simulation.oracle import run_seeds
from tests.support.receivers import SECRET, live


def restored(entries):
    outbox = Outbox()
    outbox.restore({name: entry for name, entry in entries.items() if entry is not None})
    return outbox


def contents(outbox):
    return {name: (queue.letters(), len(queue)) for name, queue in outbox.queues.items()}


@pytest.mark.parametrize("seed", range(10))
def test_the_changes_add_up_to_the_whole_and_both_restore_it(seed, monkeypatch):
    monkeypatch.setattr(module, "PAGE_BYTES", 600)
    chance, outbox, topic = random.Random(seed), restored({}), {}
    for step in range(300):
        queue = outbox.queue(chance.choice(["webhook http://a/b", "notify c"]))
        match chance.randrange(9):
            case 0:
                queue.keep(queue.waiting(2), step)
            case 1:
                queue.discard(chance.sample(queue.letters(), min(2, len(queue.letters()))))
            case 2:
                queue.trim(8)
            case 3:
                topic |= outbox.snapshot(changed_only=True)
                outbox.release()
                assert contents(restored(topic)) == contents(outbox) == contents(restored(outbox.snapshot()))
                outbox = chance.choice([outbox, restored(topic)])
            case _:
                queue.put(live(str(chance.randrange(20)), chance.choice(["firing", "resolved"])), step)


def test_taking_one_letter_of_a_long_backlog_changes_one_small_entry():
    queue = (outbox := restored({})).queue("webhook a")
    for number in range(5000):
        queue.put(live(str(number)), 0)
    outbox.snapshot()
    outbox.release()
    queue.discard(queue.waiting(1))
    (entry,) = outbox.snapshot(changed_only=True).values()
    assert len(entry) < 2 * module.PAGE_BYTES


def test_the_letters_of_a_receiver_that_stays_away_are_dropped_after_a_week(caplog):
    outbox = Outbox()
    outbox.queue("notify slack").put(live("a"), 0)
    roster.enrol(outbox, ["webhook b"], roster.ABSENCE_SECONDS)
    assert {name: len(queue) for name, queue in outbox.queues.items()} == {"notify slack": 1, "webhook b": 0}
    roster.enrol(outbox, ["webhook b"], roster.ABSENCE_SECONDS + 1)
    assert (list(outbox.queues), "dropped 1 event" in caplog.text) == (["webhook b"], True)


def taken_up(entries, paths):
    """The saved outbox as a run with these webhooks of one host has it, and their queues by path."""
    config = Config(webhook=tuple(f"http://127.0.0.1:9/{path}" for path in paths), webhook_secret=(SECRET,))
    receivers, outbox = receivers_of(config), restored(entries)
    roster.take_up(outbox, {receiver.name: receiver.fingerprint for receiver in receivers}, 0)
    return outbox, {path: outbox.queue(receiver.name) for path, receiver in zip(paths, receivers, strict=True)}


@pytest.mark.parametrize("runs", ["cab", "ba", "b", "bc", "b ab", "b ba", "dcba ab", "a ba"])
def test_a_backlog_follows_its_receiver_when_others_of_its_name_come_go_or_change_places(runs):
    outbox, queues = taken_up({}, "ab")
    for path, queue in queues.items():
        queue.put(live(path), 0)
    topic = outbox.snapshot()
    for paths in runs.split():
        outbox, queues = taken_up(topic, paths)
        topic |= outbox.snapshot(changed_only=True)
        assert contents(restored(topic)) == contents(outbox)
    replaces = {"c": ["a"]} if runs == "bc" else {}
    assert {path: queue.incidents() for path, queue in queues.items()} == {
        path: [path] if path in "ab" else replaces.get(path, []) for path in paths
    }


def test_receivers_that_differ_only_in_their_user_keep_their_own_backlogs_under_a_new_password():
    def queues_of(outbox, *logins):
        receivers = receivers_of(Config(notify=tuple(f"json://{login}@127.0.0.1:9" for login in logins)))
        roster.take_up(outbox, {receiver.name: receiver.fingerprint for receiver in receivers}, 0)
        return [outbox.queue(receiver.name) for receiver in receivers]

    outbox = restored({})
    for user, queue in zip(["ann", "bob"], queues_of(outbox, "ann:one", "bob:two"), strict=True):
        queue.put(live(user), 0)
    (queue,) = queues_of(restored(outbox.snapshot()), "bob:three")
    assert queue.incidents() == ["bob"]


class Post:
    """Stands for the dispatcher and its courier, with no thread. The receiver is often down in a storm."""

    def __init__(self, feed, world):
        self.feed, self.world, self._checkpoint = feed, world, feed.checkpoint
        feed.checkpoint = self.checkpoint

    def write(self, output):
        """Incidents are rare in the simulation, so every record is posted too."""
        place = (output.source, output.partition)
        (stream,) = [stream for stream in self.feed.streams() if (stream.source, stream.partition) == place]
        offsets = output.messages.offsets.tolist() if output.messages else []
        for event in [*output.events, *(live(str(stream.place), kind="record", offset=offset) for offset in offsets)]:
            stream.outbox.queue("hook").put(event, 0)

    def checkpoint(self, final):
        self._deliver()
        self._checkpoint(final)

    def _deliver(self):
        for stream in self.feed.streams():
            queue = stream.outbox.queue("hook")
            letters = queue.waiting(self.world.random.choice([0, 0, 0, 1]) if self.world.storm else None)
            self.world.received += [letter.line for letter in letters]
            queue.discard(letters)


def delivered(seed, monkeypatch, **options):
    """The receiver gets every event that was committed and no other, each for the first time in order."""
    world, open_feed = simulation.World(seed, **options), simulation.open_feed
    world.received = []

    @contextmanager
    def with_post(*arguments):
        with open_feed(*arguments) as (feed, sinks):
            yield feed, [Post(feed, world), *sinks]

    with monkeypatch.context() as patch:
        patch.setattr(simulation, "open_feed", with_post)
        world.run()
        for _ in range(60):
            world.turn()
    firsts = list(dict.fromkeys(world.received))
    assert simulation.by_key(line for line in firsts if b'"kind":"record"' not in line) == world.output("events")
    for place in world.cluster.inputs:
        offsets = [event["offset"] for event in map(json.loads, firsts) if event["id"] == str(place)]
        assert offsets == [entry.offset for entry in world.cluster.logs[place].entries], "events were lost"
    return world


@pytest.mark.parametrize("options", [{}, {"has_transactions": False, "steered": False, "freezes": False}])
def test_no_event_is_lost_or_invented_through_crashes_freezes_and_rebalances(options, monkeypatch):
    worlds = list(run_seeds(lambda seed: delivered(seed, monkeypatch, **options), range(12)))
    assert sum(len(world.received) for world in worlds) > sum(len(set(world.received)) for world in worlds) > 12


def test_no_event_is_lost_where_only_the_manifests_tell_the_floors(monkeypatch):
    monkeypatch.setattr("detector.kafka.restore.mark_of", lambda commit: None)
    assert all(world.received for world in run_seeds(lambda seed: delivered(seed, monkeypatch), range(6)))


def test_the_simulation_fails_if_the_outbox_is_not_written(monkeypatch):
    messages = Archive.outbox_messages
    monkeypatch.setattr(Archive, "outbox_messages", lambda archive: messages(archive)[:0])
    with pytest.raises(AssertionError, match=r"^events were lost"):
        list(run_seeds(lambda seed: delivered(seed, monkeypatch), range(100)))
