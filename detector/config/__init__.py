"""All settings of a run, from flags over environment variables over a YAML file."""

import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import fields

from detector.config.kafka import KEY_PASSWORD_VARIABLE, PASSWORD_VARIABLE, KafkaSettings
from detector.config.mqtt import MqttSettings, is_mqtt, settle_source, split_source
from detector.decode.settings import SECRETS, InputSettings
from detector.errors import UsageError
from detector.model.settings import ModelSettings
from detector.spelling import build, convert, nearest, read_yaml, require_text, unknown_key

log = logging.getLogger(__name__)

ENVIRONMENT_PREFIX = "DETECTOR_"
PASSWORD_VARIABLES = (PASSWORD_VARIABLE, KEY_PASSWORD_VARIABLE)
STANDARD_STREAM = "-"
NOWHERE = "none"
"""The sink that turns an output off."""
DISPLACES = {"mqtt.password_file": "mqtt.password", "registry_user": "registry_token"}
"""Of each pair the second is used if both are set. So the first, to override it, must take it away."""

Witness = Callable[[str, Any], None]


class Config(msgspec.Struct, frozen=True, kw_only=True):
    """The fields of `model` and `inputs` are top-level keys of the file; `kafka` and `mqtt` are its sections."""

    source: tuple[str, ...] = ()
    scores: str | None = None
    events: str | None = None
    rejects: str | None = None
    include_record: bool = False
    """Carry the original record in each score line."""
    state: str | None = None
    checkpoint_interval: float = 1.0
    """The least time between saves to the state folder, in seconds."""
    group: str | None = None
    start: Literal["earliest", "latest"] = msgspec.field(default="earliest", name="from")
    stop_at_end: bool = False
    metrics: str | None = None
    alertmanager: tuple[str, ...] = ()
    notify: tuple[str, ...] = ()
    webhook: tuple[str, ...] = ()
    webhook_secret: tuple[str, ...] = ()
    max_backlog: int = 100_000
    """Events that may wait for one receiver, in each stream."""
    max_page_age: float = 3600.0
    """An incident that had ended this many seconds before it was found pages nobody. 0 sets no limit."""
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    model: ModelSettings = msgspec.field(default_factory=ModelSettings)
    inputs: InputSettings = msgspec.field(default_factory=InputSettings)
    kafka: KafkaSettings = msgspec.field(default_factory=KafkaSettings)
    mqtt: MqttSettings = msgspec.field(default_factory=MqttSettings)

    def __post_init__(self) -> None:
        if any(map(is_mqtt, self.outputs().values())):
            raise UsageError("MQTT is only a source: an output is a path, - or kafka://HOST:PORT/TOPIC")
        if self.max_backlog < 1:
            raise UsageError(f"max_backlog must be 1 or more, not {self.max_backlog}")

    def outputs(self) -> dict[str, str]:
        """The sink of each output that is on. Events go to standard output unless another output was sent there."""
        default = None if STANDARD_STREAM in (self.scores, self.rejects) else STANDARD_STREAM
        sinks = {"scores": self.scores, "events": self.events or default, "rejects": self.rejects}
        return {name: sink for name, sink in sinks.items() if sink and sink != NOWHERE}


FLATTENED: dict[str, type[msgspec.Struct]] = {"model": ModelSettings, "inputs": InputSettings}
SECTIONS: dict[str, type[msgspec.Struct]] = {"kafka": KafkaSettings, "mqtt": MqttSettings}


def keys() -> dict[str, Any]:
    """The type of every key. A key of a section is spelt like `kafka.NAME`."""
    owners: list[type[msgspec.Struct]] = [Config, *FLATTENED.values()]
    top = [field for owner in owners for field in fields(owner)]
    parts = (*FLATTENED.values(), *SECTIONS.values())
    found = {field.encode_name: field.type for field in top if field.type not in parts}
    return found | {f"{name}.{each.encode_name}": each.type for name, part in SECTIONS.items() for each in fields(part)}


def variable(key: str) -> str:
    """The environment variable that sets a key."""
    return ENVIRONMENT_PREFIX + key.replace(".", "_").upper()


