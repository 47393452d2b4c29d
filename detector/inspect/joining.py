"""Finds how a sample's readings make whole rows: how long to wait, what to hold, and on what grid."""

from collections.abc import Callable

import numpy as np

from detector.decode.settings import InputSettings
from detector.inspect.advice import is_counter
from detector.inspect.guess import Proposal
from detector.inspect.profile import Profile, Series

PATCHY = 0.4
"""Joined rows that miss this share of their values need a grid."""
GRIDS = (0.001, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 21_600, 86_400)
WAITS = (1.0, 10.0, 60.0, 600.0, 3600.0, 86_400.0, 31 * 86_400.0, 366 * 86_400.0)
LONG_WAIT, MANY_LATE = 600.0, 0.05
"""Every page is delayed by the wait, so a longer one is proposed only for a greater share of late readings."""
SILENT_STEPS = 3
"""A sensor is sparse if it is ever silent for more steps than this of the quickest one."""
FEW = 5

Try = Callable[[InputSettings], Profile]


def propose(proposal: Proposal, tried: Try) -> Profile:
    """Set `lateness`, `on_change` and `grid` where the user has not. Returns the sample as it is then read."""
    profile = _propose_lateness(proposal, tried(proposal.inputs), tried)
    if not (proposal.inputs.on_change or proposal.inputs.grid) and (held := _sent_on_change(profile)):
        reason = "They fall silent and never repeat a value, as if sent only on change. Each holds until the next."
        proposal.set("on_change", tuple(held), reason)
        profile = tried(proposal.inputs)
    if grid := _grid(proposal.inputs, profile):
        reason = "The sensors report at different moments, so they are joined in steps of so many seconds."
        proposal.set("grid", grid, reason)
        profile = tried(proposal.inputs)
    return profile


def _propose_lateness(proposal: Proposal, profile: Profile, tried: Try) -> Profile:
    for wait in WAITS if proposal.inputs.narrow and not proposal.inputs.lateness else ():
        readings = sum(len(series.rows) for series in profile.sensors.values())
        if _late(profile) <= (MANY_LATE * readings if wait > LONG_WAIT else 0):
            break
        if _late(better := tried(proposal.but(lateness=wait))) < _late(profile):
            proposal.set("lateness", wait, "The records are out of order, so a row waits for so many seconds.")
            profile = better
    return profile


def _late(profile: Profile) -> int:
    return sum(reject.cause == "late" for reject in profile.rejects)


def _grid(inputs: InputSettings, profile: Profile) -> float | None:
    held = profile.named_by(inputs.on_change)
    polled = [series for name, series in profile.sensors.items() if name not in held and series.interval]
    if not inputs.narrow or inputs.grid or not polled or np.mean(list(map(profile.missing_share, polled))) < PATCHY:
        return None
    usual = float(np.median([series.interval or 0 for series in polled]))
    return float(min(GRIDS, key=lambda grid: abs(np.log(grid / usual))))


def _sent_on_change(profile: Profile) -> list[str]:
    silences = {name: _silences(series, profile) for name, series in profile.sensors.items()}
    steps = [np.median(between) for between, _ in silences.values() if len(between)]
    if not steps or len(profile.times) < FEW * FEW:
        return []
    return [
        name
        for name, series in profile.sensors.items()
        if profile.missing_share(series) > 0.1 and _is_sent_on_change(series, *silences[name], min(steps))
    ]


def _silences(series: Series, profile: Profile) -> tuple[np.ndarray, float]:
    """The rows of its key from each of a sensor's readings to the next, and the most after a last one."""
    places, is_last = profile.places[series.rows], np.append(series.keys[1:] != series.keys[:-1], True)
    after = profile.rows_by_key[series.keys[is_last]] - places[is_last]
    return np.diff(places)[~is_last[:-1]], float(after.max())


def _is_sent_on_change(series: Series, between: np.ndarray, after: float, step: float) -> bool:
    """A sensor that is polled repeats its value now and then, or else keeps a beat."""
    if max(after, between.max(initial=0)) <= SILENT_STEPS * step or is_counter(series):
        return False
    if not len(between):
        return True
    is_irregular = np.quantile(between, 0.9) > 2 * np.quantile(between, 0.1)
    is_heartbeat = is_irregular & (between >= 0.5 * between.max())
    if ((series.steps == 0) & ~is_heartbeat).sum() > len(between) / 100:
        return False
    shares = np.unique(series.values, return_counts=True)[1] / len(series.values)
    would_repeat = len(between) * (shares**2).sum() >= 3
    return bool(would_repeat or len(between) < FEW or (is_irregular and np.median(between) >= 2 * step))
