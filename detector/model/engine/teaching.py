"""Learning from history: a model's sample over again, how well a fit predicts, and one model for a whole fleet."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from detector.model.engine.blocks import Block, new_machine, new_model, packed
from detector.model.engine.sizing import NEVER, Shape
from detector.model.maths.long_run import PRIOR
from detector.model.results import Quality, RowState, Verdicts
from detector.model.rows import Floats, Rows
from detector.model.settings import ModelSettings
from detector.model.stages.scaling import ACCEPTING, SETTLED
from detector.model.stages.views.fitting import WHITE

if TYPE_CHECKING:
    from detector.model.engine.core import Engine

FLEET_ROWS, FLEET_CELLS = 5000, 1 << 23
"""A fleet's model is made from each key's first records, up to that many of them and this many readings in all."""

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


class Lesson:
    """What a fit keeps of the rows that it is given."""

    def __init__(self, for_fleet: bool) -> None:
        self.for_fleet, self._cells = for_fleet, 0
        self._sums: dict[str, dict[str, Floats]] = defaultdict(dict)
        """By key and sensor: the readings' count, mean and scatter, and the misses' count and sum of squares."""
        self.rows: dict[str, list[Rows]] = defaultdict(list)
        """By key: those that a fleet's model is made from."""

    def observe(self, rows: Rows, verdicts: Verdicts) -> None:
        assert verdicts.expected is not None
        groups = defaultdict(list)
        for row in np.flatnonzero(verdicts.state <= RowState.WARMING).tolist():
            groups[rows.keys[row] if rows.keys else "", int(rows.layout[row])].append(row)
        for (key, layout), which in groups.items():
            names = rows.layouts[layout]
            cells = rows.start[which][:, None] + np.arange(len(names))
            for name, x, expected in zip(names, rows.values[cells].T, verdicts.expected[cells].T, strict=True):
                self._add(self._sums[key].setdefault(name, np.zeros(5)), x[np.abs(x) < 1e150], x - expected)
            if self.for_fleet and self._cells < FLEET_CELLS and sum(map(len, self.rows[key])) < FLEET_ROWS:
                kept = Rows.from_table(names, rows.values[cells], rows.offset[which])
                kept.time = None if rows.time is None else rows.time[which]
                kept.modes = rows.modes and [rows.modes[row] for row in which]
                self.rows[key].append(kept)
                self._cells += cells.size

    @staticmethod
    def _add(sums: Floats, x: Floats, misses: Floats) -> None:
        if len(x):
            delta, count = x.mean() - sums[1], sums[0] + len(x)
            sums[2] += len(x) * (x.var() + delta**2 * sums[0] / count)
            sums[0], sums[1] = count, sums[1] + delta * len(x) / count
        sums[3:] += np.isfinite(misses).sum(), np.square(misses[np.isfinite(misses)]).sum()

    def qualities(self) -> dict[str, dict[str, Quality]]:
        def root(squares: float, count: float) -> float:
            return math.sqrt(squares / count) if count > 0 else math.nan

        return {
            key: {name: Quality(root(sums[4], sums[3]), root(sums[2], sums[0] - 1)) for name, sums in sensors.items()}
            for key, sensors in self._sums.items()
        }

    def fleet(self, new_engine: NewEngine, settings: ModelSettings) -> tuple[Block, tuple[Block, ...]] | None:
        """One model of all the keys, less each one's own levels, which a first such model gives."""
        first = self._pooled(new_engine, settings)
        if first is None:
            return None
        for parts in self.rows.values():
            engine = _unhurried(new_engine, settings)
            engine.fleet.blocks = first
            for part in parts:
                if not engine.table or any(model["scaling.trials.accepting"].any() for model in engine.table.models[0]):
                    engine.process(part)
            for own, shared in ((engine.table.model(0, model.mode), model) for model in first[1]):
                assert own is not None
                levels = dict(zip(shared.names, own["scaling.centre"] - shared["scaling.centre"], strict=False))
                for part in parts:
                    in_mode = np.array([mode == shared.mode for mode in part.modes or [""] * len(part)])
                    table, level = part.values.reshape(len(part), -1), [levels.get(x, 0.0) for x in part.layouts[0]]
                    # A level of less than half a step would only make a coarse sensor look fine.
                    changes = np.diff(np.sort(table, axis=0), axis=0)
                    step = np.where(changes > 0, changes, np.inf).min(0, initial=np.inf)
                    table[in_mode] -= np.where(np.abs(level) > step / 2, level, 0.0)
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
