"""MQTT messages as the decoder's: a record keyed by its topic, or a value whose topic names its key and sensor."""

import re
from collections import OrderedDict
from dataclasses import dataclass

import msgspec
import numpy as np

from detector.config import Config
from detector.config.mqtt import BY_TOPIC
from detector.decode.formats.json import SPARE_FIELDS
from detector.decode.roles import Roles
from detector.decode.settings import InputSettings
from detector.mqtt.inbox import InboxBatch
from detector.records import Messages

VALUE = re.compile(rb'\s*"?\s*(?:[-+]?[.,]?\d[\d.,]*(?:e[-+]?\d+)?|true|false|on|off|nan|null|-?inf)\s*"?\s*', re.I)
NUMBER = re.compile(rb"-?(?:0|[1-9]\d*)(?:\.\d+)?")
"""One that is JSON as it stands."""
LONGEST_VALUE = 100
SWITCHES = {"on": "true", "off": "false"}
"""As home automation spells truth."""
BOM = b"\xef\xbb\xbf"

_json = msgspec.json.encode


@dataclass(slots=True)
class Values(Messages):
    """Bare values, in a run whose settings are for whole records. They have a decoder of their own."""


class Round(msgspec.Struct):
    """The readings of one machine that make a row, where their only time is that of arrival."""

    time: int
    sensors: set[str]


def is_by_topic(inputs: InputSettings) -> bool:
    return inputs.pivot[:1] == (BY_TOPIC,)


def is_value(payload: bytes) -> bool:
    return len(payload) <= LONGEST_VALUE and VALUE.fullmatch(payload) is not None


def value_settings(inputs: InputSettings) -> InputSettings | None:
    """How bare values are read beside whole records. None if the settings name a part that no bare value has."""
    if inputs.key or inputs.time or inputs.pivot or inputs.registry or inputs.format not in (None, "json"):
        return None
    return msgspec.structs.replace(inputs, pivot=(BY_TOPIC, "value"), time=None)


class Topics:
    """The same batches give the same messages, from the same `rounds`."""

    def __init__(self, config: Config) -> None:
        self._inputs, self._levels, self._max_keys = config.inputs, config.mqtt.sensor_levels, config.model.max_keys
        self._most_topics = config.model.max_sensors + SPARE_FIELDS
        self._takes_values = value_settings(config.inputs) is not None
        self._context = Roles(config.inputs, config.model.max_sensors).context
        self._value_field = _json(config.inputs.pivot[1] if is_by_topic(config.inputs) else "value")
        self.rounds: OrderedDict[str, Round] = OrderedDict()

    def messages(self, batch: InboxBatch) -> list[Messages]:
        """An empty payload deletes a retained message, so it counts as a tombstone."""
        everything = range(len(batch.topics))
        if is_by_topic(self._inputs):
            return [self._narrow(Messages, batch, list(everything))]
        values = [at for at in everything if self._is_value(batch, at)] if self._takes_values else []
        records = sorted(set(everything).difference(values)) if values else everything
        payloads, keys = [batch.payloads[at] or None for at in records], [batch.topics[at].encode() for at in records]
        places = np.array(records, np.int64)
        whole = Messages(payloads, batch.first + places, None, keys, np.array(batch.times)[places])
        return [*([whole] if records else []), *([self._narrow(Values, batch, values)] if values else [])]

    def _is_value(self, batch: InboxBatch, at: int) -> bool:
        """Any other word is a value only where a setting, such as `mode`, names its topic."""
        payload = batch.payloads[at]
        if payload[:1] == b"{":
            return False
        return is_value(payload) or (bool(self._context) and self._split(batch.topics[at])[1] in self._context)

    def _narrow(self, kind: type[Messages], batch: InboxBatch, places: list[int]) -> Messages:
        payloads, keys, times = [], [], []
        for at in places:
            (key, sensor), payload = self._split(batch.topics[at]), batch.payloads[at]
            payloads.append(self._named(sensor, payload) if payload else None)
            keys.append(key.encode())
            times.append(batch.times[at] if self._inputs.grid else self._round_of(key, sensor, batch.times[at]))
        return kind(payloads, batch.first + np.array(places, np.int64), None, keys, np.array(times, np.int64))

    def _split(self, topic: str) -> tuple[str, str]:
        key, *levels = topic.rsplit("/", self._levels)
        return (key, "/".join(levels)) if len(levels) == self._levels else ("", topic)

    def _named(self, sensor: str, payload: bytes) -> bytes:
        """The payload as a JSON record that names its sensor. Of a repeated name the last counts."""
        name, payload = b'"%b":%b}' % (BY_TOPIC.encode(), _json(sensor)), payload.removeprefix(BOM).strip()
        if payload.startswith(b"{"):
            return payload[:-1] + b"," + name if payload.endswith(b"}") and payload[1:-1].strip() else payload
        if self._inputs.decimal or not NUMBER.fullmatch(payload):
            text = payload.decode(errors="replace").strip('"')
            payload = _json(text if sensor in self._context else SWITCHES.get(text.lower(), text))
        return b"{%b:%b,%b" % (self._value_field, payload, name)

    def _round_of(self, key: str, sensor: str, time: int) -> int:
        """A row lasts until one of its sensors reports again, so none is lost when a backlog arrives all at once.

        It also ends when it has as many topics as a record may have fields, since their names may never repeat.
        """
        current = self.rounds.get(key)
        if current is None or sensor in current.sensors or len(current.sensors) >= self._most_topics:
            current = self.rounds[key] = Round(time, set())
            self.rounds.move_to_end(key)
            if len(self.rounds) > self._max_keys:
                self.rounds.popitem(last=False)
        current.sensors.add(sensor)
        return current.time
