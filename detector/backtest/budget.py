"""Find the settings that keep to a page budget, by replaying the history under each candidate."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, zip_longest
from typing import Literal

import msgspec
import numpy as np

from detector.backtest.cores import cores, together
from detector.backtest.figures import Figures, healthy_days, match, measure
from detector.backtest.history import History
from detector.backtest.replay import Run, replay
from detector.backtest.truth import Truth
from detector.decode.times import SECOND
from detector.errors import UsageError
from detector.model.settings import ModelSettings

PERIOD_DAYS = {"hour": 1 / 24, "day": 1.0, "week": 7.0, "month": 30.0, "year": 365.0}
NUMBER = r"(\d{0,9}\.?\d{1,9})"
SPELLING = re.compile(rf"{NUMBER}\s*/\s*{NUMBER}?\s*(hour|day|week|month|year|record|[hdwy])s?")

CONFIDENCE = 0.95
LEAST_ALLOWANCE = 3
"""A history must be long enough to allow this many pages: below that, even none is no proof at 95% confidence."""

MORE_EVIDENCE = (1.5, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100, 300, 1000, 10_000, 100_000)
LESS_EVIDENCE = (0.1, 0.2, 0.3, 0.5, 0.7)
SMALLER_ALPHA = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12)
LONGER_STEPS = (2, 3, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 1200)
"""The candidates: factors of the given evidence and alpha, and usual steps between records added to min_duration."""


@dataclass(frozen=True)
class Budget:
    """So many pages in a period, for all keys together."""

    text: str
    pages: float
    period: float
    in_records: bool
    """The period is a number of records, not of days."""

    @classmethod
    def parse(cls, text: str) -> "Budget":
        """
        >>> Budget.parse("3/2weeks").period, Budget.parse("1/5000records").in_records
        (14.0, True)
        """
        found = SPELLING.fullmatch(text.strip().lower())
        if not found or not float(found[1]) or not float(found[2] or 1):
            raise UsageError(f"--budget takes a rate above 0 such as 1/week, 3/day or 1/10000records, not {text!r}")
        days = next((days for name, days in PERIOD_DAYS.items() if name.startswith(found[3])), None)
        return cls("".join(text.split()), float(found[1]), float(found[2] or 1) * (days or 1), in_records=days is None)


class Trial(msgspec.Struct, kw_only=True):
    """One replay."""

    changes: dict[str, float]
    """The settings that differ from those given."""
    counted: int
    """The pages that count against the budget: with known faults the false ones, or else all."""
    rate: float
    """Counted pages in one period of the budget."""
    rate_at_most: float
    """The 95% upper bound of the rate, if pages come independently."""
    fits: bool
    kinds: dict[str, int]
    """The counted pages by kind."""
    figures: Figures


class Tuning(msgspec.Struct, kw_only=True):
    """What a search found."""

    budget: str
    status: Literal["met", "too_short", "unreachable"]
    periods: float
    """The length of the history, in periods of the budget."""
    least_testable: int | None
    """The smallest whole budget, in pages a period, that this much history can test."""
    chosen: Trial | None = None
    trials: list[Trial] = []
    """The settings as given come first."""
    config: str | None = None
    """YAML."""


def tune(history: History, run: Run, truth: Truth | None, settings: ModelSettings, budget: Budget) -> Tuning:
    """Of the candidates that fit, choose the one that catches most faults, and of those the smallest change."""
    periods = _length(history, truth, budget) / budget.period
    least = math.ceil(LEAST_ALLOWANCE / periods) if periods else None
    tuning = Tuning(budget=budget.text, status="too_short", periods=periods, least_testable=least)
    if budget.pages * periods < LEAST_ALLOWANCE:
        return tuning
    search = Search(history, truth, settings, budget.pages, periods)
    given = search.judge({}, run)
    trials = [given]
    if given.fits:
        if given.figures.caught != given.figures.faults:
            trials += reversed(search.climb({"evidence": [settings.evidence * factor for factor in LESS_EVIDENCE]}))
    elif truth is not None:
        trials += search.climb(_stricter(history, settings))
    else:  # with no faults to catch, the first setting that fits is as good as any
        for name, ladder in _stricter(history, settings).items():
            trials += [] if any(trial.fits for trial in trials) else search.climb({name: ladder})
    chosen = max((trial for trial in trials if trial.fits), key=lambda trial: trial.figures.caught or 0, default=None)
    return msgspec.structs.replace(tuning, status="met" if chosen else "unreachable", chosen=chosen, trials=trials)


@dataclass
class Search:
    history: History
    truth: Truth | None
    settings: ModelSettings
    pages_allowed: float
    periods: float

    def climb(self, ladders: Mapping[str, Sequence[float]]) -> list[Trial]:
        """Bisect each setting's values, loosest first, for the first that fits. Gives the trials in that order.

        A spare core tries a value that may be needed next. If it is not, its trial is dropped.
        """
        tried: dict[str, dict[int, Trial]] = {name: {} for name in ladders}

        def attempt(name: str, rung: int) -> None:
            changes = {name: float(f"{ladders[name][rung]:.4g}")}
            run = replay(self.history, msgspec.structs.replace(self.settings, **changes))
            tried[name][rung] = self.judge(changes, run)

        while True:
            paths = {name: _bisect(len(ladder), tried[name]) for name, ladder in ladders.items()}
            wanted = [[partial(attempt, name, rung) for rung in ahead] for name, (_, ahead) in paths.items()]
            if not (in_turns := [work for work in chain(*zip_longest(*wanted)) if work]):
                return [tried[name][rung] for name, (visited, _) in paths.items() for rung in sorted(visited)]
            together(in_turns[: cores()])

    def judge(self, changes: dict[str, float], run: Run) -> Trial:
        from scipy.special import gammaincinv

        matches = None if self.truth is None else match(self.history, run, self.truth)
        counts = np.ones(len(run.incidents)) if matches is None else matches.false
        kinds = Counter(incident.kind for incident, counted in zip(run.incidents, counts, strict=True) if counted)
        pages = kinds.total()
        return Trial(
            changes=changes,
            counted=pages,
            rate=pages / self.periods,
            rate_at_most=float(gammaincinv(pages + 1, CONFIDENCE)) / self.periods,
            fits=pages <= self.pages_allowed * self.periods,
            kinds=dict(kinds),
            figures=measure(self.history, run, self.truth, matches),
        )


def _bisect(length: int, tried: Mapping[int, Trial]) -> tuple[list[int], list[int]]:
    """The rungs that a bisection has visited so far; and the one that it needs next, with those that may follow it."""
    visited, low, high = [], 0, length
    while low < high and (rung := (low + high) // 2) in tried:
        visited.append(rung)
        low, high = (low, rung) if tried[rung].fits else (rung + 1, high)
    spans = (low, high), (low, (low + high) // 2), ((low + high) // 2 + 1, high)
    return visited, [(start + stop) // 2 for start, stop in spans if start < stop]


def _stricter(history: History, settings: ModelSettings) -> dict[str, list[float]]:
    """Evidence comes first: it is the knob made for pages, and leaves the threshold of `alarm` alone."""
    ladders = {
        "evidence": [settings.evidence * factor for factor in MORE_EVIDENCE],
        "alpha": [settings.alpha * factor for factor in SMALLER_ALPHA],
    }
    if history.timed:
        ladders["min_duration"] = [settings.min_duration + n * history.usual_step / SECOND for n in LONGER_STEPS]
    return ladders


def _length(history: History, truth: Truth | None, budget: Budget) -> float:
    """The days or records in which a page would have counted."""
    if budget.in_records:
        return float(history.judged - (0 if truth is None else truth.judged))
    if not history.timed:
        raise UsageError(
            f"the records have no time, so {budget.text} cannot be counted: "
            "name the field with --time, or give a budget such as 1/10000records"
        )
    return (history.days if truth is None else healthy_days(history, truth)) or 0.0
