"""A restore reads only as much of the state topic as its models lie in, and knows when it has been overtaken."""

import pytest

from detector.kafka import archive, group_feed, marks, ranges
from detector.kafka.ranges import Scanner
from tests.support.fleet import EAGER_COMPACTION
from tests.support.job import KEYS, Job, readings
from tests.support.receivers import hooked

FAULT = range(60, 90)
FAR = 3000
"""Offsets: more than one fetch brings."""


@pytest.fixture
def read(monkeypatch):
    """The offsets of the state topic that have been passed."""
    passed, scan = [], Scanner.read

    def counting(scanner, wanted):
        at = {place: offsets.start for place, offsets in wanted.items()}
        for batch in scan(scanner, wanted):
            passed.extend(range(at[batch.place], batch.next) if batch.place.topic.endswith(".state") else ())
            at[batch.place] = batch.next
            yield batch

    monkeypatch.setattr(Scanner, "read", counting)
    monkeypatch.setattr(archive, "MOST_OFFSETS", 100)
    monkeypatch.setattr(ranges, "BATCH_RECORDS", 100)
    return passed


def lengthen(job):
    """As the commits of another input topic would."""
    job.broker.send(f"{job.group}.state", [(b"other/0", None, 0)] * FAR)


def test_a_restore_passes_over_what_lies_before_and_after_its_models(broker, cli, library, read):
    job = Job(broker, cli, library, broker.topic(1))
    for ticks in range(40), range(40, 70), range(70, 120):
        job.send(readings(ticks, fault=FAULT))
        read.clear()
        job.run()
        assert len(read) < 300
        lengthen(job)
    read.clear()
    assert "would resume with 4 saved keys" in job.command("check").stdout
    assert len(read) < 300
    assert job.outputs() == job.undisturbed()


def test_a_group_that_keeps_running_moves_its_models_and_its_outbox_forward(broker, cli, read, monkeypatch):
    monkeypatch.setattr(group_feed, "STATE_LOOK_SECONDS", 0)
    job = Job(broker, cli, topic=broker.topic(1))
    with hooked() as hook:
        job.settings["webhook"], hook.status = hook.url, 503
        job.send(readings(range(70), fault=FAULT))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("detector.delivery.dispatcher.SAVED_PATIENCE", 0.1)
            assert "did not get 1 event" in job.error()
        with job.running() as until:
            lengthen(job)
            job.send(readings(range(70, 75), fault=FAULT))
            until(job.is_caught_up)
        read.clear()
        hook.status = 200
        assert "pump-1" in job.command("status").stdout
        job.run()
        assert min(read) >= FAR
        assert [event["status"] for event in hook.bodies()] == ["firing"]


def test_a_restore_is_as_short_once_the_offsets_are_gone(broker, cli, library, read):
    job = Job(broker, cli, library, broker.topic(1))
    broker.topic(1, f"{job.group}.state", {"cleanup.policy": "compact"})
    lengthen(job)
    job.send(readings(range(70), fault=FAULT))
    job.run()
    broker.admin.delete_consumer_groups([job.group])[job.group].result()
    job.send(readings(range(70, 120), fault=FAULT))
    read.clear()
    job.run()
    assert min(read) >= FAR - 10
    assert job.outputs() == job.undisturbed()


def test_a_group_of_the_first_release_is_read_from_the_start_once(broker, cli, read, monkeypatch):
    job = Job(broker, cli, topic=broker.topic(1))
    broker.topic(1, f"{job.group}.state", {"cleanup.policy": "compact"})
    lengthen(job)
    with monkeypatch.context() as patch:
        patch.setattr(marks.Mark, "__str__", lambda mark: marks.PREFIX + "1a")
        job.send(readings(range(40)))
        job.run()
    for ticks, is_quick in (range(40, 45), False), (range(45, 50), True):
        job.send(readings(ticks))
        read.clear()
        job.run()
        assert (len(read) < 300) == is_quick
    assert job.outputs() == job.undisturbed()


def test_a_member_that_froze_in_a_restore_does_not_take_its_models_for_lost(broker, cli, monkeypatch):
    """Meanwhile a successor commits, and compaction removes all that the frozen one had set out to read."""
    job = Job(broker, cli, topic=broker.topic(1))
    state = broker.topic(1, f"{job.group}.state", EAGER_COMPACTION | {"segment.ms": "100"})
    job.settings |= {"kafka.instance": "one", "kafka.snapshot_interval": 0.1}
    job.send(readings(range(40)))
    job.run()
    end, ticks, extents = broker.ends(state)[0], iter(range(40, 10_000)), Scanner.extents

    def is_compacted():
        job.send(readings([next(ticks)]))
        return broker.read(state)[0].offset >= end

    def freezing(scanner, places):
        found = extents(scanner, places)
        monkeypatch.setattr(Scanner, "extents", extents)
        with job.running() as until:
            until(is_compacted)
            until(job.is_caught_up)
        return found

    monkeypatch.setattr(Scanner, "extents", freezing)
    assert "another member committed while the models were being restored" in job.run().stderr
    assert job.outputs() == job.undisturbed()


def test_a_command_finds_a_key_that_no_snapshot_has_yet(job):
    job.send(readings(range(5), KEYS[:1]))
    job.run()
    job.send(readings(range(5, 10)))
    job.crash()
    assert "sent to the group" in job.command("hold", KEYS[1], "--sensor", "flow").stderr
    assert "did you mean 'flow'" in job.command("hold", KEYS[0], "--sensor", "flwo", status=2).stderr


def test_an_idle_topic_does_not_hold_back_the_restore_of_a_busy_one(broker, cli, read):
    """The two share a partition of the state topic."""
    job = Job(broker, cli, topic=broker.topic(1))
    job.settings["source"] = broker.url(f"{job.topic},{broker.topic(1)}")
    job.send(readings(range(40)))
    job.run()
    lengthen(job)
    for ticks in range(40, 45), range(45, 50):
        job.send(readings(ticks))
        read.clear()
        job.run()
    assert len(read) < 300
    assert job.outputs() == job.undisturbed()


@pytest.mark.parametrize("named", [0, 1, 2])
def test_a_look_at_a_group_is_short_whichever_topics_it_names(broker, cli, library, read, named):
    job, other = Job(broker, cli, library), broker.topic(1)
    broker.topic(2, f"{job.group}.state", {"cleanup.policy": "compact"})
    lengthen(job)
    job.send(readings(range(5)))
    broker.send(other, readings(range(5), ["fan"]))
    job.run(source=broker.url(f"{job.topic},{other}"))
    read.clear()
    job.settings["source"] = broker.url(",".join([job.topic, other][:named]))
    status = job.command("status").stdout
    assert all(key in status for key in (*KEYS, "fan"))
    assert "sent to the group" in job.command("hold", "fan").stderr
    assert len(read) < 300
