"""`detector backtest`: try the detector on history."""

from typing import Any

import click

from detector.cli import logs, options
from detector.errors import UsageError


@click.command(cls=options.Sectioned)
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option("--faults", metavar="FILE", help="A CSV of known faults: start, end, and perhaps key, sensors and note.")
@click.option("--healthy", metavar="A,B", help="The values of --label that mark no fault, if not 0 or false.")
@click.option("--baselines", metavar="A,B", help="textbook, limits, trees or none. By default all, with known faults.")
@click.option("--budget", metavar="RATE", help="Find the settings that page no more often than this, such as 1/week.")
@click.option("--write-config", metavar="FILE", help="Write the settings that --budget found.")
@click.option("--report", metavar="FILE.html", help="Write a report that opens offline in a browser.")
@click.option("--state", "fitted", metavar="DIR", help="Start from the models that fit saved. They are not changed.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@options.settings(*options.INPUT, *options.MODEL, *options.LOG)
def backtest(
    files: tuple[str, ...],
    faults: str | None,
    healthy: str | None,
    baselines: str | None,
    budget: str | None,
    write_config: str | None,
    report: str | None,
    fitted: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Replay history: incidents, figures, a report, and settings for a page budget.

    With --label or --faults it also counts the faults caught and the false pages, beside three other methods.

    \b
      detector backtest history.csv --key pump --report report.html
      detector backtest history.csv --key pump --faults repairs.csv
      detector backtest history.csv --budget 1/week --write-config tuned.yaml
    """
    config = options.load(flags)
    if faults and flags["label"]:
        raise UsageError("give --label or --faults, not both; --ignore keeps a label field away from the model")
    if healthy and (faults or not config.inputs.label):
        raise UsageError("--healthy needs --label")
    if fitted == "":
        raise UsageError("--state is empty: give it a value, or leave it out")
    if write_config and not budget:
        raise UsageError("--write-config needs --budget")
    from detector.backtest import job, outputs
    from detector.backtest.baselines import named
    from detector.backtest.budget import Budget

    request = job.Request(
        faults=faults,
        healthy=healthy.split(",") if healthy else (),
        baselines=None if baselines is None else named(baselines),
        budget=None if budget is None else Budget.parse(budget),
        report=bool(report),
        state=fitted,
    )
    logs.announce_compiling()
    paths = options.history(files, config, "backtest")
    outputs.check({"report": report, "config": write_config}, [*paths, *filter(None, (faults, flags["config"]))])
    outputs.deliver(job.run(paths, config, request), as_json, report, write_config)
