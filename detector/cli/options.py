"""The flags that commands share. A flag is a config key with dashes; the config converts and checks its text."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from detector.cli import logs
from detector.errors import UsageError

if TYPE_CHECKING:
    from detector.config import Config

Function = TypeVar("Function", bound=Callable[..., Any])
Flags = dict[str, tuple[str | None, str]]
"""By config key: the name of the flag's value, or None for a switch, and its help."""

FIELDS: Flags = {
    "key": ("FIELD", "One model per value. By default the format's tags, else the message key."),
    "key_by_file": (None, "Make each file a key of its own."),
    "time": ("FIELD", "The event time. By default found by its name or its values."),
    "label": ("FIELD", "A field that marks known faults. It is never a sensor."),
    "sensors": ("A,B", "Names or globs. By default every numeric field with no other role."),
    "ignore": ("A,B", "Names or globs of fields that are not sensors."),
    "counters": ("A,B", "Sensors that only count up, to be turned into rates."),
    "mode": ("FIELD", "The operating mode. Each mode of a key has its own model."),
    "off_when": ("TEST", "When the machine is off, such as 'speed < 10 or state == stopped'."),
    "on_change": ("A,B", "Sensors that are sent only when they change. Each holds until then."),
}
FORMAT: Flags = {
    "format": ("NAME", "csv, json, parquet, avro, telegraf, influx, kepware or prometheus."),
    "encoding": ("NAME", "Of text that is not UTF-8."),
    "columns": ("A,B", "The names for CSV that has no header."),
    "sheet": ("NAME", "The one sheet of a workbook to read."),
    "delimiter": ("CHAR", "Between the cells of CSV."),
    "decimal": ("CHAR", "The decimal mark: . or ,"),
    "date_order": ("dmy|mdy", "For dates such as 03/04/2020."),
    "time_unit": ("UNIT", "Of a time that is a number: h, min, s, ms, us, ns, excel, ticks or filetime."),
    "time_format": ("FORMAT", "For times that are not understood, such as '%Y-%j %H%M'."),
    "timezone": ("NAME", "Of a time that names none. By default UTC."),
    "registry": ("URL", "The Schema Registry."),
    "max_record_bytes": ("N", "A longer record is rejected."),
    "max_depth": ("N", "A record nested deeper is rejected."),
}
NARROW: Flags = {
    "pivot": ("NAME,VALUE", "The fields with the sensor's name and its value."),
    "grid": ("DURATION", "Join the records of each step. By default those of equal time."),
    "lateness": ("DURATION", "How long a row waits for more records."),
    "max_age": ("DURATION", "How long a sensor's last value stands in for a new one."),
}
MODEL: Flags = {
    "profile": ("NAME", "sensors (time series; the default), independent or textbook."),
    "warmup": ("N", "Records learned per key before its first verdict. By default 400, or 10 per dimension if more."),
    "inputs": ("A,B", "Sensors that drive the machine, such as load and weather. They are never blamed."),
    "seasons": ("NAME", "The cycles of the clock that may explain a sensor: auto (the default), day, week or none."),
    "alpha": ("A", "The share of healthy records that may alarm. By default 0.001."),
    "project": ("K", "Random-project records to K dimensions."),
    "seed": ("S", "Of the projection."),
}
OUTPUT: Flags = {
    "scores": ("SINK", "Write a score for each record."),
    "events": ("SINK", "Write incidents. By default to standard output, if it is free."),
    "rejects": ("SINK", "Write the records that gave no score, and why."),
    "include_record": (None, "Carry the original record in each score."),
}
OPERATION: Flags = {
    "state": ("DIR", "The folder of saved models."),
    "group": ("ID", "The consumer group, with the topics ID.state and ID.commands."),
    "source": ("kafka://...", "The input of the group."),
    "from": ("earliest|latest", "Where a new reader of a topic starts. By default earliest."),
    "stop_at_end": (None, "Exit when caught up with the topic."),
    "metrics": ("HOST:PORT", "Serve /metrics, /-/healthy, /-/ready and a status page."),
    "alertmanager": ("URL", "Send incidents to Alertmanager."),
    "notify": ("URL", "Tell people of incidents by chat, mail or push. Any URL that Apprise takes."),
    "webhook": ("URL", "Post each event as JSON, signed with DETECTOR_WEBHOOK_SECRET."),
}
LOG: Flags = {
    "log_format": ("text|json", "Of standard error."),
    "log_level": ("LEVEL", "debug, info (the default), warning or error."),
}
INPUT = FIELDS | FORMAT | NARROW
SECTIONS = {
    "Outputs": OUTPUT,
    "Fields": FIELDS,
    "Model": MODEL,
    "Operation": OPERATION | LOG,
    "Format": FORMAT,
    "Records of one sensor each": NARROW,
}
FLAGS: Flags = {key: flag for section in SECTIONS.values() for key, flag in section.items()}
LISTS = ("sensors", "ignore", "counters", "on_change", "inputs", "alertmanager")
"""Flags that may be repeated, and that take several items with commas between them."""
URLS = ("notify", "webhook")
"""Flags that may be repeated, and that take one item each."""
NEVER_EMPTY = ("scores", "events", "rejects", "state", "group", "config", "alertmanager")
"""An empty one is a shell variable that was not set, and the run would lose what it was meant to keep."""


