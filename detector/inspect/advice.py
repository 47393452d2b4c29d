"""Finds the sensors that would spoil a model as they are: counters, constants and copies."""

from collections.abc import Iterator

import numpy as np

from detector.decode.record import some
from detector.inspect.guess import Proposal
from detector.inspect.profile import Profile, Series

FEWEST_STEPS = 20
"""Fewer may all go one way by chance."""
RESETS = 0.02
"""The share of a counter's steps that may fall, each to less than half."""
RISES = 0.1
"""The share that must rise. With fewer it may be a setting that was turned up."""
COPY_DIGITS = 6
"""Standardised values that agree to so many places are the same reading, perhaps in another unit."""


def advise(proposal: Proposal, profile: Profile) -> list[str]:
    """Turn counters into rates. Returns this and other warnings."""
    chosen = profile.named_by(proposal.inputs.counters)
    rest = {name: series for name, series in profile.sensors.items() if name not in chosen}
    counters, warnings = [name for name, series in rest.items() if is_counter(series)], []
    if counters:
        reason = "They only count up, so their rates per second are scored."
        proposal.set("counters", (*proposal.inputs.counters, *counters), reason)
        warnings.append(f"Counters, turned into rates below: {some(counters)}.")
    if constants := [name for name, series in rest.items() if len(series.steps) and not series.steps.any()]:
        warnings.append(f"Constant in the sample, so that a first change will alarm: {some(constants)}.")
    warnings += [f"Duplicates, the same reading or a multiple of it: {some(names)}." for names in _copies(rest)]
    return [*warnings, *_about_keys(profile)]


def is_counter(series: Series) -> bool:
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
