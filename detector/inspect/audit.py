"""What is wrong with a sample's history: gaps, flat stretches, order and overlaps."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from detector.decode.record import shown
from detector.decode.settings import InputSettings
from detector.decode.times import SECOND
from detector.inspect.profile import Profile, Series
from detector.model.engine.wording import in_unit
from detector.model.rows import NO_TIME, iso_time
from detector.records import Messages
from detector.sources.order import NEWEST_FIRST, SHUFFLED
from detector.text import counted

GAP_STEPS = 5
"""A gap is so many times longer than nine in ten of the steps."""
FLAT_ROWS = 20
"""At least. A flat stretch is also far longer than the sensor's other runs of one value."""
LISTED = 10
UNITS = {"d": "days", "h": "hours", "min": "minutes", "s": "seconds"}


def findings(profile: Profile, sample: Sequence[Messages], inputs: InputSettings, is_whole: bool) -> list[str]:
    return [
        *_gaps(profile, is_whole),
        *_flat_stretches(profile, profile.named_by([*inputs.on_change, *inputs.counters])),
        *_order(profile, sample),
        *_rejects(profile),
    ]


def _gaps(profile: Profile, is_whole: bool) -> Iterator[str]:
    """Where a sample leaves out the end of a file, the step to the next file is no gap."""
    before, after = profile.neighbours
    steps = profile.times[after] - profile.latest[before]
    if (steps > 0).sum() < GAP_STEPS:
        return
    is_gap = steps > GAP_STEPS * np.quantile(steps[steps > 0], 0.9, method="lower")
    gaps = np.flatnonzero(is_gap if is_whole else is_gap & (profile.files[before] == profile.files[after]))
    if len(gaps):
        longest = gaps[steps[gaps].argmax()]
        where = f"after {iso_time(int(profile.latest[before[longest]]))}{_of_key(profile, before[longest])}"
        total = f", {_duration(steps[gaps].sum(dtype=float))} in all" if len(gaps) > 1 else ""
        yield f"{counted(len(gaps), 'gap')} in time{total}. The longest is {_duration(steps[longest])}, {where}."


def _flat_stretches(profile: Profile, passed: set[str]) -> Iterator[str]:
    found = [(name, flat) for name, series in profile.sensors.items() if name not in passed and (flat := _flat(series))]
    for name, (first, length, count) in sorted(found, key=lambda pair: -pair[1][1])[:LISTED]:
        series = profile.sensors[name]
        start = f"row {series.rows[first]:,}" if series.times[first] == NO_TIME else iso_time(int(series.times[first]))
        more = f", and {counted(count - 1, 'other time')}" if count > 1 else ""
        stretch = f"at {series.values[first]:.6g} for {counted(length, 'row')} from {start}"
        yield f"{shown(name)} is flat {stretch}{_of_key(profile, series.rows[first])}{more}."
    if found:
        others = f"{counted(len(found) - LISTED, 'more sensor')} with flat stretches. " if len(found) > LISTED else ""
        yield f"{others}A flat stretch is a frozen reading, or a machine at rest: for that, set `off_when`."


def _flat(series: Series) -> tuple[int, int, int] | None:
    """The longest flat stretch's start and length, and how many there are. A setting is all long runs, and has none."""
    changes = (series.values[1:] != series.values[:-1]) | (series.keys[1:] != series.keys[:-1])
    starts = np.append(0, np.flatnonzero(changes) + 1)
    lengths = np.diff(starts, append=len(series.values))
    is_flat = lengths >= FLAT_ROWS * np.quantile(lengths, 0.9, method="lower")
    if len(lengths) < FLAT_ROWS or not is_flat.any():
        return None
    return int(starts[lengths.argmax()]), int(lengths.max()), int(is_flat.sum())


def _order(profile: Profile, sample: Sequence[Messages]) -> Iterator[str]:
    for how in {messages.framing.reordered for messages in sample if messages.framing} - {None}:
        if how == NEWEST_FIRST:
            yield f"The file {how}, so it is read from its end. Offsets count from the oldest record."
        elif how == SHUFFLED:
            yield f"The file {how}, so it is sorted. Offsets count from the oldest record."
    before, after = profile.neighbours
    if repeated := int((profile.times[after] == profile.times[before]).sum()):
        yield f"Duplicate times in {counted(repeated, 'row')}. If they come from several machines, set `key`."
    if len(past := after[profile.times[after] < profile.latest[before]]):
        pairs = list(zip(profile.row_keys.tolist(), profile.times.tolist(), strict=True))
        counts = Counter(pairs)
        again = sum(counts[pairs[row]] > 1 for row in past.tolist())
        kind = "an overlap: their times have come before" if 2 * again > len(past) else "a back-fill or a wrong clock"
        where = f"first to {iso_time(int(profile.times[past.min()]))}{_of_key(profile, past.min())}"
        yield f"Time goes backward at {counted(len(past), 'row')}, {where}. It looks like {kind}."


def _rejects(profile: Profile) -> Iterator[str]:
    firsts = {reject.cause: reject for reject in reversed(profile.rejects)}
    for cause, count in Counter(reject.cause for reject in profile.rejects).items():
        yield f"{counted(count, 'record')} rejected, first at offset {firsts[cause].offset}: {firsts[cause].reason}."


def _of_key(profile: Profile, row: int) -> str:
    return f" in {shown(key)}" if (key := profile.keys[profile.row_keys[row]]) else ""


def _duration(nanoseconds: float) -> str:
    count, unit = in_unit(nanoseconds / SECOND)
    return f"{count:.3g} {UNITS[unit]}" if count < 100 else f"{count:,.0f} {UNITS[unit]}"
