"""A text file or pipe as batches of records, with what the decoder must know about them."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from detector.decode.lines import Lines
from detector.decode.record import Framing
from detector.decode.settings import InputSettings
from detector.decode.shapes import format_of_lines
from detector.sources.conventions import Conventions
from detector.sources.csv_file import CsvFile
from detector.sources.lines import SPREAD_JSON, one_record_a_line, split_lines

START_BYTES = 2**16
START_LINES = 5
"""How much of a file may be needed to tell its format."""

Batch = tuple[Lines, Framing]


def read_text(chunks: Iterator[bytes], format: str | None, inputs: InputSettings, path: str) -> Iterator[Batch]:
    """Batches of records, one for each chunk at least, so an idle pipe gives empty ones."""
    start = b""
    for chunk in chunks:
        start += chunk
        if _tells_format(start.removeprefix(codecs.BOM_UTF8), format):
            break
        yield Lines.of([]), Framing(format or "csv", path)
    start = start.removeprefix(codecs.BOM_UTF8)
    format = format or format_of_lines(_first_lines(start))
    chunks = chain([start], chunks)
    if format == "csv":
        return (yield from _settled(_csv_batches(CsvFile(chunks, inputs, path), path), inputs))
    if format != "influx" and SPREAD_JSON.match(start):
        chunks = one_record_a_line(chunks)
    batches = split_lines(chunks, inputs.max_record_bytes)
    if format == "influx":
        batches = map(_without_comments, batches)
    yield from _settled(((lines, Framing(format, path)) for lines in batches), inputs)


def _without_comments(lines: Lines) -> Lines:
    return lines.without(b"# \t", lambda line: line.lstrip().startswith(b"#"))


def _first_lines(start: bytes) -> list[bytes]:
    return [line for line in start[:START_BYTES].splitlines() if line.strip()][:START_LINES]


def _tells_format(start: bytes, format: str | None) -> bool:
    """Whether to stop waiting. One whole record is always enough."""
    if len(start) >= START_BYTES:
        return True
    lines = _first_lines(start[: max(start.rfind(b"\n"), start.rfind(b"\r"), 0)])
    lines = [line for line in lines if not line.startswith(b"#")]
    if len(lines) == 1:
        return lines[0].strip() not in (b"{", b"[") and (format or format_of_lines(lines)) != "csv"
    return len(lines) > 1


def _csv_batches(file: CsvFile, path: str) -> Iterator[Batch]:
    for lines in file:
        header = file.header
        yield lines, Framing("csv", path, header.columns, header.delimiter) if header else Framing("csv", path)


def _settled(batches: Iterable[Batch], inputs: InputSettings) -> Iterator[Batch]:
    """Hold the first batches back while later rows may yet settle how they are to be read, or until a pipe idles."""
    batches, conventions = iter(batches), Conventions(inputs)
    held: list[Batch] = []
    for lines, framing in batches:
        if not lines and not held:
            yield lines, framing
            continue
        held.append((lines, framing))
        conventions.see(lines, framing.delimiter if framing.columns else None)
        if not lines or not conventions.in_doubt:
            break
    if held:
        conventions.tell(held[0][1].path, held[0][1].delimiter)
    for lines, framing in chain(_drained(held), batches):
        yield lines, replace(framing, decimal=conventions.decimal, date_order=conventions.date_order)


def _drained(batches: list[Batch]) -> Iterator[Batch]:
    while batches:
        yield batches.pop(0)
