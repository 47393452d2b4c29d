"""`detector inspect`: what the records hold, and a config to start from."""

from typing import Any

import click

from detector.cli import options


@click.command(cls=options.Sectioned)
@click.argument("source", nargs=-1)
@click.option(
    "--records", type=click.IntRange(1), metavar="N", help="To read. By default 250,000 of files, 10,000 of others."
)
@options.settings(*options.INPUT, "from", *options.LOG)
def inspect(records: int | None, **flags: Any) -> None:
    """Show what the records hold, as a config to start from.

    Audits a sample of a file, folder or topic, and joins no consumer group. The findings are comments in the
    config. What you say about the records is kept, and the rest is guessed.

    \b
      detector inspect pump.csv > pump.yaml
      detector run --config pump.yaml
    """
    config = options.load(flags)
    from detector.inspect.job import inspect_source

    click.echo(inspect_source(config, records).encode(), nl=False)  # a config is UTF-8 in any locale
