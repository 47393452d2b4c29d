"""Learning from history: a model's sample over again, how well a fit predicts, and one model for a whole fleet."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from detector.model.engine.blocks import Block, new_machine, new_model, packed
from detector.model.engine.names import valid_readings
from detector.model.engine.sizing import NEVER, Shape
from detector.model.maths.long_run import PRIOR
from detector.model.results import Quality, RowState, Verdicts
from detector.model.rows import Floats, Ints, Rows
from detector.model.settings import ModelSettings
from detector.model.stages.scaling import ACCEPTING, SETTLED
from detector.model.stages.views.fitting import WHITE

if TYPE_CHECKING:
    from detector.model.engine.core import Engine

FLEET_ROWS, FLEET_CELLS = 5000, 1 << 23
"""A fleet's model is made from each key's first records, up to that many of them and this many readings in all."""

_NO_SUMS = np.zeros(5)

NewEngine = Callable[[ModelSettings], "Engine"]


def _unhurried(new_engine: NewEngine, settings: ModelSettings) -> "Engine":
    """An engine that only warms up, and takes rows in any order."""
    engine = new_engine(replace(settings, warmup=NEVER, limits=(), no_data_after=0, evict_after=None))
    engine.workspace.work["ordered"] = False
    return engine


def relearn(new_engine: NewEngine, like: Block, points: Floats) -> Block:
    """A model of the same sensors that has learned only these points."""
    engine, (width, dims, series, _, projected) = _unhurried(new_engine, ModelSettings()), like.shape[:5]
    model = new_model(Shape(width, dims, series, 0, projected), like.names, "")
    variance = np.nan_to_num(np.ma.median(np.ma.masked_invalid(points) ** 2, axis=0).filled(0.0)) * 2
    variance = np.where(variance > 0, variance, np.nan_to_num(points).var(0))
    each = np.full(dims, variance.sum()) if projected else variance
    model.assign(
        {
            "records": max(0, like["records"] - len(points)),
            "warmup": NEVER,
            "review_from": NEVER,
            "scaling.active": like["scaling.active"],
            "scaling.changes": np.full(width, SETTLED),
            "views.covariance": packed(np.array([np.diag(each), np.diag(WHITE * each)])),
            "views.step": np.sqrt(each),
            **dict.fromkeys(("views.weight", "views.based", "history.weight"), PRIOR),
            **dict.fromkeys(("views.long_run.variance", "views.long_run.jitter"), each),
            **dict.fromkeys(("history.moments.variance", "history.moments.jitter"), variance),
            **({"projection.mixing": like["projection.mixing"]} if projected else {}),
        }
    )
    engine.install("", new_machine(like.names, series, engine.settings), (model,))
    engine.process(Rows.from_table(like.names, points, np.arange(len(points))))
    return engine.table.models[0][0]


def _added(sums: Floats, table: Floats, misses: Floats) -> Floats:
    """A lesson's sums, a row for each sensor, once they include these readings and misses."""
    count, mean, scatter, missed, squares = sums.T
    total, is_known = count + np.isfinite(table).sum(0), np.isfinite(misses)
    shift = np.nansum(table - mean, 0) / np.maximum(total, 1)
    scatter = scatter + count * shift**2 + np.nansum((table - (mean + shift)) ** 2, 0)
    return np.c_[total, mean + shift, scatter, missed + is_known.sum(0), squares + (misses**2).sum(0, where=is_known)]


def _taken(rows: Rows, values: Floats, which: list[int]) -> Rows:
    """Some of the rows, with no keys, and with their cells of `values` side by side."""
    used, layout = np.unique(rows.layout[which], return_inverse=True)
    layouts = [rows.layouts[each] for each in used.tolist()]
    widths = np.array([len(names) for names in layouts])[layout]
    start = widths.cumsum() - widths
    cells = np.repeat(rows.start[which] - start, widths) + np.arange(widths.sum())
    time, modes = None if rows.time is None else rows.time[which], rows.modes and [rows.modes[row] for row in which]
    return Rows(layouts, layout, start, values[cells], rows.offset[which], time=time, modes=modes)


def _sensors(rows: Rows, places: dict[str, int]) -> Ints:
    """The sensor of each value, as its number in `places`, to which new ones are added."""
    numbers = [np.array([places.setdefault(name, len(places)) for name in names], np.int64) for names in rows.layouts]
    return np.concatenate([numbers[layout] for layout in rows.layout.tolist()])


def _steps(values: Floats, sensors: Ints, count: int) -> Floats:
    """The least difference between two unequal values of each sensor."""
    order = np.lexsort((values, sensors))
    changes, sensors, steps = np.diff(values[order]), sensors[order], np.full(count, np.inf)
    is_step = (changes > 0) & (sensors[1:] == sensors[:-1])
    np.minimum.at(steps, sensors[1:][is_step], changes[is_step])
    return steps


