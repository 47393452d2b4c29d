"""An operator's command on a state folder, whether or not a run is using it."""

import logging
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from detector.errors import UsageError
from detector.model.actions import Command
from detector.model.engine import Engine, marks, names
from detector.model.engine.steering import called_off
from detector.model.engine.wording import seconds_of
from detector.model.results import KeyStatus
from detector.model.rows import iso_time
from detector.spelling import nearest
from detector.state import models
from detector.state.directory import POLL_SECONDS, Locked, StateDirectory, models_of, saved_entries
from detector.text import listed

log = logging.getLogger(__name__)

PATIENCE = 10.0
"""Seconds to wait for a run to take a command. After that it stays queued."""
FAR_BEHIND = 86_400
"""Seconds by which a key's records must trail the clock to count as history rather than live."""
CLOCKS_DIFFER = 60
"""Seconds by which two sound clocks may."""
KEYS_AT_ONCE = 5000
"""Loaded together to look for a sensor or a time."""


def check(folder: str, command: Command) -> list[str]:
    """The saved keys that the command is for. Raises if there are none."""
    return targets([saved_entries(folder)], command)


def targets(states: Sequence[Mapping[str, bytes]], command: Command) -> list[str]:
    """The keys that match and have the sensor, if one is named. The error for none suggests what was meant.

    They are the saved keys, and for `resume` also those whose holds wait.
    """
    matches = [matching(entries, command.key) for entries in states]
    if command.verb == "mark":
        return [_key_of(command.incident or "", states, matches)]
    saved = {key for keys in matches for key in keys}
    tables = [models_of(entries, ()).engine.table for entries in states] if command.verb == "resume" else []
    waiting = [hold for table in tables for holds in called_off(command, table, saved).values() for hold in holds]
    if not (saved or waiting):
        return [_awaited(command, states)]
    if command.start is not None or command.until is not None:
        check_span([status for engine in _engines(states, matches) for status in engine.status("*")], command)
    if command.sensor is None:
        return sorted(saved | {hold.key for hold in waiting})
    found = {hold.key for hold in waiting if hold.sensor == command.sensor}
    sensors = {hold.sensor for hold in waiting if hold.sensor is not None}
    for engine in _engines(states, matches):
        for key in engine.keys("*"):
            sensors.update(own := engine.sensors(key))
            found.update([key] if command.sensor in own else [])
    if not found:
        hint = _hint(command.sensor, sorted(sensors), "sensors")
        raise UsageError(f"{command.key!r} has no sensor {command.sensor!r}; {hint}")
    return sorted(found)


def _key_of(incident: str, states: Sequence[Mapping[str, bytes]], matches: Sequence[list[str]]) -> str:
    keyless = [event for entries in states for event in models_of(entries, ()).incidents()]
    if any(event.id == incident and event.kind == "outage" for event in keyless):
        raise UsageError(
            f"{incident} is an outage, which takes no mark: it ends when the broker answers. "
            "If it should not have paged, raise mqtt.outage_after"
        )
    known = {event.id: event.key for event in keyless}
    for engine in _engines(states, matches):
        known |= engine.markable()
    if incident not in known:
        if near := nearest(incident, known):
            raise UsageError(f"no incident has the id {incident!r}; did you mean {near}?")
        raise marks.refusal(incident, any(models.saved_settings(entries).limits for entries in states))
    return known[incident] or ""


def _awaited(command: Command, states: Sequence[Mapping[str, bytes]]) -> str:
    """A key that has yet to report can be held, unless it is a known one misspelt."""
    known = [key for entries in states for key in matching(entries, "*")]
    hint = _hint(command.key, known, "keys")
    if command.verb != "hold" or names.is_glob(command.key):
        raise UsageError(f"no key matches {command.key!r}; {hint}")
    if command.start is None and (meant := [key for key in known if _letters(key) == _letters(command.key)]):
        raise UsageError(f"no key matches {command.key!r}; did you mean {meant[0]!r}? If it is new, give --from TIME")
    log.warning("%r has not reported yet, so the hold waits for it; %s", command.key, hint)
    return command.key


def _letters(key: str) -> tuple[list[str], list[str]]:
    """What a slip of case, punctuation or the order of letters leaves of a name.

    >>> _letters("Pmup_1") == _letters("pump-1"), _letters("pump-12") == _letters("pump-21")
    (True, False)
    """
    return sorted(filter(str.isalpha, key.casefold())), re.findall(r"\d+", key)


def _engines(states: Sequence[Mapping[str, bytes]], matches: Sequence[list[str]]) -> Iterator[Engine]:
    for entries, keys in zip(states, matches, strict=True):
        for first in range(0, len(keys), KEYS_AT_ONCE):
            yield models_of(entries, keys[first : first + KEYS_AT_ONCE]).engine


def matching(entries: Mapping[str, bytes], pattern: str) -> list[str]:
    """The saved key with exactly this name, or else those that match it as a glob. No model is loaded."""
    return names.matching(pattern, entries, prefix=models.KEY)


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
    entries, ledger = directory.open()
    commands = directory.take_commands(ledger)
    stream = models_of(entries, {key for command in commands for key in matching(entries, command.key)})
    for command in commands:
        ledger.unsent += stream.step(command).events
    directory.save(stream.snapshot(changed_only=True), ledger, over=entries)


def _hint(word: str | None, known: Sequence[str], plural: str) -> str:
    if near := nearest(word or "", known):
        return f"did you mean {near!r}?"
    return f"the {plural} are {listed(known)}" if known else f"there are no {plural} yet"


def check_span(statuses: Sequence[KeyStatus], command: Command) -> None:
    """A hold goes by event time, which need not be near the time on the operator's clock."""
    if untimed := [status.key for status in statuses if status.time is None]:
        outcome = "last until `detector resume`" if command.start is None else "not begin"
        log.warning("the records of %r have no time, so the hold will %s", untimed[0], outcome)
    if command.until is not None:
        _check_end(statuses, command.until)


def _check_end(statuses: Sequence[KeyStatus], until: int) -> None:
    timed = [(seconds_of(status.time), status) for status in statuses if status.time]
    if not timed:
        return
    now, end = time.time(), until / 1e9
    latest, newest = max(timed, key=lambda pair: pair[0])
    if over := [status.key for moment, status in timed if end <= moment]:
        problem = f"the hold would end at {iso_time(until)}, and {newest.key!r} already has a record from {newest.time}"
        if latest <= now + CLOCKS_DIFFER:
            cause = "Give a later end; a time with no zone is read in `timezone`, by default UTC"
        elif latest <= now + FAR_BEHIND:
            cause = "Its records run ahead of this clock, as local times do when read as UTC: check --timezone"
        else:
            cause = "Its records are dated in the future: check its clock, or leave the end out"
        if len(over) == len(statuses):
            raise UsageError(f"{problem}. {cause}")
        log.warning("%s will not be held: %s. %s", listed(over), problem, cause)
    elif latest + FAR_BEHIND < now < end:
        log.warning("a hold ends by event time, and the latest record of %r is from %s", newest.key, newest.time)
