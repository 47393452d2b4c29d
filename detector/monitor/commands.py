"""The commands that steer an incident, spelt so that a shell passes each name on as it is."""

import glob
import os
import shlex

from detector.config import Config
from detector.config.kafka import is_kafka
from detector.model.results import Event
from detector.text import printable

HOLD = "2h"
NUL = "[!\x01-\U0010ffff]"
"""No argument can hold that character, but this glob matches it and no other."""


def place(config: Config) -> list[str]:
    """The flags that name the run's models. Empty if it keeps none."""
    if config.group and (topics := [source for source in config.source if is_kafka(source)]):
        return ["--source", ",".join(topics), "--group", config.group]
    return ["--state", os.path.abspath(config.state)] if config.state else []


def for_incident(event: Event, where: list[str]) -> list[tuple[str, str]]:
    """What each is for, and the command. An incident of all keys gets no `accept`, which would teach them all."""
    if not where or event.kind == "outage":
        return []
    if event.key is None:
        return [("Planned stop", _line("hold", ["*"], ["--for", HOLD, *where]))]
    key = glob.escape(event.key).replace("\0", NUL)
    return [
        ("Intended change", _line("accept", [key], where)),
        ("Maintenance", _line("hold", [key], ["--for", HOLD, *where])),
        ("False page", _line("mark", [event.id, "false"], where)),
        ("Real fault", _line("mark", [event.id, "real"], where)),
    ]


def quoted(word: str) -> str:
    r"""A word that holds a control code has it spelt as bytes.

    >>> print(quoted("pump 1"), quoted("it's\n"))
    'pump 1' $'it\047s\012'
    """
    if printable(word) == word:
        return shlex.quote(word)
    return "$'" + "".join(char if char.isprintable() and char not in "\\'!" else _octal(char) for char in word) + "'"


def _octal(char: str) -> str:
    raw = char.encode(errors="surrogateescape" if "\udc80" <= char <= "\udcff" else "surrogatepass")
    return "".join(f"\\{byte:03o}" for byte in raw)


def _line(verb: str, arguments: list[str], flags: list[str]) -> str:
    words = [*flags, "--", *arguments] if arguments[0].startswith("-") else [*arguments, *flags]
    return " ".join(["detector", verb, *map(quoted, words)])
