"""The same numbers give the same scores, however they are written."""

import json
import re

import fastavro
import numpy as np
import pandas as pd
import pytest

from detector.decode.decoder import Decoder
from detector.decode.settings import InputSettings
from detector.sources.files import FileReader
from tests.support.command import json_lines

CASES = [
    "spreadsheet.csv", "historian.csv", "indexed.csv", "typed.csv", "epoch.tsv", "nested.jsonl", "array.json",
    "connect.jsonl", "telegraf.jsonl", "influx.txt", "narrow.csv", "kepware.jsonl", "prometheus.jsonl",
]  # fmt: skip


@pytest.fixture
def scores(cli):
    def run(*arguments, warmup=20):
        result = cli("run", *arguments, "--profile", "textbook", "--warmup", warmup, "--scores", "-")
        assert result.exit_code == 0, result.stderr
        assert " 0 rejected" in result.stderr
        return [(line["time"], line["distance"], line["alarm"]) for line in json_lines(result.stdout)]

    return run


def about(lines):
    """Other names put the sensors in another order, which rounds otherwise."""
    return [(time, distance and pytest.approx(distance, rel=1e-9), alarm) for time, distance, alarm in lines]


@pytest.mark.parametrize("name", CASES)
def test_each_sample_file_with_its_flags_and_with_the_config_that_inspect_writes(name, shared, scores, cli, tmp_path):
    folder = shared / "cases"
    flags = re.search(rf"`{name}` \| `?(.*?)`? \|", (folder / "README.md").read_text())[1].split()
    clean = scores(folder / "clean.csv")
    assert (len(clean), clean[45][0], clean[45][2]) == (60, "2026-03-17T10:00:45Z", True)
    assert scores(folder / name, *flags) == about(clean)
    (config := tmp_path / "config.yaml").write_text(cli("inspect", folder / name).stdout)
    assert scores("--config", config) == about(clean)


@pytest.fixture(scope="module")
def pump(data):
    """A SKAB experiment: its file, and its rows as (time, values)."""
    path = data / "skab/valve1/0.csv"
    frame = pd.read_csv(path, sep=";", index_col=0, parse_dates=True, float_precision="round_trip")
    return path, frame.drop(columns=["anomaly", "changepoint"])


def rows(frame):
    return [(int(time.timestamp()), values) for time, values in zip(frame.index, frame.to_dict("records"), strict=True)]


def lines(write):
    """A writer of the messages that `write(seconds, values)` lists for each row."""

    def to_file(frame, path):
        messages = [message for row in rows(frame) for message in write(*row)]
        path.write_text("".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in messages))

    return to_file


def influx(seconds, values):
    fields = ",".join(name.replace(" ", "\\ ") + f"={value}" for name, value in values.items())
    return [f"pump,id=a {fields} {seconds * 10**9}"]


def avro_schema(frame):
    fields = [{"name": name.replace(" ", "_"), "type": "double"} for name in ("time", *frame)]
    return {"type": "record", "name": "Pump", "fields": fields}


def avro_records(frame):
    return [
        {"time": time} | {name.replace(" ", "_"): each for name, each in values.items()} for time, values in rows(frame)
    ]


def avro(frame, path):
    with path.open("wb") as file:
        fastavro.writer(file, avro_schema(frame), avro_records(frame), "deflate")


WRITERS = {
    "a.csv.gz": ("", lambda frame, path: frame.to_csv(path)),
    "a.tsv": ("", lambda frame, path: frame.to_csv(path, sep="\t", decimal=",", date_format="%d.%m.%Y %H:%M:%S")),
    "a.parquet": ("", lambda frame, path: frame.to_parquet(path)),
    "a.avro": ("", avro),
    "a.jsonl": ("", lines(lambda time, values: [{"time": time, "pump": values}])),
    "connect.jsonl": ("", lines(lambda time, values: [{"schema": {}, "payload": {"ts": time, **values}}])),
    "debezium.jsonl": ("", lines(lambda time, values: [{"op": "c", "after": {"ts": time, **values}}])),
    "telegraf.jsonl": (
        "--format telegraf",
        lines(lambda time, values: [{"name": "a", "fields": values, "timestamp": time}]),
    ),
    "a.lp": ("", lines(influx)),
    "narrow.csv": (
        "--pivot tag,value --columns time,tag,value",
        lines(lambda time, values: [f"{time},{name},{value}" for name, value in values.items()]),
    ),
    "kepware.jsonl": (
        "--format kepware",
        lines(lambda time, values: [{"values": [{"id": name, "v": each, "t": time} for name, each in values.items()]}]),
    ),
    "prometheus.jsonl": (
        "--format prometheus",
        lines(
            lambda time, values: [
                {"name": name, "value": str(each), "timestamp": time} for name, each in values.items()
            ]
        ),
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_skab_experiment_in_every_format(name, pump, scores, tmp_path):
    (original, frame), (flags, write) = pump, WRITERS[name]
    write(frame, tmp_path / name)
    expected = scores(original, "--ignore", "anomaly,changepoint", warmup=400)
    assert len(expected) == len(frame)
    assert scores(tmp_path / name, *flags.split(), warmup=400) == expected


def test_a_skab_experiment_as_avro_messages_in_kafka(pump, scores, broker, registry):
    (original, frame), topic = pump, broker.topic()
    write = registry.writer(f"{topic}-value", avro_schema(frame))
    broker.send(topic, [(b"pump", write(record)) for record in avro_records(frame)])
    expected = scores(original, "--ignore", "anomaly,changepoint", warmup=400)
    assert scores(broker.url(topic), "--registry", registry.url, "--stop-at-end", warmup=400) == expected


def test_every_skab_and_nab_file_is_read_as_pandas_reads_it(data):
    paths = [*(data / "skab").rglob("*.csv"), *(data / "nab").glob("*.csv")]
    assert len(paths) >= 36
    for path in paths:
        separator = ";" if "skab" in path.parts else ","
        frame = pd.read_csv(path, sep=separator, index_col=0, parse_dates=True, float_precision="round_trip")
        decoder, inputs = Decoder(InputSettings()), InputSettings()
        batches = [decoder.decode(messages).rows for messages in FileReader(path, inputs)]
        assert {names for batch in batches for names in batch.layouts} == {tuple(sorted(frame))}, path
        assert np.array_equal(np.concatenate([each.values for each in batches]), frame[sorted(frame)].values.ravel())
        assert np.array_equal(np.concatenate([each.time for each in batches]), frame.index.as_unit("ns").asi8), path


def test_the_public_folders_run_as_published_and_labels_are_pointed_out(data, cli):
    result = cli("run", data / "skab", data / "nab", "--key-by-file")
    assert (result.exit_code, " 12 rejected (late 12)" in result.stderr) == (0, True)  # NAB's machine repeats an hour
    assert "'anomaly' is named like a label" in result.stderr
