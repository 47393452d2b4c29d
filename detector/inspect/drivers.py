"""Proposes the inputs: the sensors that drive a machine, such as its load, the weather and its set points.

The data shows which sensors explain others. Which way that runs it shows only where one is set in steps or moves first,
and otherwise a name has to say. An input is never blamed, so a sensor in doubt is not proposed.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from detector.decode.names import words_of
from detector.decode.settings import InputSettings
from detector.inspect.profile import Profile
from detector.model.rows import Floats

WEATHER = re.compile(
    r"\b(ambient|amb|outdoor|outside|weather|oat|wind|gust|sun|solar|sky|irradiance|irradiation|insolation|ghi|dni|poa|"
    r"cloud|rain|precipitation|humidity|dew|barometric|atmospheric|altitude|air density)\b"
)
ORDER = re.compile(r"\b(set ?point|sp|setting|target|command|cmd|demand|reference|throttle|recipe|schedule)\b")
LOADS = (
    re.compile(r"\b(load|throughput|output|production|requests|traffic|occupancy)\b"),
    re.compile(r"\b(speed|rpm)\b"),
    re.compile(r"\b(feed|flow|inlet)\b"),
)
"""Each may be a machine's answer as well as its task. The plainer names have the first turn."""
ANSWER = re.compile(r"\b(power|energy|current|error|deviation)\b")
"""As in `solar power`."""

MOST_SENSORS, MOST_ROWS, FEWEST_ROWS = 60, 20_000, 200
KNOTS = (0.2, 0.4, 0.6, 0.8)
"""The quantiles at which a fitted curve may bend."""
EXPLAINS, ADDS = 0.25, 0.03
"""An input explains this share of some sensor's variance, or this share of what the other inputs leave."""
FOLLOWS = 0.8
"""A sensor of which the inputs explain so much is their effect."""
TWIN = 0.98
"""Two sensors that explain so much of each other at the same moment have a common cause."""
STEADY = 0.9
"""The share of rows in which a setting keeps its value exactly."""
FEWEST_SETTINGS = 5
"""With fewer changes, one may fall beside another sensor's by chance."""
LEADS = 0.05
"""The share of another sensor's next change that a sensor's last changes must foretell."""


class Drivers(NamedTuple):
    reasons: dict[str, str]
    """By proposed input."""
    together: list[str]
    """Sensors that share a movement which those do not explain. One of them may be a further input."""


class _Table:
    """Standardised columns, and least-squares fits of one on bent lines of others."""

    def __init__(self, names: list[str], values: Floats, follows_on: np.ndarray) -> None:
        self.names, self._follows_on = names, follows_on
        self._values = (values - values.mean(0)) / values.std(0)
        bends = np.maximum(self._values[:, :, None] - np.quantile(self._values, KNOTS, axis=0).T, 0)
        terms = np.concatenate([self._values[:, :, None], bends], 2).reshape(len(values), -1)
        self._covariance = np.cov(terms, rowvar=False, bias=True)
        steps = np.diff(self._values, axis=0).clip(-2, 2)
        usable = follows_on[2:] & follows_on[1:-1] & follows_on[:-2]
        lagged = np.hstack([steps[2:], steps[1:-1], steps[:-2], self._values[2:-1]])[usable]
        self._lagged = np.cov(lagged, rowvar=False, bias=True) if len(lagged) >= FEWEST_ROWS else None

    def explained(self, name: str, by: Iterable[str]) -> float:
        """The share of the sensor's variance."""
        size = 1 + len(KNOTS)
        terms = [size * self.names.index(each) + term for each in by for term in range(size)]
        return 1 - _left(self._covariance, size * self.names.index(name), terms)

    def foretold(self, name: str, by: str) -> float:
        """The share of the sensor's next change, beyond what its own past tells: Granger's test."""
        if self._lagged is None:
            return 0.0
        count, at, other = len(self.names), self.names.index(name), self.names.index(by)
        own = [count + at, 2 * count + at, 3 * count + at]
        return 1 - _left(self._lagged, at, [*own, count + other, 2 * count + other]) / _left(self._lagged, at, own)

    def answers(self, name: str, to: str) -> bool:
        """Whether the sensor's changes follow the other's. Two that only drift alike do not."""
        if self._lagged is None:
            return False
        other = [lag * len(self.names) + self.names.index(to) for lag in range(3)]
        return 1 - _left(self._lagged, self.names.index(name), other) >= LEADS

    def is_steady(self, name: str) -> bool:
        steps = np.diff(self._values[:, self.names.index(name)])[self._follows_on]
        return bool(len(steps) and np.mean(steps == 0) >= STEADY and np.count_nonzero(steps) >= FEWEST_SETTINGS)


