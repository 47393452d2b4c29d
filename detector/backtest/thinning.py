"""Few enough points to draw, without losing a spike."""

import math

import numpy as np

from detector.backtest.history import History, Mask
from detector.model.rows import Floats, Ints

MILLISECOND = 10**6
GAP_STEPS = 20
"""A line is broken across a gap of this many usual steps."""
MOST_GAPS = 100
DIGITS = 3
"""Decimal digits kept, counted from the size of a sensor's own variation."""


def extremes(values: Floats, points: int) -> Ints:
    """The places of the lowest and highest value in each of `points / 2` stretches, and of both ends.

    >>> extremes(np.array([0, 0, 9, 1, 1, 1, -5, 1, 1, 1.0]), 4).tolist()
    [0, 2, 5, 6, 9]
    """
    if len(values) <= points:
        return np.arange(len(values))
    size = math.ceil(len(values) / max(points // 2, 1))
    stretches = np.pad(values, (0, -len(values) % size), constant_values=np.nan).reshape(-1, size)
    missing, starts = np.isnan(stretches), np.arange(len(stretches)) * size
    lowest = starts + np.where(missing, np.inf, stretches).argmin(axis=1)
    highest = starts + np.where(missing, -np.inf, stretches).argmax(axis=1)
    return np.unique(np.r_[0, lowest, highest, len(values) - 1])


def evenly(count: int, points: int) -> Ints:
    """At most so many places out of `count`."""
    return np.linspace(0, count - 1, min(count, points)).astype(np.int64)


def line(
    history: History, clock: Ints, points: int, after_gap: Mask | None = None, **columns: Floats | Mask
) -> dict[str, list[float]]:
    """`x` and the columns in order of time, thinned to the first column's extremes. NaN breaks the line at a gap.

    Rows that were thinned already come with `after_gap`, since their own steps no longer tell.
    """
    order = np.argsort(clock, kind="stable")
    clock = clock[order]
    kept = extremes(next(iter(columns.values()))[order].astype(float), points)
    gaps = _gaps(clock, most_gaps(points)) if after_gap is None else 1 + np.flatnonzero(after_gap[order][1:])
    gaps = gaps if history.timed else kept[:0]
    kept = np.union1d(kept, np.r_[gaps - 1, gaps])
    breaks = np.searchsorted(kept, gaps)
    thinned = {name: np.insert(values[order[kept]].astype(float), breaks, np.nan) for name, values in columns.items()}
    x = axis(history, np.insert(clock[kept], breaks, clock[gaps]))
    return {"x": x, **{name: values.tolist() for name, values in thinned.items()}}


def most_gaps(points: int) -> int:
    return min(MOST_GAPS, points // 10)


def axis(history: History, clock: Ints | list[int] | tuple[int, ...]) -> list[float]:
    """Milliseconds, as a browser keeps time, or record numbers."""
    moments = np.asarray(clock, np.int64)
    if not history.timed:
        return moments.tolist()
    return (moments // MILLISECOND if history.usual_step >= MILLISECOND else moments / MILLISECOND).tolist()


def rounded(values: Floats, variation: float) -> Floats:
    """The values without the digits that no chart could show."""
    if not 1e-15 < variation < 1e15:
        return values
    short = np.round(values, DIGITS - 1 - math.floor(math.log10(variation)))
    return np.where(np.isfinite(short), short, values)


def _gaps(clock: Ints, most: int) -> Ints:
    """The places of the rows that follow the longest gaps."""
    steps = np.diff(clock)
    if not np.any(steps > 0):
        return steps[:0]
    long = np.flatnonzero(steps > GAP_STEPS * np.median(steps[steps > 0]))
    return np.sort(long[np.argsort(-steps[long], kind="stable")[:most]]) + 1
