"""Counts missing values, and tells the user once how the fields were understood."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from detector.decode.record import Record, Tag, shown, some
from detector.decode.roles import Plan, Roles, looks_like_label
from detector.decode.shapes import format_of_fields
from detector.decode.times import DAY, is_time
from detector.model.rows import NO_TIME, Rows

log = logging.getLogger(__name__)

MOST_NAMES = 100_000
"""Names beyond this many are still scored, but not counted or announced."""
MOST_NOTICES = 10
"""About fields that appear later."""
BARE_DATE = re.compile(r"((?:19|20)\d\d)([01]\d)([0-3]\d)")
EARLY = 1000 * DAY
"""A number that gives a time before this was hardly counted from 1970."""


class Notices:
    """Nothing here changes a verdict, so nothing is saved."""

    def __init__(self, roles: Roles) -> None:
        self._roles, self._inputs = roles, roles.inputs
        self._sensors: set[str] = set()
        self._gaps: Counter[str] = Counter()
        self._others: set[str] = set()
        self._said = 0
        self._introduced = False

    @property
    def missing(self) -> dict[str, int]:
        """Missing values by sensor. A field that is not in a record is not counted."""
        return {name: count for name, count in self._gaps.items() if name in self._sensors}

    def see(self, rows: Rows, examples: Mapping[Plan, Record]) -> None:
        """Count a batch, and announce what is new in it. `examples` has a record for each plan."""
        new = self._count(rows)
        if self._said <= MOST_NOTICES:
            others = self._new_others(examples)
            if not self._introduced and examples:
                self._introduced = True
                self._introduce(*next(iter(examples.items())), rows)
            if new or others:
                self._announce(new, others)
        for name in filter(looks_like_label, new[:MOST_NAMES]):
            if name not in self._roles.wanted.names:
                log.warning("%s is named like a label but used as a sensor: see --label and --ignore", shown(name))

    def _count(self, rows: Rows) -> list[str]:
        new = []
        for names, total, present in _tallies(rows):
            for name, count in zip(names, present, strict=True):
                if count < total and (name in self._gaps or len(self._gaps) < MOST_NAMES):
                    self._gaps[name] += total - count
                if count and name not in self._sensors and len(self._sensors) < MOST_NAMES:
                    self._sensors.add(name)
                    new.append(name)
        return new

    def _new_others(self, examples: Mapping[Plan, Record]) -> list[str]:
        found = []
        for plan, record in examples.items():
            placed = {*plan.key, *plan.time, *self._roles.pivot, self._inputs.mode, self._inputs.label}
            for name, value in record.fields.items():
                if name in placed or name in self._sensors or name in self._others or type(value) is Tag:
                    continue
                self._others.add(name)
                is_word = isinstance(value, str) and value and self._roles.is_sensor(name)
                found.append(f"{name} ({shown(value, 24)})" if is_word else name)
        if self._inputs.narrow:  # tags that have had no number yet
            found += sorted(wordy := self._gaps.keys() - self._sensors - self._others)
            self._others |= wordy
        return found

    def _announce(self, new: list[str], others: list[str]) -> None:
        parts = [f"{'More sensors' if len(self._sensors) > len(new) else 'Sensors'}: {some(new)}."] if new else []
        parts += [f"Not sensors: {some(others)}."] if others else []
        self._said += 1
        parts += ["Further fields will not be listed."] if self._said > MOST_NOTICES else []
        log.info("%s", " ".join(parts))

    def _introduce(self, plan: Plan, record: Record, rows: Rows) -> None:
        roles = {"Key": plan.key, "Time": plan.time, "Mode": [self._inputs.mode], "Label": [self._inputs.label]}
        if said := [f"{role}: {some(filter(None, names))}." for role, names in roles.items() if any(names)]:
            log.info("%s", " ".join(said))
        if self._inputs.format is None and (likely := format_of_fields(record.fields)):
            log.warning("The records look like %s's. If they are, set --format %s", likely.title(), likely)
        if not plan.time and record.time is None and self._inputs.time is None:
            for name in [name for name, value in record.fields.items() if looks_like_time(value)][:1]:
                log.warning("%s seems to hold times. If it does, set --time to it", shown(name))
        elif plan.time and self._inputs.time_unit is None and len(rows) and rows.time is not None:
            value = record.fields[plan.time[-1]]
            if NO_TIME < rows.time[0] < EARLY and ":" not in str(value):
                remedy = "for another unit, or a spreadsheet's days, set --time-unit"
                if date := BARE_DATE.fullmatch(str(value)):
                    remedy = f"if it is a date, write it as {'-'.join(date.groups())}, or durations will be wrong"
                log.warning("The time %s is read as seconds: %s", shown(value), remedy)


def looks_like_time(value: object) -> bool:
    """Whether the value is a date, or a count of seconds (or thousandths, and so on) from 1970 to these years."""
    digits = str(value).partition(".")[0]
    if digits.isascii() and digits.isdecimal() and len(digits) in (10, 13, 16, 19):
        return "14" <= digits[:2] <= "20"
    return isinstance(value, str) and is_time(str(value))  # a Tag would be no number


def _tallies(rows: Rows) -> Iterator[tuple[tuple[str, ...], int, list[int]]]:
    """For each layout: its names, its number of rows, and how many of them have a value for each name."""
    finite, totals = np.isfinite(rows.values), np.bincount(rows.layout, minlength=len(rows.layouts))
    widths = np.array([len(names) for names in rows.layouts], np.int64)
    firsts, present = widths.cumsum() - widths, np.repeat(totals, widths)
    if not finite.all():
        gaps, order = np.flatnonzero(~finite), np.lexsort((widths[rows.layout], rows.start))
        row = order[np.searchsorted(rows.start[order], gaps, "right") - 1]
        present -= np.bincount(firsts[rows.layout[row]] + gaps - rows.start[row], minlength=len(present))
    counts = present.tolist()
    for names, total, first in zip(rows.layouts, totals.tolist(), firsts.tolist(), strict=True):
        yield names, total, counts[first : first + len(names)]
