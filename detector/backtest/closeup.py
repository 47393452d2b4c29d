"""An incident or a missed fault seen closely: its sensors against what the model expected, and against their input."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from detector.backtest.groups import Ranks, found_in
from detector.backtest.history import Mask, Part
from detector.backtest.replay import Incident
from detector.backtest.result import LONGEST_NAME, Backtest
from detector.backtest.thinning import axis, evenly, extremes, line, rounded
from detector.decode.names import Patterns
from detector.model.results import RowState
from detector.model.rows import Floats, Ints
from detector.text import told_apart

CALM_ROWS, FEWEST_ROWS = 1000, 5
ONSET = 30
"""The rows just before a page are the fault's beginning, and are not taken as calm."""
LONGEST, MARGINS = 5000, (80, 500)
"""In rows: the most of an incident that is drawn, and the least and most on either side of it."""
MOST_TRACES, NOTABLE_SHARE = 3, 0.25
MOST_SENSORS = 200
"""Of a wide record, the sensors that are read."""
ROWS_AT_ONCE = 2**18
"""The rows that one pass through the history gathers."""


class Subject(NamedTuple):
    """What a close-up is of."""

    kind: str
    """An incident's, or `fault`."""
    key: int
    places: range
    span: tuple[int, int]
    """Its start and end on the clock."""
    sensors: Sequence[str]
    """Those to draw. With none, those that strayed furthest are."""
    context: Sequence[str] = ()
    """The sensors, inputs or not, by which the model explained what it expected."""

    @classmethod
    def of(cls, incident: Incident) -> "Subject":
        event, places = incident.firing, range(incident.first.place, incident.final.place + 1)
        assert event is not None
        notable = [
            blame.name
            for place, blame in enumerate(event.sensors)
            if not place or blame.share >= NOTABLE_SHARE or event.kind == "limit"
        ]
        return cls(event.kind, incident.first.key, places, incident.span, notable, list(event.context or ()))


