"""Looks ahead in a file for its decimal mark and its order of day and month, where the first rows leave them open."""

import logging
import re
from contextlib import suppress

from detector.decode.formats.csv import cells
from detector.decode.lines import Lines
from detector.decode.record import BadRecord, shown
from detector.decode.settings import InputSettings
from detector.decode.values import EITHER_MARK, decimal_mark

log = logging.getLogger(__name__)

LOOK_AHEAD = 2**25
"""Bytes, at most."""
FIRST_BYTES = 2**14
"""A file with dates has one this early."""
FIRST_ROWS = 100
"""Where no number has a comma, these are enough."""
ENOUGH_CELLS = 200
"""That show a decimal mark. A file in which they disagree has no one mark."""
DAY_OR_MONTH = re.compile(rb"(?<![\w./:-])(\d\d?)(\\?/|-)(\d\d?)\2(?:(?:19|20)\d\d(?!\d)|\d\d(?=[ T,;\t\"]))")
DECIMAL_COMMA, QUOTED_COMMA = re.compile(rb",(?<=\d,)\d"), re.compile(rb'"[-+ ]*+[\d.]++,\d')


class Conventions:
    """What the rows seen so far prove."""

    def __init__(self, inputs: InputSettings) -> None:
        self.decimal: str | None = inputs.decimal
        self.date_order: str | None = inputs.date_order
        self._marks: list[str] = []
        self._dotted: str | None = None
        self._open_decimal = self._open_order = False
        self._seen = 0

    @property
    def in_doubt(self) -> bool:
        """Whether a value has been seen that more rows might settle, and it is not too late to read them."""
        doubt = (self._open_decimal and not self.decimal and not self._marks) or (
            self._open_order and not self.date_order
        )
        return doubt and self._seen < LOOK_AHEAD

    def see(self, lines: Lines, delimiter: str | None) -> None:
        """Look at more rows. Only CSV, which has a `delimiter`, has a decimal mark."""
        text = lines.text[lines.starts[0] : lines.ends[-1]] if lines else b""
        self._seen += len(text)
        if self.date_order is None and (self._open_order or DAY_OR_MONTH.search(text, 0, FIRST_BYTES)):
            self._see_dates(text)
        commas = QUOTED_COMMA if delimiter == "," else DECIMAL_COMMA
        if delimiter and not self.decimal and not self._marks:
            self._see_numbers(lines if self._open_decimal or commas.search(text) else lines[:FIRST_ROWS], delimiter)

    def tell(self, path: str, delimiter: str) -> None:
        """Say how numbers are read, where that is not as usual or not certain."""
        if self._marks and self.decimal == ",":
            log.info("%s: numbers have decimal commas", path)
        elif self._dotted and delimiter == ";" and not self.decimal:
            remedy = "if it marks thousands, set --decimal ','"
            log.warning("%s: the point in %s is read as a decimal point: %s", path, shown(self._dotted), remedy)

    def _see_dates(self, text: bytes) -> None:
        self._open_order = True
        for match in DAY_OR_MONTH.finditer(text):
            first, second = int(match[1]), int(match[3])
            if 0 < min(first, second) <= 12 < max(first, second) <= 31:
                self.date_order = "dmy" if first > 12 else "mdy"
                return

    def _see_numbers(self, lines: Lines, delimiter: str) -> None:
        for line in lines:
            with suppress(BadRecord):
                for cell in cells(line.decode(errors="replace"), delimiter):
                    if EITHER_MARK.fullmatch(cell):
                        self._open_decimal = self._open_decimal or "," in cell
                        self._dotted = self._dotted or (cell if "." in cell else None)
                    elif ("," in cell or "." in cell) and (mark := decimal_mark(cell)):
                        self._marks.append(mark)
            if len(self._marks) >= ENOUGH_CELLS:
                break
        if len(set(self._marks)) == 1:
            self.decimal = self._marks[0]
