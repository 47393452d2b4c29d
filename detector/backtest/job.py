"""A backtest from end to end: replay, figures, baselines and the search for a budget."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from detector.backtest import baselines, fault_file, intervals, truth
from detector.backtest.budget import Budget, tune
from detector.backtest.cores import together
from detector.backtest.figures import Figures, measure
from detector.backtest.history import NEVER, History
from detector.backtest.replay import PastFeed, record, replay
from detector.backtest.result import Backtest, assess
from detector.backtest.truth import Truth
from detector.config import Config, dump
from detector.model.results import RowState
from detector.monitor.progress import progress_bar
from detector.sinks.summary import Summary
from detector.sources.continuity import require_inputs
from detector.state import models
from detector.state.directory import saved_entries
from detector.text import counted

TREES_RECORDS, TREES_VALUES, TREES_KEYS = 100_000, 3_000_000, 200
"""Past any of these, HalfSpaceTrees would take far longer than all the rest, so it runs only when it is asked for."""
DISORDER = 0.01
"""The share of steps back in time that is no mere jitter."""


@dataclass(frozen=True)
class Request:
    """What the user asked for, beside the config."""

    faults: str | None = None
    healthy: Sequence[str] = ()
    baselines: Sequence[str] | None = None
    budget: Budget | None = None
    report: bool = True
    state: str | None = None


def run(paths: Sequence[str], config: Config, request: Request) -> Backtest:
    listed = fault_file.read(request.faults, config.inputs) if request.faults else None
    fitted = dict(saved_entries(request.state)) if request.state else {}
    require_inputs(fitted, config.model, request.state or "")
    feed = PastFeed(paths, config, fitted)
    with progress_bar(feed) as bar:
        has_faults = bool(listed or config.inputs.label)
        compares = has_faults if request.baselines is None else bool(request.baselines)
        unmutes = has_faults and any(rule.mute for rule in config.model.rules.values())  # to explain a missed fault
        readings = request.report or compares or unmutes or bool(request.budget)
        history, found = record(feed, [Summary(), *bar], readings, expected=request.report)
    known = None
    if listed is not None:
        known = truth.from_intervals(history, intervals.faults(listed, history, config.inputs))
    elif config.inputs.label:
        known = truth.from_labels(history, config.inputs.label, request.healthy)
    backtest = assess(paths, history, found, known, config.model)
    result = backtest.result
    result.notes += _notes(history, known, len(found.inherited))
    if request.budget:
        with _working(f"searching for settings that keep to {request.budget.text}"):
            result.budget = tuning = tune(history, found, known, config.model, request.budget)
        tuning.config = _as_yaml(config, tuning.chosen.changes) if tuning.chosen else None
    result.baselines = _baselines(history, known, config, request, result.notes)
    if request.report and result.budget and (chosen := result.budget.chosen) and chosen.changes:
        settings = replace(config.model, **chosen.changes)
        backtest.tuned = assess(paths, history, replay(history, settings, expected=True), known, settings)
        tuned = backtest.tuned.result
        tuned.budget, tuned.baselines, tuned.notes = result.budget, result.baselines, result.notes
    return backtest


def _baselines(
    history: History, known: Truth | None, config: Config, request: Request, notes: list[str]
) -> dict[str, Figures]:
    names = request.baselines
    if names is None:
        names = [] if known is None else [name for name in baselines.METHODS if name != config.model.profile]
        large = len(history) > TREES_RECORDS or history.values > TREES_VALUES or len(history.keys) > TREES_KEYS
        if names and large:
            names.remove("trees")
            notes.append("HalfSpaceTrees is slow on this much history, and was left out; --baselines can add it.")
    names = list(dict.fromkeys(names))

    def judge(name: str) -> Figures:
        return measure(history, baselines.METHODS[name](history, config.model), known)

    with _working("running the baselines"):
        figures = dict(zip(names, together([partial(judge, name) for name in names]), strict=True))
    if figures and history.fitted:
        notes.append("The other methods cannot start from --state, and learn only from this history.")
    return figures


def _notes(history: History, known: Truth | None, inherited: int) -> Iterator[str]:
    """What could mislead a reader of the figures. `inherited` counts the incidents open at the start."""
    unjudged = len(history.keys) - int((history.first_verdict < NEVER).sum())
    if unjudged:
        yield f"{counted(unjudged, 'key')} of {len(history.keys):,} never got past the warm-up."
    if history.fitted and not any(models.KEY + key in history.fitted for key in history.key_names):
        yield "No key of this history has a model of its own in --state."
    if inherited:
        yield f"--state has {counted(inherited, 'open incident')}. A fault that is taken as part of one raises no page."
    if known and known.uncounted:
        faults = counted(len(known.uncounted), "fault")
        yield f"Not counted: {faults} with no judged record (warming, off or out of range)."
    if known and (taught := int(known.states[RowState.WARMING])):
        yield f"The warm-up learned {counted(taught, 'faulty record')} as normal."
    if history.steps_back > DISORDER * len(history) or history.longest_back > history.usual_step / DISORDER:
        yield (
            f"Time runs backwards {counted(history.steps_back, 'time')} within a key, and except in `independent` "
            "a late record is rejected: check the order of the files and rows, or --key."
        )


def _as_yaml(config: Config, changes: dict[str, float]) -> str:
    """The settings of inputs and model that are not the defaults. Live records have no label, so it is only ignored."""
    inputs = config.inputs
    if inputs.label:
        inputs = replace(inputs, label=None, ignore=(*inputs.ignore, inputs.label))
    model = replace(config.model, **changes)
    if inputs.key_by_file and model.no_data_after == 0:  # key_by_file implies it, and the user may drop that
        model = replace(model, no_data_after=None)
    return dump(Config(inputs=inputs, model=model))


@contextmanager
def _working(text: str) -> Iterator[None]:
    """A spinner, if somebody is watching."""
    from rich.console import Console
    from rich.text import Text

    with Console(file=sys.stderr, quiet=not sys.stderr.isatty()).status(Text(text)):
        yield
