"""The standard template of Kepware's IoT Gateway: a list of readings, each with an id, value, quality and time."""

from typing import Any

from detector.decode.formats.json import Limits, load
from detector.decode.record import BadRecord, Record, each

BAD_QUALITY = (False, "false", "False")


def parse(payload: bytes, limits: Limits) -> list[Record | BadRecord]:
    """A narrow record for each reading."""
    message = load(payload, limits)
    if type(message) is not dict or type(message.get("values")) is not list:
        raise BadRecord("shape", "the record is not a Kepware message, which has a list of `values`")
    return each(message["values"], lambda reading: _record(reading, message.get("timestamp")))


def _record(reading: Any, sent: Any) -> Record:
    if type(reading) is not dict or type(reading.get("id")) is not str or "v" not in reading:
        raise BadRecord("shape", "a Kepware reading needs an `id` and a value `v`")
    value = None if reading.get("q") in BAD_QUALITY or isinstance(reading["v"], dict | list) else reading["v"]
    time = reading.get("t", sent)
    fields = {"id": reading["id"], "v": value}
    if time is not None:
        fields |= {"t": time, "timestamp": time if sent is None else sent}
    return Record(fields, None, time)
