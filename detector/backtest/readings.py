"""The sensors' values at any rows of a history, whichever batches they came in."""

from collections.abc import Sequence

import numpy as np

from detector.model.rows import Floats, Ints, Rows


class Readings:
    """Joins the batches' values in one array. Each batch is left with a view of its part, so none is held twice."""

    def __init__(self, batches: Sequence[Rows]) -> None:
        self._values = np.empty(sum(len(batch.values) for batch in batches))
        numbers: dict[tuple[str, ...], int] = {}
        layouts, starts, filled = [], [], 0
        for batch in batches:
            own = self._values[filled : filled + len(batch.values)]
            own[:], batch.values = batch.values, own
            layouts.append(np.array([numbers.setdefault(names, len(numbers)) for names in batch.layouts])[batch.layout])
            starts.append(batch.start + filled)
            filled += len(own)
        self._layouts, self._layout, self._start = list(numbers), np.concatenate(layouts), np.concatenate(starts)

    def __len__(self) -> int:
        return len(self._values)

    def sensors(self, rows: Ints) -> list[str]:
        """The names that these rows have a place for."""
        return sorted({name for layout in np.unique(self._layout[rows]) for name in self._layouts[layout]})

    def table(self, rows: Ints, names: Sequence[str]) -> Floats:
        """These sensors' values at these rows, NaN where one is missing."""
        table = np.full((len(rows), len(names)), np.nan)
        column_of = {name: column for column, name in enumerate(names)}
        order = np.argsort(self._layout[rows], kind="stable")
        layouts, firsts = np.unique(self._layout[rows[order]], return_index=True)
        for layout, places in zip(layouts, np.split(order, firsts[1:]), strict=False):
            pairs = [(i, column_of[name]) for i, name in enumerate(self._layouts[layout]) if name in column_of]
            inner, outer = np.array(pairs, np.int64).reshape(-1, 2).T
            table[np.ix_(places, outer)] = self._values[self._start[rows[places], None] + inner]
        return np.where(np.isfinite(table), table, np.nan)
