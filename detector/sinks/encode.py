"""Scores, events and rejects as JSON Lines, a batch at a time. For one message a line, use `.splitlines()`."""

import base64
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from itertools import compress, repeat
from typing import Any

import msgspec
import numpy as np

from detector.config import Config
from detector.model.results import RowState
from detector.model.rows import NO_TIME, Ints
from detector.records import Output, Reject

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
STATE_NAMES = np.array([None if state is RowState.SCORED else state.name.lower() for state in RowState])

_lines = msgspec.json.Encoder().encode_lines


class Score(msgspec.Struct, omit_defaults=True, gc=False):
    offset: int
    key: str
    time: datetime | None
    score: float
    distance: float
    p_value: float
    alarm: bool
    state: str | None = None
    index: int | None = None
    partition: int | None = None
    source: str | None = None
    record: Any = None
    encoding: str | None = None


def encoders(config: Config) -> dict[str, Callable[[Output], bytes]]:
    """The encoder of each output, under the names that `Config.outputs` uses."""
    return {"scores": partial(scores, include_record=config.include_record), "events": events, "rejects": rejects}


def score_rows(output: Output) -> Ints:
    """The rows that have a score line, in the order of the lines."""
    return np.flatnonzero(output.verdicts.state != RowState.REJECTED if output.verdicts else [])


def scores(output: Output, include_record: bool = False) -> bytes:
    """One line for each row that was not rejected."""
    rows, verdicts = output.rows, output.verdicts
    if not rows or verdicts is None:
        return b""
    lines: Any = map(
        Score,
        rows.offset.tolist(),
        rows.keys or repeat(""),
        repeat(None) if rows.time is None else _times(rows.time),
        verdicts.score.tolist(),
        verdicts.distance.tolist(),
        verdicts.p_value.tolist(),
        verdicts.alarm.tolist(),
        STATE_NAMES[verdicts.state].tolist(),
        repeat(None) if rows.index is None else np.where(rows.index < 0, None, rows.index).tolist(),
        repeat(output.partition),
        repeat(output.source),
    )
    return _lines(list(compress(lines, (verdicts.state != RowState.REJECTED).tolist())))


def events(output: Output) -> bytes:
    """One line for each of `output.events`."""
    return _lines(output.events)


def rejects(output: Output) -> bytes:
    """One line for each of `output.rejects`."""
    return _lines([_reject(reject, output) for reject in output.rejects])


def _reject(reject: Reject, output: Output) -> dict[str, Any]:
    place = {"index": reject.index, "partition": output.partition, "source": output.source}
    line = {"offset": reject.offset, "cause": reject.cause, "reason": reject.reason} | _as_text(reject.record)
    return line | {name: value for name, value in place.items() if value is not None}


def _as_text(record: bytes) -> dict[str, str]:
    try:
        return {"record": str(record, "utf-8")}
    except UnicodeDecodeError:
        return {"record": base64.b64encode(record).decode(), "encoding": "base64"}


def _times(times: Ints) -> list[datetime | None]:
    since = np.where(times == NO_TIME, NO_TIME, times // 1000).view("m8[us]").tolist()
    return [None if delta is None else EPOCH + delta for delta in since]
