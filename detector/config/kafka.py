"""The config's `kafka:` section, and `kafka://` addresses. Importing this loads no client."""

import os
import re
from typing import Any, Literal

import msgspec

from detector.config.passwords import read_password
from detector.errors import UsageError

SCHEME = "kafka://"
PASSWORD_VARIABLE = "DETECTOR_KAFKA_PASSWORD"
KEY_PASSWORD_VARIABLE = "DETECTOR_KAFKA_KEY_PASSWORD"
DEFAULT_PORT = 9092
NAME = re.compile(r"(?!\.\.?\Z)[A-Za-z0-9._-]{1,249}")
"""Kafka's rule for the name of a topic, and of a group's static member."""
BROKER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::([0-9]{1,5}))?")


class KafkaSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Durations are seconds. Passwords are not settings: they come from the environment or from files."""

    client: Literal["kafka-python", "confluent"] = "kafka-python"
    guarantee: Literal["auto", "exactly-once", "at-least-once"] = "auto"
    """`auto` is exactly once when there is a group, every output is a topic and the service has transactions."""
    instance: str | None = None
    """A name that is unique in the group and the same after a restart. It makes recovery from a crash immediate."""
    on_data_loss: Literal["stop", "continue"] = "stop"
    """What to do when retention has removed records that are still needed."""
    create_topics: bool = True
    replication_factor: int | None = None
    """Of created topics; by default the broker's."""
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "none"
    """Of written messages."""

    commit_interval: float = 0.1
    snapshot_interval: float = 60.0
    """The longest that changed models stay unsaved. It bounds the replay after a crash, and loses nothing."""
    timeout: float = 10.0
    """For one request, one transaction, and the first contact with the brokers."""
    session_timeout: float = 10.0
    """How long the group waits for a silent member."""
    drain_timeout: float = 20.0
    """How long a stop may take."""

    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    key_password_file: str | None = None
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    username: str | None = None
    password_file: str | None = None
    token_url: str | None = None
    """For OAUTHBEARER: where `username` and its password, as an OAuth client's id and secret, get a token."""
    token_scope: str | None = None
    token_ca_file: str | None = None
    token_file: str | None = None
    """Or a file that holds the token, and that something else renews."""
    token_command: tuple[str, ...] = ()
    """Or a program, with its arguments, that prints it."""
    extensions: dict[str, str] = {}
    """Sent with the token."""

    options: dict[str, Any] = {}
    """Passed to every client, under the chosen library's own names."""
    consumer_options: dict[str, Any] = {}
    producer_options: dict[str, Any] = {}

    def __post_init__(self) -> None:
        for name in ("commit_interval", "snapshot_interval", "timeout", "session_timeout", "drain_timeout"):
            if not 0 < getattr(self, name) <= 86_400:
                raise UsageError(f"kafka.{name} must be above 0 seconds and at most a day, not {getattr(self, name)}")
        if self.timeout < max(1, 2 * self.commit_interval):
            raise UsageError("kafka.timeout must be at least 1 second, and at least twice kafka.commit_interval")
        if self.instance is not None and not NAME.fullmatch(self.instance):
            raise UsageError(f"kafka.instance may hold only letters, digits, '.', '_' and '-', not {self.instance!r}")
        if self.replication_factor is not None and self.replication_factor < 1:
            raise UsageError(f"kafka.replication_factor must be 1 or more, not {self.replication_factor}")
        if (self.ca_file or self.cert_file or self.key_file) and not self.tls:
            raise UsageError("kafka.ca_file, kafka.cert_file and kafka.key_file need kafka.tls: true")
        if sum(map(bool, (self.token_url, self.token_file, self.token_command))) != (self.sasl == "OAUTHBEARER"):
            raise UsageError("kafka.sasl: OAUTHBEARER goes with one of kafka.token_url, token_file and token_command")
        if self.token_url and not (re.match(r"https?://[\w\[][\w.:\]-]*(/\S*)?\Z", self.token_url) and self.username):
            raise UsageError("kafka.token_url must be http(s)://HOST/PATH, with the client's id in kafka.username")
        if self.sasl != "OAUTHBEARER" and bool(self.sasl) != bool(self.username):
            raise UsageError("kafka.sasl and kafka.username go together: set both or neither")

    def __repr__(self) -> str:
        """Passed-through options may hold secrets, so no value is shown."""
        return "KafkaSettings(...)"

    @property
    def protocol(self) -> str:
        """Kafka's name for the security protocol."""
        return ("SASL_" if self.sasl else "") + ("SSL" if self.tls else "PLAINTEXT")

    def password(self) -> str | None:
        """The SASL password, or the OAuth client's secret, if one is needed."""
        if not self.sasl or self.token_file or self.token_command:
            return None
        if password := _secret(PASSWORD_VARIABLE, self.password_file):
            return password
        raise UsageError(f"kafka.sasl needs a password: set {PASSWORD_VARIABLE} or kafka.password_file")

    def key_password(self) -> str | None:
        """The password of the TLS key, if it has one."""
        return _secret(KEY_PASSWORD_VARIABLE, self.key_password_file)


def _secret(variable: str, file: str | None) -> str | None:
    """Loading the config has left out a file that the variable overrides."""
    return read_password(file) if file else os.environ.get(variable) or None


class Address(msgspec.Struct, frozen=True):
    """A parsed `kafka://` address."""

    brokers: str
    """HOST:PORT, or several joined by commas."""
    topics: tuple[str, ...]


def is_kafka(location: object) -> bool:
    """Whether a source or sink is a Kafka address rather than a path."""
    return isinstance(location, str) and location.lower().startswith(SCHEME)


def parse_url(url: str, need_topic: bool = True) -> Address:
    """Read `kafka://HOST[:PORT][,HOST[:PORT]...]/TOPIC[,TOPIC...]`.

    >>> parse_url("kafka://a,b:9093/pumps,fans")
    Address(brokers='a:9092,b:9093', topics=('pumps', 'fans'))
    """
    if "@" in url:
        raise UsageError(f"a Kafka address takes no user or password: set kafka.username and {PASSWORD_VARIABLE}")
    hosts, _, path = url[len(SCHEME) :].partition("/")
    matches = [BROKER.fullmatch(host) for host in hosts.split(",")]
    brokers = [(match[1], int(match[2] or DEFAULT_PORT)) for match in matches if match]
    ports_fit = all(0 < port < 65_536 for _, port in brokers)
    if not is_kafka(url) or not all(matches) or not ports_fit or (need_topic and not path):
        raise UsageError(f"{url!r} is not a Kafka address: write kafka://HOST:PORT/TOPIC")
    topics = tuple(dict.fromkeys(path.split(","))) if path else ()
    for topic in topics:
        if not NAME.fullmatch(topic):
            raise UsageError(f"{topic!r} in {url} is not a topic name: use only letters, digits, '.', '_' and '-'")
    return Address(",".join(f"{host}:{port}" for host, port in brokers), topics)
