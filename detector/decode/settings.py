"""What a user can tell the decoder. Each field is also a top-level key of the config file."""

import math
import re
from datetime import UTC, datetime
from typing import Literal, get_args
from urllib.parse import urlsplit

import msgspec

from detector.condition import Condition
from detector.decode.zones import is_region
from detector.errors import UsageError

Format = Literal["csv", "json", "parquet", "avro", "telegraf", "influx", "kepware", "prometheus"]
FORMATS: tuple[str, ...] = get_args(Format)
NARROW_FORMATS = ("kepware", "prometheus")

DEEPEST = 200
"""The highest `max_depth`, well inside Python's recursion limit."""


class InputSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Durations are seconds of event time."""

    format: Format | None = None
    """By default a file's extension or first lines decide, and a Kafka message is JSON, or Avro with a `registry`."""
    key: str | None = None
    """The field that names the machine, or A,B for several. By default the tags, else the message key; "" for none."""
    key_by_file: bool = False
    """Make each file a key of its own."""
    time: str | None = None
    """The field of event time, or DATE,TIME for two. By default found by its name or values; "" for none."""
    label: str | None = None
    """A field that marks known faults. It is never a sensor."""
    sensors: tuple[str, ...] = ()
    """Names or globs. By default every numeric field that has no other role."""
    ignore: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    """Names or globs of sensors that only count up. Each is replaced by its rate per second."""
    mode: str | None = None
    """The field that holds the operating mode. Each mode of a key has its own model."""
    off_when: str | None = None
    """A condition, such as `speed < 10 or state == stopped`, under which the machine is off."""
    on_change: tuple[str, ...] = ()
    """Names or globs of the sensors, or the mode, that are sent only when they change. Each holds until then."""
    join: bool | None = None
    """Make one row of the records that have the same key and time. By default, if they are seen to be parts of one."""

    pivot: tuple[str, ...] = ()
    """For records of one sensor each: the field with the sensor's name, and the field with its value."""
    grid: float | None = None
    """Join narrow records that fall in the same step of this length. By default, those with equal times."""
    lateness: float = 0.0
    """How long a joined row waits for more records."""
    max_age: float | None = None
    """How long a sensor's last value stands in for a new one. By default 10 steps of a grid, or else not at all."""

    encoding: str = "utf-8"
    columns: tuple[str, ...] = ()
    """The names for CSV that has no header."""
    sheet: str | None = None
    """The one sheet of a workbook to read. By default every sheet that holds a table."""
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    time_unit: Literal["h", "min", "s", "ms", "us", "ns", "excel", "ticks", "filetime"] | None = None
    """Of a time that is a number. By default its size tells."""
    time_format: str | None = None
    """As strptime takes it, for times that are not understood as they are."""
    timezone: str | None = None
    """Of a time that names none, such as Europe/Berlin. By default UTC."""

    registry: str | None = None
    """The Schema Registry's URL."""
    registry_user: str | None = None
    registry_password: str | None = None
    registry_token: str | None = None
    registry_ca: str | None = None
    """A file of certificates to trust in place of the system's."""

    max_record_bytes: int = 4 * 2**20
    max_depth: int = 32

    def __post_init__(self) -> None:
        self._require("format", self.format in (None, *FORMATS), "one of " + ", ".join(FORMATS))
        self._require("pivot", len(self.pivot) in (0, 2) and len(set(self.pivot)) != 1, "two fields, NAME,VALUE")
        self._require("pivot", not self.pivot or self.format not in NARROW_FORMATS, f"unset for {self.format}")
        self._require("grid", self.grid is None or 1e-6 <= self.grid <= 1e9, "from 1e-6 to 1e9 seconds")
        self._require("lateness", 0 <= self.lateness < math.inf, "0 or more seconds")
        self._require("max_age", self.max_age is None or 0 <= self.max_age < math.inf, "0 or more seconds")
        for name in ("grid", "lateness", "max_age"):
            self._require(name, self.narrow or not getattr(self, name), "unset unless records are narrow (see pivot)")
        self._require("delimiter", self.delimiter is None or _is_delimiter(self.delimiter), "one ASCII character")
        self._require("encoding", _is_encoding(self.encoding), "a text encoding, such as cp1252 or utf-16")
        self._require("timezone", self.timezone is None or is_region(self.timezone), "a name like Europe/Berlin")
        self._require("time_format", self.time_format is None or _is_format(self.time_format), "like '%d.%m.%Y %H:%M'")
        if self.time_format and _lacks_year(self.time_format):
            raise UsageError(
                f"time_format {self.time_format!r} has a date with no year, so the times cannot be placed: "
                "add the year's field, as in --time year,stamp --time-format '%Y ...', or go without times: --time \"\""
            )
        self._require("time_format", not (self.time_format and self.time_unit), "unset if time_unit is set")
        self._require("join", not (self.join and self.narrow), "unset for narrow records, which are always joined")
        self._require("max_record_bytes", self.max_record_bytes >= 1, "1 or more")
        self._require("max_depth", 1 <= self.max_depth <= DEEPEST, f"from 1 to {DEEPEST}")
        if self.registry is not None and not _is_registry(self.registry):  # not shown: it may hold a password
            raise UsageError("registry must be http(s)://HOST[:PORT], with any login in registry_user and _password")
        if self.off_when is not None:
            Condition(self.off_when, "off_when")

    @property
    def narrow(self) -> bool:
        """Whether rows are joined from several records."""
        return bool(self.pivot) or self.format in NARROW_FORMATS

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise UsageError(f"{name} must be {wanted}, not {getattr(self, name)!r}")


SECRETS = ("registry_password", "registry_token")
"""Fields that must not be logged or saved."""


def _is_delimiter(mark: str) -> bool:
    return len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'


def _is_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return True


def _is_format(format: str) -> bool:
    """Whether it can read what it writes."""
    try:
        datetime.strptime(datetime(2020, 1, 2, tzinfo=UTC).strftime(format), format)
    except (ValueError, re.error):
        return False
    return "%" in format


def _lacks_year(format: str) -> bool:
    """A time of day alone needs none."""
    directives = set(re.findall("%(.)", format))
    return not directives.isdisjoint("mbBdjaAwuUW") and directives.isdisjoint("YyGcx")


def _is_registry(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and "@" not in url
    except ValueError:
        return False
