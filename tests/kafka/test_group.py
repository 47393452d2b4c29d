"""What a group keeps across stops and crashes, and its answer to each thing that can go missing or change."""

import json
import math
import subprocess
import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import NewPartitions

from detector.kafka import intake
from tests.support.command import COMMAND, json_lines, wait_for
from tests.support.job import KEYS, START, Job, readings
from tests.support.registry import gateway
from tests.support.topics import fresh

CONTINUE = {"kafka_on_data_loss": "continue"}
FAULT = range(60, 90)


def remove_all_input(job):
    places = [TopicPartition(job.topic, number, end) for number, end in job.broker.ends(job.topic).items()]
    for answer in job.broker.admin.delete_records(places).values():
        answer.result()


def warming(job, since):
    return sum(line["score"] is None for key in KEYS for line in job.lines("scores", key)[since:])


@pytest.mark.parametrize("guarantee", ["exactly-once", "at-least-once"])
def test_stops_and_crashes_change_no_output(each_job, guarantee):
    job = each_job
    job.settings["kafka.guarantee"] = guarantee
    job.send(readings(range(20)))
    assert guarantee.replace("-", " ") in job.run().stderr
    assert all(manifest.saved == manifest.next for manifest in job.manifests())
    job.send(readings(range(20, 80), fault=FAULT))
    job.crash()
    assert sum(manifest.records for manifest in job.manifests()) == 60 * len(KEYS)
    job.send(readings(range(80, 200), fault=FAULT))
    job.run()
    assert [line["status"] for line in job.lines("events", "pump-1")] == ["firing", "resolved"]
    assert job.outputs() == job.undisturbed()


def test_a_file_sink_gets_at_least_once_and_the_models_survive(job, tmp_path):
    path = tmp_path / "scores.jsonl"
    for ticks in (range(20), range(20, 40)):
        job.send(readings(ticks))
        assert "exactly once for events, rejects, models; at least once for scores" in job.run(scores=path).stderr
    assert sum(line["score"] is not None for line in json_lines(path)) == 10 * len(KEYS)


def test_an_abort_is_neither_counted_nor_kept(each_job, broker):
    job = each_job
    with job.running(kafka_instance="one") as until:
        broker.producer(transactional_id=f"{job.group}.one").init_transactions()  # fences the job's producer
        job.send(readings(range(50)))
        until(job.is_caught_up)
        assert job.feed.aborts == 1
    assert job.outputs() == job.undisturbed()


def test_offsets_that_stay_in_doubt_do_not_stop_the_group(each_job, broker):
    job = each_job
    job.send(readings(range(40)))
    job.run()
    hanging = broker.producer(transactional_id=fresh(), transaction_timeout_ms=600_000)
    hanging.init_transactions()
    hanging.begin_transaction()
    with closing(Consumer(broker.options | {"group.id": job.group})) as outsider:
        hanging.send_offsets_to_transaction([TopicPartition(job.topic, 0, 1)], outsider.consumer_group_metadata())
    job.send(readings(range(40, 50)))
    assert "held by an unfinished transaction" in job.run(kafka_timeout=2).stderr
    hanging.abort_transaction()
    assert (len(job.lines("scores")), warming(job, 30)) == (50 * len(KEYS), 0)


def test_records_removed_before_they_were_read(job):
    job.send(readings(range(40)))
    job.run()
    job.send(readings(range(40, 50)))
    remove_all_input(job)
    job.send(readings(range(50, 55)))
    assert "were removed before being read; to go on without them, set kafka.on_data_loss" in job.error()
    assert "were removed before being read; going on" in job.run(**CONTINUE).stderr
    assert (len(job.lines("scores")), warming(job, 40)) == (45 * len(KEYS), 0)
    job.run()


def test_records_removed_before_they_were_replayed(job):
    job.send(readings(range(40)))
    job.run()
    job.send(readings(range(40, 50)))
    job.crash()
    remove_all_input(job)
    job.send(readings(range(50, 55)))
    assert "now holds 0 of the" in job.error()
    job.run(**CONTINUE)
    assert (len(job.lines("scores")), warming(job, 40)) == (55 * len(KEYS), 0)
    job.run()


def test_a_compacted_input_is_never_needed_again(broker, cli):
    job = Job(broker, cli, topic=broker.topic(2, config={"cleanup.policy": "compact"}))
    job.send(readings(range(40)))
    job.crash()
    assert [manifest.records for manifest in job.manifests()] == [0, 0]
    job.send(readings(range(40, 45)))
    assert "is compacted" in job.run().stderr
    assert job.outputs() == job.undisturbed()


def test_a_changed_partition_count(job, broker):
    def grow(topic):
        broker.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
        wait_for(lambda: len(broker.partitions(topic)) == 3)

    job.send(readings(range(5)))
    job.run()
    grow(job.topic)
    assert "has 2 partitions and the input now has 3: start a new --group" in job.error()
    grow(f"{job.group}.state")
    assert "went from 2 to 3 partitions" in job.error()
    job.run(**CONTINUE)
    job.run()


