"""JSON Lines to a file or a pipe."""

import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from detector.errors import DetectorError
from detector.records import Output


class LineSink:
    """`file` has no buffer, so a reader sees a verdict at once, and a failed write leaves nothing to fail again."""

    def __init__(self, file: BinaryIO, name: str, encode: Callable[[Output], bytes]) -> None:
        self.file, self.name, self.encode = file, name, encode

    def write(self, output: Output) -> None:
        self.send(self.encode(output))

    def send(self, lines: bytes) -> None:
        left = memoryview(lines)
        with writing(self.name):
            while left:  # a signal, a reader that leaves or a disk that fills cuts a write short
                left = left[self.file.write(left) :]

    def flush(self) -> None:
        """Make what was written survive a loss of power, before progress that counts on it is saved."""
        with writing(self.name), suppress(io.UnsupportedOperation):  # standard output may be in memory
            if stat.S_ISREG(os.fstat(self.file.fileno()).st_mode):
                os.fsync(self.file.fileno())


@contextmanager
def writing(name: object) -> Iterator[None]:
    """Name the file in a failure, such as a full disk. A closed pipe is no failure, and passes as it is."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DetectorError(f"cannot write {name}: {error.strerror}") from None
