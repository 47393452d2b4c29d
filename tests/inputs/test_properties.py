"""Seeded properties of every parser. FUZZ_ROUNDS=1000 searches for longer."""

import gzip
import io
import json
import os
import random
import struct
from datetime import datetime, timedelta
from decimal import Decimal

import fastavro
import numpy as np
import pandas as pd
import pytest

from detector.decode.reading_batch import BatchReader
from detector.decode.record import BadRecord
from detector.decode.time_columns import read_spelled, spelled
from detector.decode.times import Calendar
from detector.errors import DetectorError
from detector.model.rows import NO_TIME
from detector.sources import chunks
from tests.support.records import decode, read

ROUNDS = range(int(os.environ.get("FUZZ_ROUNDS", 6)))
pytestmark = pytest.mark.usefixtures("eager_scanner")

SHAPES = {
    "json": ('{"time": "@t", "pump": "@k", "flow": @v, "motor": {"amps": @v, "axes": [@v, @v]}, "m": @i}', {}),
    "json keyed": ('{"ts":@s,"pump":@i,"flow":"@v","m":"@k","l":@i}', {"key": "pump", "mode": "m", "label": "l"}),
    "json off": ('{"date":"2024-03-01","time":"@c","a":"@k","b":@i,"flow":@v}', {"key": "a,b", "off_when": "flow < 0"}),
    "json commas": ('{"time": @s.25, "flow": "@d", "heat": @v, "level": "@i,5"}', {"decimal": ","}),
    "json framed": ('\0\0\0\0\1{"time": @s000000123, "flow": @v, "on": true}', {"counters": ("flow",)}),
    "connect": (
        '{"schema": {"fields": [{"field": "flow", "optional": true}]}, "payload": {"flow": @v, "time": @s000}}',
        {},
    ),
    "debezium": ('{"before": null, "after": {"flow": @v, "id": @i}, "op": "u", "ts_ms": @s}', {"key": "id"}),
    "telegraf": (
        '{"fields":{"flow":@v,"rpm":@i},"name":"pump","tags":{"id":"@k","n":"@i"},"timestamp":@s}',
        {"format": "telegraf", "off_when": "n == 1"},
    ),
    "influx": ('pump,id=@k,n=@i flow=@v,rpm=@ii,on=t,note="a b" @s000000000', {"format": "influx"}),
    "influx keyed": ("pump,id=@k flow=@v,level=@v", {"format": "influx", "key": "id"}),
    "csv": ("@t,@k,@v, @v ,@i", {"format": "csv", "columns": ("time", "k", "a", "b", "m"), "key": "k", "mode": "m"}),
    "csv commas": (
        '@s;"@k";@i,25;"@d";',
        {"format": "csv", "columns": ("ts", "k", "a", "b", ""), "delimiter": ";", "decimal": ","},
    ),
    "csv quoted": ('"@d",@i,"@i,5"', {"format": "csv", "columns": ("a", "b", "c"), "decimal": ","}),
    "narrow": ('{"time": @s, "tag": "@k", "value": @v}', {"pivot": ("tag", "value"), "grid": 4, "ignore": ("b",)}),
    "narrow off": ('{"time": @s, "tag": "@k", "value": @v}', {"pivot": ("tag", "value"), "off_when": "a < 0"}),
    "prometheus": (
        '{"timestamp":"@t","value":"@v","name":"@k","labels":{"instance":"@i","cpu":"@i"}}',
        {"format": "prometheus", "key": "instance", "grid": 5},
    ),
    "kepware": ('{"timestamp":@s,"values":[{"id":"a","v":@v,"q":true},{"id":"b","v":@v}]}', {"format": "kepware"}),
}  # fmt: skip
ODD_VALUES = [
    "null", "true", "NaN", "-Infinity", "nan", "inf", "1e999", "1e-400", "-0", "007", "1.", ".5", "+1", "1e", "1_0",
    "0x1", "1,234", "1.234", "1.5i", "5u", '""', '"5"', "{}", "[]", "[1]", "", " ", "Bad", "é", "\\u00e9", "\\ud800",
    "\\", '\\"', "\\\\", "a=b", "a,b", "\ue0001\ue001", "9" * 30, "x" * 1001,
]  # fmt: skip
SPLINTERS = [bytes([letter]) for letter in b'"\\,;:= {}[]\t\r\n\0.-e0#\xff\xc3'] + [b"\xef\xbb\xbf", b"\xc2\xa0"]


