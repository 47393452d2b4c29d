"""The one place that decides what the settings leave open about a file, for `run` and `inspect` alike."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise

from detector.decode import preview, values
from detector.decode.lines import Lines
from detector.decode.parser import Parser
from detector.decode.preview import Preview
from detector.decode.record import BadRecord, Framing, Record, shown
from detector.decode.roles import Roles
from detector.decode.series import FEWEST_STEPS, comes_in_parts, find_numbering
from detector.decode.settings import InputSettings
from detector.decode.time_finder import find_qualifiers, find_time
from detector.decode.values import EITHER_MARK, decimal_mark
from detector.errors import DetectorError, UsageError
from detector.model.rows import NO_TIME
from detector.model.settings import ModelSettings
from detector.sources import order
from detector.state.marks import Part

log = logging.getLogger(__name__)

LOOK_AHEAD = 2**25
"""Bytes, at most, in which to look for a number or a date that settles a doubt."""
FIRST_BYTES = 2**14
"""A file with dates has one this early."""
ENOUGH_CELLS = 200
"""That show a decimal mark. A file in which they disagree has no one mark."""
NEAR_A_THOUSAND = re.compile(r"[1-9](\.\d)?\d\d")
DAY_OR_MONTH = re.compile(
    rb"(?<![\w./:-])(\d\d?)(\\?/|-| )(\d\d?)\2(?:(?:19|20)\d\d(?!\d)|(?<! )\d\d(?=[ T,;\t\"]|$))", re.MULTILINE
)
SHORT_DATE = re.compile(rb"(?<![\w./:-])(\d\d([-./])\d\d\2)(\d\d)[ T,;\t]+(\d\d?:[\d:]+)")

Batch = tuple[Sequence[bytes], Framing]


class Conventions:
    """What the records seen so far prove."""

    def __init__(self, inputs: InputSettings) -> None:
        self.roles = Roles(inputs, ModelSettings().max_sensors)
        self._inputs, self.parser = inputs, Parser(self.roles)
        self._records: list[Record] = []
        self._first: list[bytes | None] = []
        self.date_order: str | None = inputs.date_order
        self._marks: dict[str, str] = {}
        """By decimal mark, a cell that proves it."""
        self._either: dict[str, str] = {}
        """By mark, a cell in which it may be either kind."""
        self._pointed: dict[str, str] = {}
        self._hundreds: dict[str, str] = {}
        """By sensor of a file with semicolons, a cell such as 1.234, and one such as 987."""
        self._has_open_order = False
        self._size = self._proofs = 0

    @property
    def has_enough(self) -> bool:
        return len(self._first) >= preview.RECORDS or (
            self._size >= preview.BYTES and len(self._first) >= preview.FEWEST
        )

    @property
    def in_doubt(self) -> bool:
        """Whether a value has been seen that more records might settle, and it is not too late to read them."""
        return (self._has_open_decimal or (self._has_open_order and not self.date_order)) and self._size < LOOK_AHEAD

    @property
    def _has_open_decimal(self) -> bool:
        return ("," in self._either or bool(self._leaping)) and not self._marks and not self._inputs.decimal

    @property
    def _leaping(self) -> list[str]:
        """The sensors that would leap from hundreds to about one, were their points decimal."""
        return [name for name in self._pointed if name in self._hundreds]

    def see(self, payloads: Sequence[bytes | None], framing: Framing) -> None:
        """Look at more records."""
        first = [] if self.has_enough else list(preview.first_few(chain(self._first, payloads)))[len(self._first) :]
        records = list(preview.parsed(self.parser, first, framing))
        self._first += first
        self._records += records
        self._see_numbers(records, framing)
        if self._has_open_decimal:
            self._see_numbers(preview.parsed(self.parser, payloads[len(first) :], framing), framing)
        is_text = isinstance(payloads, Lines | list | tuple)
        lines = Lines.of(payloads if is_text else first)
        text = lines.text[lines.starts[0] : lines.ends[-1]] if lines else b""
        self._size += len(text) or LOOK_AHEAD // 32
        if first and not self._inputs.time_format and SHORT_DATE.search(text, 0, FIRST_BYTES):
            _refuse_year_first(text, framing.path)
        if self.date_order is None and (self._has_open_order or DAY_OR_MONTH.search(text, 0, FIRST_BYTES)):
            self._see_dates(text)

    def decide(self, framing: Framing) -> Preview:
        """The first records, with the framing under which they and the rest are to be read."""
        framing = replace(framing, decimal=self._decimal(framing), date_order=self.date_order)
        framing = replace(framing, **find_time(Preview(self._records, self.roles, framing))._asdict())
        framing = replace(framing, qualifiers=find_qualifiers(Preview(self._records, self.roles, framing)))
        seen = Preview(self._records, self.roles, framing)
        is_split = self._inputs.join is None and not self._inputs.narrow and comes_in_parts(seen)
        seen.framing = replace(framing, numbering=find_numbering(seen), join=framing.join or is_split or None)
        return seen

    def _decimal(self, framing: Framing) -> str | None:
        given, proven = self._inputs.decimal, next(iter(self._marks)) if len(self._marks) == 1 else None
        if given and proven and proven != given and self._proofs >= len(self._records) / 10:
            problem = f"numbers such as {shown(self._marks[proven])} have the decimal mark {proven!r}"
            raise UsageError(f"{framing.path}: {problem}, but --decimal is {given!r}")
        if given:
            return given
        if self._leaping and not self._marks:
            name = self._leaping[0]
            cells = f"{shown(self._pointed[name])} beside {shown(self._hundreds[name])}"
            problem = f"{shown(name)} has {cells}, so its point may mark decimals or thousands"
            raise UsageError(f"{framing.path}: {problem}: set --decimal to '.' or ','")
        if proven == ",":
            log.info("%s: numbers have decimal commas", framing.path)
        elif "." in self._either and framing.delimiter == ";" and not proven:
            cell, remedy = shown(self._either["."]), "if it marks thousands, set --decimal ','"
            log.warning("%s: the point in %s is read as a decimal point: %s", framing.path, cell, remedy)
        return proven

    def _see_dates(self, text: bytes) -> None:
        self._has_open_order = True
        for match in DAY_OR_MONTH.finditer(text):
            first, second = int(match[1]), int(match[3])
            if 0 < min(first, second) <= 12 < max(first, second) <= 31:
                self.date_order = "dmy" if first > 12 else "mdy"
                return

    def _see_numbers(self, records: Iterable[Record], framing: Framing) -> None:
        for record in records:
            if self._proofs >= ENOUGH_CELLS:
                return
            texts, read = self._uses(record, framing)
            ignored = self.roles.ignored.among(record.fields)
            for name, cell in record.fields.items():
                if type(cell) is not str or name in ignored or name in texts:
                    continue
                if framing.delimiter == ";" and name in read and (match := NEAR_A_THOUSAND.fullmatch(cell)):
                    (self._pointed if match[1] else self._hundreds).setdefault(read[name], cell)
                if "," in cell or "." in cell:
                    if mark := decimal_mark(cell):
                        self._marks.setdefault(mark, cell)
                        self._proofs += 1
                    elif name in read and EITHER_MARK.fullmatch(cell):
                        self._either.setdefault(cell[-4], cell)

    def _uses(self, record: Record, framing: Framing) -> tuple[set[str | None], dict[str, str]]:
        """The fields that name something, and those that are read as numbers, each with its sensor's name.

        Only the latter can put the decimal mark in doubt, but any number can prove it.
        """
        try:
            plan = self.roles.plan(tuple(record.fields), framing)
        except BadRecord:
            return set(), {name: name for name in record.fields}
        read = {name: name for name in (*plan.sensors, *plan.time, *(field for _, field in plan.tested))}
        if plan.pivot:
            sensor = values.text(record.fields[plan.pivot[0]])
            with suppress(BadRecord):
                if sensor in self.roles.context or self.roles.may_be_sensor(sensor):
                    read[plan.pivot[1]] = sensor
        return {*plan.key, *plan.pivot[:1], plan.mode, plan.label} - read.keys(), read


def _refuse_year_first(text: bytes, path: str) -> None:
    """Read with the year last, 24/03/13 23:50 and 24/03/14 00:00 would be a year apart."""
    stamps = SHORT_DATE.findall(text)
    for (start, _, last, clock), (next_start, _, next_last, next_clock) in pairwise(stamps):
        if start == next_start and abs(int(next_last) - int(last)) == 1 and clock != next_clock:
            date = shown((start + last).decode())
            raise UsageError(f"{path}: dates such as {date} have the year first: describe them with --time-format")


def settled(batches: Iterable[Batch], inputs: InputSettings, is_pipe: bool, parts: list[Part]) -> Iterator[Batch]:
    """A table's batches, oldest first and with its conventions. The first are held back until those are known.

    A pipe's are held only for a doubt, and only until it idles. `parts` is as for `order.in_order`.
    """
    batches, conventions = iter(batches), Conventions(inputs)
    held: list[Sequence[bytes]] = []
    framing, damage = Framing(""), None
    try:
        for payloads, own in batches:
            if len(payloads):
                held.append(payloads)
                conventions.see(payloads, framing := own)
            elif not held:
                yield payloads, own
                continue
            if (is_pipe and not len(payloads)) or ((is_pipe or conventions.has_enough) and not conventions.in_doubt):
                break
    except DetectorError as error:
        damage = error  # what came before it is still read
    if held:
        yield from _ordered(
            chain(_drained(held), (payloads for payloads, _ in batches)), conventions.decide(framing), is_pipe, parts
        )
    if damage:
        raise damage


def _ordered(batches: Iterator[Sequence[bytes]], seen: Preview, is_pipe: bool, parts: list[Part]) -> Iterator[Batch]:
    framing = seen.framing
    if framing.date_order is None and (seen.times == NO_TIME).any():
        # An earlier file may have shown the order of day and month. A month's first 12 days sort alike in either.
        seen = Preview(seen.records, seen.roles, replace(framing, date_order="dmy"))
    steps_back = order.steps_back(seen)
    by_series = framing.reordered == order.BY_SERIES or (not is_pipe and order.may_be_by_series(seen))
    if is_pipe and not by_series:
        if steps_back >= FEWEST_STEPS:
            problem = f"the records come with the newest first, and a pipe ({framing.path}) cannot be put in order"
            raise DetectorError(f"{problem}: save them to a file, and name that")
    elif not is_pipe and not steps_back and order.is_shuffled(seen):
        log.info("%s %s, so it is sorted", framing.path, order.SHUFFLED)
        framing = replace(framing, reordered=order.SHUFFLED)
    elif steps_back or by_series:
        if steps_back:
            log.info("%s %s, so it is read from its end", framing.path, order.NEWEST_FIRST)
        framing = replace(framing, reordered=order.NEWEST_FIRST if steps_back else order.BY_SERIES)
    if framing.reordered or parts:
        dated = replace(framing, date_order=seen.framing.date_order)
        batches = order.in_order(batches, seen.roles, dated, by_series, parts)
    for payloads in batches:
        yield payloads, framing


def _drained(batches: list[Sequence[bytes]]) -> Iterator[Sequence[bytes]]:
    while batches:
        yield batches.pop(0)
