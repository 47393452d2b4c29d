"""The first fit of a context, from a sample of history. `stages/context.py` has the equations and goes on from it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.model.engine.blocks import packed
from detector.model.rows import Floats, Ints
from detector.model.stages.context import DAYS, FURTHEST, HOURS, HUBER, LAGS, LEAST_BAND, RIDGE, USUAL_LEVERAGE, WAVES

HINGES, ROWS_A_HINGE = 40, 20
POOL, CHOOSING_ROWS = 600, 3000
"""The hinges are chosen from that many random ones, on at most this many rows."""
LAGGED_EVERY, LAGGED_CREDIT = 4, 0.5
"""Of the inputs' hinges, one in that many lags: a temperature follows the load, which bends with the inputs.
It is credited with this share of what it explains, since a smooth feature also fits slow misses by chance."""
KNOT_ROWS = 500
"""A knot is a random quantile of this many rows."""
RARE, EXTREME = 0.01, 0.001
"""The share of the readings that is outside the range, at each end: of a column, and of a sensor that is explained."""
KIN = 0.8
"""The correlation from which a sensor moves with a column."""
YOUNG = 60
"""A curve fitted to n rows may be wrong by YOUNG / n of the sensor's standard deviation, so no band is narrower."""
PATCHY = 0.02
"""A sensor that lacks this share of its readings is first fitted to the rest. No round would undo a poor guess."""
ROUNDS = 6
"""History holds faults, so the misses are cut and the fit is made again this many times."""
FOLDS = 6
"""Residuals of the fitted rows would understate the slow charts, so each stretch is predicted from the others."""
RESTING = 0.01
"""A sensor that spends this share of the time at its lowest or highest reading is never expected beyond it."""
SIDE_ODDS = 0.25
"""A hinge draws on a column's EWMA or on the clock this often, against the column itself."""


def ewma(x: Floats, gain: float, start: Floats | float = 0.0) -> Floats:
    """Along the first axis, by doubling the span that each entry covers."""
    y, keep, span = gain * x, 1 - gain, 1
    y[0] += keep * start
    while span < len(y) and keep > 1e-12:
        y[span:] += keep * y[:-span]
        keep, span = keep * keep, 2 * span
    return y


def _filled(x: Floats) -> Floats:
    """Each column with its last value in place of NaN, or before the first with its median."""
    places = np.maximum.accumulate(np.where(np.isnan(x), 0, np.arange(len(x))[:, None]), axis=0)
    filled = np.take_along_axis(x, places, axis=0)
    return np.where(np.isnan(filled), np.nanmedian(x, axis=0), filled) if x.size else x


class Hinges(NamedTuple):
    """A row for each: three of the linear features, their weights, a knot, and whether it goes through an EWMA."""

    places: Ints
    weights: Floats
    knots: Floats
    lagged: NDArray[np.bool_]

    def pick(self, which: NDArray) -> "Hinges":
        return Hinges(*(field[which] for field in self))

    def mixing(self, size: int) -> Floats:
        """The matrix that takes the linear features, of which the first is 1, to what each hinge cuts at 0."""
        mixing = np.zeros((size, len(self.places)))
        np.add.at(mixing, (self.places, np.arange(len(self.places))[:, None]), self.weights)
        mixing[0] -= self.knots
        return mixing

    def added_to(self, linear: Floats, gain: float, rows: Ints | slice = slice(None)) -> Floats:
        """All the features of these rows. `gain` is that of the lagged hinges."""
        size, mixing = linear.shape[1], self.mixing(linear.shape[1])
        features = linear[rows] @ np.hstack([np.eye(size), mixing])
        np.maximum(features[:, size:], 0.0, out=features[:, size:])
        lagged = np.maximum(linear @ mixing[:, self.lagged], 0.0)
        features[:, size + np.flatnonzero(self.lagged)] = ewma(lagged, gain, lagged[0])[rows]
        return features

    def made_of(self, own: Ints) -> Ints:
        """The three sensors behind each feature, given the one behind each linear feature."""
        return np.vstack([np.repeat(own[:, None], 3, axis=1), own[self.places]])


