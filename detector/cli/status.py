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
@click.option(
    "--limit", metavar="N", type=click.IntRange(0), default=1000, help="List at most N keys; by default 1000."
)
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object.")
def status(pattern: str, limit: int, as_json: bool, **flags: Any) -> None:
    """Show keys, open incidents and lag.

    Looks at a running detector's port, a state folder or a Kafka group, and changes nothing. KEY is a key or a glob.
    """
    import msgspec

    from detector.monitor.lookup import look_up

    report = look_up(options.load(flags), [name for name, value in flags.items() if value], pattern, limit)
    if pattern != EVERY_KEY and not (report.keys or report.truncated):
        raise UsageError(f"no key matches {pattern!r}: `detector status` without a key lists them")
    if as_json:
        click.echo(msgspec.json.encode(report))
    else:
        from detector.monitor.terminal import show

        show(report)
