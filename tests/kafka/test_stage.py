"""Topics in and out, with no crash."""

import csv
import json
import subprocess
import time
import urllib.request
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from detector.kafka import intake, outage
from detector.kafka.adapters.python.producer import PythonWriter
from detector.kafka.partition import Partition
from detector.kafka.port import Interrupted
from detector.model.actions import Silence
from detector.monitor import health
from tests.support.broker import free_port
from tests.support.command import COMMAND, json_lines, wait_for
from tests.support.job import KEYS, Job, readings
from tests.support.topics import fresh

VERDICT = ("time", "score", "distance", "p_value", "alarm", "state")


def verdicts(lines):
    return [[line.get(field) for field in VERDICT] for line in lines]


def scrape(port):
    """Each metric, summed over its labels. Empty until the port answers."""
    totals = {}
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
            for family in text_string_to_metric_families(answer.read().decode()):
                for sample in family.samples:
                    totals[sample.name] = totals.get(sample.name, 0) + sample.value
    except OSError:
        pass
    return totals


def test_skab_through_kafka_gives_the_files_verdicts_and_matching_metrics(broker, cli, data):
    paths = [path for path in sorted((data / "skab").glob("*/*.csv")) if path.parent.name != "anomaly-free"]
    assert len(paths) == 34
    job, port, expected = Job(broker, cli, topic=broker.topic(6)), free_port(), {}
    job.settings |= {"warmup": 400, "ignore": "anomaly,changepoint"}
    for path in paths:
        key = f"{path.parent.name}-{path.stem}"
        from_file = cli("run", path, "--warmup", 400, "--ignore", "anomaly,changepoint", "--scores", "-")
        expected[key] = json_lines(from_file.stdout)
        rows = csv.DictReader(path.read_text().splitlines(), delimiter=";")
        job.send(
            (key, {name: text if name == "datetime" else float(text) for name, text in row.items()}) for row in rows
        )
    lines = [line for found in expected.values() for line in found]

    with subprocess.Popen([*COMMAND, "run", *job.arguments(metrics=f"127.0.0.1:{port}")]) as process:
        try:
            wait_for(lambda: scrape(port).get("detector_records_total", 0) >= len(lines), 120)
            metrics = scrape(port)
        finally:
            process.terminate()
    assert process.returncode == 0

    scores = job.lines("scores")
    for key, found in expected.items():
        assert verdicts(line for line in scores if line["key"] == key) == verdicts(found), key
    assert metrics["detector_records_total"] == len(scores) == len(lines) > 37_000
    assert metrics["detector_alarms_total"] == sum(line["alarm"] for line in lines) > 0
    assert metrics.get("detector_rejects_total", 0) == metrics["detector_consumer_lag_records"] == 0


def test_without_a_group_nothing_is_joined_or_kept(each_job, broker):
    each_job.send(readings(range(40)))
    groups = {group.group_id for group in broker.admin.list_consumer_groups().result().valid}
    runs = [json_lines(each_job.run(group=None, scores="-", events=None, rejects=None).stdout) for _ in range(2)]
    assert len(runs[0]) == 160
    assert sorted(runs[0], key=str) == sorted(runs[1], key=str)
    assert {group.group_id for group in broker.admin.list_consumer_groups().result().valid} <= groups


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_input_and_output(each_job, codec):
    each_job.send(readings(range(40)), compression_type=codec)
    each_job.run(group=None, events=None, rejects=None, kafka_compression=codec)
    assert len(each_job.lines("scores")) == 160


def test_verdicts_keep_the_message_key_and_carry_the_record(each_job):
    records = [
        record | {"machine": "m", "time": 4_000_000_000 + tick} for tick, (_, record) in enumerate(readings([0]))
    ]
    keys = [b"\xff\x00", None, b"line-7", b""]
    each_job.send([*((key, record, 1) for key, record in zip(keys, records, strict=True)), (b"bad", b"{", 1)])
    each_job.send([(b"gone", None, 1)])
    before = time.time()
    summary = each_job.run(key="machine", include_record=True).stderr

    scores = sorted(each_job.records("scores"), key=lambda record: record.json["offset"])
    assert [score.key for score in scores] == keys
    assert [(score.json["key"], score.json["partition"]) for score in scores] == [("m", 1)] * 4
    assert [score.json["record"] for score in scores] in (records, [json.dumps(record) for record in records])
    assert all(before - 1 < score.timestamp / 1000 < time.time() + 1 for score in scores)  # not the time in 2096
    assert [(reject.key, reject.json["offset"]) for reject in each_job.records("rejects")] == [(b"bad", 4)]
    assert "1 tombstone" in summary


def test_a_reject_too_large_for_a_message_does_not_block_the_partition(job):
    job.send([(b"big", b"\xff" * 950_000, 0), *readings([0])])
    job.run()
    (reject,) = job.lines("rejects")
    assert (reject["offset"], reject["record"], reject["truncated"]) == (0, None, ["record"])
    assert len(job.lines("scores")) == 4


def test_several_topics_are_never_joined(job, broker):
    other = broker.topic(3)
    job.settings["source"] += f",{other}"
    job.send(readings(range(20)))
    broker.send(other, readings(range(35)))
    assert job.run().stderr.count("Sensors: flow, heat.") == 1
    job.send(readings(range(20, 25)))
    job.run()
    scored = [line["source"] for line in job.lines("scores") if line["score"] is not None]
    assert scored == [other] * 5 * len(KEYS)
    assert job.outputs() == job.undisturbed()


