"""What one key has learned: its mean and covariance, and the geometry that they give."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from detector.api.distance import difference, length
from detector.api.values import Names, is_named, numbers, read_record, read_table
from detector.errors import UsageError
from detector.model.engine import moments
from detector.model.engine.blocks import Block
from detector.model.engine.sizing import MOST_DIMENSIONS
from detector.model.maths.triangle import BREACH, RELATION
from detector.model.rows import Floats
from detector.model.settings import ModelSettings
from detector.model.stages.work import CAP


class Learned:
    """A copy of one key's model, which later records do not change. Get it as `detector[key]`.

    >>> from detector import Detector
    >>> model = Detector(profile="textbook")
    >>> _ = model.update_many([[0, 0], [4, 0], [0, 2], [4, 2], [2, 1]], keys="pump-1")
    >>> model["pump-1"].mean
    array([2., 1.])
    >>> model["pump-1"].distance([0, 0], [2, 0])
    1.0
    """

    def __init__(self, block: Block, sensors: Names, settings: ModelSettings) -> None:
        self.sensors = sensors
        """The order of `mean`, of `covariance`, and of a vector's values."""
        self._block = block.copy()
        self._moments = moments.read(self._block)
        place = {name: j for j, name in enumerate(sensors)}
        self._places = np.array([place[name] for name in self._moments.names], int)
        self._turns = np.array([settings.rule_for(name).wraps or 0.0 for name in self._moments.names])

    @property
    def mean(self) -> Floats:
        """NaN for a sensor that is not in the model yet."""
        mean = np.full(len(self.sensors), math.nan)
        mean[self._places] = self._moments.centre + self._moments.shift if self._moments.weight else math.nan
        return mean

    @property
    def covariance(self) -> Floats:
        """With n − 1. Under a projection the variances are exact, and the rest is what the projection explains."""
        width, count = len(self.sensors), self._moments.weight
        if width > MOST_DIMENSIONS:
            raise UsageError(f"{width:,} sensors are too many for a full covariance; the limit is {MOST_DIMENSIONS:,}")
        covariance = np.full((width, width), math.nan)
        if count > 1:
            covariance[np.ix_(self._places, self._places)] = moments.sensor_scatter(self._block) / (count - 1)
        return covariance

    def whiten(self, records: Any) -> Floats:
        """Σ^(−½) (x − mean), for one record or many: the learned ones then have mean 0 and the identity covariance.

        The root is the symmetric one of the correlations, so each column stays as near its sensor as it can.
        Directions in which nothing varied give 0. Under a projection there is a column for each of its dimensions.
        """
        white = self._mix(self._values(records) - self._moments.centre - self._moments.shift) @ self._maps[0]
        if self._moments.projection is not None:
            return white
        placed = np.full((*white.shape[:-1], len(self.sensors)), math.nan)
        placed[..., self._places] = white
        return placed

    def distance(self, x: Any, y: Any) -> Any:
        """The Mahalanobis distance between two records, or two stacks of them, under the learned covariance.

        It is 1e6 if they differ in a direction in which nothing varied, and NaN if a value is missing.
        """
        apart = self._mix(difference(self._values(x), self._values(y)))
        whitening, breaches = self._maps
        broken = (np.abs(apart @ breaches) > 1).any(-1)
        distance = np.where(broken, CAP, np.minimum(length(apart @ whitening), CAP))
        return distance if distance.ndim else float(distance)

    def _mix(self, deviations: Floats) -> Floats:
        """Deviations in the model's dimensions. An angle's is the short way round."""
        if self._turns.any():
            deviations = deviations - self._turns * np.round(deviations / np.where(self._turns, self._turns, np.inf))
        return deviations if self._moments.projection is None else deviations @ self._moments.projection

    @cached_property
    def _maps(self) -> tuple[Floats, Floats]:
        """The whitening, and a column for each exact relation that gives more than 1 where it is broken."""
        scatter, count = self._moments.scatter, self._moments.weight
        if count < 2 or not scatter.size:
            raise UsageError("the key has too few records for a covariance")
        spread = np.sqrt(np.diag(scatter) / (count - 1))
        varies = spread > 0
        unit = np.where(varies, spread, 1.0)
        sizes, axes = np.linalg.eigh((scatter / (count - 1) / unit / unit[:, None])[np.ix_(varies, varies)])
        whole = np.zeros((len(unit), len(sizes)))
        whole[varies], free = axes, sizes > RELATION
        whitening = whole[:, free] / np.sqrt(sizes[free]) @ whole[:, free].T
        breaches = np.hstack([whole[:, ~free] / math.sqrt(BREACH), np.eye(len(unit))[:, ~varies] * 1e150])
        return whitening / unit[:, None], breaches / unit[:, None]

    def _values(self, records: Any) -> Floats:
        """The values of the model's sensors, along the last axis."""
        if is_named(records):
            names, values = read_record(records)
        elif hasattr(records, "columns") or (isinstance(records, list) and records and is_named(records[0])):
            sensors = set(self._moments.names)
            names, values = read_table(records, lambda label: str(label) in sensors)
        else:
            names, values = None, numbers(records, "records")
        table = np.asarray(values)
        if names is None:
            if table.shape[-1:] != (len(self.sensors),):
                raise UsageError(f"the key has {len(self.sensors)} sensors, but the records have shape {table.shape}")
            return table[..., self._places]
        place = {name: j for j, name in enumerate(names)}
        if absent := [name for name in self._moments.names if name not in place]:
            raise UsageError(f"the records lack the sensor {absent[0]!r}")
        return table[..., [place[name] for name in self._moments.names]]
