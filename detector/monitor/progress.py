"""A progress bar on standard error, for a person who is watching."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from detector.pipeline import Feed, Sink
from detector.records import Output
from detector.sources.file_feed import FileFeed

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressSink:
    """The bar follows the bytes of files. A pipe or a topic has no end, so there it only counts."""

    def __init__(self, bar: "Progress", feed: Feed) -> None:
        self.bar, self.feed, self.records = bar, feed, 0
        self.task = bar.add_task("starting", total=None)

    def write(self, output: Output) -> None:
        self.records += len(output.messages.offsets) if output.messages else 0
        behind = sum(self.feed.lag().values())
        text = f"{self.records:,} records" + (f", {behind:,} behind" if behind else "")
        self.bar.update(self.task, description=text)
        if isinstance(self.feed, FileFeed) and (share := self.feed.progress()) is not None:
            self.bar.update(self.task, completed=share, total=1.0)


@contextmanager
def progress_bar(feed: Feed) -> Iterator[list[Sink]]:
    """A sink that draws the bar, or no sink unless standard error is a terminal. Other lines appear above the bar."""
    if not sys.stderr.isatty():
        yield []
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(file=sys.stderr, highlight=False, markup=False, emoji=False, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty(), refresh_per_second=4) as bar:
        yield [ProgressSink(bar, feed)]