def find_drivers(profile: Profile, inputs: InputSettings, sentinels: Mapping[str, list[float]]) -> Drivers:
    if (table := _table(profile, profile.named_by(inputs.counters), sentinels)) is None:
        return Drivers({}, [])
    signs = {name: sign for name in table.names if (sign := _sure_sign(table, name))}
    for name in sorted(table.names, key=lambda name: (_load_rank(name), table.explained(name, signs))):
        if name not in signs and table.explained(name, signs) < FOLLOWS and len(signs) < len(table.names) - 1:
            signs |= {name: sign} if (sign := _likely_sign(table, name)) else {}
    driven = [name for name in table.names if name not in signs]
    reasons = {name: f"{sign}, and {use}" for name, sign in signs.items() if (use := _use(table, name, signs, driven))}
    return Drivers(reasons, _moving_together(table, [name for name in table.names if name not in reasons], reasons))


def _sure_sign(table: _Table, name: str) -> str | None:
    words = words_of(name)
    if ORDER.search(words) and not words.endswith(("error", "deviation")):
        return "it is named like a set point"
    if WEATHER.search(words) and not ANSWER.search(words):
        return "it is named like the weather or the surroundings"
    return "it is set in steps and stays there" if table.is_steady(name) else None


def _likely_sign(table: _Table, name: str) -> str | None:
    others = [other for other in table.names if other != name]
    follower = max(others, key=lambda other: table.foretold(other, name))
    lead, lag = table.foretold(follower, name), max(table.foretold(name, other) for other in others)
    has_twin = any(table.explained(other, [name]) >= TWIN and table.foretold(other, name) < 0.5 for other in others)
    if lead >= max(LEADS, 3 * lag) and table.explained(follower, [name]) >= EXPLAINS and not has_twin:
        return f"it moves before {follower} does"
    is_main = any(table.explained(other, [name]) >= 0.5 and table.answers(other, name) for other in others)
    return "it is named like a load" if _load_rank(name) < len(LOADS) and is_main else None


def _load_rank(name: str) -> int:
    return next((rank for rank, words in enumerate(LOADS) if words.search(words_of(name))), len(LOADS))


def _use(table: _Table, name: str, inputs: Iterable[str], driven: list[str]) -> str | None:
    if not driven:
        return None
    best = max(driven, key=lambda other: table.explained(other, [name]))
    if (share := table.explained(best, [name])) >= EXPLAINS:
        return f"explains {share:.0%} of the variance of {best}"
    rest = [other for other in inputs if other != name]
    gains = {other: 1 - (1 - table.explained(other, inputs)) / (1 - table.explained(other, rest)) for other in driven}
    best = max(gains, key=gains.__getitem__)
    return f"explains {gains[best]:.0%} of what the other inputs leave of {best}" if gains[best] >= ADDS else None


def _moving_together(table: _Table, driven: list[str], inputs: Iterable[str]) -> list[str]:
    loose = [name for name in driven if table.explained(name, inputs) < 0.5]
    groups = [
        [name, *(other for other in loose if other != name and table.explained(other, [name]) >= FOLLOWS)]
        for name in loose
    ]
    largest = max(groups, key=len, default=[])
    return largest if len(largest) > 1 else []


def _table(profile: Profile, counters: set[str], sentinels: Mapping[str, list[float]]) -> _Table | None:
    """The rows in which the usual sensors all have values, key by key."""
    names = [name for name, series in profile.sensors.items() if len(series.rows) > len(profile.times) / 2]
    if not 1 < len(names := [name for name in names if name not in counters]) <= MOST_SENSORS:
        return None
    values = np.full((len(profile.times), len(names)), np.nan)
    for at, name in enumerate(names):
        series = profile.sensors[name]
        values[series.rows, at] = np.where(np.isin(series.values, sentinels.get(name, [])), np.nan, series.values)
    rows = np.argsort(profile.row_keys, kind="stable")
    rows = rows[(np.abs(values[rows]) < 1e100).all(1)][:MOST_ROWS]
    if len(rows) < FEWEST_ROWS:
        return None
    values = values[rows].clip(*np.quantile(values[rows], [0.001, 0.999], axis=0))
    size, keys = np.abs(values).max(0), profile.row_keys[rows]
    for own in np.split(values, np.flatnonzero(np.diff(keys)) + 1):
        own -= own.mean(0)  # that machines differ is no sign that one sensor drives another
    varies = values.std(0) > 1e-12 * size
    names = [name for name, kept in zip(names, varies, strict=True) if kept]
    follows_on = (np.diff(profile.places[rows]) == 1) & (np.diff(keys) == 0)
    return _Table(names, values[:, varies], follows_on) if len(names) > 1 else None


def _left(covariance: Floats, target: int, terms: list[int]) -> float:
    """The share of the target's variance that a ridge regression on the terms leaves. Never quite 0."""
    shared, spread = covariance[terms, target], covariance[np.ix_(terms, terms)] + 1e-6 * np.eye(len(terms))
    return max(1e-9, 1 - float(shared @ np.linalg.solve(spread, shared)) / max(1e-12, covariance[target, target]))
