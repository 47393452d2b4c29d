"""Arrays in a temporary file, so that a history of any length takes no memory."""

import os
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.errors import DetectorError

Arrays = dict[str, NDArray[Any]]


class Tape:
    """A list of sets of named arrays. The file has no name, so it is gone however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: list[dict[str, tuple[np.dtype[Any], int, int]]] = []
        self.size = 0
        """In bytes."""

    def append(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._places.append({})
        for name, array in arrays.items():
            self._places[-1][name] = array.dtype, len(array), self.size
            left = np.ascontiguousarray(array).view(np.uint8).data
            try:
                while left:
                    left = left[self._file.write(left) :]
            except OSError as error:
                folder = tempfile.gettempdir()
                raise DetectorError(f"cannot keep the history in {folder}: {error.strerror}; set TMPDIR") from None
            self.size += array.nbytes

    def read(self, kind: Any, count: int, start: int) -> NDArray[Any]:
        """`count` values from the byte at `start`."""
        array = np.empty(count, kind)
        os.preadv(self._file.fileno(), [array.view(np.uint8).data], start)
        return array

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: int) -> Arrays:
        return {name: self.read(*place) for name, place in self._places[number].items()}

    def __iter__(self) -> Iterator[Arrays]:
        return map(self.__getitem__, range(len(self)))