class Sectioned(click.Command):
    """A command with so many flags that its help lists them under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = [flag for flag in self.get_params(ctx) if isinstance(flag, click.Option)]
        rows = {flag.name or "": row for flag in flags if (row := flag.get_help_record(ctx))}
        for title, keys in {"Options": [key for key in rows if key not in FLAGS], **SECTIONS}.items():
            if section := [rows[key] for key in keys if key in rows]:
                with formatter.section(title):
                    formatter.write_dl(section)


def settings(*keys: str) -> Callable[[Function], Function]:
    """Give a command the flags of these keys, with --config and --set. It takes them as `**flags`, for `load`."""
    decorators = [
        *map(_flag, keys),
        click.option("--config", metavar="FILE", envvar="DETECTOR_CONFIG", help="A YAML file of settings."),
        click.option("--set", metavar="KEY=VALUE", multiple=True, help="Set any config key. May be repeated."),
    ]

    def decorate(command: Function) -> Function:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def load(flags: Mapping[str, Any]) -> "Config":
    """The config for a command's `**flags`, which may include `source`. Also sets up logging as it says."""
    from detector import config

    for key, value in click.get_current_context().params.items():
        if key != "set":  # its keys are noted one by one
            logs.note_secrets(key, value)
    given = {key: value for key, value in flags.items() if value not in (None, (), False)}
    given |= {key: ",".join(given[key]) for key in LISTS if key in given}
    if empty := [key for key in NEVER_EMPTY if given.get(key) == ""]:
        raise UsageError(f"--{empty[0]} is empty: give it a value, or leave it out")
    path, assignments = given.pop("config", None), given.pop("set", ())
    logs.configure(given.get("log_format") or os.environ.get(config.variable("log_format"), "text"))
    loaded = config.load(path, dict(map(_assignment, assignments)) | given, logs.note_secrets)
    logs.configure(loaded.log_format, loaded.log_level)
    return loaded


def history(files: Sequence[str], config: "Config", command: str) -> list[str]:
    """The files of a command that reads no live source: its arguments, or else the config's."""
    from detector.config.kafka import is_kafka
    from detector.sources.files import expand

    if not (files := files or config.source):
        raise UsageError("name a FILE of history, here or as `source` in the config")
    if any(map(is_kafka, files)):
        raise UsageError(f"{command} reads files, or - for standard input: save the topic's records first")
    return expand(files, config.inputs)


def _flag(key: str) -> Callable[[Function], Function]:
    value, text = FLAGS[key]
    name = "--" + key.replace("_", "-")
    if value is None:
        return click.option(name, key, is_flag=True, help=text)
    return click.option(name, key, metavar=value, multiple=key in (*LISTS, *URLS), help=text)


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise UsageError("--set takes KEY=VALUE, and one of them has no =")  # not shown: it may be a password
    return key, value
