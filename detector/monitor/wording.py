"""A report in words, shared by the page and the terminal."""

import time
from typing import NamedTuple

from detector.model.engine.wording import seconds_of
from detector.model.results import Event, Hold
from detector.monitor.report import Key, Report
from detector.text import ago, counted, printable, shortened, told_apart

LONGEST_NAME, LONGEST_SENTENCE = 200, 800
"""Characters. The JSON form has the whole text."""
MOST_SENSORS = 3
"""Named in one place."""
ABSENT = "–"
"""Stands for a value that there is none of."""
NOT_READY = "Connecting or restoring"
RECENT_SECONDS = 300.0
"""For this long after a reject, all is not well."""


class Reading(NamedTuple):
    """A blamed sensor when its incident fired and now, each as the observed and the expected value."""

    sensor: str
    first: tuple[str, str] | None
    latest: tuple[str, str] | None


def condition(report: Report) -> str:
    """Of the detector, not of the plant."""
    if report.healthy is None:
        return "Saved state"
    if not report.healthy:
        return "Stalled"
    if not report.ready:
        return "Disconnected" if report.counts.incidents.get("outage") else NOT_READY
    return "Blind" if report.blind else "Running"


def open_incidents(report: Report) -> str:
    return counted(sum(report.counts.incidents.values()), "open incident")


def troubles(report: Report) -> list[str]:
    """What is wrong with the detector's own work."""
    said = ["The loop has stopped turning, so nothing is being judged"] * (report.healthy is False)
    said += [sentence(report.blind)] if report.blind else []
    return said + [f"{sentence(name)} is not answering, so its pages wait" for name in report.receivers_down]


def progress(report: Report) -> list[str]:
    said = [f"last record {age(report.heard)}"] if report.heard else []
    if report.rejects:
        said.append(f"{sum(each.records for each in report.rejects):,} rejected")
    if report.lag:
        said.append(f"lag {counted(sum(lag.records for lag in report.lag), 'record')}")
    return said + ([f"saved {age(report.checkpoint)}"] if report.checkpoint else [])


def is_rejecting(report: Report) -> bool:
    return any(each.time and time.time() - seconds_of(each.time) < RECENT_SECONDS for each in report.rejects)


def names(report: Report) -> dict[str, str]:
    return {key: name or '""' for key, name in told_apart((key.key for key in report.keys), LONGEST_NAME).items()}


def owner(event: Event) -> str:
    """Of an incident that has no key."""
    return "(all)" if event.partition is None else f"(all of partition {event.partition})"


def states(key: Key) -> list[tuple[str, str]]:
    """Each of its states, with a phrase that says all that is known of it."""
    said = []
    for state in key.states:
        if state == "warming" and key.learned < key.warmup:
            phrases = [f"warming {key.learned:,}/{key.warmup:,}"]
        elif state == "warming":
            phrases = _of_sensors(dict.fromkeys(key.warming_sensors, "warming"), "warming")
        elif state == "held":
            phrases = _holds([each for each in key.holds if each.begun], "held")
        else:
            phrases = [state]
        said += [(state, phrase) for phrase in phrases]
    return said + [("ahead", phrase) for phrase in _holds([each for each in key.holds if not each.begun], "to be held")]


def hold(held: Hold) -> str:
    start = "held" if held.begun else f"to be held from {moment(held.start)}"
    end, note = f" until {moment(held.until)}" if held.until else "", f": {name(held.note)}" if held.note else ""
    return start + end + note


def awaited(report: Report) -> list[tuple[str, str]]:
    """The name and the hold of each key that has yet to report."""
    return [(name(each.key) or '""', _holds([each], "held")[0]) for each in report.awaited]


def course(event: Event) -> list[Reading]:
    """The sensors that are blamed now, and then those that were at first."""
    first, latest = (
        {
            blame.name: readings(blame.observed, blame.expected)
            for blame in blames[:MOST_SENSORS]
            if blame.observed is not None
        }
        for blames in (event.first or (event.sensors if event.status == "firing" else []), event.latest or [])
    )
    shown = told_apart([*latest, *first], LONGEST_NAME)
    return [Reading(shown[name], first.get(name), latest.get(name)) for name in latest | first]


def context(event: Event) -> str:
    inputs = list((event.context or {}).items())[:MOST_SENSORS]
    return ", ".join(f"{name(sensor)} {readings(value, None)[0]}" for sensor, value in inputs)


def readings(observed: float | None, expected: float | None) -> tuple[str, str]:
    """Two values, with the digits that it takes to tell them apart.

    >>> readings(21.4321, None), readings(1000003.217, 1000001.0)
    (('21.43', '–'), ('1000003', '1000001'))
    """
    for digits in range(4, 16):
        first, second = (ABSENT if x is None else f"{float(f'{x:.{digits}g}'):.15g}" for x in (observed, expected))
        if first != second or observed == expected:
            break
    return first, second


def name(text: str) -> str:
    return printable(shortened(text, LONGEST_NAME))


def sentence(text: str) -> str:
    return printable(shortened(text, LONGEST_SENTENCE))


def score(key: Key) -> str:
    return "" if key.score is None else f"{key.score:,.{int(key.score < 1000)}f}"


def moment(when: str | None) -> str:
    """To the second."""
    return when.removesuffix("Z").partition(".")[0] + "Z" if when else ""


def age(when: str | None) -> str:
    return ago(time.time() - seconds_of(when)) if when else ""


def start(event: Event) -> str | None:
    """An incident that an earlier release saved has no `since`."""
    return event.since or event.time


def _holds(holds: list[Hold], state: str) -> list[str]:
    of_sensors = {each.sensor: hold(each) for each in holds if each.sensor is not None}
    return [hold(each) for each in holds if each.sensor is None] + _of_sensors(of_sensors, state)


def _of_sensors(phrases: dict[str, str], state: str) -> list[str]:
    shown, more = told_apart(phrases, LONGEST_NAME), len(phrases) - MOST_SENSORS
    said = [f"{shown[sensor]} {phrase}" for sensor, phrase in list(phrases.items())[:MOST_SENSORS]]
    return said + [f"{more:,} more {state}"] * (more > 0)
