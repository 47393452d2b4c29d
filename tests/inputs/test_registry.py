import datetime
import decimal
import json
import random
import threading
import uuid

import numpy as np
import pytest

from detector.decode import registry as client
from detector.decode.decoder import Decoder
from detector.decode.settings import InputSettings
from detector.errors import DetectorError
from detector.records import Messages
from tests.support.command import json_lines, wait_for
from tests.support.records import decode
from tests.support.registry import framed, gateway
from tests.support.servers import tool


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": field, "type": kind} for field, kind in fields.items()]}


@pytest.fixture(scope="module")
def flow(registry):
    return registry.writer("flow", record("Pump", flow="double"))({"flow": 1.5})


def test_a_schema_change_is_followed_and_each_schema_is_fetched_once(registry, flow):
    newer = registry.writer("flow", record("Pump", heat=["null", "int"], flow="float"))
    with gateway(registry) as gate:
        result = decode([flow, newer({"flow": 2, "heat": 7}), newer({"flow": 3})] * 20, registry=gate.url, batch=7)
    assert result.values == [{"flow": 1.5}, {"flow": 2, "heat": 7}, {"flow": 3}] * 20
    assert len(gate.paths) == 2


def test_logical_types_and_avro_keys(registry):
    schema = record(
        "Typed",
        time={"type": "long", "logicalType": "timestamp-micros"},
        level={"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
        raw="bytes",
    )
    value = {"time": datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC), "level": decimal.Decimal("1.25"), "raw": b"1"}
    key = registry.writer("key", {"type": "string"})("pump-1")
    [row] = decode([registry.writer("typed", schema)(value)], keys=[key], registry=registry.url).rows
    assert (row.key, row.time, row.values) == ("pump-1", "2024-01-01T00:00:00Z", (("level", 1.25),))


def test_references_to_other_subjects(registry):
    registry.register("motor", motor := record("Motor", amps="double"))
    references = [{"name": "Motor", "subject": "motor", "version": 1}]
    number = registry.register("set", record("Set", motor="Motor"), references=references)
    message = framed(number, record("Set", motor=motor), {"motor": {"amps": 2}})
    assert decode([message], registry=registry.url).values == [{"motor.amps": 2}]


def test_a_union_of_references_at_the_top(registry):
    kinds = {"Fan": record("Fan", rpm="double"), "Valve": record("Valve", fan="Fan", lift="double")}
    references = [{"name": name, "subject": name, "version": 1} for name in kinds]
    registry.register("Fan", kinds["Fan"])
    registry.register("Valve", kinds["Valve"], references=references[:1])
    number = registry.register("either", list(kinds), references=references)
    values = {"rpm": 1}, {"fan": {"rpm": 2}, "lift": 3}
    result = decode([framed(number, list(kinds.values()), value) for value in values], registry=registry.url)
    assert (result.values, result.rejects) == ([{"rpm": 1}, {"fan.rpm": 2, "lift": 3}], [])


def test_a_reference_that_was_deleted_is_still_asked_for(registry):
    registry.register("gone", gone := record("Gone", amps="double"))
    number = registry.register(
        "holder", record("H", g="Gone"), references=[{"name": "Gone", "subject": "gone", "version": 1}]
    )
    with gateway(registry) as gate:
        gate.canned["/subjects/gone/versions/1"] = 404, b'{"error_code": 40401}'
        assert decode([framed(number, record("H", g=gone), {"g": {"amps": 2}})], registry=gate.url).values == [
            {"g.amps": 2}
        ]


def test_debeziums_decimal_in_avro(registry):
    schema = record("Change", op="string", after=record("Row", a=record("Decimal", scale="int", value="bytes")))
    message = registry.writer("change", schema)({"op": "c", "after": {"a": {"scale": 2, "value": b"\x04\xd2"}}})
    assert decode([message], registry=registry.url).values == [{"a": 12.34}]


def test_a_guid_in_a_header(registry, flow):
    guid, schema = uuid.UUID(int=7), json.dumps({"schema": json.dumps(record("Pump", flow="double"))}).encode()
    headers = [[("__value_schema_id", b"\1" + each.bytes)] for each in (guid, uuid.UUID(int=8))]
    with gateway(registry) as gate:
        gate.canned[f"/schemas/guids/{guid}"] = 200, schema
        decoded = Decoder(InputSettings(registry=gate.url)).decode(
            Messages([flow[5:]] * 2, np.arange(2), headers=headers)
        )
    assert (decoded.rows.values.tolist(), [reject.cause for reject in decoded.rejects]) == ([1.5], ["schema"])


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_ids_in_the_headers_of_a_topic(registry, broker, cli, client):
    registry.register("inner", inner := record("Inner", flow="double"))
    references = [{"name": "Inner", "subject": "inner", "version": 1}]
    number = registry.register("outer", record("Outer", inner="Inner"), references=references)
    value, key = (
        framed(number, record("Outer", inner=inner), {"inner": {"flow": 1}}),
        registry.writer("key", {"type": "string"})("a"),
    )
    topic, producer = broker.topic(), broker.producer(lambda *_: None)
    for header in [
        ("__value_schema_id", value[:5]),
        ("apicurio.value.contentId", number.to_bytes(8)),
        ("apicurio.value.globalId", registry.global_id("outer").to_bytes(8)),
        ("apicurio.value.globalId", (10**6).to_bytes(8)),
    ]:
        producer.produce(topic, value[5:], key[5:], headers=[header, ("__key_schema_id", key[:5]), ("trace", None)])
    producer.produce(topic, value, key)
    producer.flush(30)
    flags = "--registry", registry.url, "--set", f"kafka.client={client}"
    result = cli("run", broker.url(topic), *flags, "--stop-at-end", "--scores", "-")
    assert [(line["offset"], line["key"]) for line in json_lines(result.stdout)] == [(at, "a") for at in (0, 1, 2, 4)]
    assert "schema 1000000 is not in the registry" in result.stderr
    assert "giving 4 rows" in cli("inspect", broker.url(topic), *flags).stdout