class CloseUps:
    """Draws some subjects of one backtest, each series in at most `points` points."""

    def __init__(self, backtest: Backtest, subjects: Sequence[Subject], points: int) -> None:
        self.backtest, self.history, self.points = backtest, backtest.history, points
        self._subjects, self._inputs = subjects, Patterns(backtest.settings.inputs)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """One for each subject. `pair` is None where there is no second sensor to set the first against."""
        with_rows = self._gather([subject for subject in self._subjects if subject.places])
        for subject in self._subjects:
            drawn = {"kind": subject.kind, "span": axis(self.history, subject.span), "traces": [], "pair": None}
            start, end = subject.span
            view = [start - max((end - start) // 4, self.history.usual_step), end + (end - start) // 4]
            if subject.places:
                calm, window = next(with_rows)
                with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # absent or constant sensors
                    drawn |= self._charts(subject, calm, window)
                clocks = [window.clock.min(), window.clock.max(), *(view if subject.kind == "no_data" else ())]
                view = [min(clocks), max(clocks)]
            bounds = [min(max(each, self.history.start), self.history.end) for each in view]
            yield drawn | {"view": axis(self.history, bounds) if bounds[0] < bounds[1] else None}

    def _charts(self, subject: Subject, calm: Part, window: Part) -> dict[str, Any]:
        history, present = self.history, self.history.sensors(window)
        named = [name for name in subject.sensors if name in present][:MOST_TRACES]
        inputs = [name for name in present if name in self._inputs]
        names = list(dict.fromkeys([*named, *subject.context, *inputs, *present]))[:MOST_SENSORS]
        observed, before = history.table(window, names), history.table(calm, names)
        assert self.backtest.run.expected is not None
        expected = history.table(window, names, self.backtest.run.expected)
        inside = (subject.places.start <= window.place) & (window.place < subject.places.stop)
        is_input = [name in inputs for name in names]
        shown = list(range(len(named))) or _furthest(observed, expected, before, inside, is_input)
        label = told_apart(names, LONGEST_NAME)

        def trace(sensor: int) -> dict[str, Any]:
            columns = _rounded(observed=observed[:, sensor], expected=expected[:, sensor])
            series = line(history, window.clock, self.points, None, **columns)
            return {"name": label[names[sensor]], "input": names[sensor] in inputs, **series}

        if subject.kind in ("missing", "no_data") or not shown:
            return {"traces": list(map(trace, shown))}
        context, drivers = ([names.index(name) for name in some if name in names] for some in (subject.context, inputs))
        choices = [sensor for sensor in context if sensor in drivers][:1], drivers, context[:1], shown[1:2]
        partner = _likest(before if len(calm) >= FEWEST_ROWS else observed, shown[0], *choices)
        if partner is None:
            return {"traces": list(map(trace, shown))}
        during = self._offending(subject, window, inside)
        during = during[extremes(observed[during, shown[0]], self.points // 2)]
        earlier = before[evenly(len(before), self.points)]
        clouds = {
            "earlier": _rounded(x=earlier[:, partner], y=earlier[:, shown[0]]),
            "during": _rounded(x=observed[during, partner], y=observed[during, shown[0]]),
            "expected": _rounded(x=observed[during, partner], y=expected[during, shown[0]]),
        }
        return {
            "traces": list(map(trace, dict.fromkeys(shown + [partner] * (partner in drivers)))),
            "pair": {
                "names": [label[names[shown[0]]], label[names[partner]]],
                "input": partner in drivers,
                **{name: {side: each.tolist() for side, each in cloud.items()} for name, cloud in clouds.items()},
            },
        }

    def _window(self, subject: Subject) -> Ints:
        """The places of the rows to draw."""
        start, stop = self.history.key_starts[subject.key :][:2]
        first, last = subject.places[0], subject.places[: LONGEST + 1][-1]
        margin = int(np.clip((last - first) // 2, *MARGINS))
        return np.arange(
            max(first - (LONGEST if subject.kind == "drift" else margin), start), min(last + margin + 1, stop)
        )

    def _offending(self, subject: Subject, window: Part, inside: Mask) -> Ints:
        """The row that resolved an incident is no part of it."""
        rows = np.flatnonzero(inside)
        alarms = rows[window.score[rows] > self.backtest.result.threshold]
        if subject.kind == "fault":
            return rows
        return alarms if subject.kind == "anomaly" and len(alarms) else rows[: max(len(rows) - 1, 1)]

    def _gather(self, subjects: list[Subject]) -> Iterator[tuple[Part, Part]]:
        """Each subject's calm rows and its window, fetched for a few at a time."""
        places, count = [], 0
        for number, (subject, calm) in enumerate(zip(subjects, self._find_calm(subjects), strict=True), 1):
            places += [calm, self._window(subject)]
            count += len(calm) + len(places[-1])
            if count >= ROWS_AT_ONCE or number == len(subjects):
                found = self.history.gather(np.concatenate(places), self.backtest.run.verdicts)
                stops = np.cumsum([len(each) for each in places])
                parts = [found[stop - len(each) : stop] for each, stop in zip(places, stops, strict=True)]
                yield from zip(parts[::2], parts[1::2], strict=True)
                places, count = [], 0

    def _find_calm(self, subjects: list[Subject]) -> list[Ints]:
        """The places of each subject's calm rows: the latest before it; or for a drift, which the latest have
        followed, the earliest."""
        firsts = np.unique([subject.places.start for subject in subjects])
        before = np.zeros(len(firsts), np.int64)
        for part, serial, _ in self._calm_rows():
            rows, at = found_in(firsts, part.place)
            before[at] = serial[rows]
        serials = []
        for subject in subjects:
            model, count = divmod(int(before[firsts.searchsorted(subject.places.start)]), len(self.history))
            calm_rows = range(max(count - ONSET, count // 2))
            earliest = calm_rows[: min(CALM_ROWS, len(calm_rows) // 2)]
            chosen = earliest if subject.kind == "drift" else calm_rows[-CALM_ROWS:]
            serials.append(model * len(self.history) + np.arange(chosen.start, chosen.stop))
        wanted = np.unique(np.concatenate(serials))
        places = np.zeros(len(wanted), np.int64)
        for part, serial, calm in self._calm_rows():
            rows, at = found_in(wanted, serial[calm])
            places[at] = part.place[calm][rows]
        return [places[wanted.searchsorted(own)] for own in serials]

    def _calm_rows(self) -> Iterator[tuple[Part, Ints, Mask]]:
        """Each part; for each row a serial number, which counts the calm rows of its model before it; and which are."""
        history, incidents = self.history, self.backtest.run.incidents
        starts = np.sort([each.first.place for each in incidents])
        lasts = np.sort([each.final.place if each.latest_place is None else each.latest_place for each in incidents])
        among_all, among_alike = Ranks(), Ranks()
        for part in history.parts(self.backtest.run.verdicts):
            is_open = starts.searchsorted(part.place, "right") > lasts.searchsorted(part.place)
            calm = part.kept & ~is_open & ~part.alarm & (part.state != RowState.OFF)
            model = history.model_of(part)
            rank, alike = among_all.take(model), among_alike.take(2 * model + calm)
            yield part, model * len(history) + np.where(calm, alike, rank - alike), calm


def _furthest(observed: Floats, expected: Floats, calm: Floats, inside: Mask, is_input: list[bool]) -> list[int]:
    """The sensors that strayed furthest from what was expected, each measured against how far it does elsewhere.

    Where nothing was expected, as in a warm-up, a sensor's level elsewhere stands in. One that is at fault all
    through the window is measured against its spread in the `calm` rows.
    """
    outside = ~inside if (~inside).sum() >= FEWEST_ROWS else np.ones_like(inside)
    miss = observed - expected
    if not np.isfinite(miss[inside]).any() or not np.isfinite(miss[outside]).any():
        miss = observed - np.nanmedian(observed[outside], axis=0)
    spread = np.nanstd(calm, axis=0) if len(calm) >= ONSET else np.zeros(len(is_input))
    usual = np.fmin(np.nanmean(np.abs(miss[outside]), axis=0), np.where(spread > 0, spread, np.nan))
    stray = np.nanmean(np.abs(miss[inside]), axis=0) / usual
    stray = np.where(is_input, -1, np.nan_to_num(stray))
    order = np.argsort(-stray, kind="stable")[:MOST_TRACES].tolist()
    return order[:1] + [sensor for sensor in order[1:] if stray[sensor] > max(1.5, stray[order[0]] / 2)]


def _likest(table: Floats, sensor: int, *choices: Sequence[int]) -> int | None:
    """Of the first of the choices that has any, or else of all, the other sensor that follows this one most closely."""
    signs = np.nan_to_num(np.sign(table - np.nanmedian(table, axis=0)))  # so that no wild value decides
    likeness, is_known = np.abs(signs[:, sensor] @ signs), np.isfinite(table).sum(axis=0) > 0
    for choice in (*choices, range(table.shape[1])):
        if others := [other for other in choice if other != sensor and is_known[other]]:
            return max(others, key=likeness.__getitem__)
    return None


def _rounded(**columns: Floats) -> dict[str, Floats]:
    """Each is rounded by its usual step from one value to the next."""
    steps = {name: np.abs(np.diff(values)) for name, values in columns.items()}
    return {name: rounded(values, np.median(steps[name][steps[name] > 0])) for name, values in columns.items()}
