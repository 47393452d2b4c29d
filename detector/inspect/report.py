"""The findings as comments, above a config that runs as it is."""

import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import yaml
from rich.console import Console
from rich.table import Column, Table

from detector.config import SECTIONS, Config, changed, dump, mqtt, variable
from detector.decode.names import Patterns
from detector.decode.preview import Preview
from detector.decode.record import some
from detector.decode.settings import InputSettings
from detector.inspect.drivers import Drivers
from detector.inspect.guess import Proposal
from detector.inspect.profile import Profile
from detector.inspect.rules import Angle, Sentinels
from detector.model.rows import NO_TIME, iso_time
from detector.model.settings import ModelSettings
from detector.records import Messages
from detector.text import counted, printable

MOST_SENSORS = 200
"""Rows of the table."""
WIDE = 10_000
"""No line is wrapped: the rest of it would not be a comment."""
CLIENT_OPTIONS = ("options", "consumer_options", "producer_options")
"""Settings that are passed to a Kafka client as they are. Any of their values may be a secret."""


class Findings(NamedTuple):
    sample: Sequence[Messages]
    is_whole: bool
    profile: Profile
    seen: Preview
    warnings: Sequence[str]
    sentinels: Sequence[Sentinels]
    angles: Sequence[Angle]
    drivers: Drivers


def write(config: Config, proposal: Proposal, found: Findings) -> str:
    """The whole YAML document."""
    lines = [*_overview(proposal.inputs, found), "", *_table(found.profile)]
    lines += ["", "Warnings", *(f"- {warning}" for warning in found.warnings)] if found.warnings else []
    advice = *_about_inputs(found.drivers, config.model), *_about_rules(found, config.model)
    suggestions = [line and _comment(line) for line in advice]
    return "\n".join([*map(_comment, lines), "", *_settings(config, proposal), *suggestions]) + "\n"


def _overview(inputs: InputSettings, found: Findings) -> Iterator[str]:
    profile, plan, framing = found.profile, found.seen.plan, found.sample[0].framing
    records = counted(sum(len(messages.offsets) for messages in found.sample), "record")
    more = "" if found.is_whole or framing is None else "; there may be more, and --records N reads on"
    yield f"Sample  {records}, giving {counted(len(profile.times), 'row')}{more}"
    yield f"Format  {inputs.format or (framing.format if framing else 'avro' if inputs.registry else 'json')}"
    default = "the file" if inputs.key_by_file else "the tags or the message key"
    keys = f"{counted(len(profile.keys), 'key')}: {some(profile.keys)}"
    yield "Key     " + ("none, so one model" if profile.keys == [""] else f"{inputs.key or default}, with {keys}")
    if len(times := profile.times[profile.times != NO_TIME]):
        span = f"from {iso_time(int(times.min()))} to {iso_time(int(times.max()))}"
        zone = f", in the zone {zone}" if (zone := (plan and plan.zone) or found.seen.framing.zone) else ""
        yield f"Time    {some(plan.time if plan else ()) or 'the timestamps of the messages'}{zone}, {span}"
    else:
        yield "Time    none"
    yield f"Label   {inputs.label or 'none'}"
    placed = {*profile.sensors, *(plan.placed if plan else ()), *(["t"] if inputs.format == "kepware" else [])}
    if others := [name for name in found.seen.names if name not in placed]:
        yield f"Others  {some(others)} (not sensors)"


def _about_inputs(drivers: Drivers, model: ModelSettings) -> Iterator[str]:
    known = Patterns(model.inputs)
    reasons = {name: reason for name, reason in drivers.reasons.items() if name not in known}
    if reasons:
        yield from ("", "These seem to drive the machine. An input explains the other sensors, and is never blamed.")
        yield from (f"- {name}: {reason}." for name, reason in reasons.items())
    if drivers.together:
        yield from [] if reasons else [""]
        yield f"These move together: {some(drivers.together)}. If one of them is the load, list it under `inputs`."
    if reasons and model.inputs:
        yield "If you agree, add them to `inputs` above."
    elif reasons:
        yield from ("If you agree, take the # from the next line.", _line("inputs", list(reasons)))


def _about_rules(found: Findings, model: ModelSettings) -> Iterator[str]:
    """A sensor has one rule, so a suggested one repeats what the sensor's present rule says."""
    sentinels, angles = found.sentinels[:MOST_SENSORS], found.angles[:MOST_SENSORS]
    rules = {name: changed(model.rule_for(name)) for name, _, _ in (*sentinels, *angles)}
    if not rules:
        return
    yield ""
    for name, values, count in sentinels:
        rules[name]["sentinels"] = list(map(_plain, [*rules[name].get("sentinels", ()), *values]))
        listed = " and ".join(str(_plain(value)) for value in values)
        yield f"- {name}: {listed} may be a sentinel for no reading, far from the rest in {counted(count, 'row')}."
    for name, period, crossings in angles:
        rules[name]["wraps"] = _plain(period)
        yield f"- {name}: it may be an angle, spanning a circle and crossing its ends {counted(crossings, 'time')}."
    if model.rules:
        yield "If you agree, put these under `rules` above, each in place of any rule of its name."
    else:
        yield from ("If you agree, take the # from the lines below.", "rules:")
    for name, rule in rules.items():
        yield f"  {_flow([name])[1:-1]}: {_flow(rule)}"


def _flow(value: object) -> str:
    """A list or a mapping on one line."""
    return yaml.safe_dump(value, default_flow_style=True, allow_unicode=True, width=WIDE).strip()


def _plain(value: float) -> float:
    return int(value) if value % 1 == 0 and abs(value) < 1e15 else value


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
    yield _line("source", proposal.paths or (config.source[0] if len(config.source) == 1 else list(config.source)))
    chosen = yaml.safe_load(dump(msgspec.structs.replace(config, inputs=proposal.inputs))) or {}
    for name in SECTIONS:
        given = changed(getattr(config, name))
        for secret in [key for key in mqtt.SECRETS if given.pop(key, None)]:
            yield _comment(f"{name}.{secret} is left out: set {variable(f'{name}.{secret}')}.")
        for options in [key for key in CLIENT_OPTIONS if given.pop(key, None)]:
            yield _comment(f"{name}.{options} is left out, since it may hold secrets: copy it from your config.")
        chosen |= {name: given} if given else {}
    for key, value in chosen.items():
        if key in proposal.reasons:
            yield from ("", _comment(proposal.reasons[key]))
        yield _line(key, value)


def _line(key: str, value: object) -> str:
    """A mapping keeps its order, since of the globs in `rules` the first that matches wins."""
    flow = None if isinstance(value, list) else False
    text = yaml.safe_dump({key: value}, default_flow_style=flow, allow_unicode=True, width=WIDE, sort_keys=False)
    return text.rstrip("\n")


def _comment(line: str) -> str:
    return f"# {printable(line)}".rstrip()
