"""Each format against the examples and rules of its own specification."""

import base64
import datetime
import decimal
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from detector.errors import DetectorError
from tests.support import records

pytestmark = pytest.mark.usefixtures("eager_scanner")


def decode(*messages, **settings):
    payloads = [json.dumps(each) if isinstance(each, dict | list) else each for each in messages]
    result = records.decode(payloads, **settings)
    assert result == records.decode(payloads, options={"by_column": False}, **settings)
    return result


def test_json_values():
    record = {"a": "1.5", "b": True, "c": None, "d": float("nan"), "e": {"f": {"g": 2}}, "h": [3, 4], "i": "north"}
    assert decode(record).values == [{"a": 1.5, "b": 1, "e.f.g": 2, "h.0": 3, "h.1": 4}]


def test_fields_go_by_name_whatever_their_order_and_may_come_and_go():
    result = decode({"a": 1, "b": 2}, {"b": 3, "a": 4}, {"b": 5}, {"c": 6, "a": 7, "b": 8})
    assert result.values == [{"a": 1, "b": 2}, {"a": 4, "b": 3}, {"b": 5}, {"a": 7, "b": 8, "c": 6}]
    assert [name for name, _ in result.rows[1].values] == ["a", "b"]


def test_a_message_may_hold_several_rows_or_a_bare_vector():
    result = decode([{"a": 1}, 5, {"a": 2}], [7, 8])
    assert [(row.offset, row.index) for row in result.rows] == [(0, 0), (0, 2), (1, -1)]
    assert result.values[2] == {"0": 7, "1": 8}
    assert [(reject.offset, reject.index) for reject in result.rejects] == [(0, 1)]


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b'{"a": 1', "syntax"), (b"", "syntax"), (b"7", "shape"), (b'{"a": 1, "b": "\xff"}', "encoding"),
        (b'{"a": 1, "b": "\\ud800"}', "syntax"), (b'{"a.b": 1, "a": {"b": 2}}', "duplicate"),
        (b"\0\0\0\0\1\2", "syntax"), (b'{"a": 1}{"a": 2}', "syntax"),
    ],
)  # fmt: skip
def test_bad_json_is_rejected_whole(payload, cause):
    result = decode({"a": 1, "b": "x"}, payload, {"a": 2, "b": "y"})
    assert (result.causes, result.rejects[0].record, result.column("offset")) == ([(1, cause)], payload, [0, 2])


@pytest.mark.parametrize(
    "content",
    [
        '{"a": 1}\n\n{"a": 2}', '[{"a": 1}, {"a": 2}]', '\ufeff[\r\n {\r\n  "a": 1\r\n },\r\n {"a": 2}\r\n]\r\n',
        '{\n "a": 1\n}\n{\n "a": 2\n}\n', '[{"a": 1}]\n[{"a": 2}]\n',
    ],
)  # fmt: skip
@pytest.mark.parametrize("name", ["data.json", "data"])
def test_json_files(file, content, name):
    result = file(content, name)
    assert (result.values, result.column("offset"), result.rejects) == ([{"a": 1}, {"a": 2}], [0, 1], [])


