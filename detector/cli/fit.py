"""`detector fit`: learn history without paging."""

from typing import Any

import click

from detector.cli import logs, options
from detector.errors import UsageError


@click.command(cls=options.Sectioned)
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option("--exclude", metavar="FILE", help="A CSV of periods not to learn: start, end, and perhaps key.")
@click.option("--fleet", is_flag=True, help="Also make one model of all the keys, from which every new key starts.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@options.settings(*options.INPUT, *options.MODEL, "state", *options.LOG)
def fit(files: tuple[str, ...], exclude: str | None, fleet: bool, as_json: bool, **flags: Any) -> None:
    """Learn history without paging, and save the models for run and backtest.

    Says how well each sensor is predicted, and how many pages to expect. Each key in the history is learned afresh,
    and the folder's other keys are kept.

    \b
      detector fit 2024.csv --inputs wind --exclude repairs.csv --state models
      detector run 2025.csv --inputs wind --state models
    """
    config = options.load(flags)
    if not config.state:
        raise UsageError("say where to save the models: --state DIR")
    if exclude == "":
        raise UsageError("--exclude is empty: give it a value, or leave it out")
    import msgspec

    from detector.fit import job, terminal

    logs.announce_compiling()
    result = job.run(options.history(files, config, "fit"), config, config.state, exclude, fleet)
    if as_json:
        click.echo(msgspec.json.encode(result))
    else:
        terminal.show(result, config.model.inputs)
