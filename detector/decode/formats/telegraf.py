"""Telegraf's JSON: one metric, or a batch of them under `metrics`."""

from typing import Any

from detector.decode.formats.json import Limits, flatten, load, tags_of
from detector.decode.record import BadRecord, Record, Tag, each, series_key


def parse(payload: bytes, limits: Limits) -> list[Record | BadRecord]:
    """A record for each metric. Its key is the metric's name and tags, as in `pump,id=a`."""
    message = load(payload, limits)
    metrics = message["metrics"] if type(message) is dict and "metrics" in message else message
    return each(metrics if type(metrics) is list else [metrics], lambda metric: _record(metric, limits))


def _record(metric: Any, limits: Limits) -> Record:
    if type(metric) is not dict or type(metric.get("fields")) is not dict or type(metric.get("name", "")) is not str:
        raise BadRecord("shape", "the record is not a Telegraf metric, which has a `name` and an object of `fields`")
    name, tags, time = metric.get("name", ""), tags_of(metric.get("tags")), metric.get("timestamp")
    fields = {"name": Tag(name), **tags, **flatten(metric["fields"], limits)}
    if time is not None:
        fields.setdefault("timestamp", time)
    return Record(fields, series_key(name, tags), time)
