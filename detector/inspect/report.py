"""The findings as comments, above a config that runs as it is."""

import io
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import yaml
from rich.console import Console
from rich.table import Column, Table

from detector.config import SECTIONS, Config, dump, mqtt, variable
from detector.decode.record import some
from detector.decode.roles import Roles, fields_in, time_rank
from detector.decode.settings import InputSettings
from detector.inspect.guess import Proposal
from detector.inspect.profile import Profile
from detector.model.rows import NO_TIME, iso_time
from detector.records import Messages
from detector.text import counted, printable

MOST_SENSORS = 200
"""Rows of the table."""
WIDE = 10_000
"""No line is wrapped: the rest of it would not be a comment."""


def write(
    config: Config,
    proposal: Proposal,
    sample: Sequence[Messages],
    profile: Profile,
    fields: Mapping[str, Sequence[str]],
    warnings: Sequence[str],
) -> str:
    """The whole YAML document."""
    findings = [*_overview(proposal.inputs, sample, profile, list(fields)), "", *_table(profile)]
    findings += ["", "Warnings", *(f"- {warning}" for warning in warnings)] if warnings else []
    return "\n".join([*map(_comment, findings), "", *_settings(config, proposal)]) + "\n"


def _overview(inputs: InputSettings, sample: Sequence[Messages], profile: Profile, fields: list[str]) -> Iterator[str]:
    framing, times = sample[0].framing, profile.times[profile.times != NO_TIME]
    roles = Roles(inputs, len(fields))
    time_fields = fields_in(inputs.time) or [name for name in fields if time_rank(name) is not None][:2]
    records = counted(sum(len(messages.offsets) for messages in sample), "record")
    yield f"Sample  {records}, giving {counted(len(profile.times), 'row')}"
    yield f"Format  {inputs.format or (framing.format if framing else 'avro' if inputs.registry else 'json')}"
    default = "the file" if inputs.key_by_file else "the tags or the message key"
    keys = f"{counted(len(profile.keys), 'key')}: {some(profile.keys)}"
    yield "Key     " + ("none, so one model" if profile.keys == [""] else f"{inputs.key or default}, with {keys}")
    if len(times):
        span = f"from {iso_time(int(times.min()))} to {iso_time(int(times.max()))}"
        yield f"Time    {some(time_fields) or 'the timestamps of the messages'}, {span}"
    else:
        yield "Time    none"
    yield f"Label   {inputs.label or 'none'}"
    placed = {*profile.sensors, *fields_in(inputs.key), *time_fields, *roles.pivot, inputs.label}
    placed |= {"t"} if inputs.format == "kepware" else set()
    if others := [name for name in fields if name not in placed]:
        yield f"Others  {some(others)} (not sensors)"


def _table(profile: Profile) -> Iterator[str]:
    numbers = (Column(title, justify="right") for title in ("min", "max", "missing", "every"))
    table, text = Table("sensor", *numbers, box=None, pad_edge=False), io.StringIO()
    for name, series in list(profile.sensors.items())[:MOST_SENSORS]:
        extremes = f"{series.values.min():.6g}", f"{series.values.max():.6g}"
        every = f"{series.interval:g} s" if series.interval else "-"
        table.add_row(printable(name), *extremes, f"{profile.missing_share(series):.1%}", every)
    Console(file=text, width=WIDE, markup=False, emoji=False, highlight=False, color_system=None).print(table)
    yield from text.getvalue().splitlines()
    if len(profile.sensors) > MOST_SENSORS:
        yield f"and {len(profile.sensors) - MOST_SENSORS:,} more"


def _settings(config: Config, proposal: Proposal) -> Iterator[str]:
    yield _line("source", config.source[0] if len(config.source) == 1 else list(config.source))
    chosen = yaml.safe_load(dump(msgspec.structs.replace(config, inputs=proposal.inputs))) or {}
    for name, owner in SECTIONS.items():
        given, defaults = msgspec.to_builtins(getattr(config, name)), msgspec.to_builtins(owner())
        changed = {key: value for key, value in given.items() if value != defaults[key]}
        for secret in [key for key in mqtt.SECRETS if changed.pop(key, None)]:
            yield _comment(f"{name}.{secret} is left out: set {variable(f'{name}.{secret}')}.")
        chosen |= {name: changed} if changed else {}
    for key, value in chosen.items():
        if key in proposal.reasons:
            yield from ("", _comment(proposal.reasons[key]))
        yield _line(key, value)


def _line(key: str, value: object) -> str:
    flow = None if isinstance(value, list) else False
    return yaml.safe_dump({key: value}, default_flow_style=flow, allow_unicode=True, width=WIDE).rstrip("\n")


def _comment(line: str) -> str:
    return f"# {printable(line)}".rstrip()
