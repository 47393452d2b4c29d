"""Finds the values that may stand for no reading, and the sensors that may be angles."""

import math
import re
from typing import NamedTuple

import numpy as np

from detector.decode.names import words_of
from detector.inspect.profile import Profile, Series
from detector.model.settings import ModelSettings

ERROR_CODE = re.compile(
    r"-?(?:9{2,}0*|[67]999|127|128|255|3276[78]|6553[456]|214748364[78]|429496729[56]|27315|340282\d*)"
)
"""The digits of common codes: nines, the ends of a register, absolute zero, and the greatest float."""
FAR = 3
"""A sentinel lies beyond the other readings by so many times their range. A common code need only lie beyond by one."""
FEWEST_LEVELS = 5
"""A sensor with fewer other values may be a status, of which every value is meant."""
MOST_SENTINELS = 3
CIRCLES = ((360.0, 0.0), (360.0, -180.0), (math.tau, 0.0), (math.tau, -math.pi))
"""Each as its period and its start."""
ANGLE_NAME = re.compile(r"\b(angle|azimuth|heading|course|direction|dir|yaw|phase|orientation|wd|wdir)\b")


class Sentinels(NamedTuple):
    sensor: str
    values: list[float]
    rows: int


class Angle(NamedTuple):
    sensor: str
    period: float
    crossings: int


def find_sentinels(profile: Profile, model: ModelSettings) -> list[Sentinels]:
    """Less those that the rules already have."""
    found = []
    for name, series in profile.sensors.items():
        if values := [value for value in _sentinels(series) if value not in model.rule_for(name).sentinels]:
            found.append(Sentinels(name, values, int(np.isin(series.values, values).sum())))
    return found


def _sentinels(series: Series) -> list[float]:
    """Extreme values that stand alone, and are a common code or come again and again. A 0 is a machine at rest."""
    levels, counts = np.unique(series.values, return_counts=True)
    ends = [
        *range(min(MOST_SENTINELS, len(levels))),
        *range(max(MOST_SENTINELS, len(levels) - MOST_SENTINELS), len(levels)),
    ]
    suspects = [at for at in ends if levels[at] and (_is_code(levels[at]) or (counts[at] >= 3 and levels[at] % 1 == 0))]
    if len(rest := np.delete(levels, suspects)) < FEWEST_LEVELS:
        return []
    with np.errstate(over="ignore"):
        low, high = np.quantile(rest, [0.005, 0.995])
        beyond = {float(level): max(low - level, level - high) / (high - low) for level in levels[suspects]}
    return [level for level, distance in beyond.items() if distance > (1 if _is_code(level) else FAR)]


def _is_code(value: float) -> bool:
    digits = f"{value:.10g}".partition("e")[0].replace(".", "")
    return abs(value) >= 99 and (ERROR_CODE.fullmatch(digits) is not None or abs(value) >= 1e30)


def find_angles(profile: Profile, model: ModelSettings) -> list[Angle]:
    """Less those that the rules already have."""
    rest = {name: series for name, series in profile.sensors.items() if model.rule_for(name).wraps is None}
    return [Angle(name, *found) for name, series in rest.items() if (found := _angle(name, series))]


def _angle(name: str, series: Series) -> tuple[float, int] | None:
    """An angle reaches both ends of a circle, and steps from one to the other more often than half way round."""
    values = np.where(np.isin(series.values, _sentinels(series)), np.nan, series.values)
    with np.errstate(over="ignore"):
        steps = np.abs(np.diff(values))[series.keys[1:] == series.keys[:-1]]
    for period, start in CIRCLES:
        low, high = (np.nanmin(values) - start) / period, (np.nanmax(values) - start) / period
        if -1e-3 <= low < 0.07 and 0.93 < high <= 1 + 1e-3 and len(np.unique(values)) >= 2 * FEWEST_LEVELS:
            crossings, halfway = (steps > 0.85 * period).sum(), (np.abs(steps / period - 0.5) < 0.15).sum()
            if crossings > max(1, halfway) or ANGLE_NAME.search(words_of(name)):
                return period, int(crossings)
    return None
