"""What a fit learned, how well it predicts each sensor, and the pages to expect."""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from detector.backtest.cores import started
from detector.decode.times import DAY
from detector.model.engine import Engine
from detector.model.results import Quality, RowState, Verdicts
from detector.model.rows import NO_TIME, Rows, iso_time
from detector.model.settings import ModelSettings

MONTH = 30
"""The days in which pages are counted."""
TRIED_EVERY = 4


class SensorFit(msgspec.Struct, frozen=True):
    """Both figures are standard deviations in the sensor's units, and None where too little was seen."""

    spread: float | None
    """Of its readings."""
    error: float | None
    """Of its readings about what the model expected, before it had learned them."""


class KeyFit(msgspec.Struct, kw_only=True):
    """One key's part in a fit."""

    records: int
    excluded: int
    judged: int
    warm: bool
    """Whether its next record will get a verdict."""
    start: str | None
    end: str | None
    pages: dict[str, int]
    """The incidents that the history would have raised outside the excluded periods, by kind."""
    pages_in_30_days: float | None
    """Their rate, in the time that was neither warm-up nor excluded. None if there was no such time."""
    sensors: dict[str, SensorFit]


class Fit(msgspec.Struct, kw_only=True):
    """Its JSON form is what `detector fit --json` prints."""

    records: int
    excluded: int
    judged: int
    pages: dict[str, int]
    pages_in_30_days: float | None
    """Of all the keys together."""
    fleet: bool
    keys: dict[str, KeyFit]
    newcomers: "Fit | None" = None
    """With `fleet`: how every fourth key fared when it started from a model of the others, as a new key will."""

    def __repr__(self) -> str:
        counts = f"keys={len(self.keys)}, records={self.records}, excluded={self.excluded}"
        return f"Fit({counts}, pages={self.pages})"


class Tally:
    """Counts each key's rows and pages while the history goes by."""

    def __init__(self) -> None:
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._pages: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._spans: dict[str, tuple[int, int]] = {}

    def add(self, rows: Rows, verdicts: Verdicts, excluded: NDArray[np.bool_] | None) -> None:
        if not len(rows):
            return
        keys = rows.keys or [""] * len(rows)
        codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
        key = np.fromiter(map(codes.__getitem__, keys), np.int64, len(rows))
        kept, warming = verdicts.state != RowState.REJECTED, verdicts.state == RowState.WARMING
        left_out = np.zeros(len(rows), np.bool_) if excluded is None else excluded & kept
        masks = {"records": kept, "excluded": left_out, "judged": verdicts.state == RowState.SCORED, "warming": warming}
        for what, mask in masks.items():
            for name, count in zip(codes, np.bincount(key[mask], minlength=len(codes)).tolist(), strict=True):
                self._counts[name][what] += count
        if rows.time is not None:
            self._widen_spans(list(codes), key[timed := kept & (rows.time != NO_TIME)], rows.time[timed])
        excused = {(keys[row], int(rows.offset[row])) for row in np.flatnonzero(left_out).tolist()}
        for event in verdicts.events:
            if event.status == "firing" and event.key is not None and (event.key, event.offset) not in excused:
                self._pages[event.key][event.kind] += 1

    def close(self, engine: Engine, fleet: bool) -> Fit:
        """End the engine's fit, and say what it came to."""
        history = {key: [_keyed(rows, key) for rows in parts] for key, parts in engine.fleet_history().items()}
        trial = started(partial(_try_fleet, engine.settings, history)) if len(history) > 1 else lambda: None
        qualities = engine.end_fit()
        warm = {status.key: status.learned >= status.warmup for status in engine.status()}
        keys = {key: self._key_fit(key, warm[key], qualities.get(key, {})) for key in sorted(warm)}
        rates = [fit.pages_in_30_days for fit in keys.values() if fit.pages_in_30_days is not None]
        total: Counter[str] = sum(self._counts.values(), Counter())
        return Fit(
            records=total["records"],
            excluded=total["excluded"],
            judged=total["judged"],
            pages=dict(sum(self._pages.values(), Counter[str]()).most_common()),
            pages_in_30_days=sum(rates) if rates else None,
            fleet=fleet and engine.fleet.blocks is not None,
            keys=keys,
            newcomers=trial(),
        )

    def _widen_spans(self, names: list[str], key: NDArray[np.int64], time: NDArray[np.int64]) -> None:
        firsts, lasts = np.full(len(names), 2**63 - 1), np.full(len(names), NO_TIME)
        np.minimum.at(firsts, key, time)
        np.maximum.at(lasts, key, time)
        for name, first, last in zip(names, firsts.tolist(), lasts.tolist(), strict=True):
            if first <= last:
                start, end = self._spans.get(name, (first, last))
                self._spans[name] = min(start, first), max(end, last)

    def _key_fit(self, key: str, warm: bool, qualities: Mapping[str, Quality]) -> KeyFit:
        counts, pages = self._counts[key], self._pages[key]
        start, end = self._spans.get(key, (NO_TIME, NO_TIME))
        watched = 1 - (counts["warming"] + counts["excluded"]) / counts["records"] if counts["judged"] else 0
        days = watched * (end - start) / DAY
        return KeyFit(
            records=counts["records"],
            excluded=counts["excluded"],
            judged=counts["judged"],
            warm=warm,
            start=iso_time(start),
            end=iso_time(end),
            pages=dict(pages.most_common()),
            pages_in_30_days=MONTH * pages.total() / days if days > 0 else None,
            sensors={name: SensorFit(_known(each.spread), _known(each.error)) for name, each in qualities.items()},
        )


def _keyed(rows: Rows, key: str) -> Rows:
    """A copy, since the end of the fit changes the values."""
    return dataclasses.replace(rows, keys=[key] * len(rows), values=rows.values.copy())


def _try_fleet(settings: ModelSettings, history: Mapping[str, list[Rows]]) -> Fit | None:
    """None if the other keys have too few records for a model."""
    tried = sorted(history)[1::TRIED_EVERY]
    engine, tally = Engine(replace(settings, no_data_after=0)), Tally()  # an excluded period leaves a gap in these rows
    engine.begin_fit(fleet=True)
    for key in sorted(history.keys() - tried):
        for rows in history[key]:
            engine.process(rows)
    engine.end_fit()
    if engine.fleet.blocks is None:
        return None
    blocks, engine = engine.fleet.blocks, Engine(engine.settings)
    engine.fleet.blocks = blocks
    engine.begin_fit()
    for key in tried:
        for rows in history[key]:
            tally.add(rows, engine.process(rows), None)
    return tally.close(engine, fleet=False)


def _known(figure: float | None) -> float | None:
    return float(figure) if figure is not None and math.isfinite(figure) else None