def test_json_in_the_same_frame(registry):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
    message = b"\0" + registry.register("json", schema, schemaType="JSON").to_bytes(4) + b'{"a": 1}'
    assert decode([message, b'{"a": 2}'], registry=registry.url).values == [{"a": 1}, {"a": 2}]
    assert decode([message]).values == [{"a": 1}]


def test_a_message_with_no_usable_schema_is_rejected(registry, flow):
    protobuf = registry.register("proto", 'syntax = "proto3"; message A {double a = 1;}', schemaType="PROTOBUF")
    messages = [b"\0\0\1\0\0a", b"\0" + protobuf.to_bytes(4), flow[:-1], flow + b"x", b"{}", flow]
    result = decode(messages, format="avro", registry=registry.url)
    assert result.causes == [(0, "schema"), (1, "schema"), (2, "syntax"), (3, "syntax"), (4, "syntax")]
    assert result.values == [{"flow": 1.5}]


def test_damaged_messages_give_a_row_or_a_reject(registry):
    schema = record(
        "Rich", a={"type": "array", "items": "long"}, s=["null", "string"], m={"type": "map", "values": "int"}
    )
    whole, chance = registry.writer("rich", schema)({"a": [1, 2], "s": "é", "m": {"x": 1}}), random.Random(0)
    cuts = [chance.randrange(5, len(whole)) for _ in range(2000)]
    result = decode(
        [whole[:at] + chance.randbytes(chance.randrange(9)) + whole[at + 1 :] for at in cuts], registry=registry.url
    )
    assert result.rows
    assert len(result.rows) + len(result.rejects) == len(cuts)


@pytest.mark.parametrize(
    ("schema", "body"),
    [
        (record("Link", next=["null", "Link"]), b"\2" * 100_000 + b"\0"),
        (record("Nulls", all={"type": "array", "items": "null"}), b"\xfe" + b"\xff" * 7 + b"\1\0"),
    ],
    ids=["nesting", "length"],
)
def test_a_schema_that_sets_no_bound_is_refused(registry, flow, schema, body):
    number = registry.register(schema["name"], schema)
    result = decode([b"\0" + number.to_bytes(4) + body, flow], registry=registry.url)
    assert (result.causes, len(result.rows)) == ([(0, "schema")], 1)


@pytest.mark.parametrize(
    ("login", "settings"),
    [
        ("Basic dTpzM2NyZXQ=", {"registry_user": "u", "registry_password": "s3cret"}),
        ("Bearer t", {"registry_token": "t"}),
    ],
)
def test_logins(registry, flow, login, settings):
    with gateway(registry, login) as gate:
        assert decode([flow], registry=gate.url, **settings).values == [{"flow": 1.5}]
        with pytest.raises(DetectorError, match="refused the login") as refusal:
            decode([flow], registry=gate.url, registry_user="u", registry_password="mistyped")
    assert "mistyped" not in str(refusal.value)


def test_tls(registry, flow, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=registry", "-addext"]
    tool("openssl", *request, "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    with gateway(registry, certificate=(certificate, key)) as gate:
        assert decode([flow], registry=gate.url, registry_ca=str(certificate)).rows
        with pytest.raises(DetectorError, match="registry_ca"):
            decode([flow], registry=gate.url)


def test_a_wrong_url_is_an_error_and_rejects_nothing(registry, flow):
    with pytest.raises(DetectorError, match="is it a Schema Registry's URL"):
        decode([flow], registry=registry.url + "/nothing")


@pytest.mark.parametrize("failure", [0, 429, 503])
def test_an_outage_is_waited_out(registry, flow, failure, monkeypatch, caplog):
    monkeypatch.setattr(client, "PAUSE", 0.01)
    with gateway(registry) as gate:
        gate.failure, results = failure, []
        decoder, messages = Decoder(InputSettings(registry=gate.url)), Messages([flow], np.arange(1))
        assert not decoder.ready(messages)
        (waiting := threading.Thread(target=lambda: results.append(decoder.decode(messages)), daemon=True)).start()
        wait_for(lambda: len(gate.paths) > 3)
        assert not results
        gate.failure = None
        waiting.join(60)
    assert (results[0].rows.values.tolist(), results[0].rejects) == ([1.5], [])
    assert decoder.ready(messages)
    assert caplog.text.count("Waiting for the Schema Registry") == 1
