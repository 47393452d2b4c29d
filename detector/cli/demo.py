"""`detector demo`: a simulated plant, with no broker and no files of one's own."""

import math
from typing import Any

import click

from detector.cli import logs, options, signals
from detector.errors import UsageError

REPORT = "detector-demo.html"


@click.command()
@click.option("--report", metavar="FILE.html", help=f"Where the report goes. By default, {REPORT}.")
@click.option("--save", metavar="DIR", help="Keep the plant's records and faults, to try the other commands on.")
@click.option("--to", metavar="SINK", help="Detect nothing: send live records to -, or a kafka:// or mqtt:// topic.")
@click.option(
    "--interval",
    metavar="SECONDS",
    type=click.FloatRange(0.001, 3600),
    default=1.0,
    help="Between a pump's live records. By default 1.",
)
@options.settings(*options.LOG)
def demo(report: str | None, save: str | None, to: str | None, interval: float, **flags: Any) -> None:
    """Watch a simulated plant with injected faults, and write a report.

    \b
      detector demo
      detector demo --to - --interval 0.1 | detector run - --key machine
    """
    config = options.load(flags)
    if math.isnan(interval):  # click's range lets it through
        raise UsageError("--interval must be a number of seconds")
    if to is None:
        from detector.demo import replay

        logs.announce_compiling()
        replay.show(report or REPORT, save)
    elif report or save:
        raise UsageError("--to only sends records, so it takes neither --report nor --save")
    else:
        with signals.stop_on_signals() as stop:
            from detector.demo import live

            live.send(to, interval, config, stop)
