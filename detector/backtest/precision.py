"""Average precision, exact, of more records than could be sorted in memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from detector.backtest.history import Mask
from detector.model.rows import Floats, Ints

AT_ONCE = 2**19
"""Faulty records whose precision one pass finds."""

Pass = Callable[[], Iterable[tuple[Ints, Floats, Mask]]]
"""Gives the records' keys, scores and faultiness, a batch at a time."""


def average_precision(records: Pass, keys: int) -> float:
    """The mean, over a key's faulty records, of the precision of a threshold at that record's score; then over keys."""
    sums, counts = np.zeros(keys), np.zeros(keys)
    for thresholds in _faulty(records):
        own = thresholds.real.astype(np.int64)
        firsts = own.searchsorted(np.arange(keys))
        alarms, right = np.zeros((2, len(thresholds) + 1), np.int64)
        for key, score, faulty in records():
            # A record is at or above the thresholds from its key's first to its own place among them.
            concerns = (own[0] <= key) & (key <= own[-1])
            key, faulty = key[concerns], faulty[concerns]
            starts, stops = firsts[key], thresholds.searchsorted(_paired(key, score[concerns]), "right")
            for changes, which in (alarms, slice(None)), (right, faulty):
                np.add.at(changes, starts[which], 1)
                np.subtract.at(changes, stops[which], 1)
        sums += np.bincount(own, right.cumsum()[:-1] / alarms.cumsum()[:-1], keys)
        counts += np.bincount(own, minlength=keys)
    return float(np.mean(sums[counts > 0] / counts[counts > 0]))


def _faulty(records: Pass) -> Iterator[Any]:
    held, size = [], 0
    for key, score, faulty in records():
        held.append(_paired(key[faulty], score[faulty]))
        if (size := size + len(held[-1])) >= AT_ONCE:
            yield np.sort(np.concatenate(held))
            held, size = [], 0
    if size:
        yield np.sort(np.concatenate(held))


def _paired(key: Ints, score: Floats) -> Any:
    """Complex numbers, since numpy sorts and searches those by one part and then the other."""
    pairs = key.astype(np.complex128)
    pairs.imag = np.nan_to_num(score, nan=-np.inf)
    return pairs
