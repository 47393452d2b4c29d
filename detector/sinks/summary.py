"""Counts what a run did, warns of rejects while it goes, and sums it up at the end."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from detector.model.results import RowState
from detector.records import Output, Reject
from detector.stream import Stream
from detector.text import counted

log = logging.getLogger(__name__)

WINDOW = 20
"""The fewest records from which to judge the share of rejects."""
NEARLY_ALL = 0.9
QUIET_FACTOR = 100
"""After saying that nearly all are rejected, say it again only once this many times as many have been."""
NAMES_SHOWN = 5


class Summary:
    """A sink that keeps totals. `records` is score lines plus rejects."""

    def __init__(self, keeps_rejects: bool = False) -> None:
        self._others = "go only to the rejects" if keeps_rejects else "are only counted; --rejects FILE keeps them"
        self.rows = self.scored = self.alarms = self.incidents = self.tombstones = 0
        self.rejects: Counter[str] = Counter()
        self.first_reject: str | None = None
        self.half_built = False
        """Some records were taken, but have not made a row yet."""
        self._window_rows = self._window_rejects = self._quiet_until = 0

    @property
    def records(self) -> int:
        return self.rows + self.rejects.total()

    def write(self, output: Output) -> None:
        rows = 0
        if (verdicts := output.verdicts) is not None:
            rows = int(np.count_nonzero(verdicts.state != RowState.REJECTED))
            self.scored += int(np.count_nonzero(verdicts.state == RowState.SCORED))
            self.alarms += int(np.count_nonzero(verdicts.alarm))
        if output.messages and not output.rows:
            self.half_built |= len(output.messages.offsets) > len(output.rejects) + len(output.tombstones)
        self.rows += rows
        self.tombstones += len(output.tombstones)
        self.incidents += sum(event.status == "firing" for event in output.events)
        self._note_rejects(output, rows)

    def report(self, streams: Sequence[Stream]) -> None:
        """The closing lines."""
        censuses = [stream.engine.census() for stream in streams]
        keys, warming = sum(census.keys for census in censuses), sum(census.warming for census in censuses)
        still_open = sum(len(stream.incidents()) for stream in streams)
        missing = sum((Counter(stream.decoder.missing) for stream in streams), Counter[str]())
        parts = [
            f"{counted(self.records, 'record')}: {self.scored:,} scored, {counted(self.alarms, 'alarm')}",
            f"{self.rejects.total():,} rejected" + (f" ({_most(self.rejects)})" if self.rejects else ""),
            *([counted(self.tombstones, "tombstone")] if self.tombstones else []),
            f"{counted(keys, 'key')}, {warming:,} still warming",
            f"{counted(self.incidents, 'incident')}, {still_open:,} open",
        ]
        totals = {name: getattr(self, name) for name in ("records", "scored", "alarms", "rejects", "tombstones")}
        totals |= {"keys": keys, "warming": warming, "incidents": self.incidents, "incidents_open": still_open}
        if missing:
            log.info("missing values: %s", _most(missing, NAMES_SHOWN))
        if self.rows and not self.scored and keys and warming == keys:
            log.warning("no record got a verdict, since no key has finished its warm-up; --warmup N sets its length")
        log.info("; ".join(parts), extra={"fields": {"summary": totals}})

    def _note_rejects(self, output: Output, rows: int) -> None:
        """Say the first reject of each cause, and say when nearly all of the latest records are rejects."""
        news = []
        for reject in output.rejects:
            if reject.cause not in self.rejects:
                news.append(_describe(reject, output))
            self.rejects[reject.cause] += 1
        self.first_reject = self.first_reject or next(iter(news), None)
        self._window_rows += rows
        self._window_rejects += len(output.rejects)
        if self._nearly_all_rejected() and output.rejects and self.rejects.total() > self._quiet_until:
            self._quiet_until = QUIET_FACTOR * self.rejects.total()
            log.warning("nearly every record is being rejected, such as %s", _describe(output.rejects[0], output))
            news = [told for told in news if told != _describe(output.rejects[0], output)]
        for told in news:
            log.warning("rejected %s (more of this kind %s)", told, self._others)

    def _nearly_all_rejected(self) -> bool:
        rejects, records = self._window_rejects, self._window_rows + self._window_rejects
        if records < WINDOW:
            return False
        self._window_rows = self._window_rejects = 0
        return rejects >= NEARLY_ALL * records


def _describe(reject: Reject, output: Output) -> str:
    partition = "" if output.partition is None else f" of partition {output.partition}"
    source = f" in {output.source}" if output.source else ""
    return f"offset {reject.offset}{partition}{source}: {reject.reason}"


def _most(counts: Mapping[str, int], limit: int | None = None) -> str:
    shown = [f"{name} {count:,}" for name, count in Counter(counts).most_common(limit)]
    return ", ".join(shown + ([f"and {len(counts) - len(shown):,} more"] if len(counts) > len(shown) else []))