def test_a_transactional_producer_upstream(each_job, broker):
    producer = broker.producer(transactional_id=fresh())
    producer.init_transactions()
    for end in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        for key, record in readings(range(5)):
            producer.produce(each_job.topic, json.dumps(record), key)
        producer.flush()
        end()
    # A transaction's markers are written after its end is answered.
    wait_for(lambda: broker.ends(each_job.topic, stable=True) == broker.ends(each_job.topic))
    each_job.run()
    assert len(each_job.lines("scores")) == 20
    assert each_job.is_caught_up()


def test_from_latest_holds_only_for_a_new_group(job):
    job.settings["from"] = "latest"
    job.send(readings(range(5)))
    job.run()
    job.send(readings(range(5, 7)))
    job.run()
    assert len(job.lines("scores")) == 8


def test_a_write_outside_a_commit_waits_out_an_outage_which_is_no_silence(job, monkeypatch):
    flush, step, failed_at, silent_since = PythonWriter.flush, Partition.step, {}, []

    def flush_after_two_failures(writer):
        assert writer not in failed_at
        if len(failed_at) < 2:
            failed_at[writer] = time.monotonic()
            raise Interrupted("cannot write: no answer")
        flush(writer)

    def watched_step(partition, taken):
        if failed_at and isinstance(taken, Silence):
            silent_since.append(time.monotonic() - taken.seconds)
        return step(partition, taken)

    monkeypatch.setattr(PythonWriter, "flush", flush_after_two_failures)
    monkeypatch.setattr(Partition, "step", watched_step)
    job.send((key, record, 0) for key, record in readings(range(5)))
    with job.running(group=None) as until:
        until(lambda: silent_since and not any(job.feed.lag().values()))
    assert len({line["offset"] for line in job.lines("scores")}) == 20
    assert min(silent_since) > max(failed_at.values())


def test_a_write_is_healthy_while_its_attempts_end_and_not_once_one_hangs(job, monkeypatch):
    flush, probe, skipped, seen = PythonWriter.flush, health.Health(), [0.0], []
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + skipped[0])
    attempts = [200, 200, 200, 600]  # seconds

    def slow_flush(writer):
        if not attempts:
            return flush(writer)
        skipped[0] += attempts.pop(0)
        seen.append((probe.healthy, probe.ready))
        raise Interrupted("cannot write: no answer")

    monkeypatch.setattr(health, "time", clock)
    monkeypatch.setattr(outage, "time", clock)
    monkeypatch.setattr(PythonWriter, "flush", slow_flush)
    with job.running(group=None) as until:
        probe.feed = job.feed
        job.send(readings(range(5)))
        until(lambda: not attempts and probe.ready)
    assert seen == [(True, False)] * 3 + [(False, False)]


def test_an_idle_partition_does_not_starve_the_others_when_turns_are_slow(job, monkeypatch):
    monkeypatch.setattr(intake, "LOOK_SECONDS", 0)  # as if every turn took longer than that
    job.send((key, record, 0) for key, record in readings(range(5)))
    with job.running(group=None) as until:
        until(lambda: not any(job.feed.lag().values()))
    assert len(job.lines("scores")) == 20


def test_a_file_to_topics(each_job, tmp_path):
    path = tmp_path / "history.jsonl"
    path.write_text("".join(json.dumps(record | {"pump": key}) + "\n" for key, record in readings(range(40))))
    each_job.run(source=path, group=None, key="pump")
    assert [line["offset"] for line in each_job.lines("scores", "pump-2")] == list(range(1, 160, 4))


def test_inspect_samples_a_topic(job, cli):
    job.send(readings(range(40)))
    result = cli("inspect", job.settings["source"])
    assert result.exit_code == 0
    assert "flow" in result.stdout


def test_an_unreachable_broker_is_one_line(each_job):
    address = f"127.0.0.1:{free_port()}"
    line = each_job.error(source=f"kafka://{address}/t", scores=None, events=None, rejects=None, kafka_timeout=1)
    assert f"cannot reach Kafka at {address} within 1 s" in line
    assert "refused" in line.lower()


def test_a_missing_input_is_one_line_and_creates_nothing(each_job, broker):
    assert "the topic nowhere does not exist" in each_job.error(source=broker.url("nowhere"))
    assert not broker.partitions("nowhere")
    assert not broker.partitions(f"{each_job.group}.state")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scores": "SOURCE"}, "that topic is an input"),
        ({"group": "a b"}, "--group names topics"),
        ({"source": "kafka://127.0.0.1:1"}, "write kafka://HOST:PORT/TOPIC"),
        ({"kafka_guarantee": "exactly-once", "group": None}, "needs --group"),
        ({"kafka_guarantee": "exactly-once", "scores": "-"}, "needs the scores to go to a topic"),
    ],
)
def test_wrong_usage(job, settings, message):
    settings = {name: job.settings["source"] if value == "SOURCE" else value for name, value in settings.items()}
    assert message in job.error(status=2, **settings)


def test_a_topic_that_may_not_be_created_is_spelt_out(job):
    line = job.error(scores=None, events=None, rejects=None, kafka_create_topics=False)
    assert f"create {job.group}.state (2 partitions, cleanup.policy=compact" in line
