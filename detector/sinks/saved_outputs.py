"""The output files of a run with a state folder: each is added to, and gets each line once."""

import gzip
import logging
import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import msgspec

from detector.errors import UsageError
from detector.sinks.ahead import Ahead
from detector.sinks.output_file import OutputFile
from detector.state.directory import FolderLedger, StateDirectory
from detector.state.marks import OutputMark, mark_output
from detector.text import counted

log = logging.getLogger(__name__)

MOST_MARKS = 64
"""Of output files. The longest unused is forgotten."""
AHEAD_SECONDS = 7 * 86_400
"""How long lines that are ahead of the models wait for their records to come again."""
ROTATED = r"[._-]\d[\d_.-]*(\.gz)?"
"""What logrotate and its like add to a name."""


class SavedOutputs:
    """Keeps the part of the ledger that is about outputs. `rereads`: the inputs are files, not pipes."""

    def __init__(self, directory: StateDirectory, ledger: FolderLedger, rereads: bool) -> None:
        self._directory, self._ledger, self._rereads = directory, ledger, rereads
        self._unfinished = directory.unfinished_outputs()
        self._files: list[OutputFile] = []
        self._has_marked = False
        if time.time() > ledger.ahead_until:
            ledger.ahead = {}
        self._ahead = {kind: Ahead(hashes) for kind, hashes in ledger.ahead.items()}

    def adopt(self, file: OutputFile) -> None:
        """Add to a file that is known by its name or its content, wherever it now is. Any other is replaced."""
        name, marks = _name(file), list(self._ledger.outputs.values())
        self._files.append(file)
        for other in self._files:
            if self._ledger.kinds.get(other.kind) == name != _name(other):
                raise UsageError(f"cannot add the {file.kind} to {file.name}: that file holds {other.kind}")
        file.on_begin = lambda: self._directory.note_output(_name(file))
        named = [mark for path, mark in self._ledger.outputs.items() if os.path.basename(path) == name]
        is_marked, is_unfinished = _saved_size(file.file, marks) > 0, name in self._unfinished
        self._take_back(file, self._unfinished.get(name, b""))
        ahead = self._ahead.setdefault(file.kind, Ahead())
        if is_marked or named or is_unfinished:
            file.add_to()
            before = len(ahead)
            rotated = [] if is_marked else self._rotated(file.name)
            is_tail = is_marked or is_unfinished or bool(rotated)  # or else the file was edited, and none of it is new
            for path in file.name, *rotated:
                ahead.add(_lines_of(path, marks), vague_too=is_tail, may_move=self._rereads)
            if len(ahead) > before:
                self._ledger.ahead_until = time.time() + AHEAD_SECONDS
                lines = counted(len(ahead), "line")
                log.info("%s has %s that the saved models do not reflect: kept, and not repeated", file.name, lines)
        if not self._rereads:
            ahead.forget_vague()
        file.sift = ahead.sift

    def mark(self, ended: bool) -> None:
        """Enter in the ledger how the files stand. They must have been flushed. `ended`: the input has."""
        marks, self._has_marked = self._ledger.outputs, True
        for file in self._files:
            if file.has_begun:
                self._ledger.kinds[file.kind] = _name(file)
                marks.pop(real := os.path.realpath(file.name), None)
                marks[real], file.own_from = mark_output(file.file, file.size), file.size
                self._ledger.outputs_at = max(self._ledger.outputs_at, os.fstat(file.file.fileno()).st_mtime)
        self._ledger.outputs = dict(list(marks.items())[-MOST_MARKS:])
        for ahead in self._ahead.values() if ended else ():
            ahead.forget_vague()
        self._ledger.ahead = {kind: ahead.saved() for kind, ahead in self._ahead.items() if ahead}

    def finish(self) -> None:
        """Call when the saved state reflects every line of this run."""
        names = set(map(_name, self._files))
        self._directory.finish_outputs(names if self._has_marked else names.difference(self._unfinished))

    def withdraw(self) -> None:
        """Call when a run ends with no usable record. Its files count as unread, so the next run drops its rejects."""
        for file in self._files:
            if self._rereads and file.has_begun:
                note = msgspec.msgpack.encode((file.own_from, mark_output(file.file, file.size)))
                self._directory.note_output(_name(file), note)

    def _take_back(self, file: OutputFile, note: bytes) -> None:
        with suppress(msgspec.DecodeError):
            start, end = msgspec.msgpack.decode(note, type=tuple[int, OutputMark])
            if end == mark_output(file.file, file.size):
                file.file.truncate(min(start, end.size))

    def _rotated(self, path: str) -> list[str]:
        """Those of the file's predecessors that may have been written to after the last save."""
        folder, name = os.path.split(os.path.realpath(path))
        names = [other for other in os.listdir(folder) if re.fullmatch(re.escape(name) + ROTATED, other)]
        paths = filter(os.path.isfile, (os.path.join(folder, other) for other in names))
        since = self._ledger.outputs_at or self._directory.saved_at()
        return [other for other in paths if os.path.getmtime(other) >= since]


def _name(file: OutputFile) -> str:
    return os.path.basename(os.path.realpath(file.name))


def _saved_size(file: IO[bytes], marks: list[OutputMark]) -> int:
    """How much of the file the saved models reflect."""
    marks = sorted(marks, key=lambda mark: mark.size)
    return max((mark.size for mark in marks if mark == mark_output(file, mark.size)), default=0)


def _lines_of(path: str, marks: list[OutputMark]) -> Iterator[bytes]:
    """The whole lines after the mark that fits the file, or all if none does."""
    opener: Any = gzip.open if re.search(ROTATED + "$", path) and path.endswith(".gz") else open
    with suppress(OSError, EOFError, zlib.error), opener(path, "rb") as file:
        file.seek(_saved_size(file, marks))
        yield from (line for line in file if line.endswith(b"\n"))