def message(shape, number, chance, odd=0.0):
    moment = datetime(2024, 3, 1, 23, 59) + timedelta(seconds=number)
    fillers = {
        "t": lambda: f"{moment.isoformat()}Z",
        "c": lambda: f"{moment:%H:%M:%S}",
        "s": lambda: str(1_700_000_000 + number),
        "k": lambda: chance.choice("abc"),
        "i": lambda: str(chance.randrange(3)),
        "v": lambda: repr(round(chance.gauss(0, 10 ** chance.randrange(-6, 6)), chance.randrange(25))),
    }
    fillers["d"] = lambda: fillers["v"]().replace(".", ",")
    first, *rest = shape.split("@")
    parts = [(chance.choice(ODD_VALUES) if chance.random() < odd else fillers[part[0]]()) + part[1:] for part in rest]
    return (first + "".join(parts)).encode()


def damaged(payload, chance):
    at = chance.choice([0, len(payload), *chance.choices(range(len(payload) + 1), k=8)])
    return payload[:at] + chance.choice([b"", *SPLINTERS]) + payload[at + chance.choice([0, 0, 1, 1, 2, 999]) :]


@pytest.mark.parametrize("name", SHAPES)
def test_batches_restarts_and_the_scanner_change_nothing_even_in_damaged_records(name):
    shape, settings = SHAPES[name]
    for seed in ROUNDS:
        chance = random.Random(seed)
        payloads = [message(shape, number, chance, odd=0.08) for number in range(100)]
        payloads = [damaged(each, chance) if chance.random() < 0.3 else each for each in payloads]
        payloads[chance.randrange(100)] = None
        keys = chance.choice([None, chance.choices([b"k", b"", None, b"\xff"], k=100)])
        given = {"keys": keys, "times": range(100), **settings}
        expected = decode(payloads, options={"by_column": False}, **given)
        assert expected.rows
        assert decode(payloads, **given) == expected, seed
        assert decode(payloads, batch=chance.choice([1, 7, 30]), restart=True, **given) == expected, seed
        json.dumps([expected.column("key"), [each.reason for each in expected.rejects]], ensure_ascii=False).encode()


@pytest.mark.parametrize("name", [name for name in SHAPES if name not in ("kepware", "narrow off")])
def test_sound_records_of_one_shape_all_go_by_the_column(name, monkeypatch):
    shape, settings = SHAPES[name]
    monkeypatch.setattr(BatchReader, "_take_message", lambda self, place: pytest.fail(f"record {place} went alone"))
    result = decode([message(shape, number, random.Random(number)) for number in range(100)], **settings)
    assert len(result.rows) >= 20
    assert not result.rejects


def test_the_scanner_rounds_every_number_as_python_does():
    chance, cells = random.Random(0), []
    for _ in range(400 * len(ROUNDS)):
        value = chance.choice([chance.gauss(0, 1), chance.random() * 10.0 ** chance.randrange(-110, 110)])
        halfway = (Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2
        cells += [repr(value), f"{value:.18e}", f"{halfway:.{chance.randrange(14, 21)}e}", f"{value:.6f}"]
        cells += [
            str(2**53 + chance.randrange(2 ** chance.randrange(1, 65))),
            repr(struct.unpack("d", chance.randbytes(8))[0]),
        ]
    cells = [cell for cell in cells if np.isfinite(float(cell))]
    assert [row["x"] for row in decode(cells, format="csv", columns=("x",)).values] == list(map(float, cells))


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "Australia/Lord_Howe"])
def test_a_column_of_times_equals_the_times_one_by_one(zone):
    spellings = [
        "%Y-%m-%dT%H:%M:%S.%f+05:30",
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%d-%b-%Y %H:%M:%S,%f",
        "%H:%M:%S",
    ]
    calendar = Calendar("mdy", zone=zone)
    for seed in ROUNDS:
        chance = random.Random(seed)
        start, spelling = (
            chance.choice([datetime(2024, 10, 6), datetime(2024, 3, 3), datetime(2024, 4, 7)]),
            chance.choice(spellings),
        )
        texts = [(start + timedelta(seconds=97.3 * step)).strftime(spelling) for step in range(150)]
        for row in chance.sample(range(1, 150), 30):
            at = chance.randrange(len(texts[row]))
            texts[row] = texts[row][:at] + chance.choice("0569:- xZ") + texts[row][at + 1 :]
        times = read_spelled(calendar, spelled(texts), len(texts)).tolist()
        assert times.count(NO_TIME) <= 30
        assert all(time == NO_TIME or time == calendar.read(text) for text, time in zip(texts, times, strict=True))


