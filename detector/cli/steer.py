"""`accept`, `hold`, `resume` and `reset`: an operator's orders to the models, running or not."""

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

WHERE = "KEY may be a glob, in quotes. Name the models with --state DIR, or with --source and --group."


def _order(function: Callable[..., None]) -> click.Command:
    function = options.settings("state", "group", "source")(function)
    function = click.option("--sensor", metavar="NAME", help="Only this sensor.")(function)
    return click.command(epilog=WHERE)(click.argument("key")(function))


@_order
def accept(key: str, sensor: str | None, **flags: Any) -> None:
    """Take a key's present behaviour as its new normal."""
    _send(options.load(flags), verb="accept", key=key, sensor=sensor)


@_order
@click.option("--for", "length", metavar="DURATION", help="End the hold this long from now, such as 2h.")
@click.option("--until", metavar="TIME", help="End the hold at this event time, such as 2030-01-31T18:00Z.")
def hold(key: str, sensor: str | None, length: str | None, until: str | None, **flags: Any) -> None:
    """Stop judging and learning a key, for maintenance."""
    config = options.load(flags)
    _send(config, verb="hold", key=key, sensor=sensor, until=_end_of_hold(length, until, config.inputs.timezone))


@_order
def resume(key: str, sensor: str | None, **flags: Any) -> None:
    """End a hold."""
    _send(options.load(flags), verb="resume", key=key, sensor=sensor)


@_order
def reset(key: str, sensor: str | None, **flags: Any) -> None:
    """Forget what was learned of a key, and warm up again."""
    _send(options.load(flags), verb="reset", key=key, sensor=sensor)


def _send(config: "Config", **order: Any) -> None:
    from detector.config.kafka import is_kafka
    from detector.model.actions import Command
    from detector.model.rows import iso_time
    from detector.text import listed

    command = Command(**order)
    if config.group and any(map(is_kafka, config.source)):
        from detector.kafka.commands import send

        keys, outcome = send(config, command), f"sent to the group {config.group}"
    elif config.state:
        from detector.state import steering

        keys = steering.check(config.state, command)
        outcome = "done" if steering.send(config.state, command) else "queued for the run that has the folder"
    else:
        raise UsageError("say where the models are: --state DIR, or --source kafka://HOST:PORT/TOPIC and --group ID")
    sensor = f"{command.sensor} of " if command.sensor else ""
    end = "" if command.until is None else f" until {iso_time(command.until)}"
    log.info("%s %s%s%s: %s", command.verb, sensor, listed(keys), end, outcome)


def _end_of_hold(length: str | None, until: str | None, zone: str | None) -> int | None:
    """In nanoseconds. A time that names no zone is read as the records' times are."""
    from datetime import UTC, datetime, timedelta
    from zoneinfo import ZoneInfo

    from detector.spelling import convert

    if length is not None and until is not None:
        raise UsageError("give --for or --until, not both")
    if length is not None:
        end = round(time.time() + convert(length, float, "--for")) * 10**9
    elif until is not None:
        try:
            moment = datetime.fromisoformat(until)
        except ValueError:
            raise UsageError(f"--until must be a time such as 2030-01-31T18:00Z, not {until!r}") from None
        moment = moment.replace(tzinfo=moment.tzinfo or (ZoneInfo(zone) if zone else UTC))
        end = (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) * 1000
    else:
        return None
    if abs(end) >= 2**63:
        raise UsageError("a hold must end between the years 1678 and 2261; leave the end out for one that lasts")
    return end
