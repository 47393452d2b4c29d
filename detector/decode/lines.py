"""A batch of records as one text, so that no Python object is made for a record that nobody asks for."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np

from detector.model.rows import Ints


class Lines(Sequence[bytes]):
    """Record i is `text[starts[i]:ends[i]]`. Indexing by a slice, mask or array gives Lines."""

    def __init__(self, text: bytes, starts: Ints, ends: Ints) -> None:
        self.text, self.starts, self.ends = text, starts, ends
        self.letters = np.frombuffer(text, np.uint8)

    @classmethod
    def of(cls, payloads: Sequence[Any]) -> "Lines":
        """These records, with an empty one for None."""
        if isinstance(payloads, Lines):
            return payloads
        try:
            text = b"\n".join(payloads)
        except TypeError:
            return cls.of([payload or b"" for payload in payloads])
        sizes = np.fromiter(map(len, payloads), np.int64, len(payloads))
        ends = (sizes + 1).cumsum() - 1
        return cls(text, ends - sizes, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, int | np.integer):
            return self.text[self.starts[which] : self.ends[which]]
        return Lines(self.text, self.starts[which], self.ends[which])

    def __iter__(self) -> Iterator[bytes]:
        return map(self.text.__getitem__, map(slice, self.starts.tolist(), self.ends.tolist()))

    @property
    def sizes(self) -> Ints:
        return self.ends - self.starts

    def without(self, first_letters: bytes, test: Callable[[bytes], Any]) -> "Lines":
        """Less the records that start with one of the letters and pass the test. No record may be empty."""
        is_first = np.zeros(256, np.bool_)
        is_first[list(first_letters)] = True
        suspects = np.flatnonzero(is_first.take(self.letters[self.starts]))
        dropped = list(compress(suspects.tolist(), map(test, self[suspects])))
        return self[np.delete(np.arange(len(self)), dropped)] if dropped else self
