"""Scores, events and rejects as JSON Lines, a batch at a time. For one message a line, use `.splitlines()`."""

import base64
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from detector.config import Config
from detector.model.results import RowState, Verdicts
from detector.model.rows import NO_TIME, Ints, Rows, iso_time
from detector.records import Messages, Output, Reject
from detector.sinks.weave import Column, weave

ARRAYS_IN_UTC = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
STATE_FIELDS = [b"" if state is RowState.SCORED else f',"state":"{state.name.lower()}"'.encode() for state in RowState]

_lines = msgspec.json.Encoder().encode_lines


def encoders(config: Config) -> dict[str, Callable[[Output], bytes]]:
    """The encoder of each output, under the names that `Config.outputs` uses."""
    score_lines = partial(scores, include_record=config.include_record, narrow=config.inputs.narrow)
    return {"scores": score_lines, "events": events, "rejects": rejects}


def score_rows(output: Output) -> Ints:
    """The rows that have a score line, in the order of the lines."""
    return np.flatnonzero(output.verdicts.state != RowState.REJECTED if output.verdicts else [])


def scores(output: Output, include_record: bool = False, narrow: bool = False) -> bytes:
    """One line for each row that was not rejected."""
    chosen = score_rows(output)
    if output.rows is None or output.verdicts is None or not len(chosen):
        return b""
    parts = [*_score_fields(output.rows, output.verdicts, chosen), _more(_place(output))]
    if include_record:
        parts.append(_optional(map(_more, _records(output.rows, None if narrow else output.messages, chosen))))
    return weave([*parts, b"}\n"], len(chosen))


def events(output: Output) -> bytes:
    """One line for each of `output.events`."""
    return _lines(output.events)


def rejects(output: Output) -> bytes:
    """One line for each of `output.rejects`."""
    place = _place(output)
    return _lines([_reject(reject) | place for reject in output.rejects])


def _score_fields(rows: Rows, verdicts: Verdicts, chosen: Ints) -> Iterator[Column | bytes]:
    every = len(chosen) == len(rows)
    pick = slice(None) if every else chosen
    yield _array(b'{"offset":', rows.offset[pick])
    if rows.keys is None:
        yield b',"key":""'
    else:
        yield Column(b',"key":', _lines(rows.keys if every else [rows.keys[row] for row in chosen]))
    yield b',"time":null' if rows.time is None else _times(rows.time[pick])
    yield _array(b',"score":', verdicts.score[pick])
    yield _array(b',"distance":', verdicts.distance[pick])
    yield _array(b',"p_value":', verdicts.p_value[pick])
    yield _array(b',"alarm":', verdicts.alarm[pick])
    if (states := verdicts.state[pick]).any():
        yield _optional(map(STATE_FIELDS.__getitem__, states.tolist()))
    if rows.index is not None:
        yield _optional(b"" if index < 0 else b',"index":%d' % index for index in rows.index[pick].tolist())


def _array(label: bytes, values: NDArray[Any]) -> Column:
    """orjson writes an array in one call: each number in the fewest digits that read back the same, NaN as null."""
    return Column(label, orjson.dumps(np.ascontiguousarray(values), option=ARRAYS_IN_UTC)[1:-1] + b",", b",")


def _times(times: Ints) -> Column:
    if (times == NO_TIME).any():
        return Column(b',"time":', _lines(list(map(iso_time, times.tolist()))))
    return _array(b',"time":', (times // 1000).view("M8[us]"))


def _optional(fields: Iterable[bytes]) -> Column:
    return Column(b"", b"\n".join(fields) + b"\n")


def _more(fields: dict[str, Any]) -> bytes:
    """Fields to add to an object that already has some."""
    return b"," + msgspec.json.encode(fields)[1:-1] if fields else b""


def _place(output: Output) -> dict[str, Any]:
    place = {"partition": output.partition, "source": output.source}
    return {name: value for name, value in place.items() if value is not None}


def _records(rows: Rows, messages: Messages | None, chosen: Ints) -> Iterator[dict[str, Any]]:
    """A row that is one whole message carries that message. Any other carries its own sensors' values."""
    payloads = dict(zip(messages.offsets.tolist(), messages.payloads, strict=True)) if messages else {}
    for row in chosen:
        payload = payloads.get(rows.offset[row]) if rows.index is None or rows.index[row] < 0 else None
        if payload:
            yield _as_json(payload)
        else:
            names = rows.layouts[rows.layout[row]]
            values = rows.values[rows.start[row] :][: len(names)].tolist()
            yield {"record": {name: value for name, value in zip(names, values, strict=True) if math.isfinite(value)}}


def _as_json(record: bytes) -> dict[str, Any]:
    """A JSON object stays one, on one line and with its numbers as they were written."""
    if record.lstrip().startswith(b"{"):
        try:
            return {"record": msgspec.Raw(msgspec.json.format(record.decode(), indent=-1))}
        except (ValueError, msgspec.DecodeError, RecursionError):
            pass
    return _as_text(record)


def _as_text(record: bytes) -> dict[str, str]:
    try:
        return {"record": str(record, "utf-8")}
    except UnicodeDecodeError:
        return {"record": base64.b64encode(record).decode(), "encoding": "base64"}


def _reject(reject: Reject) -> dict[str, Any]:
    line = {"offset": reject.offset, "cause": reject.cause, "reason": reject.reason} | _as_text(reject.record)
    return line if reject.index is None else line | {"index": reject.index}