def load(path: str | None = None, flags: Mapping[str, Any] | None = None, witness: Witness = lambda *_: None) -> Config:
    """The settings in force. `flags` maps keys to values or to their spelling.

    `witness` is shown each key and its value as given, before any error can quote them.
    """
    file = _from_file(path, witness) if path else {}
    values = _merged(file, _from_environment(witness), _typed(flags or {}, "", witness))
    if values.get("key_by_file"):
        values.setdefault("no_data_after", 0.0)  # the end of a file is no outage
    settle_source(values)
    shared = {"timezone": values.get("timezone")}  # both the times and the seasons are read in it
    parts = {name: build(owner, _take(values, owner) | shared) for name, owner in FLATTENED.items()}
    parts |= {name: build(owner, _take(values, owner, f"{name}.")) for name, owner in SECTIONS.items()}
    return build(Config, values | parts)


def dump(config: Config) -> str:
    """YAML for the settings of the inputs and the model that are not at their defaults, less any secret."""
    import yaml

    given = changed(config.inputs) | changed(config.model)
    shown = {key: value for key, value in given.items() if key not in SECRETS}
    if "rules" in shown:
        shown["rules"] = {name: changed(rule) for name, rule in config.model.rules.items()}
    return yaml.safe_dump(shown, sort_keys=False, allow_unicode=True) if shown else ""


def changed(part: msgspec.Struct) -> dict[str, Any]:
    """The settings that are not at their defaults, named as in the file."""
    defaults = msgspec.to_builtins(type(part)())
    return {key: value for key, value in msgspec.to_builtins(part).items() if value != defaults[key]}


def _merged(file: dict[str, Any], environment: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """Each overrides those before it. A login in an address ranks with the address, and goes if that is overridden."""
    if giver := next((layer for layer in (flags, environment, file) if "source" in layer), None):
        giver |= split_source(giver["source"])
    values: dict[str, Any] = {}
    for layer in (file, environment, flags):
        for key in DISPLACES.keys() & layer.keys():
            values.pop(DISPLACES[key], None)
        values |= layer
    for key in ("kafka.password", "kafka.key_password"):
        if os.environ.get(variable(key)) and f"{key}_file" not in flags:
            values.pop(f"{key}_file", None)
    return values


def _from_file(path: str, witness: Witness) -> dict[str, Any]:
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the config {path}: {error.strerror}") from None
    given = read_yaml(text, path) or {}
    if not isinstance(given, dict):
        raise UsageError(f"{path}: a config is a set of `key: value` lines")
    for name in SECTIONS:
        section = given.pop(name, None) or {}
        if not isinstance(section, dict):
            raise UsageError(f"{path}: {name} is a section of indented `key: value` lines")
        given |= {f"{name}.{key}": value for key, value in section.items()}
    return _typed(given, f"{path}: ", witness)


def _from_environment(witness: Witness) -> dict[str, Any]:
    """An unknown variable is no error: Kubernetes sets DETECTOR_PORT and the like for a service named detector."""
    types = keys()
    known = {variable(key): key for key in types}
    values = {}
    for name, text in os.environ.items():
        if name in known and text:
            witness(known[name], text)
            values[known[name]] = convert(text, types[known[name]], known[name], f"{name}: ")
        elif name in PASSWORD_VARIABLES:
            require_text(text, name)
        elif text and name.startswith(ENVIRONMENT_PREFIX):
            _warn_if_misspelt(name, known)
    return values


def _warn_if_misspelt(name: str, known: Mapping[str, str]) -> None:
    bare = {variable.removeprefix(ENVIRONMENT_PREFIX): variable for variable in known}
    if near := nearest(name.removeprefix(ENVIRONMENT_PREFIX), bare, likeness=0.8):
        log.warning("%s is not a setting; did you mean %s?", name, bare[near])


def _typed(given: Mapping[str, Any], place: str, witness: Witness) -> dict[str, Any]:
    types = keys()
    values = {}
    for spelt, value in given.items():
        key = str(spelt).replace("-", "_")
        witness(key, value)
        if variable(key) in PASSWORD_VARIABLES:
            raise UsageError(f"{place}{key} is not a setting: use {variable(key)} or {key}_file")
        if key in SECTIONS:
            example = fields(SECTIONS[key])[0].encode_name
            raise UsageError(f"{place}{key} is a section: name one of its keys, such as {key}.{example}")
        if key not in types:
            raise unknown_key(str(spelt), [*types, *SECTIONS], place)
        if value is not None:
            values[key] = convert(value, types[key], key, place)
    return values


def _take(values: dict[str, Any], owner: type[msgspec.Struct], prefix: str = "") -> dict[str, Any]:
    names = [field.encode_name for field in fields(owner)]
    return {name: values.pop(prefix + name) for name in names if prefix + name in values}
