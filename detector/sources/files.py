"""Files, folders and standard input as batches of messages."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np

from detector.config.mqtt import is_mqtt
from detector.decode.lines import Lines
from detector.decode.record import Framing, path_as_text, some
from detector.decode.settings import InputSettings
from detector.errors import DetectorError, UsageError
from detector.model.rows import NO_TIME
from detector.records import Messages
from detector.sources.avro_file import read_avro
from detector.sources.chunks import CHUNK, as_utf8, is_pipe, opened, read_chunks, unpacked
from detector.sources.conventions import Batch, Conventions, settled
from detector.sources.parquet_file import ParquetFile
from detector.sources.quiet import quietly
from detector.sources.text_file import read_text
from detector.sources.workbook import read_workbook
from detector.state.marks import Part

log = logging.getLogger(__name__)

EXTENSIONS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".avro": "avro",
    ".lp": "influx",
}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
ROTATED = re.compile(r"(?<=[a-z])[._-](\d[\d_.-]*)$")
"""What logrotate adds after a file's extension: `pump.csv.1` or `pump.csv-20240301`."""
YEAR_LAST = re.compile(
    r"(?<![\d.-])\d\d?([._-])\d\d?\1(?:19|20)\d\d(?!\d)|"
    r"(?<!\d)(?:\d\d?[._-]|\d\d|\d{4})(?:19|20)\d\d(?!\d|([._-])\d\d\2\d\d)"
)
"""A date in a name that may not sort as time does: 31-12-2023, 12-2023 or 31122023, but not pump1_2023-12-31."""
MOST_PEEKED, PEEKED_RECORDS = 1000, 30
"""A folder's files are put in the order of their times if there are at most so many, by so many records of each."""


def expand(paths: Iterable[str | os.PathLike[str]], inputs: InputSettings) -> list[str]:
    """The files to read, in order, with each folder replaced by the data files anywhere under it."""
    found: list[str] = []
    for path in map(str, paths):
        if is_mqtt(path):
            raise UsageError("an MQTT broker keeps no history, so this needs files; `detector run` reads from one")
        if path != "-" and not os.path.exists(path):
            raise UsageError(f"cannot read {path}: no such file or folder")
        found += _by_time(_files_under(path), inputs) if os.path.isdir(path) else [path]
    if len(found) > len(set(map(os.path.realpath, found))):
        raise UsageError("a file is among the inputs twice")
    return found


def format_of_name(path: str) -> str | None:
    """The format that the file's extension names."""
    return EXTENSIONS.get(Path(ROTATED.sub("", path.lower().removesuffix(".gz"))).suffix)


def is_plain_text(path: str, inputs: InputSettings) -> bool:
    """Whether the file's bytes are its lines, so that a writer can add to it one at a time."""
    is_packed = path.lower().endswith((".gz", *WORKBOOKS))
    return not is_packed and (inputs.format or format_of_name(path)) not in ("parquet", "avro")


