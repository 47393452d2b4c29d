"""What each reading should have been, by a regression on the key's earlier calm records."""

from collections.abc import Sequence

import numpy as np

from detector.backtest.history import History, Part
from detector.model.rows import Floats
from detector.model.settings import ModelSettings

MOST_PREDICTORS, WILD = 12, 50


class Expectation:
    def __init__(self, history: History, settings: ModelSettings) -> None:
        self._history = history

    def table(self, rows: Part, names: Sequence[str], calm: Part) -> Floats:
        known, table = self._history.table(calm, names), self._history.table(rows, names)
        expected = np.full_like(table, np.nan)
        if len(calm) < 5:
            return expected
        low, median, high = np.nanpercentile(known, [5, 50, 95], axis=0)
        known = np.where((high > low) & (np.abs(known - median) > WILD * (high - low)), np.nan, known)
        mean, spread = np.nanmean(known, axis=0), np.nanstd(known, axis=0, ddof=1)
        known, table = (np.nan_to_num((each - mean) / spread, posinf=0, neginf=0) for each in (known, table))
        for sensor in range(len(names)):
            order = np.argsort(-np.abs(known[:, sensor] @ known), kind="stable")
            partners = order[order != sensor][:MOST_PREDICTORS]
            weights = np.linalg.lstsq(known[:, partners], known[:, sensor], rcond=1e-6)[0]
            expected[:, sensor] = mean[sensor] + spread[sensor] * (table[:, partners] @ weights)
        return expected
