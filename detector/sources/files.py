"""Files, folders and standard input as batches of messages."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from detector.config.mqtt import is_mqtt
from detector.decode.lines import Lines
from detector.decode.record import Framing, some
from detector.decode.settings import InputSettings
from detector.errors import UsageError
from detector.records import Messages
from detector.sources.avro_file import read_avro
from detector.sources.chunks import CHUNK, as_utf8, is_pipe, opened, read_chunks, unpacked
from detector.sources.parquet_file import ParquetFile
from detector.sources.text_file import Batch, read_text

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
WORKBOOKS = (".xlsx", ".xls", ".ods")
ROTATED = re.compile(r"(?<=[a-z])[._-](\d[\d_.-]*)$")
"""What logrotate adds after a file's extension: `pump.csv.1` or `pump.csv-20240301`."""


def expand(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """The files to read, in order, with each folder replaced by the data files anywhere under it."""
    found: list[str] = []
    for path in map(str, paths):
        if is_mqtt(path):
            raise UsageError("an MQTT broker keeps no history, so this needs files; `detector run` reads from one")
        if path != "-" and not os.path.exists(path):
            raise UsageError(f"cannot read {path}: no such file or folder")
        found += _files_under(path) if os.path.isdir(path) else [path]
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
    ) -> None:
        """`source` goes on each batch. The first `skip` records are passed over, and all after `size` bytes."""
        self._size = size
        self._path, self._inputs, self._source, self._skip = os.fspath(path), inputs, source, skip
        self._format = inputs.format or format_of_name(self._path)
        self._done = 0
        self._total = os.path.getsize(path) if self._path != "-" and os.path.isfile(path) else None

    def progress(self) -> tuple[int, int | None]:
        """The bytes read, and the file's size if it has one."""
        return self._done, self._total

    def __iter__(self) -> Iterator[Messages]:
        if self._path.lower().endswith(WORKBOOKS):
            raise UsageError(f"{self._path} is a workbook: save the sheet as CSV")
        with opened(self._path, self._size) as file:
            offset = self._skip
            for payloads, framing in self._parquet(file) if self._format == "parquet" else self._records(file):
                yield Messages(payloads, np.arange(offset, offset + len(payloads)), self._source, framing=framing)
                offset += len(payloads)
        self._done = self._total or self._done

    def _parquet(self, file: IO[bytes]) -> Iterator[tuple[Sequence[bytes], Framing]]:
        if is_pipe(file):
            raise UsageError("Parquet cannot be read from a pipe, since its index is at the end: name the file")
        parquet = ParquetFile(unpacked(file, self._path), self._path, self._skip, self._inputs.max_record_bytes)
        for batch in parquet:
            self._done = round(parquet.share_read * (self._total or 0))
            yield batch

    def _records(self, file: IO[bytes]) -> Iterator[tuple[Sequence[bytes], Framing]]:
        if self._format == "avro":
            batches = read_avro(unpacked(file, self._path), self._path, self._inputs.max_record_bytes)
        else:
            chunks = as_utf8(read_chunks(file, self._path), self._inputs.encoding, self._path)
            batches = read_text(chunks, self._format, self._inputs, self._path)
        if self._total is not None and self._total < CHUNK and self._format != "avro" and not self._skip:
            batches = _as_one(batches) if not self._path.lower().endswith(".gz") else batches
        skip = self._skip
        for lines, framing in batches:
            self._done = self._done + int(lines.sizes.sum()) if self._total is None else file.tell()
            yield lines[skip:] if skip else lines, framing
            skip = max(0, skip - len(lines))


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
    chosen = [path for path in visible if format_of_name(path)] or visible
    if passed := [path for path in visible if not format_of_name(path)] if len(chosen) < len(visible) else []:
        log.info("Not read, having no data file's extension: %s.", some(passed))
    return chosen


def _order(path: str) -> tuple[str, int, str, str]:
    """A file comes after those that were rotated out of it: `.2` before `.1`, and dates as they rise."""
    name = path.removesuffix(".gz")
    age, added = 0, ""
    if (rotated := ROTATED.search(name)) and format_of_name(name):
        name, added = name[: rotated.start()], rotated[1]
        age = 1 + (int(added) if added.isdecimal() and len(added) < 6 else 0)
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), name), -age, added, path
