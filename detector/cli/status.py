"""`detector status`: each key's state, the open incidents and the lag."""

from typing import Any

import click

from detector.cli import options
from detector.errors import UsageError

EVERY_KEY = "*"


@click.command()
@click.argument("pattern", metavar="[KEY]", default=EVERY_KEY)
@click.option("--metrics", metavar="HOST:PORT", help="Ask the detector that serves this port.")
@options.settings("state", "group", "source")
@click.option("--find", metavar="TEXT", default="", help="List only keys whose name holds this, in any case.")
@click.option("--only", metavar="STATE", default="", help="incident, silent, warming, held, off or normal.")
@click.option(
    "--limit", metavar="N", type=click.IntRange(0), default=1000, help="List at most N keys; by default 1000."
)
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object.")
def status(pattern: str, find: str, only: str, limit: int, as_json: bool, **flags: Any) -> None:
    """Show keys, open incidents and lag, the worst first.

    Looks at a running detector's port, a state folder or a Kafka group, and changes nothing. KEY is a key or a glob.
    """
    import msgspec

    from detector.monitor.lookup import look_up
    from detector.monitor.roll import Query

    query = Query(pattern, find, only, limit).checked()
    report = look_up(options.load(flags), [name for name, value in flags.items() if value], query)
    if pattern != EVERY_KEY and not (report.keys or report.truncated or find or only):
        raise UsageError(f"no key matches {pattern!r}: `detector status` without a key lists them")
    if as_json:
        click.echo(msgspec.json.encode(report))
    else:
        from detector.monitor.terminal import show

        show(report)
