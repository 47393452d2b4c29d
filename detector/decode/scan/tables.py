"""Sorts a batch's lines by template, and gives each lot as a table."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import numpy as np

from detector.decode.lines import Lines
from detector.decode.record import BadRecord, Field, Own, Record
from detector.decode.scan.scanner import Spans, gather, scan
from detector.decode.scan.template import DIGITS, MARKER, NAME, VALUE, Template, hole_of
from detector.model.rows import Floats, Ints

FEWEST_VALUES = 128
"""Fewer are quicker record by record."""
MOST_FAILURES = 4
"""Samples in one batch that make no table. After so many, the lines that are left go one by one."""


def tables(
    lines: Lines, limit: int, decimal: str | None, template_of: Callable[[bytes], Template]
) -> Iterator["Scanned"]:
    """Tables of the lines that fit a template. `template_of` makes one from a sample, or raises BadRecord."""
    left, failures, tried = _usable(lines, limit), 0, []
    while len(left) and failures < MOST_FAILURES:
        sample, found = left[len(left) // 2], 0
        with suppress(BadRecord):
            if (template := template_of(lines[sample])) not in tried:
                tried.append(template)
                table = Scanned(lines, left, template, decimal)
                left = (
                    left[np.isin(left, table.places, invert=True, kind="table")]
                    if len(table.places) < len(left)
                    else left[:0]
                )
                if (found := len(table.places) * len(template.kinds)) >= FEWEST_VALUES:
                    yield table
        left, failures = left[left != sample], failures + (found < FEWEST_VALUES)


class Scanned:
    """The lines that fit one template, as a `record.Table`."""

    def __init__(self, lines: Lines, places: Ints, template: Template, decimal: str | None) -> None:
        self._letters, self._template = lines.letters, template
        self.has = {own for own in Own if self._marked(own) is not None}
        places = places[lines.sizes[places] >= template.shortest]  # which bounds the arrays by the size of the text
        size = len(places), len(template.kinds)
        numbers, spans, odd = np.empty(size), np.empty((*size, 2), np.int32), np.empty(size, np.bool_)
        fits, bounds = np.empty_like(places), (lines.starts[places], lines.ends[places])
        fits = fits[: scan(self._letters, *bounds, template.pattern(decimal), numbers, spans, odd, fits)]
        self.places, self._numbers, self._spans = places[fits], numbers[: len(fits)], spans[: len(fits)]
        if (odd := odd[: len(fits)]).any() and len(invalid := self._invalid(odd)):
            kept = np.delete(np.arange(len(fits)), invalid)
            self.places, self._numbers, self._spans = self.places[kept], numbers[kept], spans[kept]

    @property
    def names(self) -> Any:
        return self._template.marked.fields.keys()

    def numbers(self, fields: Sequence[Field]) -> Floats:
        holes = [self._hole(field) for field in fields]
        numbers = self._numbers.take([hole or 0 for hole in holes], 1)
        numbers[:, [at for at, hole in enumerate(holes) if hole is None]] = np.nan
        return numbers

    def values(self, field: Field, rows: Any = slice(None)) -> list[Any]:
        if (hole := self._hole(field)) is not None:
            return self._read(hole, rows)
        parts, count = MARKER.split(self._marked(field)), len(self.places[rows])
        columns = [self._read(int(part), rows) if at % 2 else repeat(part, count) for at, part in enumerate(parts)]
        return list(map("".join, zip(*columns, strict=True)))

    def spelled(self, field: Field) -> bytes:
        hole = self._hole(field)
        return b"" if hole is None else self._text(self._spans[:, hole], unquote=True)

    def _marked(self, field: Field) -> Any:
        marked: Record = self._template.marked
        return marked.key if field is Own.KEY else marked.time if field is Own.TIME else marked.fields[field]

    def _hole(self, field: Field) -> int | None:
        return hole_of(self._marked(field)) if isinstance(field, Own) else self._template.holes.get(field)

    def _read(self, hole: int, rows: Any) -> list[Any]:
        text, kind, read = self._text(self._spans[rows, hole]), self._template.kinds[hole], self._template.dialect.read
        if kind == VALUE and read:
            return read(text)
        texts = text.decode().split("\n")[:-1]
        return texts if kind == NAME else list(map(int if kind == DIGITS else str.strip, texts))

    def _text(self, spans: Spans, unquote: bool = False) -> bytes:
        spans = np.ascontiguousarray(spans.view(np.int64)).view(np.int32)  # a pair at a time is quicker
        text = np.empty(int((spans[:, 1] - spans[:, 0]).sum()) + len(spans), np.uint8)
        return text[: gather(self._letters, spans, unquote, text)].tobytes()

    def _invalid(self, odd: Any) -> Ints:
        """The rows with a value that the format refuses."""
        read, texts = self._template.dialect.read, self._text(self._spans[odd]).split(b"\n")[:-1]
        refused = set(texts)
        for text in list(refused):
            with suppress(BadRecord):
                if read and read(text + b"\n"):
                    refused.remove(text)
        return np.nonzero(odd)[0][[text in refused for text in texts]] if refused else np.empty(0, np.int64)


def _usable(lines: Lines, limit: int) -> Ints:
    """The places of the lines that are within the limit, are UTF-8, and start with no byte-order mark."""
    places = np.flatnonzero((lines.sizes > 0) & (lines.sizes <= limit) & (lines.ends < 2**31))
    if lines.text.isascii():
        return places
    try:
        lines.text.decode()
    except UnicodeDecodeError:
        places = places[[line.decode(errors="replace").encode() == line for line in lines[places]]]
    return places[lines.letters[lines.starts[places]] != BOM_UTF8[0]]
