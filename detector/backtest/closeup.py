"""An incident seen closely: its sensors against what healthy records predict, and the ellipse of the top pair.

The engine keeps no past covariances, so these come from the key's recorded healthy rows before the incident.
"""

import math
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from detector.backtest import wording
from detector.backtest.replay import Incident
from detector.backtest.result import Backtest, final_row, span
from detector.backtest.thinning import axis, evenly, extremes, line, rounded
from detector.model.results import Blame, RowState
from detector.model.rows import Floats, Ints

HEALTHY_ROWS, FEWEST_ROWS = 1000, 5
ONSET = 30
"""The rows just before a page are the fault's beginning, and are not taken as healthy."""
LONGEST, MARGINS = 5000, (80, 500)
"""In rows: the most of an incident that is drawn, and the least and most on either side of it."""
MOST_TRACES, NOTABLE_SHARE = 3, 0.25
MOST_SENSORS, MOST_PREDICTORS = 200, 12
"""Of a wide record, the sensors that are read; and of those, the best correlated that predict a blamed one."""
WILD = 50
"""A value this many times the central 90% range from the median would wreck a covariance."""
BAND = 3
"""Standard deviations of the prediction's error."""


class Healthy:
    """The mean and covariance of healthy rows. A missing or wild value counts as the sensor's mean."""

    def __init__(self, table: Floats) -> None:
        low, median, high = np.nanpercentile(table, [5, 50, 95], axis=0)
        self.table = np.where((high > low) & (np.abs(table - median) > WILD * (high - low)), np.nan, table)
        self.mean, self.spread = np.nanmean(self.table, axis=0), np.nanstd(self.table, axis=0, ddof=1)
        self.standard = self.standardise(self.table)

    def standardise(self, table: Floats) -> Floats:
        return np.nan_to_num((table - self.mean) / self.spread, posinf=0, neginf=0)

    def partners(self, sensor: int, without: Sequence[int]) -> list[int]:
        """The other sensors, the best correlated first."""
        likeness = np.abs(self.standard[:, sensor] @ self.standard)
        known = np.isfinite(self.mean)
        return [i for i in np.argsort(-likeness, kind="stable").tolist() if known[i] and i not in (sensor, *without)]

    def predict(self, sensor: int, without: Sequence[int], table: Floats) -> tuple[Floats, float]:
        """The sensor's mean given its partners in each row of `table`, and the error's standard deviation."""
        present = np.isfinite(self.table[:, sensor])
        partners = self.partners(sensor, without)[: min(MOST_PREDICTORS, int(present.sum()) // FEWEST_ROWS)]
        inputs, target = self.standard[present][:, partners], self.standard[present, sensor]
        weights = np.linalg.lstsq(inputs, target, rcond=1e-6)[0]
        expected = self.mean[sensor] + self.spread[sensor] * (self.standardise(table)[:, partners] @ weights)
        return expected, float(self.spread[sensor] * np.std(target - inputs @ weights))

    def ellipse(self, pair: list[int], alpha: float) -> dict[str, Any] | None:
        """The centre, and two conjugate radii of the ellipse that holds all but `alpha` of a Gaussian's records."""
        points = self.table[:, pair]
        points = points[np.isfinite(points).all(axis=1)]
        if len(points) < FEWEST_ROWS:
            return None
        centre, spread = points.mean(axis=0), points.std(axis=0, ddof=1)
        if not np.isfinite(spread).all():
            return None
        correlation = float(np.nan_to_num(np.corrcoef(points.T)[0, 1]))
        cholesky = np.array([[1, correlation], [0, math.sqrt(1 - correlation**2)]]) * spread
        return {"centre": centre.tolist(), "radii": (math.sqrt(-2 * math.log(alpha)) * cholesky).tolist()}


class CloseUps:
    """Draws the incidents of one backtest, each series in at most `points` points."""

    def __init__(self, backtest: Backtest, points: int) -> None:
        self.backtest, self.history, self.points = backtest, backtest.history, points
        history = self.history
        changes = np.zeros(len(history) + 1, np.int64)
        for incident in backtest.run.incidents:
            last = final_row(history, incident) if incident.last_row is None else incident.last_row
            changes[history.place[incident.row]] += 1
            changes[history.place[last] + 1] -= 1
        self.calm = (changes.cumsum()[history.place] == 0) & ~backtest.run.alarm & (history.state != RowState.OFF)
        self._calm_rows = lru_cache(maxsize=None)(self._find_calm_rows)

    def draw(self, incident: Incident) -> dict[str, Any]:
        """`traces` is empty where too few healthy rows came before, and `pair` is None with a single sensor."""
        history, blamed = self.history, incident.firing.sensors if incident.firing else []
        drawn: dict[str, Any] = {"span": axis(history, span(history, incident)), "traces": [], "pair": None}
        healthy_rows = self._healthy_rows(incident)
        if len(healthy_rows) < FEWEST_ROWS:
            return drawn
        names = list(dict.fromkeys([*(blame.name for blame in blamed), *history.readings.sensors(healthy_rows)]))[
            :MOST_SENSORS
        ]
        window, during = self._window(incident)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # absent and constant sensors
            healthy, table = Healthy(history.readings.table(healthy_rows, names)), history.readings.table(window, names)
            shown = _notable(blamed)
            drawn["traces"] = [self._trace(healthy, sensor, names, window, table) for sensor in range(shown)]
            if incident.kind not in ("missing", "no_data"):
                drawn["pair"] = self._pair(healthy, shown, names, table[during])
        return drawn

    def _trace(self, healthy: Healthy, sensor: int, names: list[str], rows: Ints, table: Floats) -> dict[str, Any]:
        expected, error = healthy.predict(sensor, range(sensor), table)
        observed, expected = (rounded(values, error) for values in (table[:, sensor], expected))
        series = line(self.history, self.history.clock[rows], self.points, observed=observed, expected=expected)
        return {"name": wording.clip(names[sensor]), "band": BAND * error, **series}

    def _pair(self, healthy: Healthy, shown: int, names: list[str], offending: Floats) -> dict[str, Any] | None:
        """If one sensor has nearly all the blame, its partner is the one that it normally follows most closely."""
        pair = [0, 1] if shown > 1 else [0, *healthy.partners(0, ())[:1]]
        ellipse = healthy.ellipse(pair, self.backtest.settings.alpha) if len(pair) == 2 else None
        if ellipse is None:
            return None
        clouds = {
            "healthy": healthy.table[evenly(len(healthy.table), self.points)],
            "offending": offending[extremes(offending[:, 0], self.points // 2)],
        }
        for name, cloud in clouds.items():
            ellipse[name] = [rounded(cloud[:, sensor], healthy.spread[sensor]).tolist() for sensor in pair]
        return {"names": [wording.clip(names[sensor]) for sensor in pair], **ellipse}

    def _window(self, incident: Incident) -> tuple[Ints, Ints]:
        """The rows to draw, and the places among them of those that offend."""
        history = self.history
        rows = history.rows_of(history.key.code[incident.row])
        first = int(history.rank[incident.row])
        last = min(int(history.rank[final_row(history, incident)]), first + LONGEST)
        margin = int(np.clip((last - first) // 2, *MARGINS))
        start = max(first - (LONGEST if incident.kind == "drift" else margin), 0)
        window, inside = rows[start : last + margin + 1], np.arange(first - start, last - start + 1)
        alarms = inside[self.backtest.run.score[window[inside]] > self.backtest.threshold]
        return window, alarms if incident.kind == "anomaly" and len(alarms) else inside[: max(len(inside) - 1, 1)]

    def _healthy_rows(self, incident: Incident) -> Ints:
        """The latest before the incident; or for a drift, which the latest have followed, the earliest."""
        history = self.history
        rows = self._calm_rows(int(history.key.code[incident.row]), int(history.mode.code[incident.row]))
        rows = rows[: np.searchsorted(rows, incident.row)]
        rows = rows[: max(len(rows) - ONSET, len(rows) // 2)]
        return rows[: min(HEALTHY_ROWS, len(rows) // 2)] if incident.kind == "drift" else rows[-HEALTHY_ROWS:]

    def _find_calm_rows(self, key: int, mode: int) -> Ints:
        rows = self.history.rows_of(key)
        return rows[self.calm[rows] & (self.history.mode.code[rows] == mode)]


def _notable(blamed: list[Blame]) -> int:
    """How many of the first sensors deserve a chart. The first always does."""
    return 1 + sum(blame.share >= NOTABLE_SHARE for blame in blamed[1:MOST_TRACES])
