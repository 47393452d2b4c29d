"""`detector run`: the main job."""

from typing import Any

import click

from detector.cli import logs, options, signals

OPERATION = ("state", "group", "from", "stop_at_end", "metrics", "alertmanager", "notify", "webhook")


@click.command(cls=options.Sectioned)
@click.argument("source", nargs=-1)
@options.settings(*options.INPUT, *options.MODEL, *options.OUTPUT, *OPERATION, *options.LOG)
def run(**flags: Any) -> None:
    """Score records and report incidents.

    A SOURCE or SINK is a path, - or kafka://HOST:PORT/TOPIC. A SOURCE may also be mqtt://HOST:PORT/FILTER.
    Several files, or a folder, are read as one stream.
    Flags override DETECTOR_* environment variables, which override the config file.

    \b
      detector run pump.csv --scores scores.jsonl
      detector run kafka://localhost:9092/pumps --key pump --group plant
      detector run 'mqtt://localhost/plant/#' --state models --notify URL
    """
    with signals.stop_on_signals() as stop:
        config = options.load(flags)
        from detector import job

        logs.announce_compiling()
        job.run(config, stop, protected=[flags["config"]] if flags["config"] else [])
