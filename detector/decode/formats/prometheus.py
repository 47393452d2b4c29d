"""The JSON of prometheus-kafka-adapter: one sample a message."""

from collections.abc import Collection
from typing import Any

from detector.decode.formats.json import Limits, load, tags_of
from detector.decode.record import BadRecord, Record, Tag, each, series_key

TARGET_LABELS = ("job", "instance")
"""Every series of a target has them, so they tell no two of its sensors apart."""


def parse(payload: bytes, limits: Limits, key_labels: Collection[str]) -> list[Record | BadRecord]:
    """A narrow record. Labels outside an explicit key become part of the sensor's name, as in `load{cpu=0}`."""
    message = load(payload, limits)
    return each(message if type(message) is list else [message], lambda sample: _record(sample, key_labels))


def _record(sample: Any, key_labels: Collection[str]) -> Record:
    if type(sample) is not dict or "value" not in sample or isinstance(sample["value"], dict | list):
        raise BadRecord("shape", "the record is not a Prometheus sample, which has a `name`, `labels` and a `value`")
    labels = tags_of(sample.get("labels"))
    labelled = labels.pop("__name__", None)
    name = sample.get("name") or labelled
    if not isinstance(name, str):
        raise BadRecord("shape", "the Prometheus sample has no `name`")
    rest = {label: tag for label, tag in labels.items() if label not in key_labels and label not in TARGET_LABELS}
    if key_labels and rest:
        name = f"{name}{{{series_key('', rest)}}}"
    fields = {**labels, "__name__": Tag(name), "__value__": sample["value"]}
    if (time := sample.get("timestamp")) is not None:
        fields.setdefault("timestamp", time)
    return Record(fields, series_key("", labels) or None, time)
