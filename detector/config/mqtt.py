"""The config's `mqtt:` section, and `mqtt://` addresses. Importing this loads no client."""

import re
from collections.abc import Sequence
from itertools import combinations, zip_longest
from typing import Any, Literal
from urllib.parse import unquote

import msgspec

from detector.config.passwords import read_password
from detector.decode.settings import NARROW_FORMATS
from detector.errors import UsageError

PORTS = {"mqtt": 1883, "mqtts": 8883}
ADDRESS = re.compile(
    r"(?P<scheme>mqtts?)://(?:(?P<user>[^:/]*)(?::(?P<password>[^/]*))?@)?"
    r"(?P<host>\[[0-9a-f:.]+\]|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?)(?::(?P<port>[0-9]{1,5}))?(?:/(?P<path>[^@]*))?",
    re.IGNORECASE,
)
"""It is read by hand, since to a URL parser the wildcard # starts a fragment."""
FILTER = re.compile(r"(?:(?:[^/+#\0]*|\+)/)*(?:[^/+#\0]*|\+|#)")
LONGEST_FILTER = 65_535
BY_TOPIC = "topic"
"""As the first field of `pivot`, it stands for the end of a message's topic."""
SECRETS = ("password", "key_password")


class MqttSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Durations are seconds."""

    sensor_levels: int = 1
    """For one value a topic: how many of the topic's last levels name the sensor. The rest are the key."""
    client_id: str | None = None
    """By default a random one, which the state folder remembers."""
    version: Literal["auto", "5", "3.1.1"] = "auto"
    session_expiry: float = 7 * 86_400.0
    """How long the broker keeps readings for a detector that is away."""
    timeout: float = 10.0
    outage_after: float = 60.0
    """How long the broker is out of reach before that is an incident. 0 raises none."""

    username: str | None = None
    password: str | None = None
    password_file: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    key_password: str | None = None

    def __post_init__(self) -> None:
        if self.sensor_levels < 1:
            raise UsageError(f"mqtt.sensor_levels must be 1 or more, not {self.sensor_levels}")
        if not 1 <= self.session_expiry < 2**32:
            raise UsageError("mqtt.session_expiry must be from 1 second to 136 years")
        if not 0 < self.timeout <= 20:
            raise UsageError(f"mqtt.timeout must be above 0 and at most 20 seconds, not {self.timeout:g}")
        if self.key_file and not self.cert_file:
            raise UsageError("mqtt.key_file needs mqtt.cert_file")

    def __repr__(self) -> str:
        return "MqttSettings(...)"

    def login(self) -> tuple[str, str | None] | None:
        if self.username is None:
            if self.password or self.password_file:
                raise UsageError("an MQTT password needs mqtt.username")
            return None
        if self.password is not None or self.password_file is None:
            return self.username, self.password
        return self.username, read_password(self.password_file)


class Broker(msgspec.Struct, frozen=True):
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}"


def is_mqtt(location: object) -> bool:
    return isinstance(location, str) and location.lower().startswith(("mqtt://", "mqtts://"))


def parse_urls(urls: Sequence[str]) -> tuple[Broker, tuple[str, ...]]:
    """The one broker of these addresses, and their topic filters.

    >>> parse_urls(["mqtt://gate/plant/+/flow,mill/#"])
    (Broker(scheme='mqtt', host='gate', port=1883), ('plant/+/flow', 'mill/#'))
    """
    if not all(map(is_mqtt, urls)):
        raise UsageError("an MQTT source cannot be mixed with files or Kafka topics")
    matches = list(map(_match, urls))
    brokers = {Broker(m["scheme"].lower(), m["host"], int(m["port"] or PORTS[m["scheme"].lower()])) for m in matches}
    if len(brokers) > 1:
        raise UsageError("a run reads from one MQTT broker: start a run for each, or bridge them")
    filters = tuple(dict.fromkeys(unquote(text) for match in matches for text in (match["path"] or "").split(",")))
    for name in filters:
        _check_filter(name)
    for first, second in combinations(filters, 2):
        if _overlap(first, second):
            raise UsageError(f"the topic filters {first} and {second} overlap, so a reading could come twice")
    return brokers.pop(), filters


def without_login(url: str) -> tuple[str, dict[str, str]]:
    """The address as it may be shown, and the settings that its login stands for."""
    match = _match(url)
    if match["user"] is None:
        return url, {}
    login = {"username": match["user"], "password": match["password"]}
    shown = url[: match.start("user")] + url[match.start("host") :]
    return shown, {name: unquote(text) for name, text in login.items() if text is not None}


def split_source(sources: Sequence[str]) -> dict[str, Any]:
    """The config keys that these sources stand for. No password is left in `source`, which messages show."""
    parts = [without_login(url) if is_mqtt(url) else (url, {}) for url in sources]
    logins = {f"mqtt.{name}": text for _, login in parts for name, text in login.items()}
    return {"source": tuple(url for url, _ in parts), **logins}


def settle_source(values: dict[str, Any]) -> None:
    """Fill in the config keys that an MQTT source implies."""
    if not any(map(is_mqtt, values.get("source", ()))):
        return
    if any(map(values.get, ("grid", "lateness", "max_age"))) and values.get("format") not in NARROW_FORMATS:
        values.setdefault("pivot", (BY_TOPIC, "value"))


def _match(url: str) -> re.Match[str]:
    """A wrong address is not shown, since any part of it may be a password."""
    match = ADDRESS.fullmatch(url)
    if not match or not 0 < int(match["port"] or 1) < 65_536:
        raise UsageError(
            "an MQTT address is mqtt(s)://[USER:PASSWORD@]HOST[:PORT]/FILTER, with / in a password as %2F "
            "and @ in a topic as %40"
        )
    return match


def _check_filter(name: str) -> None:
    if not name:
        raise UsageError("the MQTT address needs a topic filter, as in 'mqtt://HOST/plant/#'")
    if len(name.encode(errors="replace")) > LONGEST_FILTER or not (FILTER.fullmatch(name) and name.isprintable()):
        raise UsageError(f"{name[:200]!r} is not a topic filter: + stands for one whole level, and # for all the last")
    if name.startswith(("$share/", "$queue/")):
        raise UsageError("a shared subscription would split each machine's records: give each run its own filter")


def _overlap(first: str, second: str) -> bool:
    """Whether some topic matches both. A leading wildcard does not match a topic that starts with $."""
    if first.startswith("$") != second.startswith("$"):
        return False
    for levels in zip_longest(first.split("/"), second.split("/")):
        if "#" in levels:
            return True
        if None in levels or (levels[0] != levels[1] and "+" not in levels):
            return False
    return True
