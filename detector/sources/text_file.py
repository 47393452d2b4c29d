"""A text file or pipe as batches of records, with what the decoder must know about them."""

import codecs
from collections.abc import Iterator
from itertools import chain

from detector.decode.lines import Lines
from detector.decode.record import Framing
from detector.decode.settings import InputSettings
from detector.decode.shapes import format_of_lines
from detector.errors import DetectorError
from detector.sources.annotated_csv import ANNOTATED, AnnotatedCsv
from detector.sources.csv_file import CsvFile
from detector.sources.json_document import unwrapped
from detector.sources.line_breaks import INFLUX, Quoting, rejoined
from detector.sources.lines import SPREAD_JSON, one_record_a_line, split_lines
from detector.sources.order import BY_SERIES

START_BYTES = 2**16
START_LINES = 5
"""How much of a file may be needed to tell its format."""
PACKED: dict[bytes | tuple[bytes, ...], str] = {
    b"PK\3\4": "a zip archive: unpack it, or if it is a workbook, name it .xlsx",
    b"\x1f\x8b": "packed by gzip: unpack it, or name it .gz",
    (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"): "packed: unpack it",
    b"PAR1\x15": "Parquet: set --format parquet",
    b"Obj\1": "Avro: set --format avro",
}
"""By their first bytes, files that would otherwise pass for text in another encoding."""


def read_text(
    chunks: Iterator[bytes], format: str | None, inputs: InputSettings, path: str, is_pipe: bool
) -> Iterator[tuple[Lines, Framing]]:
    """Batches of records, one for each chunk at least, so an idle pipe gives empty ones."""
    start = b""
    for chunk in chunks:
        start += chunk
        if _tells_format(start.removeprefix(codecs.BOM_UTF8), format):
            break
        yield Lines.of([]), Framing(format or "csv", path)
    if packed := next((kind for magic, kind in PACKED.items() if start.startswith(magic)), None):
        raise DetectorError(f"{path} is {packed}")
    start = start.removeprefix(codecs.BOM_UTF8)
    format = format or format_of_lines(_first_lines(start))
    chunks, limit = chain([start], chunks), inputs.max_record_bytes
    framing = Framing(format, path)
    if (
        format == "csv"
        and (annotated := ANNOTATED.match(start))
        and not (inputs.pivot or inputs.time or inputs.columns)
    ):
        delimiter = (annotated[1] or annotated[2]).decode()
        batches = iter(AnnotatedCsv(rejoined(split_lines(chunks, limit), Quoting.of_csv(delimiter), limit), delimiter))
        framing = Framing("telegraf", path, join=True, reordered=BY_SERIES)
    elif format == "csv":
        return (yield from _csv_batches(CsvFile(chunks, inputs, path, is_pipe), path))
    elif format == "influx":
        batches = rejoined(map(_without_comments, split_lines(chunks, limit)), INFLUX, limit)
    else:
        batches = split_lines(one_record_a_line(chunks) if SPREAD_JSON.match(start) else chunks, limit)
        batches = unwrapped(batches) if format == "json" and not is_pipe else batches
    yield from ((lines, framing) for lines in batches)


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


def _csv_batches(file: CsvFile, path: str) -> Iterator[tuple[Lines, Framing]]:
    for lines in file:
        if (header := file.header) is None:
            yield lines, Framing("csv", path)
        else:
            yield (
                lines,
                Framing("csv", path, header.columns, header.delimiter, zone=header.zone, optional=header.optional),
            )