def test_any_text_is_a_time_or_a_reject():
    chance, read_some = random.Random(0), 0
    pieces = [*"0129:-/., TZ+e", "2024", "12", "31", "99", "Mar", "PM", "UTC", "٣", "²", "1e400", "10:00", "2024-02-29"]
    for _ in range(400 * len(ROUNDS)):
        calendar = Calendar(
            chance.choice([None, "dmy"]), chance.choice([None, "excel", "ns"]), chance.choice([None, "Asia/Tokyo"])
        )
        try:
            read_some += type(calendar.read("".join(chance.choices(pieces, k=chance.randrange(7))))) is int
        except BadRecord as error:
            assert error.cause in ("time", "ambiguous")
    assert read_some


def files():
    frame = pd.DataFrame({"time": pd.date_range("2024-03-13", periods=30, freq="s"), "flow": np.arange(30) / 7})
    frame["note"] = 'a "b",\nc]'
    avro = io.BytesIO()
    fastavro.writer(
        avro,
        {"type": "record", "name": "R", "fields": [{"name": "a", "type": "double"}]},
        [{"a": 1}] * 30,
        sync_marker=b"s" * 16,
    )
    return {
        "a.csv": frame.to_csv().encode(),
        "b.csv": b"\xef\xbb\xbfA title\r\n\r\n" + frame.to_csv(sep=";", decimal=",", lineterminator="\r\n").encode(),
        "a.json": frame.to_json(orient="records", indent=1, date_format="iso").encode(),
        "a.txt": frame.to_json(orient="records", lines=True, date_format="iso").encode(),
        "a.lp": b"# a comment\n" + b"".join(b"pump,id=a flow=1.5 %d\n" % (1_700_000_000 + at) for at in range(30)),
        "a.csv.gz": gzip.compress(frame.to_csv().encode(), mtime=0),
        "a.parquet": frame.to_parquet(),
        "a.parquet.gz": gzip.compress(frame.to_parquet(), mtime=0),
        "a.avro": avro.getvalue(),
        "a.avro.gz": gzip.compress(avro.getvalue(), mtime=0),
    }


@pytest.mark.parametrize(("name", "content"), files().items(), ids=list(files()))
def test_a_file_gives_the_same_in_chunks_of_any_size(name, content, tmp_path, monkeypatch):
    (path := tmp_path / name).write_bytes(content)
    expected = read(path)
    assert (len(expected.rows), expected.rejects) == (30, [])
    for size in (1, 2, 3, 7, 64, 100):
        monkeypatch.setattr(chunks, "CHUNK", size)
        assert read(path) == expected


@pytest.mark.parametrize(("name", "content"), files().items(), ids=list(files()))
def test_a_damaged_file_gives_rows_and_rejects_or_one_clear_error(name, content, tmp_path):
    for seed in range(4 * len(ROUNDS)):
        chance = random.Random(seed)
        (path := tmp_path / name).write_bytes(damaged(damaged(content, chance), chance))
        try:
            result = read(path)
        except DetectorError as error:
            assert name in str(error)
        else:
            assert result == read(path, by_column=False), seed
            offsets = {*result.column("offset"), *(reject.offset for reject in result.rejects)}
            assert offsets == set(range(len(offsets))), seed