def test_connect_decimals_are_numbers():
    kind = {"field": "a", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    encoded = base64.b64encode((-1234).to_bytes(2, signed=True)).decode()
    assert decode({"schema": {"fields": [kind]}, "payload": {"a": encoded}}).values == [{"a": -12.34}]


def test_debezium_gives_the_row_after_and_passes_over_deletions():
    change = {"before": {"a": 1}, "after": {"a": 2}, "op": "u", "source": {"lsn": 9}, "ts_ms": 5}
    result = decode(change, {"schema": None, "payload": change}, change | {"after": None, "op": "d"}, None)
    assert (result.values, result.tombstones, result.rejects) == ([{"a": 2}] * 2, 2, [])


def test_debeziums_decimals_need_no_schema():
    def row(digits):
        return {"a": {"scale": 2, "value": digits}}

    changes = [{"op": "c", "after": row(digits)} for digits in ("+y4=", "1234")]
    assert decode(*changes, row("BNI=")).values == [{"a": -12.34}, {"a": -26588.24}, {"a": 12.34}]
    assert decode(row("1234")).values == [{"a.scale": 2, "a.value": 1234}]


def test_an_influx_string_may_hold_line_breaks(file):
    content = (
        'pump a=1,note="x\npump a=9 \\"y\\"\nz" 1700000000\npump a=2,note="never closed\npump a=3,note="b" 1700000001\n'
    )
    for result in file(content, "a.lp"), decode(content, format="influx"):
        assert (result.values, len(result.rejects)) == ([{"a": 1}, {"a": 3}], 1)


def test_telegraf():
    metric = {"fields": {"load": 1.5}, "name": "cpu", "tags": {"host": "a", "core": "0"}, "timestamp": 1458229140}
    result = decode(metric, {"metrics": [metric, metric]}, {"name": "cpu"}, format="telegraf")
    assert result.values == [{"load": 1.5}] * 3
    assert (result.rows[0].key, result.rows[0].time) == ("cpu,core=0,host=a", "2016-03-17T15:39:00Z")
    assert result.causes == [(2, "shape")]
    assert decode(metric, format="telegraf", key="host").column("key") == ["a"]


def test_influx():
    first = (
        r'my\ pump,site=north\,2,i\=d=7 flow\ rate=1.5e1,rpm=-900i,n=3u,on=T,note="a, b=\"c\" 1" 1700000000000000001'
    )
    result = decode(
        f"# a comment\n{first}\npump flow=2\r\n", "pump,id=a", "pump a=b", "pump a=1 x", format="influx", times=[5] * 4
    )
    assert result.values == [{"flow rate": 15, "rpm": -900, "n": 3, "on": 1}, {"flow": 2}]
    assert result.column("key") == ["my pump,i=d=7,site=north,2", "pump"]
    assert result.column("nanoseconds") == [1700000000000000001, 5]
    assert result.causes == [(1, "syntax"), (2, "syntax"), (3, "syntax")]


def test_a_bad_first_line_does_not_hide_the_format(file):
    for line in ("pump a=1\n", '{"a": 1}\n'):
        assert file("oops\n" + line * 3, "data.txt").values == [{"a": 1}] * 3


def test_kepware_bad_quality_is_missing():
    values = [{"id": "a", "v": 1, "q": False, "t": 1}, {"id": "b", "v": "2", "q": True, "t": 1}]
    assert decode({"timestamp": 9, "values": values}, format="kepware").values == [{"b": 2}]


def test_prometheus_labels_make_the_key_or_else_the_sensors_name():
    def sample(name, cpu, value):
        labels = {"__name__": name, "instance": "a", "cpu": cpu}
        return {"timestamp": "2024-01-01T00:00:00Z", "value": value, "name": name, "labels": labels}

    samples = sample("load", "0", "1"), sample("load", "1", "2"), sample("heat", "1", "NaN")
    assert decode(*samples, format="prometheus").column("key") == ["cpu=0,instance=a", "cpu=1,instance=a"]
    assert decode(*samples, format="prometheus", key="instance").values == [{"load{cpu=0}": 1, "load{cpu=1}": 2}]


def test_csv_messages_have_a_header_each_or_named_columns():
    assert decode("a;b\n1;2\n3;4", format="csv").values == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    assert decode("1,2\n", format="csv", columns=("a", "b")).values == [{"a": 1, "b": 2}]
    assert "--columns" in decode("1,2", format="csv").rejects[0].reason


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("lists", [{}, {"axes": [[], []]}], ids=["flat", "with a list"])
def test_parquet_types(file, lists):
    content = as_parquet(
        time=pa.array([datetime.datetime(2024, 1, 1, 12)] * 2, pa.timestamp("ns", "Asia/Tokyo")),
        pump=pa.array(["a", "b"]).dictionary_encode(),
        small=pa.array([0.1, None], pa.float32()),
        exact=[decimal.Decimal("1.25"), None],
        motor=[{"amps": 2}, None],
        on=[True, False],
        raw=[b"12", b"13"],
        **lists,
    )
    result = file(content, "data.parquet", key="pump")
    assert result.values == [{"small": pytest.approx(0.1), "exact": 1.25, "motor.amps": 2, "on": 1}, {"on": 0}]
    assert (result.column("key"), result.column("time")) == (["a", "b"], ["2024-01-01T12:00:00Z"] * 2)


def test_a_parquet_list_is_a_sensor_for_each_place(file):
    assert file(as_parquet(v=[[1.0, 2.0]]), "data.parquet").values == [{"v.0": 1, "v.1": 2}]


@pytest.mark.parametrize("name", ["data.parquet", "data.avro", "data.csv.gz", "data.xlsx"])
def test_a_file_that_is_not_what_its_name_says_is_refused(file, name):
    with pytest.raises(DetectorError, match=name):
        file("a,b\n1,2\n", name)