def test_a_new_threshold_keeps_the_models_and_a_new_profile_is_refused(job):
    job.settings["profile"] = "textbook"
    job.send(readings(range(50)))
    job.crash()
    before = job.state()
    assert "profile" in job.error(profile="independent")
    assert job.state() == before
    job.send(readings(range(50, 100)))
    job.run(alpha=0.4)
    lines = job.lines("scores", "pump-1")
    assert [line["alarm"] for line in lines[50:]] == [line["p_value"] < 0.4 for line in lines[50:]]
    (expected,) = [found for (key, *_), found in job.undisturbed()["scores"].items() if key == b"pump-1"]
    assert [line["distance"] for line in lines] == [line["distance"] for line in expected]


def test_one_key_on_several_partitions_gets_a_model_in_each_and_a_warning(job):
    job.send((key, record, tick % 2) for tick, (key, record) in enumerate(readings(range(70), KEYS[:1])))
    assert "the key 'pump-1' are in partitions 0 and 1" in job.run().stderr
    assert sum(line["score"] is None for line in job.lines("scores")) == 60


def test_narrow_records_of_one_key_on_several_partitions_are_refused(job):
    for key, record in readings(range(3), KEYS[:1]):
        narrow = [{"time": record["time"], "name": name, "value": record[name]} for name in ("flow", "heat")]
        job.send([(key, narrow[0], 0), (key, narrow[1], 1)])
    assert "key the topic's messages by machine" in job.error(pivot="name,value")
    assert "key the topic's messages by machine" in job.command("check", status=1, pivot="name,value").stdout


def test_a_model_larger_than_a_message(each_job):
    job, sensors = each_job, [f"s{number}" for number in range(520)]
    job.settings["profile"] = "textbook"
    for ticks in (range(3), range(3, 5)):
        job.send(readings(ticks, KEYS[:1], sensors=sensors))
        job.run()
    assert max(segment.size for manifest in job.manifests() for segment in manifest.segments) > 2**20
    assert "5" in job.command("status", "pump-1").stdout


def test_an_offset_set_by_hand_is_followed_and_an_expired_one_is_not_missed(job, broker):
    job.send(readings(range(40)))
    job.run()
    broker.admin.delete_consumer_groups([job.group])[job.group].result()
    job.run()
    assert len(job.lines("scores")) == 40 * len(KEYS)
    job.send(readings(range(40, 50)))
    ends = [TopicPartition(job.topic, number, end) for number, end in broker.ends(job.topic).items()]
    broker.admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(job.group, ends)])[job.group].result()
    job.send(readings(range(50, 52)))
    assert "was moved from" in job.run().stderr
    assert (len(job.lines("scores")), warming(job, 40)) == (42 * len(KEYS), 0)


def test_damaged_or_missing_state(job, broker):
    job.send(readings(range(5)))
    job.run()
    saved, topic, manifest = job.state(), f"{job.group}.state", f"{job.topic}/0"
    chunk = next(key for key in saved if key.startswith(manifest + "/"))
    broker.send(topic, [(chunk, saved[chunk][:-1] + bytes([saved[chunk][-1] ^ 1]), 0)])
    assert "checksum" in job.error(**CONTINUE)
    broker.send(topic, [(chunk, None, 0)])
    assert "part of the saved models" in job.error()
    broker.send(topic, [(manifest, None, 0)])
    assert "but its models are not in" in job.error()
    job.run(**CONTINUE)
    job.run()


def test_a_state_topic_that_would_expire_is_refused(job, broker):
    broker.topic(2, f"{job.group}.state")
    assert "cleanup.policy=delete, which would lose models" in job.error()


def test_a_state_folder_seeds_a_group_wherever_the_producer_put_the_keys(job, cli, tmp_path):
    history, folder = tmp_path / "history.jsonl", tmp_path / "state"
    history.write_text("".join(json.dumps(record | {"pump": key}) + "\n" for key, record in readings(range(40))))
    assert cli("run", history, "--key", "pump", "--warmup", 30, "--state", folder).exit_code == 0
    job.send((key, record, 1) for key, record in readings(range(40, 45), KEYS[:2]))
    assert "started 4 keys" in job.run(state=folder).stderr
    job.send(readings(range(40, 45), KEYS[2:]))
    assert "started" not in job.run(state=folder).stderr
    assert (len(job.lines("scores")), warming(job, 0)) == (20, 0)


def test_a_seeded_sensor_that_the_group_ignores_is_not_missed(job, cli, tmp_path):
    history, folder = tmp_path / "history.jsonl", tmp_path / "state"
    history.write_text("".join(json.dumps(record | {"pump": key}) + "\n" for key, record in readings(range(60))))
    assert cli("run", history, "--key", "pump", "--warmup", 30, "--state", folder).exit_code == 0
    job.send(readings(range(60, 200)))
    job.run(state=folder, ignore="heat")
    assert (len(job.lines("scores")), job.lines("events")) == (560, [])


