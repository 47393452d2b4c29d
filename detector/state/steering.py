"""An operator's command on a state folder, whether or not a run is using it."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from detector.errors import UsageError
from detector.model.actions import Command
from detector.model.engine import Engine
from detector.model.results import KeyStatus
from detector.spelling import nearest
from detector.state import models
from detector.state.directory import POLL_SECONDS, Locked, StateDirectory, models_of, read
from detector.text import listed

log = logging.getLogger(__name__)

PATIENCE = 10.0
"""Seconds to wait for a run to take a command. After that it stays queued."""
FAR_BEHIND = 86_400
"""Seconds by which a key's records must trail the clock to count as history rather than live."""


def check(folder: str, command: Command) -> list[str]:
    """The saved keys that the command is for. Raises if there are none."""
    engine = read(folder)[0].engine
    keys = targets([engine], command)
    if command.until is not None:
        _warn_of_an_end_out_of_reach(engine.status(command.key, limit=1)[0], command.until)
    return keys


def targets(engines: Sequence[Engine], command: Command) -> list[str]:
    """The keys that match and have the sensor, if one is named. The error for none suggests what was meant."""
    matches = [(engine, key) for engine in engines for key in engine.keys(command.key)]
    if not matches:
        known = [key for engine in engines for key in engine.keys("*")]
        raise UsageError(f"no key matches {command.key!r}; {_hint(command.key, known, 'keys')}")
    keys = {key for engine, key in matches if command.sensor is None or command.sensor in engine.sensors(key)}
    if not keys:
        known = sorted({sensor for engine, key in matches for sensor in engine.sensors(key)})
        raise UsageError(f"{command.key!r} has no sensor {command.sensor!r}; {_hint(command.sensor, known, 'sensors')}")
    return sorted(keys)


def send(folder: str, command: Command) -> bool:
    """Queue the command, and say whether the saved state reflects it by now."""
    directory = StateDirectory(folder)
    queued = directory.submit(command)
    deadline = time.monotonic() + PATIENCE
    while queued.exists() and time.monotonic() < deadline:
        with suppress(Locked), directory.lock(patience=0):
            _apply_queued(directory)
            break
        time.sleep(POLL_SECONDS)
    return not queued.exists()


def _apply_queued(directory: StateDirectory) -> None:
    entries, ledger = directory.load()
    stream = models_of(entries)
    for command in directory.take_commands(ledger):
        ledger.unsent += stream.step(command).events
    directory.save({**entries, **models.snapshot(stream.engine, changed_only=True)}, ledger)


def _hint(word: str | None, known: Sequence[str], plural: str) -> str:
    if near := nearest(word or "", known):
        return f"did you mean {near!r}?"
    return f"the {plural} are {listed(known)}" if known else f"there are no {plural} yet"


def _warn_of_an_end_out_of_reach(status: KeyStatus, until: int) -> None:
    """A hold ends by event time, which need not be near the time on the operator's clock."""
    if status.time is None:
        log.warning("the records of %r have no time, so the hold will last until `detector resume`", status.key)
        return
    latest, end = datetime.fromisoformat(status.time).timestamp(), until / 1e9
    if end <= latest or latest + FAR_BEHIND < time.time() < end:
        log.warning("a hold ends by event time, and the latest record of %r is from %s", status.key, status.time)
