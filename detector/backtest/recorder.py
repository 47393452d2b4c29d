"""The sink that writes every decoded row to tape, so that it can be counted, scored again and drawn."""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from detector.backtest.groups import Carried, Ranks
from detector.backtest.tape import Tape
from detector.model.results import Event, RowState, Verdicts
from detector.model.rows import NO_TIME, Rows
from detector.records import Output, Reject

Text = TypeVar("Text", bound=Hashable)


class Codes(dict[Text, int]):
    """Numbers texts in the order in which they are first met."""

    def __missing__(self, text: Text) -> int:
        self[text] = len(self)
        return self[text]

    def encode(self, texts: Sequence[Text]) -> Any:
        return np.fromiter(map(self.__getitem__, texts), np.int32, len(texts))


class Judgement:
    """What an engine said, batch by batch."""

    def __init__(self) -> None:
        self.verdicts, self.expected = Tape(), Tape()
        self.events: list[list[Event]] = []

    def add(self, verdicts: Verdicts) -> None:
        self.verdicts.append({"score": verdicts.score, "alarm": verdicts.alarm})
        self.events.append(verdicts.events)
        if verdicts.expected is not None:
            self.expected.append({"values": verdicts.expected})


class Recorder:
    """Each tape has an entry for each batch of rows. Without `readings` the rows cannot be scored again or drawn."""

    def __init__(self, readings: bool) -> None:
        self.columns, self.readings, self._arrays = Tape(), Tape() if readings else None, Tape()
        self.judgement = Judgement()
        self.keys, self.modes, self.labels = Codes[str](), Codes[str](), Codes[str]()
        self.layouts = Codes[tuple[str, ...]]()
        self.sensor_names: set[str] = set()
        self.ranks = Ranks()
        """Of each key's rows, less those that its model rejected."""
        self.rows = self.timed_rows = self.values = self.rejects = 0
        self.first_reject: Reject | None = None
        self.first_time, self._times = NO_TIME, Carried()
        self._absent: list[list[str]] = []

    def write(self, output: Output) -> None:
        self.rejects += len(output.rejects)
        self.first_reject = self.first_reject or next(iter(output.rejects), None)
        rows, verdicts = output.rows, output.verdicts
        if not rows or verdicts is None:
            return
        count, kept = len(rows), verdicts.state != RowState.REJECTED
        named = ("key", self.keys, rows.keys), ("mode", self.modes, rows.modes), ("label", self.labels, output.labels)
        columns = {
            name: np.full(count, codes[""], np.int32) if texts is None else codes.encode(texts)
            for name, codes, texts in named
        }
        rank = np.full(count, -1)
        rank[kept] = self.ranks.take(columns["key"][kept])
        columns |= {"state": verdicts.state, "rank": rank, "offset": rows.offset, "time": self._times.take(rows)}
        columns["index"] = np.full(count, -1, np.int32) if rows.index is None else rows.index.astype(np.int32)
        self.sensor_names.update(*rows.layouts)
        if self.readings is not None:
            columns["layout"] = self.layouts.encode(rows.layouts)[rows.layout]
            columns["address"] = self.readings.size + rows.values.itemsize * rows.start
            self._keep_readings(self.readings, rows)
        self.columns.append(columns)
        self.judgement.add(verdicts)
        self.rows, self.values = self.rows + count, self.values + len(rows.values)
        if rows.time is not None and len(times := rows.time[rows.time != NO_TIME]):
            self.first_time = self.first_time if self.timed_rows else int(times[0])
            self.timed_rows += len(times)

    def batches(self) -> Iterator[Rows]:
        """The rows again, as the engine got them."""
        assert self.readings is not None
        layouts, keys, modes = list(self.layouts), np.array(list(self.keys), object), np.array(list(self.modes), object)
        for columns, values, arrays, absent in zip(
            self.columns, self.readings, self._arrays, self._absent, strict=True
        ):
            fields: dict[str, Any] = {"layouts": [layouts[code] for code in arrays.pop("layouts").tolist()], **arrays}
            texts = {"keys": keys[columns["key"]].tolist(), "modes": modes[columns["mode"]].tolist()}
            fields |= values | texts | dict.fromkeys(absent)
            yield Rows(**fields)

    def _keep_readings(self, tape: Tape, rows: Rows) -> None:
        """The values have a tape to themselves, so that an `address` also holds on a tape of expected values."""
        fields = {field.name: getattr(rows, field.name) for field in dataclasses.fields(rows)}
        arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
        tape.append({"values": arrays.pop("values")})
        self._arrays.append(arrays | {"layouts": self.layouts.encode(rows.layouts)})
        self._absent.append([name for name, value in fields.items() if value is None])
