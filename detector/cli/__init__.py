"""The `detector` command. Each module here imports only click at its top, so that `--help` is quick."""

import atexit
import gc
import importlib
import logging
import os
import sys
from typing import Any

import click

from detector.cli import logs
from detector.errors import DetectorError, UsageError

log = logging.getLogger(__name__)

COMMANDS = {
    **{name: name for name in ("demo", "run", "inspect", "backtest", "check", "status")},
    **dict.fromkeys(("accept", "hold", "resume", "reset"), "steer"),
}
"""The module that defines each command, under the command's name."""

FAILED, WRONG_USAGE = 1, 2
OBJECTS_PER_COLLECTION = 200_000
"""At Python's own threshold, looking for cycles among the objects of imports is a fifth of a short run."""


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

    def invoke(self, ctx: click.Context) -> Any:
        for name in ("stdin", "stdout", "stderr"):
            if getattr(sys, name) is None:  # the parent process closed it
                setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
        logs.configure()
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            log.info("stopped, since the reader of the output has left")
            for stream in (sys.stdout, sys.stderr):  # or Python's last flush would complain
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            ctx.exit(0)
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
    """Find anomalies in sensor records from Kafka or files, and name the sensor to blame."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start an idle thread for each core
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # nor is there any point in collecting at the exit
