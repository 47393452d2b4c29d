"""Bulk encoding gives what the plain `json` module would, line by line."""

import base64
import math

import numpy as np
import pytest

from detector.model.results import RowState, Verdicts
from detector.model.rows import NO_TIME, Rows, iso_time
from detector.records import Messages, Output, Reject
from detector.sinks import encode
from detector.sinks.weave import PIECE, Column, weave
from tests.support.command import json_lines

KEYS = ["", "pump-1", 'a "b", c\\', "line\nbreak\r\x1b[2J", "насос 💧", "\0"]


def random_output(rng, count):
    rows = Rows.from_table(["a"], rng.normal(size=(count, 1)), rng.integers(0, 2**62, count))
    if rng.random() < 0.7:
        rows.keys = [KEYS[choice] for choice in rng.integers(len(KEYS), size=count)]
    if rng.random() < 0.7:
        rows.time = rng.integers(-(2**63) + 1, 2**63 - 1, count) // (step := 10 ** rng.choice([0, 3, 6, 9])) * step
        rows.time[rng.random(count) < rng.choice([0, 0.3])] = NO_TIME
    if rng.random() < 0.5:
        rows.index = rng.integers(-1, 3, count)
    state = rng.integers(rng.choice([1, len(RowState)]), size=count).astype(np.int8)
    figures = np.where(state == 0, rng.normal(size=(3, count)) * 10.0 ** rng.integers(-320, 7, (3, count)), np.nan)
    verdicts = Verdicts(state, *figures, (state == 0) & (rng.random(count) < 0.5))
    return Output(rows=rows, verdicts=verdicts, source=rng.choice([None, 'a,"b".csv']), partition=rng.choice([None, 0]))


def plain_lines(output):
    rows, verdicts = output.rows, output.verdicts
    for row in np.flatnonzero(verdicts.state != RowState.REJECTED):
        line = {
            "offset": rows.offset[row],
            "key": rows.keys[row] if rows.keys else "",
            "time": None if rows.time is None else iso_time(int(rows.time[row])),
            "alarm": verdicts.alarm[row],
        }
        for name in ("score", "distance", "p_value"):
            line[name] = None if math.isnan(value := getattr(verdicts, name)[row]) else value
        optional = {
            "state": [None, "warming", "held", "off"][verdicts.state[row]],
            "index": rows.index[row] if rows.index is not None and rows.index[row] >= 0 else None,
            "partition": output.partition,
            "source": output.source,
        }
        yield line | {name: value for name, value in optional.items() if value is not None}


def test_score_lines_hold_exactly_the_verdicts():
    rng = np.random.default_rng(0)
    for _ in range(300):
        output = random_output(rng, rng.choice([0, 1, 2, 40]))
        assert json_lines(encode.scores(output)) == list(plain_lines(output))


def scored(payloads, index=None):
    offsets = np.arange(len(payloads))
    rows = Rows.from_table(["a", "b"], np.tile([1.5, np.nan], (len(payloads), 1)), offsets)
    rows.index = index
    ones = np.ones(len(payloads))
    verdicts = Verdicts(np.zeros(len(payloads), np.int8), ones, ones, ones, ones < 0)
    return Output(rows=rows, verdicts=verdicts, messages=Messages(payloads, offsets))


def test_a_score_line_is_spelt_as_documented():
    line = b'{"offset":0,"key":"","time":null,"score":1.0,"distance":1.0,"p_value":1.0,"alarm":false}\n'
    assert encode.scores(scored([b""])) == line


@pytest.mark.parametrize(
    ("payload", "carried"),
    [
        (b'{"a": 1.5,\n "id": 12345678901234567890123}', {"record": {"a": 1.5, "id": 12345678901234567890123}}),
        (b'{"a": 1.5, "b": NaN}', {"record": '{"a": 1.5, "b": NaN}'}),
        (b"1.5", {"record": "1.5"}),
        (b'{"a": "\xff"}', {"record": base64.b64encode(b'{"a": "\xff"}').decode(), "encoding": "base64"}),
    ],
)
def test_the_record_is_carried_along(payload, carried):
    [plain], [line] = (json_lines(encode.scores(scored([payload]), include)) for include in (False, True))
    assert line == plain | carried


def test_a_row_that_is_not_one_message_carries_its_values():
    joined = encode.scores(scored([b"{}"]), include_record=True, narrow=True)
    one_of_many = encode.scores(scored([b"{}"], index=np.array([2])), include_record=True)
    assert [line["record"] for line in json_lines(joined + one_of_many)] == [{"a": 1.5}] * 2


def test_a_reject_keeps_its_record():
    output = Output(rejects=[Reject(3, "syntax", "why", b"a\n"), Reject(4, "syntax", "why", b"\xff", 1)], partition=0)
    common = {"cause": "syntax", "reason": "why", "partition": 0}
    assert json_lines(encode.rejects(output)) == [
        common | {"offset": 3, "record": "a\n"},
        common | {"offset": 4, "record": "/w==", "encoding": "base64", "index": 1},
    ]


@pytest.mark.parametrize("size", [0, 1, PIECE - 1, PIECE, PIECE + 1, 2 * PIECE])
def test_labels_and_cells_of_any_length_are_woven_whole(size):
    label, cells = b"=" * size, [b"x" * length for length in range(3 * PIECE, -1, -1)]
    woven = weave([Column(label, b",".join([*cells, b""]), b","), label], len(cells))
    assert woven == b"".join(label + cell + label for cell in cells)