def _take_off(levels: dict[str, dict[str, float]], parts: list[Rows]) -> None:
    """Subtract a key's levels, which are by mode and sensor, from its rows."""
    places: dict[str, int] = {}
    sensors = [_sensors(part, places) for part in parts]
    steps = _steps(np.concatenate([part.values for part in parts]), np.concatenate(sensors), len(places))
    for mode, by_sensor in levels.items():
        level = np.array([by_sensor.get(name, 0.0) for name in places])
        # A level of less than half a step would only make a coarse sensor look fine.
        level = np.where(np.abs(level) > steps / 2, level, 0.0)
        for part, sensor in zip(parts, sensors, strict=True):
            widths = np.diff(part.start, append=len(part.values))
            in_mode = np.repeat([each == mode for each in part.modes or [""] * len(part)], widths)
            part.values[in_mode] -= level[sensor[in_mode]]


class Lesson:
    """What a fit keeps of the rows that it is given."""

    def __init__(self, for_fleet: bool) -> None:
        self.for_fleet, self._cells, self._counts = for_fleet, 0, Counter[str]()
        self._sums: dict[str, dict[str, Floats]] = defaultdict(dict)
        """By key and sensor: the readings' count, mean and scatter, and the misses' count and sum of squares."""
        self.rows: dict[str, list[Rows]] = defaultdict(list)
        """By key: those that a fleet's model is made from, in order, with NaN for each invalid reading."""

    def observe(self, rows: Rows, verdicts: Verdicts, settings: ModelSettings) -> None:
        assert verdicts.expected is not None
        groups, kept, values = defaultdict(list), defaultdict(list), np.empty_like(rows.values)
        for row in np.flatnonzero(verdicts.state <= RowState.WARMING).tolist():
            key, layout = rows.keys[row] if rows.keys else "", int(rows.layout[row])
            groups[key, layout].append(row)
            if self.for_fleet and self._counts[key] < FLEET_ROWS:
                self._counts[key] += 1
                self._cells += len(rows.layouts[layout])
                if self._cells <= FLEET_CELLS:
                    kept[key].append(row)
        for (key, layout), which in groups.items():
            names, sums = rows.layouts[layout], self._sums[key]
            cells = rows.start[which][:, None] + np.arange(len(names))
            values[cells] = table = valid_readings(rows.values[cells], names, settings)
            old = np.array([sums.get(name, _NO_SUMS) for name in names]).reshape(-1, len(_NO_SUMS))
            sums.update(zip(names, _added(old, table, table - verdicts.expected[cells]), strict=True))
        for key, which in kept.items():
            self.rows[key].append(_taken(rows, values, which))

    def qualities(self) -> dict[str, dict[str, Quality]]:
        def root(squares: float, count: float) -> float:
            return math.sqrt(squares / count) if count > 0 else math.nan

        return {
            key: {name: Quality(root(sums[4], sums[3]), root(sums[2], sums[0] - 1)) for name, sums in sensors.items()}
            for key, sensors in self._sums.items()
        }

    def fleet(self, new_engine: NewEngine, settings: ModelSettings) -> tuple[Block, tuple[Block, ...]] | None:
        """One model of all the keys, less each one's own levels, which a first such model gives."""
        # The rows have had these rules applied, and a value less its level may look invalid.
        rules = {
            name: replace(rule, min=-math.inf, max=math.inf, sentinels=()) for name, rule in settings.rules.items()
        }
        settings = replace(settings, rules=rules)
        first = self._pooled(new_engine, settings)
        if first is None:
            return None
        for parts in self.rows.values():
            engine = _unhurried(new_engine, settings)
            engine.fleet.blocks = first
            for part in parts:
                engine.process(part)
            levels = {}
            for shared in first[1]:
                if own := engine.table.model(0, shared.mode):
                    centres = dict(zip(own.names, own["scaling.centre"], strict=True))
                    pairs = zip(shared.names, shared["scaling.centre"], strict=True)
                    levels[shared.mode] = {name: centres.get(name, centre) - centre for name, centre in pairs}
            _take_off(levels, parts)
        return self._pooled(new_engine, settings)

    def _pooled(self, new_engine: NewEngine, settings: ModelSettings) -> tuple[Block, tuple[Block, ...]] | None:
        engine = _unhurried(new_engine, settings)
        for part in (part for parts in self.rows.values() for part in parts):
            engine.process(part)
        if not engine.table or (old := engine.table.machines[0]) is None:
            return None
        for model in engine.table.models[0]:
            if not model.shape.first_rows and model["records"] >= 2 * ACCEPTING:
                model["warmup"] = model["records"]
                engine.review(0, model, final=True)
        models = tuple(
            new_model(model.shape._replace(sample=0), model.names, model.mode, model)
            for model in engine.table.models[0]
            if model["warmup"] < NEVER
        )
        for model in models:
            model["review_from"], model["used"] = NEVER if model.shape.charted else 2 * model["records"], 0
        machine = new_machine(old.names, old.shape.series, settings)
        machine.assign({path: value for path, value in old.values().items() if old.plan.saved[path].part == "learned"})
        return (machine, models) if models else None