def _groups(made_of: Ints, targets: list[int]) -> list[tuple[Ints, Ints]]:
    """The features and the targets of each regression. No sensor is explained by a feature that is made from it."""
    if not np.isin(made_of, targets).any():
        return [(np.arange(len(made_of)), np.arange(len(targets)))]
    return [(np.flatnonzero((made_of != j).all(1)), np.array([k])) for k, j in enumerate(targets)]


def _select(pool: Floats, credit: Floats, y: Floats, groups: list[tuple[Ints, Ints]], count: int) -> Ints:
    """Forward selection, as in Friedman's MARS: the hinges that most reduce the squares, each times its `credit`."""
    fixed = pool.shape[1] - len(credit)
    credit = np.r_[np.ones(fixed), credit]
    low, high = np.quantile(y, [0.005, 0.995], axis=0)
    y = np.clip(y, low, high)
    whole, moments, chosen = pool.T @ pool + RIDGE * len(pool) * np.eye(pool.shape[1]), pool.T @ y, set()
    for used, which in groups:
        moment, squares = moments[np.ix_(used, which)], (y[:, which] ** 2).sum(0)
        first = int((used < fixed).sum())
        steps = first + max(1, count // len(groups))
        left, factor = np.diag(whole)[used], np.zeros((steps, len(used)))
        for step in range(steps):
            gains = (moment**2 / (squares + 1e-12)).sum(1) / left * credit[used]
            best = step if step < first else int(gains.argmax())
            if step == first and gains[best] * len(pool) < 3 * np.log(len(used)) + 2 * len(which):
                break  # the best hinge does no more than it would for noise, so the relation is straight
            factor[step] = (whole[used[best], used] - factor[:step, best] @ factor[:step]) / np.sqrt(left[best])
            part = moment[best] / np.sqrt(left[best])
            moment, squares, left = moment - np.outer(factor[step], part), squares - part**2, left - factor[step] ** 2
            left[best] = np.inf
            chosen.add(int(used[best]))
    return np.array(sorted(each - fixed for each in chosen if each >= fixed), np.int64)


class Design:
    """The features of a sample. `turns` gives each angle's full turn as a value, and `season` is none, day or week."""

    def __init__(
        self,
        values: Floats,
        hours: Floats,
        sensors: list[int],
        turns: Floats,
        season: str,
        stride: int,
        seed: int,
        targets: list[int],
    ) -> None:
        sources = [(j, phase) for j in sensors for phase in ((0.0, np.pi / 2) if turns[j] else (0.0,))]
        self.sensors = np.array([j for j, _ in sources], np.int64)
        self._phase = np.array([phase for _, phase in sources])
        self._frequency = np.array([2 * np.pi / turns[j] if turns[j] else 0.0 for j, _ in sources])
        self.season, self.stride, self._quick = season, stride, min(1.0, LAGS[0] * stride)
        raw = _filled(values[:, self.sensors])
        raw = np.where(self._frequency > 0, np.sin(self._frequency * raw + self._phase), raw)
        ordinary = np.clip(raw, *np.quantile(raw, [0.002, 0.998], axis=0)) if raw.size else raw
        self._centre, self._unit = ordinary.mean(0), np.where(ordinary.std(0) > 0, ordinary.std(0), 1.0)
        x = np.clip((raw - self._centre) / self._unit, -FURTHEST, FURTHEST)
        self._range = np.quantile(x, [RARE, 1 - RARE], axis=0) if x.size else np.zeros((2, 0))
        lags = [ewma(x, gain, x[0]) for gain in (self._quick, LAGS[1])]
        self._days, self._hours = DAYS * (season == "week"), HOURS * (season != "none" and not sensors)
        linear = np.column_stack([np.ones(len(x)), x, *lags, *self._clock(hours)])
        self._last, self._linear = [each[-1] for each in (x, *lags)], linear.shape[1]
        own = np.r_[-1, np.tile(self.sensors, 3), np.full(self._linear - 1 - 3 * len(sources), -1)]
        self._hinges = self._choose_hinges(linear, own, values, targets, seed) if sensors else self._weekend_hours()
        self.features, self.made_of = self._hinges.added_to(linear, self._quick), self._hinges.made_of(own)

    def _weekend_hours(self) -> Hinges:
        """The clock alone has a flag for each hour, and these give the weekend hours of its own."""
        first, count = self._linear - HOURS, HOURS * bool(self._days)
        places = np.c_[first + np.arange(count), np.full((count, 2), [first - 2, first - 1])]
        return Hinges(places, np.ones((count, 3)), np.ones(count), np.zeros(count, bool))

    def _choose_hinges(self, linear: Floats, own: Ints, values: Floats, targets: list[int], seed: int) -> Hinges:
        rng, of_inputs = np.random.default_rng(seed), not np.isin(self.sensors, targets).any()
        pool = Hinges(*self._draw(rng), np.zeros(POOL), (np.arange(POOL) % LAGGED_EVERY == 0) & of_inputs)
        rows = rng.permutation(len(linear))[:CHOOSING_ROWS]
        ranked = np.sort(linear[rows[:KNOT_ROWS]] @ pool.mixing(self._linear), axis=0)
        pool.knots[:] = ranked[(rng.uniform(0.02, 0.98, POOL) * len(ranked)).astype(int), np.arange(POOL)]
        features, y = pool.added_to(linear, self._quick, rows), _filled(values[:, targets])[rows]
        groups, count = _groups(pool.made_of(own), targets), min(HINGES, len(linear) // ROWS_A_HINGE)
        return pool.pick(_select(features, np.where(pool.lagged, LAGGED_CREDIT, 1.0), y, groups, count))

    def _clock(self, hours: Floats) -> list[Floats]:
        if self.season == "none":
            return []
        angle = 2 * np.pi * hours / 24
        waves = [np.nan_to_num(wave(k * angle)) for k in (1, 2) for wave in (np.sin, np.cos)]
        days, day_hours = hours // 24, np.floor(hours % 24)
        return [*waves, *(days == day for day in range(self._days)), *(day_hours == at for at in range(self._hours))]

    def _draw(self, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Each hinge mixes one, two or three features, in a random direction."""
        columns, timed = len(self.sensors), self.season != "none"
        clock = [SIDE_ODDS] * 2 + [0.0] * (WAVES - 2) + [SIDE_ODDS / 2] * self._days
        odds = np.array([0.0] + [1.0] * columns + [SIDE_ODDS] * 2 * columns + clock * timed)
        # The first of some exponential waits to end are a draw without replacement, with their rates as its odds.
        places = np.argsort(-odds / rng.exponential(size=(POOL, len(odds))), axis=1, kind="stable")[:, :3]
        used = np.arange(3) <= np.arange(POOL)[:, None] % 3
        weights = rng.normal(size=(POOL, 3)) * used
        return places * used, weights / np.linalg.norm(weights, axis=1, keepdims=True)

    def fields(self) -> dict[str, NDArray | int]:
        """Those of a `Context`."""
        sources = {"sensor": self.sensors, "frequency": self._frequency, "phase": self._phase, "centre": self._centre}
        sources |= {"unit": self._unit, "low": self._range[0], "high": self._range[1]}
        sources |= dict(zip(("last", "quick", "slow"), self._last, strict=True))
        places, weights, knots, lagged = self._hinges
        hinges = dict(zip("ijkabc", (*places.T, *weights.T), strict=True)) | {"knot": knots}
        hinges |= {"keep": (1 - LAGS[0]) * lagged, "last": self.features[-1, self._linear :]}
        return {
            **{f"sources.{name}": value for name, value in sources.items()},
            **{f"hinges.{name}": np.r_[np.zeros(self._linear), value] for name, value in hinges.items()},
            "size": self.features.shape[1],
            "columns": len(self.sensors),
            "linear": self._linear,
            "days": self._days,
            "hours": self._hours,
            "timed": self.season != "none",
            "stride": self.stride,
            "made_of": self.made_of,
        }


class Fit(NamedTuple):
    design: Design
    residuals: Floats
    """In bands, of rows that were not fitted. NaN where a sensor has no value or was not fitted."""
    error: Floats
    """Each sensor's mean absolute miss on those rows."""
    fields: dict[str, NDArray | float]


def _inverse_factor(matrix: Floats) -> tuple[Floats, Floats]:
    """M and 1 / D, where M · matrix · Mᵀ = D."""
    lower = np.linalg.cholesky(matrix)
    return np.tril(np.linalg.inv(lower / np.diag(lower))), np.diag(lower) ** -2


def _habits(readings: Floats) -> tuple[float, float, float]:
    """Where a sensor rests and where it saturates, if it does, and the smallest step between its readings."""
    levels, counts = np.unique(readings, return_counts=True)
    often = counts >= max(RESTING * len(readings), 10)
    floor, ceiling = levels[0] if often[0] else -np.inf, levels[-1] if often[-1] else np.inf
    return floor, ceiling, np.diff(levels).min()


def _shrunken(slopes: Floats, moment: Floats, count: int) -> tuple[Floats, Floats]:
    """The bands' slopes, drawn toward a constant band as James and Stein's estimator does, and the share that is kept.

    Otherwise a sensor with even noise would get a band that is too narrow in places, by chance alone.
    """
    mean = moment[0] / count
    explained = (slopes * moment).sum(0) - count * mean**2
    by_chance = len(slopes) * (np.pi / 2 - 1) * mean**2  # that factor is the variance of |noise| over its mean squared
    trust = 1 - by_chance / (np.maximum(explained, by_chance) + 1e-300)
    slopes = slopes * trust
    slopes[0] += (1 - trust) * mean
    return slopes, trust


def fit(design: Design, values: Floats, targets: list[int], leaves_own: bool) -> Fit:
    f, (count, width) = design.features, values.shape
    size, y = f.shape[1], values[:, targets]
    known, gram = ~np.isnan(y), f.T @ f
    ridge = np.diag(np.r_[1e-9, np.full(size - 1, RIDGE * count)])
    groups = _groups(design.made_of, targets)

    def solvers(matrix: Floats) -> list[Floats]:
        return [np.linalg.inv((matrix + ridge)[np.ix_(used, used)]) for used, _ in groups]

    def solve(inverses: list[Floats], moment: Floats) -> Floats:
        slopes = np.zeros_like(moment)
        for inverse, (used, which) in zip(inverses, groups, strict=True):
            slopes[np.ix_(used, which)] = inverse @ moment[np.ix_(used, which)]
        return slopes

    whole, middle = solvers(gram), np.nanmedian(y, axis=0)
    floor, ceiling, step = np.array([_habits(column[~np.isnan(column)]) for column in y.T]).T
    wild = FURTHEST * np.nanquantile(np.abs(y - middle), 0.97, axis=0)
    wild[wild == 0] = np.inf
    target = np.where(known, middle + np.clip(y - middle, -wild, wild), middle)
    swing = target.std(0)
    lasting = np.maximum(1 - np.diff(target, axis=0).var(0) / (2 * swing**2 + 1e-300), 0.0)
    tolerance = YOUNG / count * swing * lasting**2  # a wrong curve shows only where the inputs dwell
    for k in np.flatnonzero(known.mean(0) < 1 - PATCHY).tolist():
        seen = known[:, k]
        guess = f @ solve(solvers(f[seen].T @ f[seen]), f.T @ (target * seen[:, None]))[:, k]
        target[~seen, k] = guess[~seen]
    for _ in range(ROUNDS):
        moment = f.T @ target
        free = f @ (slopes := solve(whole, moment))
        distance = np.abs(target - free)
        band_moment = f.T @ np.where(known, distance, (distance * known).sum(0) / known.sum(0))
        band_slopes, trust = _shrunken(solve(whole, band_moment), band_moment, count)
        least_band = np.clip(20 * band_moment[0] / count, step / 6, step) + tolerance + 1e-9
        band = 1.25 * np.maximum(f @ band_slopes, LEAST_BAND * band_moment[0] / count + least_band)
        miss = np.nan_to_num(y - np.clip(free, floor, ceiling))
        fitted, target = target, free + np.clip(miss, -HUBER * band, HUBER * band)

    reach = 1 + len(design.sensors) if leaves_own or not len(design.sensors) else size
    residuals, error = np.full((count, width), np.nan), np.full(width, np.inf)
    misses = np.zeros_like(y)
    for part in np.array_split(np.arange(count), FOLDS):
        rest = gram - f[part].T @ f[part]
        free = f[part] @ solve(solvers(rest), moment - f[part].T @ fitted[part])
        misses[part] = y[part] - np.clip(free, floor, ceiling)
        precision = np.linalg.inv((rest + ridge)[:reach, :reach])
        pull = f[part, :reach] @ precision
        leverage = np.repeat((pull * f[part, :reach]).sum(1)[:, None], len(targets), axis=1)
        for c, j in enumerate(design.sensors.tolist() if leaves_own else ()):
            leverage[:, np.array(targets) == j] -= (pull[:, 1 + c] ** 2 / precision[1 + c, 1 + c])[:, None]
        widening = np.sqrt(np.maximum(leverage * count / reach / USUAL_LEVERAGE, 1.0))
        residuals[part[:, None], targets] = misses[part] / (band[part] * widening)
    error[targets] = np.nanmean(np.abs(misses), axis=0)

    inverse, precision = _inverse_factor((gram + ridge)[:reach, :reach])
    fields: dict[str, NDArray | float] = {"weight": count, "gram": packed(gram), "leaves_own": leaves_own, "due": 1}
    fields |= {"inverse": packed(inverse), "precision": precision, "diagonal": precision @ inverse**2}
    tables = {"slopes": slopes, "band_slopes": band_slopes, "moment": moment, "band_moment": band_moment}
    for name, table in tables.items():
        fields[name] = by_sensor = np.zeros((width, size))
        by_sensor[targets] = table.T
    by_target = {"floor": floor, "ceiling": ceiling, "least_band": least_band, "swing": swing, "band_trust": trust}
    by_target |= dict(zip(("lowest", "highest"), np.nanquantile(y, [EXTREME, 1 - EXTREME], axis=0), strict=True))
    for name, row in by_target.items():
        fields[name] = each = np.zeros(width)
        each[targets] = row
    fields["main"] = main = np.full((width, 2), -1)
    for k, j in enumerate(targets):
        main[j] = _most_explaining(design, gram + ridge, slopes[:, k])
    columns = f[:, 1 : 1 + len(design.sensors)]
    moves = np.abs((target - target.mean(0)).T @ columns) > KIN * count * np.outer(swing, columns.std(0))
    kin = (main[:, :, None] == design.sensors).any(1)
    kin[targets] |= moves & (np.array(targets)[:, None] != design.sensors)
    return Fit(design, residuals, error, fields | {"kin": kin.T})


def _most_explaining(design: Design, gram: Floats, slopes: Floats) -> list[int]:
    """The sensor that the fit would miss most, and the next if its loss would add a quarter as much to the squares."""
    used, sensors, losses = np.flatnonzero(slopes), np.unique(design.sensors), []
    inverse = np.linalg.inv(gram[np.ix_(used, used)])
    for j in sensors:
        own = (design.made_of[used] == j).any(1)
        losses.append(slopes[used][own] @ np.linalg.solve(inverse[np.ix_(own, own)], slopes[used][own]))
    ranked = [int(sensors[k]) for k in np.argsort(losses)[::-1][:2] if losses[k] > max(losses) / 4]
    return [*ranked, -1, -1][:2]
