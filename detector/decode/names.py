"""What a field's name says about it, and how a name in a setting finds its field."""

import fnmatch
import re
from collections.abc import Collection, Iterable

from detector.decode.values import text

TIME_NAMES = (
    "timestamp", "datetime", "eventtime", "time", "ts", "unixtime", "epoch", "measuredat", "recordedat", "createdat",
    "date",
)  # fmt: skip
"""Best first, in lower case and without separators."""
TIME_SUFFIX = re.compile(r"[(\[].*|,? (?:utc|gmt).*|[ _](?:utc|gmt|local|iso|unix|epoch|[mun]?s|sec|seconds|millis)$")
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+|#")
LABEL_NAME = re.compile(
    r"(.* )?(labels?|anomaly|anomalous|outlier|change ?point|attack|att ?flag|faulty?|failure|fraud|ground ?truth)"
    r"( ?(label|flag|number|type|class|code|status))?|(is ?|has ?)(anomaly|fault|failure|attack|outlier)|"
    r"(class|target)( ?(label|flag|number))?|(.* )?ground truth .*"
)
IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|oid|uuid|guid)|#|nr|idx|index|record|row|scan|seq|sequence|serial|"
    r"(.* )?(record|rec|row|scan|seq|sequence|serial|sample|line|entry|message|packet|lfd) ?(#|no|nr|num|number|index)"
)
"""Not `no`, which is a gas, nor `uv index`."""


class Patterns:
    """Names or globs. A name such as `flow [l/min]` matches itself, though it could be read as a glob."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.names = frozenset(patterns)
        globs = [fnmatch.translate(pattern) for pattern in self.names if any(mark in pattern for mark in "*?[")]
        self._glob = re.compile("|".join(globs)) if globs else None

    def __contains__(self, name: str) -> bool:
        return name in self.names or (self._glob is not None and self._glob.match(name) is not None)

    def among(self, fields: Collection[str]) -> "Patterns":
        """The same, with each name as these fields spell it."""
        names = set(as_spelled(self.names, fields).values())
        return self if names == self.names else Patterns(names)


def as_spelled(names: Iterable[str], fields: Collection[str]) -> dict[str, str]:
    """For each name its field: itself, or else the only one that differs just in letter case or the kind of space.

    >>> as_spelled(["pump", "t", "x"], ["Pump", "t", "T"])
    {'pump': 'Pump', 't': 't', 'x': 'x'}
    """
    found = {name: name for name in names}
    if absent := found.keys() - fields:
        alike: dict[str, list[str]] = {}
        for field in fields:
            alike.setdefault(folded(field), []).append(field)
        found |= {name: same[0] for name in absent if len(same := alike.get(folded(name), [])) == 1}
    return found


def folded(name: str) -> str:
    return text(name).casefold()


def fields_in(setting: str | None) -> tuple[str, ...]:
    """The field names in a setting that may list several."""
    return tuple(name.strip() for name in setting.split(",")) if setting else ()


def words_of(name: str) -> str:
    """The last part of a dotted name, as words in lower case.

    >>> words_of("meta.deviceID"), words_of("Lfd. Nr.")
    ('device id', 'lfd nr')
    """
    return " ".join(WORD.findall(re.split(r"\.(?=\w)", name)[-1])).lower()


def time_rank(name: str) -> int | None:
    """The name's place in TIME_NAMES, if it plainly names a time."""
    parent, _, leaf = name.lower().rpartition(".")
    word = re.sub(r"[\W_]", "", TIME_SUFFIX.sub("", leaf))
    if word.endswith("timestamp"):
        return 0 if word == "timestamp" else TIME_NAMES.index("epoch")
    if word not in TIME_NAMES or (parent and word in ("time", "epoch")):  # motor.time may well be a duration
        return None
    return TIME_NAMES.index(word)


def looks_like_label(name: str) -> bool:
    """Whether a field of this name probably marks known faults."""
    return LABEL_NAME.fullmatch(words_of(name)) is not None


def is_identifier(name: str) -> bool:
    """Whether a field of this name numbers records or things, and so measures nothing."""
    return name.lower() == "no." or IDENTIFIER_NAME.fullmatch(words_of(name)) is not None
