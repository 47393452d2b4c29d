"""What a pass through a history remembers from batch to batch for each group of rows, such as a key's."""

import numpy as np

from detector.model.rows import NO_TIME, Ints, Rows


class Ranks:
    """Numbers the rows of each group from 0."""

    def __init__(self) -> None:
        self.counts: Ints = np.zeros(0, np.int64)

    def take(self, groups: Ints) -> Ints:
        """
        >>> ranks = Ranks()
        >>> ranks.take(np.array([1, 0, 1])).tolist(), ranks.take(np.array([1, 2])).tolist()
        ([0, 0, 1], [2, 0])
        """
        if len(groups) and groups.max() >= len(self.counts):
            self.counts = np.pad(self.counts, (0, 2 * int(groups.max()) + 1 - len(self.counts)))
        order, firsts = _sorted(groups)
        sizes, own = np.diff(firsts, append=len(groups)), groups[order[firsts]]
        ranks = np.empty(len(groups), np.int64)
        ranks[order] = np.arange(len(groups)) + np.repeat(self.counts[own] - firsts, sizes)
        self.counts[own] += sizes
        return ranks


class Steps:
    """The advance of a value from the row before in the same group, or 0 at a group's first row."""

    def __init__(self, groups: int) -> None:
        self._latest, self._has_begun = np.zeros(groups, np.int64), np.zeros(groups, np.bool_)

    def take(self, groups: Ints, values: Ints) -> Ints:
        """
        >>> steps = Steps(2)
        >>> steps.take(np.array([1, 0, 1]), np.array([5, 7, 8])).tolist(), steps.take(np.array([0]), np.array([6]))[0]
        ([0, 0, 3], np.int64(-1))
        """
        order, firsts = _sorted(groups)
        own, ordered = groups[order[firsts]], values[order]
        before = np.roll(ordered, 1)
        before[firsts] = np.where(self._has_begun[own], self._latest[own], ordered[firsts])
        self._latest[own], self._has_begun[own] = ordered[np.roll(firsts, -1) - 1], True
        steps = np.empty(len(groups), np.int64)
        steps[order] = ordered - before
        return steps


class Sample:
    """All the values that it is given, or past `size` of them a random part."""

    def __init__(self, size: int = 2**18) -> None:
        self._size, self._share, self._random = size, 1.0, np.random.default_rng(0)
        self.values: Ints = np.zeros(0, np.int64)

    def take(self, values: Ints) -> None:
        self.values = np.append(self.values, values[self._random.random(len(values)) < self._share])
        while len(self.values) > self._size:
            self._share /= 2
            self.values = self.values[self._random.random(len(self.values)) < 0.5]


class Carried:
    """Gives a row that has no time that of the row before."""

    def __init__(self) -> None:
        self._latest = NO_TIME

    def take(self, rows: Rows) -> Ints:
        times = np.append(self._latest, np.full(len(rows), NO_TIME) if rows.time is None else rows.time)
        times = times[np.maximum.accumulate(np.arange(len(times)) * (times != NO_TIME))]
        self._latest = int(times[-1])
        return times[1:]


def spanned(starts: Ints, stops: Ints) -> Ints:
    """Every number in each of the ranges, one range after another.

    >>> spanned(np.array([7, 2]), np.array([9, 5])).tolist()
    [7, 8, 2, 3, 4]
    """
    sizes = stops - starts
    return np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)


def found_in(wanted: Ints, values: Ints) -> tuple[Ints, Ints]:
    """The places in `values` of those that are among the sorted `wanted`, and their places there."""
    places = np.minimum(wanted.searchsorted(values), len(wanted) - 1)
    found = np.flatnonzero(wanted[places] == values) if len(wanted) else places[:0]
    return found, places[found]


def _sorted(groups: Ints) -> tuple[Ints, Ints]:
    """The order that brings each group's rows together, and where in it each group starts."""
    is_small = len(groups) and groups.max() < 2**16  # numpy sorts those by radix
    order = np.argsort(groups.astype(np.uint16) if is_small else groups, kind="stable")
    return order, np.flatnonzero(np.diff(groups[order], prepend=-1))