def test_commands_apply_once_across_a_crash(each_job):
    job = each_job
    job.send(readings(range(40)))
    job.run()
    assert "no key matches 'pmup-1'" in job.command("hold", "pmup-1", status=2).stderr
    job.broker.send(f"{job.group}.commands", [(None, b"not a command")])
    with job.running() as until:
        job.command("reset", "pump-[12]")
        until(lambda: sum(stream.engine.census().warming for stream in job.feed.streams()) == 2 or _keys(job) == 2)
        job.send(readings(range(40, 60)))
        until(job.is_caught_up)
    assert job.command("hold", "pump-3").stderr == f"hold pump-3: sent to the group {job.group}\n"
    job.send(readings(range(60, 80)))
    job.run()
    states = {key: [line.get("state") for line in job.lines("scores", key)[40:]] for key in KEYS}
    assert states["pump-1"] == states["pump-2"] == ["warming"] * 30 + [None] * 10
    assert states["pump-3"] == [None] * 20 + ["held"] * 20
    assert states["pump-4"] == [None] * 40
    assert "held" in job.command("status", "pump-3").stdout


def _keys(job):
    return sum(stream.engine.census().keys for stream in job.feed.streams())


def test_a_registry_outage_delays_avro_and_loses_none(job, registry):
    fields = [{"name": name, "type": "double"} for name in ("time", "flow", "heat")]
    write = registry.writer(job.topic, {"type": "record", "name": "Pump", "fields": fields})
    job.send((key, write(record)) for key, record in readings(range(40)))
    with gateway(registry) as gate:
        job.settings["registry"], gate.failure = gate.url, 503
        with job.running() as until:
            until(lambda: len(gate.paths) > 2)
            assert job.lines("scores") == job.lines("rejects") == []
            gate.failure = None
            until(job.is_caught_up)
    job.settings["registry"] = registry.url  # the replay must not ask the old address
    job.send((key, write(record)) for key, record in readings(range(40, 50)))
    job.run()
    assert (len(job.lines("scores")), warming(job, 30)) == (50 * len(KEYS), 0)


@pytest.mark.parametrize("command", ["check", "status"])
def test_a_look_at_a_group_ends_while_its_replay_lacks_the_registry(job, registry, command):
    fields = [{"name": name, "type": "double"} for name in ("time", "flow", "heat")]
    write = registry.writer(job.topic, {"type": "record", "name": "Pump", "fields": fields})
    with gateway(registry) as gate:
        job.settings["registry"] = gate.url
        job.run()
        job.send((key, write(record)) for key, record in readings(range(5)))
        job.crash()
        gate.failure = 503
        words = [*COMMAND, command, *job.arguments(kafka_timeout=3)]
        done = subprocess.run(words, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "without the Schema Registry" in done.stdout + done.stderr


def test_silence_is_raised_once_and_only_when_caught_up(broker, cli, library, monkeypatch):
    def brisk(ticks):
        return [(key, record | {"time": START + tick / 100}) for tick in ticks for key, record in readings([tick])]

    def twice_the_patience():
        end = time.monotonic() + 2.5
        return lambda: time.monotonic() > end

    job = Job(broker, cli, library, broker.topic(1))
    job.settings["no_data_after"] = 1
    job.send(brisk(range(40)))
    upstream = broker.producer(transactional_id=fresh(), transaction_timeout_ms=600_000)
    upstream.init_transactions()
    upstream.begin_transaction()
    upstream.produce(job.topic, b"{}")
    upstream.flush()
    with job.running() as until:  # nothing arrives, but there is a record that we cannot read yet
        until(lambda: broker.committed(job.group, job.topic) == {0: 160})
        until(twice_the_patience())
        assert job.lines("events") == []
        upstream.abort_transaction()
        until(lambda: job.lines("events"))
    with job.running() as until:
        until(twice_the_patience())
        monkeypatch.setattr(intake, "LOOK_SECONDS", math.inf)  # a slow commit would rightly be a second silence
        job.send(brisk([40]))
        until(job.is_caught_up)
    events = [(event["kind"], event["status"], event["key"], event["offset"]) for event in job.lines("events")]
    assert events == [("no_data", "firing", None, 159), ("no_data", "resolved", None, 162)]


def test_a_partition_that_gets_nothing_but_rejects_pages_once_and_says_why(broker, cli):
    job = Job(broker, cli, topic=broker.topic(1))
    job.settings["no_data_after"] = 1
    job.send((key, record | {"time": START + tick / 100}) for tick in range(40) for key, record in readings([tick]))

    def has_paged_amid_rejects():
        paged = job.lines("events")
        job.send([(None, b"ERROR")] * 10)  # so that the partition is never read to its end
        return paged

    with job.running() as until:
        until(has_paged_amid_rejects)
    job.send((key, record | {"time": START + 0.4}) for key, record in readings([40]))
    job.run()
    firing, resolved = job.lines("events")
    assert (firing["kind"], resolved["status"], resolved["id"]) == ("no_data", "resolved", firing["id"])
    assert "in a row rejected, the first because the record is not valid JSON" in firing["summary"]
