"""JSON Lines to a regular file, which one run holds at a time and which keeps its lines until that run has its own."""

import fcntl
import mmap
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from detector.errors import DetectorError, UsageError
from detector.records import Output
from detector.sinks.encode import score_rows
from detector.sinks.lines import LineSink, writing
from detector.sinks.overwrite import EMPTY, TEXT, content_of, keep_a_copy

HISTORY = "user.detector.history"
"""The extended attribute of a file whose lines cannot be made again. It outlasts a forgotten `--state`.
Where there are no such attributes, an empty file `.NAME.history` stands for it."""
MOST_UNDONE = 2**26
"""Bytes of a replaced file that are held, to be put back if a flag turns out to be wrong."""
SHARING_PATIENCE, POLL_SECONDS = 2.0, 0.02
"""Seconds for which a member of a group waits for the file, and between its tries."""


class OutputFile(LineSink):
    """`kind` is scores, events or rejects. The file is replaced at the first verdict, unless `add_to` was called."""

    def __init__(self, path: str, kind: str, encode: Callable[[Output], bytes], is_history: bool) -> None:
        """`is_history`: the records behind this run's lines will not be read again."""
        self.kind, self._is_history, self._lock = kind, is_history, fcntl.LOCK_EX
        self.has_begun = False
        self.on_begin: Callable[[], None] = lambda: None
        self.sift: Callable[[bytes], bytes] = lambda lines: lines
        """Leaves out the lines that the file already has."""
        self._replaced: bytes | None = None
        self.own_from = 0
        """Where the lines start that this run may still take back."""
        with writing(path):
            super().__init__(open(path, "a+b", buffering=0), path, encode)  # noqa: SIM115

    def hold(self) -> None:
        """Keep other runs out. A member of a group waits, since another that starts has the file alone for a moment."""
        deadline = time.monotonic() + (SHARING_PATIENCE if self._lock == fcntl.LOCK_SH else 0.0)
        while not _try_lock(self.file, self._lock):
            if time.monotonic() >= deadline:
                raise DetectorError(f"cannot write the {self.kind} to {self.name}: another run is writing to that file")
            time.sleep(POLL_SECONDS)

    def share(self) -> None:
        """Add to the file beside other members of a Kafka group. Each batch is one write, so lines do not mix."""
        self._lock = fcntl.LOCK_SH
        if _try_lock(self.file, fcntl.LOCK_EX):
            self.add_to()
            self.hold()
        else:
            self.hold()
            self.add_to(mend=False)

    def add_to(self, mend: bool = True) -> None:
        """Keep the file's lines. With `mend`, a last one that a crash cut short is removed."""
        if (content := content_of(self.name)) == TEXT:
            return
        if content not in (self.kind, EMPTY):
            raise UsageError(f"cannot add the {self.kind} to {self.name}: that file holds {content}")
        if mend:
            with writing(self.name):
                self._end_with_a_whole_line()
        self._begin()

    def write(self, output: Output) -> None:
        lines = self.encode(output)
        if not self.has_begun and (lines or len(score_rows(output))):
            self.replace()
        if lines:
            self._follow_rotation()
            self.own_from = min(self.own_from, self.size)  # it may have been copied and emptied
            self.send(self.sift(lines))

    def flush(self) -> None:
        self._follow_rotation()
        super().flush()

    def replace(self) -> None:
        """Empty the file, if this run has not begun on it. What no run could make again is kept in a copy.

        A file that has moved with its folder is added to, since there is no name to judge it or to copy it by.
        """
        if self.has_begun:
            return
        self._follow_rotation()
        content, replaced = content_of(self.name), None
        with writing(self.name):
            if content != EMPTY and (content != self.kind or self._is_history or self._held_history()):
                keep_a_copy(self.name)
            elif not self._is_history and self.size <= MOST_UNDONE:
                replaced = os.pread(self.file.fileno(), self.size, 0)
            if self._has_its_name():
                self.file.truncate(0)
                self._replaced = replaced
        self._begin()

    def undo(self) -> None:
        """Put back what was replaced."""
        if self._replaced:
            with writing(self.name):
                self.file.truncate(min(self.own_from, self.size))
            self.send(self._replaced)

    def close(self) -> None:
        self.file.close()

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def _begin(self) -> None:
        self.has_begun, self.own_from = True, self.size
        self._mark_history() if self._is_history else self._unmark_history()
        self.on_begin()

    def _mark_history(self) -> None:
        try:
            os.setxattr(self.file.fileno(), HISTORY, b"1")
        except (AttributeError, OSError):
            with suppress(OSError):
                self._history_file().touch()

    def _unmark_history(self) -> None:
        with suppress(AttributeError, OSError):
            os.removexattr(self.file.fileno(), HISTORY)
        with suppress(OSError):
            self._history_file().unlink()

    def _held_history(self) -> bool:
        with suppress(AttributeError, OSError):
            if HISTORY in os.listxattr(self.file.fileno()):
                return True
        return os.path.exists(self._history_file())

    def _history_file(self) -> Path:
        real = Path(os.path.realpath(self.name))
        return real.with_name(f".{real.name}.history")

    def _end_with_a_whole_line(self) -> None:
        if not self.size:
            return
        with mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            end = content.rfind(b"\n") + 1
            last = content[end:]
        if last:
            try:
                msgspec.json.decode(last, type=dict[str, msgspec.Raw])
            except (msgspec.DecodeError, UnicodeError):
                self.file.truncate(end)
            else:
                self.send(b"\n")

    def _has_its_name(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(os.stat(self.name), os.fstat(self.file.fileno()))
        return False

    def _follow_rotation(self) -> None:
        """Go on in a new file if this one was renamed or deleted. If its folder has moved, stay with it."""
        if self._has_its_name():
            return
        try:
            new = open(self.name, "a+b", buffering=0)  # noqa: SIM115
        except OSError:
            return
        super().flush()
        self.close()
        self.file = new
        self.hold()
        if self.has_begun:
            self._begin()


def _try_lock(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except OSError as error:  # any other failure means a file system without locks
        return not isinstance(error, BlockingIOError)
    return True