class FileReader:
    """Iterate it for the file's messages. While a pipe is idle, an empty batch comes every half second."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        inputs: InputSettings,
        source: str | None = None,
        skip: int = 0,
        size: int | None = None,
        parts: list[Part] | None = None,
    ) -> None:
        """`source` goes on each batch. The first `skip` records are passed over, and all after `size` bytes.

        `parts` holds the order in which earlier runs read the file's first table, and gains that of this one.
        """
        self._size, self._parts = size, parts
        self._path, self._inputs, self._source, self._skip = os.fspath(path), inputs, source, skip
        self._format = inputs.format or format_of_name(self._path)
        self.top: Messages | None = None
        """Once a record has come, the one at the top of the file, which sorting may not leave first."""
        self._done = 0
        self._total = os.path.getsize(path) if self._path != "-" and os.path.isfile(path) else None

    def progress(self) -> int:
        """The bytes read of a regular file."""
        return self._done

    def __iter__(self) -> Iterator[Messages]:
        with opened(self._path, self._size) as file:
            offset = 0
            for payloads, framing in self._batches(file):
                skip, offset = max(0, self._skip - offset), offset + len(payloads)
                payloads = payloads[skip:] if skip else payloads
                yield Messages(payloads, np.arange(offset - len(payloads), offset), self._source, framing=framing)
        self._done = self._total or self._done

    def peek(self) -> tuple[Conventions, Framing]:
        """What its first few records show."""
        conventions, framing = Conventions(self._inputs), Framing("")
        with opened(self._path, self._size) as file:
            for payloads, own in filter(lambda batch: len(batch[0]), chain.from_iterable(self._tables(file))):
                framing = replace(own, constants=own.constants + partitions_of(self._path))
                conventions.see(payloads[:PEEKED_RECORDS], framing)
                break
        return conventions, framing

    def _batches(self, file: IO[bytes]) -> Iterator[Batch]:
        partitions = partitions_of(self._path)
        for number, table in enumerate(self._tables(file)):
            parts = [] if number or self._parts is None else self._parts
            placed = ((payloads, replace(own, constants=own.constants + partitions)) for payloads, own in table)
            batches = settled(map(self._note_top, placed), self._inputs, is_pipe(file), parts)
            is_small = self._total is not None and self._total < CHUNK and is_plain_text(self._path, self._inputs)
            yield from _as_one(batches) if is_small and not self._skip else batches

    def _note_top(self, batch: Batch) -> Batch:
        if self.top is None and len(batch[0]):
            self.top = Messages([batch[0][0]], np.arange(1), framing=batch[1])
        return batch

    def _tables(self, file: IO[bytes]) -> Iterable[Iterable[Batch]]:
        """A workbook has one for each sheet, and any other file is one."""
        is_workbook = self._path.lower().endswith(WORKBOOKS)
        if (is_workbook or self._format == "parquet") and is_pipe(file):
            kind = "A workbook" if is_workbook else "Parquet"
            raise UsageError(f"{kind} cannot be read from a pipe, since its index is at the end: name the file")
        if is_workbook:
            return read_workbook(file, self._path, self._inputs)
        return [self._parquet(file) if self._format == "parquet" else self._records(file)]

    def _parquet(self, file: IO[bytes]) -> Iterator[Batch]:
        parquet = ParquetFile(unpacked(file, self._path), self._path, self._inputs.max_record_bytes)
        for batch in parquet:
            self._done = round(parquet.share_read * (self._total or 0))
            yield batch

    def _records(self, file: IO[bytes]) -> Iterator[Batch]:
        if self._format == "avro":
            batches = read_avro(unpacked(file, self._path), self._path, self._inputs.max_record_bytes)
        else:
            chunks = as_utf8(read_chunks(file, self._path), self._inputs.encoding, self._path)
            batches = read_text(chunks, self._format, self._inputs, self._path, is_pipe(file))
        for lines, framing in batches:
            self._done = 0 if self._total is None else file.tell()
            yield lines, framing


def partitions_of(path: str) -> tuple[tuple[str, str], ...]:
    """The fields of the folders named FIELD=VALUE, as Hive and Spark write them."""
    folders = path_as_text(os.path.dirname(path)).split("/")
    pairs = [tuple(map(unquote, folder.split("=", 1))) for folder in folders if "=" in folder[1:]]
    return tuple({name: "" if value == NO_PARTITION else value for name, value in pairs}.items())


def _as_one(batches: Iterator[Batch]) -> Iterator[Batch]:
    """A small file in one batch, so that a field which it lacks is known before any record is scored."""
    if found := list(batches):
        yield Lines.of([line for lines, _ in found for line in lines]), replace(found[-1][1], whole=True)


def _files_under(folder: str) -> list[str]:
    """Those with a known extension, or all if none has one, in the order of their names and numbers."""
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    visible = [str(path) for path in paths if not any(part[0] in "._~" for part in path.relative_to(folder).parts)]
    visible.sort(key=_order)
    if not visible:
        raise UsageError(f"the folder {folder} holds no files")
    chosen = [path for path in visible if format_of_name(path)]
    chosen = chosen or [path for path in visible if path.lower().endswith(WORKBOOKS)] or visible
    if passed := sorted(set(visible) - set(chosen), key=_order):
        log.info("Not read, having none of the other files' extensions: %s.", some(passed))
    return chosen


def _by_time(paths: list[str], inputs: InputSettings) -> list[str]:
    """Names that differ only in their numbers are in order. Others may not be, as April comes before March.

    In the wrong order, a whole file would be rejected as late.
    """
    stems = {re.sub(r"\d+", "", _order(path)[0]) for path in paths}
    in_order = len(stems) == 1 and not any(YEAR_LAST.search(os.path.basename(path)) for path in paths)
    if in_order or inputs.key_by_file or inputs.time == "" or not 1 < len(paths) <= MOST_PEEKED:
        return paths
    times = _first_times(paths, inputs)
    starts: dict[str, int] = {}
    for path in paths:  # a log and those rotated out of it stay together, whatever their clock said
        starts[_order(path)[0]] = max(starts.get(_order(path)[0], NO_TIME), times.get(path, NO_TIME))
    ordered = paths if NO_TIME in starts.values() else sorted(paths, key=lambda path: starts[_order(path)[0]])
    if ordered != paths:
        log.info("The files are read in the order of their times: %s.", some(ordered))
    return ordered


def _first_times(paths: list[str], inputs: InputSettings) -> dict[str, int]:
    """A time from the start of each file that has one. Whatever is wrong with a file is said when it is read."""
    peeked, times = {}, {}
    with quietly():
        for path in paths:
            with suppress(DetectorError):
                peeked[path] = FileReader(path, inputs).peek()
        order = next(filter(None, (conventions.date_order for conventions, _ in peeked.values())), None)
        for path, (conventions, framing) in peeked.items():
            conventions.date_order = conventions.date_order or order
            with suppress(DetectorError):
                if len(known := np.setdiff1d(conventions.decide(framing).times, NO_TIME)):
                    times[path] = int(known[len(known) // 2])
    return times


def _order(path: str) -> tuple[str, int, str, str]:
    """A file comes after those that were rotated out of it: `.2` before `.1`, and dates as they rise."""
    name = path.removesuffix(".gz")
    age, added = 0, ""
    if (rotated := ROTATED.search(name)) and format_of_name(name):
        name, added = name[: rotated.start()], rotated[1]
        age = 1 + (int(added) if added.isdecimal() and len(added) < 6 else 0)
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), name), -age, added, path
