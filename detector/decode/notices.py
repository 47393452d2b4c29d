"""Counts missing values, and tells the user once how the fields were understood."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from detector.decode.names import looks_like_label, words_of
from detector.decode.record import Framing, Record, Tag, shown, some
from detector.decode.roles import Plan, Roles
from detector.decode.shapes import format_of_fields
from detector.decode.times import COMPACT, LAST_EXCEL_DAY, RECENT, UNITS, is_time, looks_like_time, unit_of
from detector.decode.values import loose_number, text
from detector.model.rows import Rows

log = logging.getLogger(__name__)

MOST_NAMES = 100_000
"""Names beyond this many are still scored, but not counted or announced."""
MOST_NOTICES = 10
"""About fields that appear later."""
BARE_DATE = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d")
LIKE_A_MOMENT = re.compile(r"(?=.*\b(?:19|20)\d\d\b).{0,30}\b\d\d?:\d\d.{0,30}")
HOUR_NAMES = ("time", "hour", "hhmm", "hhmmss", "uhrzeit")
WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* [^\W\d][\w/²³]{0,5}")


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

    def see(self, rows: Rows, examples: Mapping[Plan, Record], framing: Framing) -> None:
        """Count a batch, and announce what is new in it. `examples` has a record for each plan."""
        new = self._count(rows)
        if self._said <= MOST_NOTICES:
            others = self._new_others(examples)
            if not self._introduced and examples:
                self._introduced = True
                self._introduce(*next(iter(examples.items())), framing)
            if new or others:
                self._announce(new, others)
        for name in filter(looks_like_label, new[:MOST_NAMES]):
            if name not in self._roles.wanted.among(new).names:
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
            placed = plan.placed
            for name, value in record.fields.items():
                if name in placed or name in self._sensors or name in self._others or type(value) is Tag:
                    continue
                if name in plan.sensors and math.isfinite(loose_number(text(value))):  # its row is rejected, or waits
                    continue
                self._others.add(name)
                is_word = isinstance(value, str) and value and name in plan.sensors
                if is_word and WITH_UNIT.fullmatch(value) and len(self._others) <= MOST_NOTICES:
                    remedy = "if it is a reading, export plain numbers (in Grafana, turn off 'Formatted data')"
                    log.warning("%s holds %s, which is no number: %s", shown(name), shown(value), remedy)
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

    def _introduce(self, plan: Plan, record: Record, framing: Framing) -> None:
        roles = {"Key": plan.key, "Time": plan.time, "Mode": [plan.mode], "Label": [plan.label]}
        if said := [f"{role}: {some(filter(None, names))}." for role, names in roles.items() if any(names)]:
            log.info("%s", " ".join(said))
        if self._inputs.format is None and (likely := format_of_fields(record.fields)):
            log.warning("The records look like %s's. If they are, set --format %s", likely.title(), likely)
        if not (self._inputs.time_unit or self._inputs.time_format or framing.time_unit):
            doubt = self._doubt_of_time(plan, record, framing.time_format is not None)
            if doubt and self._inputs.time != "" and record.time is None:
                log.warning("%s", doubt)

    def _doubt_of_time(self, plan: Plan, record: Record, is_dated: bool) -> str | None:
        """What the first record suggests is wrong with the time. `is_dated`: its digits are known to be a date."""
        fields = record.fields
        if not plan.time:
            names = (
                name
                for name, value in fields.items()
                if looks_like_time(value) or LIKE_A_MOMENT.fullmatch(str(value)[:70])
            )
            return next((f"{shown(name)} seems to hold times. If it does, set --time to it" for name in names), None)
        if len(plan.time) > 1 or ":" in (value := text(fields[plan.time[0]])) or COMPACT.fullmatch(value):
            return None
        if is_time(value) or (is_dated and BARE_DATE.fullmatch(value)):
            remedy = "If so, name both in --time, and describe them with --time-format"
            names = (name for name in fields if name not in plan.placed and words_of(name) in HOUR_NAMES)
            return next(
                (f"The time is only a date, and {shown(name)} may hold its hour. {remedy}" for name in names), None
            )
        if is_dated or not (count := loose_number(value)) >= LAST_EXCEL_DAY:
            return None
        if BARE_DATE.fullmatch(value):
            return f"The time {value} is read as seconds: if it is a date, set --time-format %Y%m%d"
        if RECENT[0] <= count * UNITS[unit := unit_of(count)] < RECENT[1]:
            return None
        return f"The time {value} is no recent one in {unit} since 1970. If that is not what it counts, see --time-unit"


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
