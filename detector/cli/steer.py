"""`accept`, `hold`, `resume`, `reset` and `mark`: an operator's orders to the models, running or not."""

import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from detector.cli import options
from detector.errors import UsageError

if TYPE_CHECKING:
    from detector.config import Config

log = logging.getLogger(__name__)

WHERE = "Name the models with --state DIR, or with --source and --group."
LONGEST_NOTE = 2000
"""Characters."""


def _command(function: Callable[..., None]) -> Callable[..., None]:
    function = options.settings("state", "group", "source")(function)
    return click.option("--note", metavar="TEXT", help="Why: for the command's events, or shown with a hold.")(function)


def _order(function: Callable[..., None]) -> click.Command:
    function = click.option("--sensor", metavar="NAME", help="Only this sensor.")(_command(function))
    return click.command(epilog=f"KEY may be a glob, in quotes. {WHERE}")(click.argument("key")(function))


@_order
def accept(key: str, sensor: str | None, note: str | None, **flags: Any) -> None:
    """Take a key's present behaviour as its new normal."""
    _send(_load(flags), note, verb="accept", key=key, sensor=sensor)


@_order
@click.option("--from", "begin", metavar="TIME", help="Begin the hold at this event time. By default at once.")
@click.option("--for", "length", metavar="DURATION", help="End it this long after --from, or from now, such as 2h.")
@click.option("--until", metavar="TIME", help="End it at this event time, such as 2030-01-31T18:00Z.")
def hold(
    key: str,
    sensor: str | None,
    note: str | None,
    begin: str | None,
    length: str | None,
    until: str | None,
    **flags: Any,
) -> None:
    """Stop judging and learning a key, for maintenance.

    A key that is named in full need not have reported yet.
    """
    config = _load(flags)
    start, end = _span(begin, length, until, config.inputs.timezone)
    _send(config, note, verb="hold", key=key, sensor=sensor, start=start, until=end)


@_order
def resume(key: str, sensor: str | None, note: str | None, **flags: Any) -> None:
    """End a hold, or call off one that has yet to begin."""
    _send(_load(flags), note, verb="resume", key=key, sensor=sensor)


@_order
def reset(key: str, sensor: str | None, note: str | None, **flags: Any) -> None:
    """Forget what was learned of a key, and warm up again."""
    _send(_load(flags), note, verb="reset", key=key, sensor=sensor)


@click.command(epilog=WHERE)
@click.argument("incident", metavar="ID")
@click.argument("verdict", metavar="false|real", type=click.Choice(["false", "real"], case_sensitive=False))
@_command
def mark(incident: str, verdict: str, note: str | None, **flags: Any) -> None:
    """Say whether an incident is false or real.

    A false one is resolved, and the same behaviour pages again only if it is much larger. A real one stays open, and
    is never learned as normal. The incident may have ended.
    """
    _send(_load(flags), note, verb="mark", key="*", incident=incident, verdict=verdict)


def _load(flags: dict[str, Any]) -> "Config":
    """As for `status`, a place named by a flag wins over another in the config."""
    from msgspec.structs import replace

    config = options.load(flags)
    if flags["group"]:
        return replace(config, state=None)
    return replace(config, group=None) if flags["state"] else config


def _send(config: "Config", note: str | None, **order: Any) -> None:
    from msgspec.structs import replace

    from detector.config.kafka import is_kafka
    from detector.model.actions import Command
    from detector.model.rows import iso_time
    from detector.spelling import require_text
    from detector.text import listed

    if note and len(note) > LONGEST_NOTE:
        raise UsageError(f"--note is longer than {LONGEST_NOTE:,} characters")
    for name in filter(None, (order["key"], order.get("sensor"))):
        require_text(name, repr(name))
    command = Command(**order, note=note.encode(errors="replace").decode() if note else None)
    if config.group and any(map(is_kafka, config.source)):
        from detector.kafka.commands import send

        keys, outcome = send(config, command), f"sent to the group {config.group}"
    elif config.state:
        from detector.state import steering

        keys = steering.check(config.state, command)
        if command.verb == "mark" and keys[0]:
            command = replace(command, key=keys[0])  # so that no other key's model is loaded to apply it
        outcome = "done" if steering.send(config.state, command) else "queued for the run that has the folder"
    else:
        raise UsageError("say where the models are: --state DIR, or --source kafka://HOST:PORT/TOPIC and --group ID")
    if command.verb == "mark":
        subject = f"{command.incident}{f' of {keys[0]}' if any(keys) else ''} as {command.verdict}"
    else:
        subject = (f"{command.sensor} of " if command.sensor else "") + listed(keys)
    times = {"from": command.start, "until": command.until}
    span = "".join(f" {word} {iso_time(moment)}" for word, moment in times.items() if moment is not None)
    log.info("%s %s%s: %s", command.verb, subject, span, outcome)


def _span(begin: str | None, length: str | None, until: str | None, zone: str | None) -> tuple[int | None, int | None]:
    """The start and the end of a hold, in nanoseconds."""
    from detector.spelling import convert

    if length is not None and until is not None:
        raise UsageError("give --for or --until, not both")
    start, end = _moment(begin, "--from", zone), _moment(until, "--until", zone)
    if length is not None:
        seconds = min(convert(length, float, "--for"), 1e12)
        end = round(time.time() + seconds) * 10**9 if start is None else start + round(seconds * 1000) * 10**6
    if any(moment is not None and abs(moment) >= 2**63 for moment in (start, end)):
        raise UsageError("a hold must lie between the years 1678 and 2261; leave the end out for one that lasts")
    if start is not None and end is not None and end <= start:
        raise UsageError("the hold must end after --from")
    return start, end


def _moment(text: str | None, flag: str, zone: str | None) -> int | None:
    """A time that names no zone is read as the records' times are."""
    from datetime import UTC, datetime, timedelta
    from zoneinfo import ZoneInfo

    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(f"{flag} must be a time such as 2030-01-31T18:00Z, not {text!r}") from None
    moment = moment.replace(tzinfo=moment.tzinfo or (ZoneInfo(zone) if zone else UTC))
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) * 1000
