"""What comes of each kind of topic and payload, from a real Mosquitto."""

import io
import json
import time
from datetime import UTC, datetime

import fastavro
import pytest
import yaml

from detector.config.mqtt import parse_urls
from detector.demo import plant
from detector.errors import UsageError
from detector.state.directory import saved_entries
from detector.state.format import deserialise
from tests.support.command import json_lines, started, wait_for
from tests.support.mosquitto import lines_in, running
from tests.support.receivers import hooked, timed
from tests.support.servers import tool
from tests.support.watched import WARMUP, Pumps, as_lines

SENSORS = ("current", "flow", "pressure")
START = 1_700_000_000


def verdicts(scores):
    return [(score["score"], score["distance"]) for score in scores]


@pytest.fixture
def records():
    return timed(Pumps().healthy("a", WARMUP + 30), START)


@pytest.fixture
def expected(cli, records):
    """The verdicts that the same records get from a pipe."""
    result = cli("run", "-", "--key", "machine", "--warmup", WARMUP, "--scores", "-", input=as_lines(records))
    scores = json_lines(result.stdout)
    assert scores[-1]["score"] is not None
    return verdicts(scores)


def values(record):
    return {name: record[name] for name in SENSORS}


SHAPES = {
    "json": ([], lambda record: values(record) | {"time": record["time"]}),
    "json with no time": ([], values),
    "csv": (["--format", "csv", "--columns", ",".join(SENSORS)], lambda r: ",".join(map(str, values(r).values()))),
    "influx": (["--format", "influx"], lambda r: "m " + ",".join(f"{name}={r[name]}" for name in SENSORS)),
    "telegraf": (["--format", "telegraf"], lambda r: {"name": "m", "fields": values(r), "timestamp": r["time"]}),
    "kepware": (
        ["--format", "kepware"],
        lambda r: {"values": [{"id": name, "v": r[name], "q": True, "t": r["time"] * 1000} for name in SENSORS]},
    ),
    "prometheus": (
        ["--format", "prometheus"],
        lambda r: [{"name": name, "labels": {}, "value": str(r[name]), "timestamp": r["time"]} for name in SENSORS],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_format_gives_the_verdicts_of_a_file(drain, records, expected, shape):
    flags, spell = SHAPES[shape]
    payloads = [each.encode() if isinstance(each, str) else each for each in map(spell, records)]
    result = drain([("plant/a", payload) for payload in payloads], "--warmup", WARMUP, *flags)
    assert not result.rejects
    assert verdicts(result.scores) == expected[: -1 if shape in ("kepware", "prometheus") else None]
    assert {score["key"] for score in result.scores} == {"m" if shape in ("influx", "telegraf") else "plant/a"}


def test_avro_is_read_with_the_registry(drain, records, expected):
    schema = {"type": "record", "name": "r", "fields": [{"name": name, "type": "double"} for name in SENSORS]}

    def framed(record):
        fastavro.schemaless_writer(out := io.BytesIO(), schema, record)
        return b"\0\0\0\0\7" + out.getvalue()

    with hooked() as registry:
        registry.text = json.dumps({"schema": json.dumps(schema)})
        result = drain([("plant/a", framed(each)) for each in records], "--warmup", WARMUP, "--registry", registry.url)
    assert verdicts(result.scores) == expected


@pytest.mark.parametrize(
    ("flags", "topic", "spell"),
    [
        ([], "plant/a/{}", lambda value, time: value),
        ([], "plant/a/{}", lambda value, time: f' "{value:+}"\r\n'.encode()),
        (["--decimal", ","], "plant/a/{}", lambda value, time: str(value).replace(".", ",").encode()),
        (["--set", "mqtt.sensor_levels=2"], "plant/a/{}/state", lambda value, time: value),
        (["--pivot", "topic,v"], "plant/a/{}", lambda value, time: {"v": value, "ts": time, "topic": "its own"}),
        (["--grid", "1s"], "plant/a/{}", lambda value, time: {"value": value, "ts": time}),
    ],
)
def test_one_value_a_topic_gives_the_same_across_a_restart_in_mid_row(drain, records, expected, flags, topic, spell):
    messages = [(topic.format(name), spell(record[name], record["time"])) for record in records for name in SENSORS]
    parts = [drain(part, "--warmup", WARMUP, *flags) for part in (messages[:200], messages[200:])]
    scores = parts[0].scores + parts[1].scores
    assert (verdicts(scores), parts[1].rejects) == (expected[:-1], [])
    assert {score["key"] for score in scores} == {"plant/a"}


def test_topics_that_never_repeat_do_not_fill_the_state(drain, tmp_path):
    def remembered(first):
        drain([(f"plant/a/job-{number}", 1) for number in range(first, first + 670)], *flags)
        ((_, current),) = deserialise(saved_entries(tmp_path / "state")["mqtt"], dict, "it")["rounds"]
        return len(current["sensors"])

    flags = "--ignore", "job-*", "--set", "max_sensors=3"
    drain([("plant/a/flow", 1)] * 2, *flags)
    assert max(remembered(0), remembered(670)) <= 3 + 64
    # Topics that are no sensors do not split a row, though with them there are more than max_sensors.
    rows = [(f"plant/b/{name}", 1) for name in ("flow", "job-1", "job-2", "job-3", "heat", "speed")] * 3
    result = drain(rows, *flags)
    assert ([score["key"] for score in result.scores], result.rejects) == (["plant/b"] * 2, [])


def test_records_values_and_rubbish_may_share_a_filter(drain):
    once = [
        ("plant/a/data", {"flow": 1.5}),
        ("plant/b/flow", 2.5),
        ("plant/b/running", b"ON"),
        ("plant/b/status", b"online"),
        ("plant/b/old", b""),
        ("plant/b/image", b"\xff" * 5000),
    ]
    result = drain(once * 3, "--include-record", "--max-record-bytes", 1000)
    assert sorted(score["key"] for score in result.scores) == ["plant/a/data"] * 3 + ["plant/b"] * 2
    assert [(reject["offset"], reject["cause"]) for reject in result.rejects[:2]] == [(3, "syntax"), (5, "too_large")]
    assert "3 tombstones" in result.log
    assert "Sensors: flow, running" in result.log


def test_a_stray_value_does_not_end_a_run_whose_sensors_are_named(drain):
    messages = [("plant/a/data", {"flow": 1.5}), *[("plant/a/uptime", number) for number in range(10_100)]]
    assert [score["key"] for score in drain(messages, "--sensors", "flow").scores] == ["plant/a/data"]


def test_a_topic_of_words_can_say_that_the_machine_is_off(drain):
    messages = [each for state in (b"run", b"idle", b"run") for each in (("plant/a/flow", 1), ("plant/a/state", state))]
    result = drain(messages, "--off-when", "state == idle")
    assert [score["state"] for score in result.scores] == ["warming", "off"]


def test_a_retained_message_is_learned_only_when_it_is_news(drain, mosquitto):
    mosquitto.publish([("plant/before", {"flow": 1})], retain=True)
    assert drain([]).scores == []
    mosquitto.publish([("plant/since", {"flow": 2})], retain=True)
    assert [[score["key"] for score in drain([]).scores] for _ in range(2)] == [["plant/since"], []]


def test_a_message_with_properties_or_at_qos_2_is_read_as_a_plain_one(drain, mosquitto):
    drain([])
    for more in (["-q", "1"], ["-q", "2"], ["-q", "1", "-D", "publish", "user-property", "note", "x" * 200]):
        where = ["-h", "127.0.0.1", "-p", str(mosquitto.port), "-V", "5", "-t", "plant/é"]
        tool("mosquitto_pub", *where, "-m", '{"flow": 1}', *more)
    scores = drain([], "--include-record").scores
    assert [(score["key"], score["record"]) for score in scores] == [("plant/é", {"flow": 1})] * 3


@pytest.mark.parametrize("qos", ["0", "1"])
def test_a_property_that_paho_cannot_read_does_not_block_the_subscription(mosquitto, tmp_path, qos):
    where = ["-h", "127.0.0.1", "-p", str(mosquitto.port), "-V", "5", "-t", "a", "-q", qos]
    with running(tmp_path / "log", f"{mosquitto.url}/a", "--scores", tmp_path / "scores"):
        tool("mosquitto_pub", *where, "-m", '{"flow": 1}', "-D", "publish", "user-property", "site", "\ufeffmill")
        mosquitto.publish([("a", {"flow": 2})])
        wait_for(lambda: len(lines_in(tmp_path / "scores")) == 2)


def test_a_filter_that_is_left_out_is_unsubscribed(drain):
    messages = [(topic, {"flow": 1}) for topic in ("mill/a", "plant/a", "other")]
    assert [score["key"] for score in drain(messages, filters="mill/+,plant/%23").scores] == ["mill/a", "plant/a"]
    drain([], filters="mill/+")
    assert [(score["key"], score["offset"]) for score in drain(messages, filters="mill/+").scores] == [("mill/a", 2)]


def test_readings_that_wrong_flags_could_not_use_wait_for_the_right_ones(drain):
    messages = [("plant/a", f"m flow={number}".encode()) for number in range(5)]
    assert "no record was usable" in drain(messages, exit_code=1).log
    assert len(drain([], "--format", "influx").scores) == 5


def test_they_wait_too_in_a_folder_that_has_read_many(drain, monkeypatch):
    monkeypatch.setattr("detector.mqtt.feed.MOST_UNUSABLE", 10)
    messages = [("plant/a", {"flow": number}) for number in range(20)]
    assert len(drain(messages).scores) == 20
    assert "no record was usable" in drain(messages[:5], "--format", "influx", exit_code=1).log
    assert len(drain([]).scores) == 5


@pytest.mark.parametrize("payload", [21.5, {"value": 21.5, "unit": "bar"}, {"flow": 21.5}])
def test_inspect_writes_a_config_that_runs_and_check_tries_it(cli, mosquitto, tmp_path, payload):
    mosquitto.publish([(f"plant/{key}/{name}", payload) for key in "ab" for name in SENSORS], retain=True)
    config = cli("inspect", f"{mosquitto.url}/plant/#", "--set", "mqtt.timeout=5").stdout
    settings = yaml.safe_load(config)
    assert (settings["source"], settings["mqtt"]) == (f"{mosquitto.url}/plant/#", {"timeout": 5})
    assert settings.get("pivot") == (None if payload == {"flow": 21.5} else ["topic", "value"])
    (tmp_path / "plant.yaml").write_text(config)
    result = cli("check", "--config", tmp_path / "plant.yaml", "--state", tmp_path / "state")
    assert (result.exit_code, f"6 messages gave {2 if 'pivot' in settings else 6} rows" in result.stdout) == (0, True)
    assert "acknowledged only once it is saved" in result.stdout
    assert cli("run", "--config", tmp_path / "plant.yaml", "--stop-at-end").exit_code == 0


def test_the_demo_publishes_a_topic_for_each_machine_and_both_outlast_a_restart_of_the_broker(mosquitto, tmp_path):
    scores = tmp_path / "scores"
    with (
        running(tmp_path / "log", f"{mosquitto.url}/plant/+", "--scores", scores) as run,
        started("demo", "--to", f"{mosquitto.url}/plant"),
    ):
        wait_for(lambda: any(score["score"] is not None for score in lines_in(scores)))
        mosquitto.stop()
        mosquitto.start()
        restarted = datetime.now(UTC)
        wait_for(lambda: time.sleep(0.1) or datetime.fromisoformat(lines_in(scores)[-1]["time"]) > restarted)
        run.terminate()
        assert run.wait() == 0
    assert {score["key"] for score in lines_in(scores)} == {f"plant/{machine}" for machine in plant.MACHINES}
    assert "at most once" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("urls", "words"),
    [
        (["mqtt://h"], "needs a topic filter"),
        (["mqtt://h/a/#/b"], "not a topic filter"),
        (["mqtt://h/a+"], "not a topic filter"),
        (["mqtt://h/a/+/c,a/b/+"], "overlap"),
        (["mqtt://h/a", "mqtt://h/a/#"], "overlap"),
        (["mqtt://h/$share/g/a"], "shared subscription"),
        (["mqtt://h/a", "mqtt://g/b"], "one MQTT broker"),
        (["mqtt://h/a", "a.csv"], "cannot be mixed"),
        (["mqtt://h:70000/a"], "an MQTT address is"),
        (["mqtt://ann:12/s3cret@h/a"], "an MQTT address is"),
        (["mqtt://ann:s3cret/a"], "an MQTT address is"),
    ],
)
def test_a_wrong_address_names_its_fault(urls, words):
    with pytest.raises(UsageError, match=words) as error:
        parse_urls(urls)
    assert "s3cret" not in str(error.value)


def test_filters_that_no_topic_shares_are_accepted():
    assert parse_urls(["MQTTS://[::1]/a/+,a/+/+,/a,b%2Cc,$SYS/#"])[1] == ("a/+", "a/+/+", "/a", "b,c", "$SYS/#")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "mqtt://127.0.0.1:9/a", "--group", "g"], "--group is for a Kafka source"),
        (["run", "-", "--events", "mqtt://ann:s3cret@127.0.0.1:9/a"], "MQTT is only a source"),
        (["backtest", "mqtt://ann:s3cret@127.0.0.1:9/a"], "keeps no history"),
    ],
)
def test_what_mqtt_cannot_do_is_wrong_usage(cli, arguments, words):
    result = cli(*arguments, input="")
    assert (result.exit_code, words in result.stderr, "s3cret" in result.stderr) == (2, True, False)
