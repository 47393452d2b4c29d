"""An incident seen closely: its sensors against what healthy records predict, and the ellipse of the top pair.

The engine keeps no past covariances, so these come from the key's recorded healthy rows before the incident.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from detector.backtest import wording
from detector.backtest.groups import found_in
from detector.backtest.history import Mask, Part
from detector.backtest.replay import Incident
from detector.backtest.result import Backtest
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
ROWS_AT_ONCE = 2**18
"""That one pass through the history gathers."""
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
    """Draws the `featured` incidents of one backtest, each series in at most `points` points."""

    def __init__(self, backtest: Backtest, featured: Sequence[int], points: int) -> None:
        self.backtest, self.history, self.points = backtest, backtest.history, points
        self._incidents = {number: backtest.run.incidents[number] for number in featured}
        self._healthy = self._find_healthy() if featured else {}
        self._left, self._rows = list(featured), dict[int, tuple[Part, Part]]()

    def draw(self, number: int) -> dict[str, Any]:
        """Call it in the order of `featured`.

        `traces` is empty where too few healthy rows came before, and `pair` is None with a single sensor.
        """
        history, incident = self.history, self._incidents[number]
        blamed = incident.firing.sensors if incident.firing else []
        drawn: dict[str, Any] = {"span": axis(history, incident.span), "traces": [], "pair": None}
        if number not in self._rows:
            self._gather()
        healthy_rows, window = self._rows.pop(number)
        if len(healthy_rows) < FEWEST_ROWS:
            return drawn
        names = list(dict.fromkeys([*(blame.name for blame in blamed), *history.sensors(healthy_rows)]))[:MOST_SENSORS]
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # absent and constant sensors
            healthy, table = Healthy(history.table(healthy_rows, names)), history.table(window, names)
            shown = _notable(blamed)
            drawn["traces"] = [self._trace(healthy, sensor, names, window, table) for sensor in range(shown)]
            if incident.kind not in ("missing", "no_data"):
                drawn["pair"] = self._pair(healthy, shown, names, table[self._offending(incident, window)])
        return drawn

    def _trace(self, healthy: Healthy, sensor: int, names: list[str], rows: Part, table: Floats) -> dict[str, Any]:
        expected, error = healthy.predict(sensor, range(sensor), table)
        observed, expected = (rounded(values, error) for values in (table[:, sensor], expected))
        series = line(self.history, rows.clock, self.points, None, observed=observed, expected=expected)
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

    def _window(self, incident: Incident) -> Ints:
        """The places of the rows to draw."""
        start, stop = self.history.key_starts[incident.first.key :][:2]
        first, last = incident.first.place, min(incident.final.place, incident.first.place + LONGEST)
        margin = int(np.clip((last - first) // 2, *MARGINS))
        return np.arange(
            max(first - (LONGEST if incident.kind == "drift" else margin), start), min(last + margin + 1, stop)
        )

    def _offending(self, incident: Incident, window: Part) -> Ints:
        last = min(incident.final.place, incident.first.place + LONGEST)
        inside = np.arange(incident.first.place, last + 1) - window.place[0]
        alarms = inside[window.score[inside] > self.backtest.threshold]
        return alarms if incident.kind == "anomaly" and len(alarms) else inside[: max(len(inside) - 1, 1)]

    def _gather(self) -> None:
        """Fetch the healthy rows and the window of the next few incidents."""
        numbers, places, count = [], [], 0
        while self._left and count < ROWS_AT_ONCE:
            numbers.append(number := self._left.pop(0))
            places += [self._healthy[number], self._window(self._incidents[number])]
            count += len(places[-1]) + len(places[-2])
        found = self.history.gather(np.concatenate(places), self.backtest.run.verdicts)
        stops = np.cumsum([len(each) for each in places])
        parts = [found[stop - len(each) : stop] for each, stop in zip(places, stops, strict=True)]
        self._rows = dict(zip(numbers, zip(parts[::2], parts[1::2], strict=True), strict=True))

    def _find_healthy(self) -> dict[int, Ints]:
        """The places of each incident's healthy rows: the latest before it; or for a drift, which the latest have
        followed, the earliest."""
        firsts = np.unique([incident.first.place for incident in self._incidents.values()])
        before = np.zeros(len(firsts), np.int64)
        for part, serial, _ in self._calm_rows():
            rows, at = found_in(firsts, part.place)
            before[at] = serial[rows]
        serials = {}
        for number, incident in self._incidents.items():
            zero = self.history.model_of(incident.first) * len(self.history)
            count = int(before[firsts.searchsorted(incident.first.place)] - zero)
            calm_rows = range(max(count - ONSET, count // 2))
            earliest = calm_rows[: min(HEALTHY_ROWS, len(calm_rows) // 2)]
            chosen = earliest if incident.kind == "drift" else calm_rows[-HEALTHY_ROWS:]
            serials[number] = zero + np.arange(chosen.start, chosen.stop)
        wanted = np.unique(np.concatenate(list(serials.values())))
        places = np.zeros(len(wanted), np.int64)
        for part, serial, calm in self._calm_rows():
            rows, at = found_in(wanted, serial[calm])
            places[at] = part.place[calm][rows]
        return {number: places[wanted.searchsorted(own)] for number, own in serials.items()}

    def _calm_rows(self) -> Iterator[tuple[Part, Ints, Mask]]:
        """Each part; for each row a serial number, which counts the calm rows of its model before it; and which are."""
        history, incidents = self.history, self.backtest.run.incidents
        starts = np.sort([each.first.place for each in incidents])
        lasts = np.sort([each.final.place if each.latest_place is None else each.latest_place for each in incidents])
        counts = np.zeros(len(history.key_names) * history.modes, np.int64)
        for part in history.parts(self.backtest.run.verdicts):
            is_open = starts.searchsorted(part.place, "right") > lasts.searchsorted(part.place)
            calm = part.kept & ~is_open & ~part.alarm & (part.state != RowState.OFF)
            model = history.model_of(part)
            order = np.argsort(model, kind="stable")
            ahead = calm[order].cumsum() - calm[order]
            serial = model * len(history) + counts[model]
            serial[order] += ahead - ahead[model[order].searchsorted(model[order])]
            np.add.at(counts, model[calm], 1)
            yield part, serial, calm


def _notable(blamed: list[Blame]) -> int:
    """How many of the first sensors deserve a chart. The first always does."""
    return 1 + sum(blame.share >= NOTABLE_SHARE for blame in blamed[1:MOST_TRACES])
