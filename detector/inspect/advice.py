"""Finds the numbers that are no measurements, and what else in a sample would spoil a model."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from detector.decode.record import some
from detector.decode.roles import Patterns
from detector.inspect.guess import Proposal
from detector.inspect.profile import Profile, Series
from detector.model.rows import NO_TIME
from detector.text import counted

IDENTIFIER_NAME = re.compile(
    r"(.*[._ ])?(id|idx|index|seq|sequence|serial|row|uuid)([._ ]?(no|number))?|.*[a-z](?-i:Id)", re.IGNORECASE
)
FEWEST_STEPS = 20
"""Fewer may all go one way by chance."""
RESETS = 0.02
"""The share of a counter's steps that may fall, each to less than half."""
RISES = 0.1
"""The share that must rise. With fewer it may be a setting that was turned up."""
PATCHY = 0.4
"""Joined rows that miss this share of their values need a grid."""
GRIDS = (0.001, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 21_600, 86_400)
WAITS = (1.0, 10.0, 60.0, 600.0, 3600.0, 86_400.0, 31 * 86_400.0, 366 * 86_400.0)
COPY_DIGITS = 6
"""Standardised values that agree to so many places are the same reading, perhaps in another unit."""


def propose_grid(proposal: Proposal, profile: Profile) -> bool:
    """Set a grid if narrow records seldom share their times, and say whether it was set."""
    intervals = [series.interval for series in profile.sensors.values() if series.interval]
    if not proposal.inputs.narrow or proposal.inputs.grid or not intervals:
        return False
    if np.mean([profile.missing_share(series) for series in profile.sensors.values()]) < PATCHY:
        return False
    usual = float(np.median(intervals))
    grid = float(min(GRIDS, key=lambda grid: abs(np.log(grid / usual))))
    proposal.set(
        "grid", grid, "The sensors report at different moments, so they are joined in steps of so many seconds."
    )
    return True


def propose_lateness(proposal: Proposal, profile: Profile) -> bool:
    """Wait longer if narrow records came too late, and say whether the setting changed."""
    longer = [wait for wait in WAITS if wait > proposal.inputs.lateness]
    is_given = proposal.inputs.lateness and "lateness" not in proposal.reasons
    if is_given or not longer or not any(reject.cause == "late" for reject in profile.rejects):
        return False
    proposal.reasons.pop("lateness", None)
    proposal.set("lateness", longer[0], "The records are out of order, so a row waits for so many seconds.")
    return True


def propose_key_by_file(proposal: Proposal, apart: Profile, paths: Collection[str]) -> None:
    """Make each file a key if two cover the same time. `apart` is the sample as it would then be read."""
    spans = []
    for key in paths if not proposal.inputs.key_by_file and not proposal.inputs.narrow else ():
        if key in apart.keys and (times := apart.times[apart.row_keys == apart.keys.index(key)]).min() != NO_TIME:
            spans.append((times.min(), times.max()))
    if any(later[0] < earlier[1] for earlier, later in pairwise(sorted(spans))):
        proposal.set("key_by_file", True, "The files cover the same time, so each is taken for a machine.")


def advise(proposal: Proposal, profile: Profile) -> list[str]:
    """Leave out identifiers and turn counters into rates. Returns these and other warnings."""
    chosen = Patterns(proposal.inputs.counters)
    free = {name: series for name, series in profile.sensors.items() if name not in chosen}
    identifiers = [name for name in free if name not in proposal.inputs.sensors and _is_identifier(name, free[name])]
    counters = [name for name in free if name not in identifiers and _is_counter(free[name])]
    warnings = []
    if identifiers and len(identifiers) < len(profile.sensors):
        proposal.set("ignore", (*proposal.inputs.ignore, *identifiers), "Identifiers measure nothing.")
        warnings.append(f"Identifiers, left out below: {some(identifiers)}.")
    if counters:
        reason = "They only count up, so their rates per second are scored."
        proposal.set("counters", (*proposal.inputs.counters, *counters), reason)
        warnings.append(f"Counters, turned into rates below: {some(counters)}.")
    rest = {name: series for name, series in free.items() if name not in identifiers}
    if constants := [name for name, series in rest.items() if len(series.steps) and not series.steps.any()]:
        warnings.append(f"Constant in the sample, so that a first change will alarm: {some(constants)}.")
    warnings += [f"Duplicates, the same reading or a multiple of it: {some(names)}." for names in _copies(rest)]
    return [*warnings, *_about_keys(profile), *_about_times(profile), *_about_rejects(profile)]


def _is_identifier(name: str, series: Series) -> bool:
    steps, in_order = series.steps, series.values[np.argsort(series.rows)]
    numbers_rows = len(steps) >= FEWEST_STEPS and ((steps == 1).all() or (in_order[1:] == in_order[:-1] + 1).all())
    return bool((series.values % 1 == 0).all() and (numbers_rows or IDENTIFIER_NAME.fullmatch(name)))


def _is_counter(series: Series) -> bool:
    steps, after = series.steps, series.values[1:][series.keys[1:] == series.keys[:-1]]
    falls = steps < 0
    if len(steps) < FEWEST_STEPS or series.values.min() < 0:
        return False
    return bool(falls.mean() <= RESETS and (after[falls] < -steps[falls]).all() and (steps > 0).mean() >= RISES)


def _copies(sensors: dict[str, Series]) -> list[list[str]]:
    groups: dict[bytes, list[str]] = {}
    for name, series in sensors.items():
        if len(series.steps) >= FEWEST_STEPS and series.steps.any():
            scaled = series.values / np.abs(series.values).max()
            shape = np.round((scaled - scaled.mean()) / scaled.std(), COPY_DIGITS) + 0.0
            groups.setdefault(series.rows.tobytes() + shape.tobytes(), []).append(name)
    return [names for names in groups.values() if len(names) > 1]


def _about_keys(profile: Profile) -> Iterator[str]:
    if len(profile.keys) == len(profile.times) >= FEWEST_STEPS:
        yield 'No key comes twice. If the keys name records and not machines, set `key` to a field, or to "".'


def _about_times(profile: Profile) -> Iterator[str]:
    if repeated := int((profile.gaps == 0).sum()):
        yield f"Duplicate times in {counted(repeated, 'row')}. If they come from several machines, set `key`."
    if backward := int((profile.gaps < 0).sum()):
        yield f"Time goes backward at {counted(backward, 'row')}. Rows are scored in the order in which they come."


def _about_rejects(profile: Profile) -> Iterator[str]:
    firsts = {reject.cause: reject for reject in reversed(profile.rejects)}
    for cause, count in Counter(reject.cause for reject in profile.rejects).items():
        yield f"{counted(count, 'record')} rejected, first at offset {firsts[cause].offset}: {firsts[cause].reason}."
