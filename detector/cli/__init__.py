"""The `detector` command. Each module here imports only click at its top, so that `--help` is quick."""

import importlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from detector.cli import logs, process
from detector.errors import DetectorError, UsageError

log = logging.getLogger(__name__)

COMMANDS = {
    **{name: name for name in ("demo", "run", "inspect", "fit", "backtest", "check", "status")},
    **dict.fromkeys(("accept", "hold", "resume", "reset", "mark"), "steer"),
}
"""The module that defines each command, under the command's name."""

FAILED, WRONG_USAGE = 1, 2


class Commands(click.Group):
    """Loads a command when it is named, and turns a failure that the user can act on into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"{__name__}.{COMMANDS[cmd_name]}"), cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each command's whole first sentence, which click would cut to fit a line."""
        commands = {name: self.get_command(ctx, name) for name in COMMANDS}
        with formatter.section("Commands"):
            formatter.write_dl([(name, each.get_short_help_str(200)) for name, each in commands.items() if each])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        logs.configure()
        with _failures_as_lines(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _failures_as_lines(ctx):
            return super().invoke(ctx)


@contextmanager
def _failures_as_lines(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        log.info("stopped, since the reader of the output has left")
        process.fall_silent()
        ctx.exit(0)
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        logs.note_secrets("", error.format_message())
        log.error("%s See `%s --help`.", error.format_message(), (error.ctx or ctx).command_path)
        ctx.exit(WRONG_USAGE)
    except (DetectorError, OSError) as error:
        log.error(_one_line(error), exc_info=log.isEnabledFor(logging.DEBUG))
        ctx.exit(WRONG_USAGE if isinstance(error, UsageError) else FAILED)


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="detector", message="%(package)s %(version)s")
def main() -> None:
    """Find anomalies in sensor records from Kafka, MQTT or files, and name the sensor to blame."""
    process.prepare()
