"""An engine as Python drives it: rows are numbered as they come, and vectors are matched to each key's sensors."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np

from detector.api.autumn import Autumn
from detector.api.table import Table
from detector.api.values import Names, positions
from detector.api.warn import warn
from detector.decode.wall_clock import Passage
from detector.errors import UsageError
from detector.model.engine import Engine
from detector.model.engine.blocks import Block
from detector.model.engine.single import Single
from detector.model.results import Refusal, Verdicts
from detector.model.rows import NO_TIME, Floats, Rows
from detector.model.settings import ModelSettings
from detector.state import models
from detector.state.format import deserialise, serialise

ENTRY = "python"


class _Saved(msgspec.Struct):
    offset: int
    columns: list[tuple[Names, list[str]]]
    """Each order of sensors, with the keys that have it."""
    passages: dict[str, Passage] = {}


class Session:
    def __init__(self, settings: ModelSettings, entries: Mapping[str, bytes] | None = None) -> None:
        self.engine, self.offset = Engine(settings), 0
        self.columns: dict[str, Names] = {}
        """The names in each key's first record. The engine has only those with a value, and in order of arrival."""
        self.autumn = Autumn({})
        models.restore(self.engine, entries or {})
        if entries and ENTRY in entries:
            saved = deserialise(entries[ENTRY], _Saved, "the saved order of sensors")
            self.offset, self.columns = saved.offset, {key: names for names, keys in saved.columns for key in keys}
            self.autumn = Autumn(saved.passages)
        self._single = Single(self.engine)

    def use(self, engine: Engine) -> None:
        """Go on with another engine."""
        self.engine, self._single = engine, Single(engine)

    def entries(self) -> dict[str, bytes]:
        """The saved form."""
        orders: dict[Names, list[str]] = {}
        for key in sorted(self.columns.keys() & self.engine.table.keys()):
            orders.setdefault(self.columns[key], []).append(key)
        entries = dict(sorted(models.entries_of(self.engine).items()))
        passages = {key: passage for key, passage in sorted(self.autumn.passages.items()) if key in self.engine.table}
        return entries | {ENTRY: serialise(_Saved(self.offset, list(orders.items()), passages))}

    @classmethod
    def restored(cls, entries: Mapping[str, bytes]) -> Self:
        return cls(models.saved_settings(entries), entries)

    def __reduce__(self) -> tuple[Any, ...]:
        """The engine holds addresses, so a copy or a pickle goes through the saved form."""
        return self.restored, (self.entries(),)

    def sensors(self, key: str) -> Names:
        """In the order that a vector has them."""
        table = self.engine.table
        if key not in table:
            return ()
        first, blocks = self.columns.get(key, ()), table.models[table[key]]
        if all(block.names == first for block in blocks):
            return first
        return tuple(dict.fromkeys(first + tuple(name for block in blocks for name in block.names)))

    def block(self, key: str) -> Block | None:
        """The model of the key's latest mode."""
        table = self.engine.table
        return table.current(table[key]) if key in table else None

    def one(
        self,
        names: Names | None,
        values: Sequence[float] | Floats,
        key: str = "",
        time: int = NO_TIME,
        learn: bool = True,
        blame: bool = False,
    ) -> Verdicts:
        """The verdicts of a batch of this one row. The next call overwrites them."""
        if names is None:
            names = self.names_for(key, len(values))
        if learn and key not in self.engine.table:
            self._remember([key], names)
        verdicts = self._single.judge(names, values, key, time, self.offset, learn, blame)
        self.offset += learn
        for notice in verdicts.notices:
            warn(notice)
        return verdicts

    def rows_of(self, table: Table, learn: bool = True) -> Rows:
        count, width = table.values.shape
        offsets = np.arange(self.offset, self.offset + count)
        rows = Rows.from_table(table.names or positions(width), table.values, offsets)
        rows.keys, rows.time = table.keys, table.time
        new = {key for key in table.distinct if key not in self.engine.table}
        if learn:
            self._remember(new, rows.layouts[0])
        if table.names is None:
            layouts = {key: rows.layouts[0] if key in new else self.names_for(key, width) for key in table.distinct}
            rows.layouts = list(set(layouts.values())) or rows.layouts
            if table.keys and len(rows.layouts) > 1:
                number = {layout: i for i, layout in enumerate(rows.layouts)}
                rows.layout = np.array([number[layouts[key]] for key in table.keys])
        return rows

    def many(self, rows: Rows, learn: bool = True, expected: bool = False) -> Verdicts:
        verdicts = self.engine.process(rows, blame=True, expected=expected, learn=learn)
        self.offset += len(rows) * learn
        for notice in verdicts.notices:
            warn(notice)
        return verdicts

    def names_for(self, key: str, width: int) -> Names:
        """Of a vector's items. Raises UsageError if the key has another number of sensors."""
        names = self.sensors(key) or positions(width)
        if len(names) != width:
            owner = f"the key {key!r}" if key else "the model"
            raise UsageError(f"{owner} has {len(names)} sensors, not {width}; to add or omit some, give them by name")
        return names

    def _remember(self, keys: Collection[str], names: Names) -> None:
        table = self.engine.table
        if len(self.columns) > 2 * len(table):  # keys that were refused or evicted
            self.columns = {key: names for key, names in self.columns.items() if key in table}
            self.autumn.passages = {
                key: each for key, each in self.autumn.passages.items() if key in table or key in keys
            }
        self.columns |= dict.fromkeys(keys, names)


def error_for(refusal: Refusal) -> UsageError:
    """The engine's reason names flags, which are keywords here."""
    hint = ' (in Python, project="auto")' if refusal.cause == "too_wide" else ""
    return UsageError(f"the record was refused: {refusal.reason}{hint}")
