"""Runs the readers and the decoder alone, and shows their rows as plain values."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from detector.decode.decoder import Decoder
from detector.decode.settings import InputSettings
from detector.model.rows import iso_time
from detector.records import Messages
from detector.sources.files import FileReader


class Row(NamedTuple):
    offset: int
    index: int
    key: str
    nanoseconds: int
    values: tuple
    """The finite values with their names, in the order in which the engine meets them."""
    mode: str | None
    off: bool | None
    label: str | None

    @property
    def time(self):
        return iso_time(self.nanoseconds)


@dataclass
class Result:
    rows: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    tombstones: int = 0

    @property
    def values(self):
        return [dict(row.values) for row in self.rows]

    @property
    def causes(self):
        return [(reject.offset, reject.cause) for reject in self.rejects]

    def column(self, name):
        return [getattr(row, name) for row in self.rows]

    def add(self, decoded):
        rows = decoded.rows
        for at in range(len(rows)):
            names = rows.layouts[rows.layout[at]]
            values = rows.values[rows.start[at] :][: len(names)].tolist()
            self.rows.append(
                Row(
                    int(rows.offset[at]),
                    -1 if rows.index is None else int(rows.index[at]),
                    rows.keys[at] if rows.keys else "",
                    int(rows.time[at]),
                    tuple(pair for pair in zip(names, values, strict=True) if math.isfinite(pair[1])),
                    rows.modes and rows.modes[at],
                    None if rows.off is None else bool(rows.off[at]),
                    decoded.labels and decoded.labels[at],
                )
            )
        self.rejects += decoded.rejects
        self.tombstones += len(decoded.tombstones)


def read(path, by_column=True, **settings):
    """What a whole file gives."""
    inputs = InputSettings(**settings)
    decoder, result = Decoder(inputs, by_column=by_column), Result()
    for messages in FileReader(path, inputs):
        result.add(decoder.decode(messages))
    result.add(decoder.finish())
    return result


def decode(payloads, *, keys=None, times=None, batch=None, restart=False, options=None, **settings):
    """What these Kafka messages give. With `restart`, a new decoder takes over from the saved state at each batch.

    `options` go to the decoder. As after a restart, an absent field only rejects its records.
    """
    payloads = [payload.encode() if isinstance(payload, str) else payload for payload in payloads]
    inputs, result, saved = InputSettings(**settings), Result(), {"another's": b"entry"}
    decoder, batch = Decoder(inputs, **options or {}), batch or len(payloads) or 1
    decoder.restore(saved)
    for first in range(0, len(payloads), batch):
        part = slice(first, first + batch)
        offsets = np.arange(len(payloads))[part]
        stamps = None if times is None else np.array(times[part])
        result.add(decoder.decode(Messages(payloads[part], offsets, None, keys and keys[part], stamps)))
        if restart:
            saved = {name: blob for name, blob in (saved | decoder.snapshot(changed_only=True)).items() if blob}
            decoder = Decoder(inputs, **options or {})
            decoder.restore(saved)
    result.add(decoder.finish())
    return result
