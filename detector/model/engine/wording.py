"""The summaries of events, for a person who has just been woken."""

import math
from datetime import datetime

from detector.model.results import Blame
from detector.model.settings import SensorRule


def _pair(observed: float | None, expected: float | None) -> tuple[str, str]:
    """Both numbers, with the digits that it takes to tell them apart.

    >>> _pair(21.4321, 32.1), _pair(1000003.217, 1000001.0), _pair(2e20, 0.5)
    (('21.4', '32.1'), ('1000003.2', '1000001'), ('2e+20', '0.5'))
    """
    digits = 3
    if observed and expected and observed != expected:
        size = max(abs(observed), abs(expected))
        digits = min(15, max(3, math.floor(math.log10(size)) - math.floor(math.log10(abs(observed - expected))) + 2))
    first, second = ("unknown" if x is None else f"{float(f'{x:.{digits}g}'):.15g}" for x in (observed, expected))
    return first, second


def in_unit(seconds: float) -> tuple[float, str]:
    """A length of time, in the longest unit of which it has at least two.

    >>> in_unit(90), in_unit(7200)
    ((90, 's'), (2.0, 'h'))
    """
    for unit, length in ("d", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return seconds / length, unit
    return seconds, "s"


def duration(seconds: float) -> str:
    """
    >>> duration(45), duration(600), duration(20_000), duration(900_000)
    ('45 s', '10 min', '5.56 h', '10.4 d')
    """
    count, unit = in_unit(seconds)
    return f"{count:.3g} {unit}"


def seconds_of(time: str) -> float:
    """The time of an event or a status, in seconds since 1970."""
    return datetime.fromisoformat(time).timestamp()


_SUMMARIES = {
    ("anomaly", "firing"): "{name} is {observed}, expected {expected}",
    ("anomaly", "escalated"): "{name} is now {observed}, expected {expected}",
    ("drift", "escalated"): "{name} has now drifted to {observed}, expected {expected}",
    ("anomaly", "adopted"): "{name} has not returned: it is {observed}, and would have been {expected}. "
    "The model now expects this, so that it can see further faults",
    ("anomaly", "recovered"): "{name} is back to normal, at {observed}",
    ("anomaly", "superseded"): "{name} has not returned, and its incident makes way for a newer one",
    ("drift", "firing"): "{name} has drifted to {observed}, expected {expected}",
    ("drift", "adopted"): "{name} has not drifted back: it is {observed}, and would have been {expected}",
    ("drift", "recovered"): "{name} is back to normal, at {observed}",
    ("drift", "superseded"): "{name} has not drifted back, and its incident makes way for a newer one",
    ("stuck", "firing"): "{name} used to vary, and is stuck at {observed}",
    ("stuck", "recovered"): "{name} varies again, and is {observed}",
    ("missing", "firing"): "{name} has stopped reporting, or gives no valid reading",
    ("missing", "recovered"): "{name} reports again, and is {observed}",
}


_BY_COMMAND = {
    "accepted": "{} was accepted as normal by an operator",
    "reset": "{} was reset",
    "false": "{} was marked as no fault by an operator",
    "retired": "{} has been gone for so long that it is forgotten",
}


def summary(kind: str, step: str, sensors: list[Blame], context: dict[str, float] | None = None) -> str:
    """`step` is the event's reason, or its status if it has none.

    >>> summary("anomaly", "firing", [Blame("power", 610.2, 1020.3, 1.0)], {"wind": 9.1234})
    'power is 610, expected 1020 at wind 9.12'
    >>> summary("anomaly", "firing", [Blame("power", 610, 1020, 0.9), Blame("wind", 9.1, 7.0, 0.1)], {"wind": 9.1})
    'power is 610, expected 1020 at wind 9.1'
    """
    if step in _BY_COMMAND:
        return _BY_COMMAND[step].format(sensors[0].name if sensors else "The silence")
    if kind == "no_data":
        return "The key was idle past evict_after, and is forgotten" if step == "evicted" else "Records arrive again"
    pages, phrases = step in ("firing", "escalated"), []
    others = [sensor for sensor in sensors[1:] if sensor.name not in (context or ())]  # those are named once
    for sensor in [*sensors[:1], *others][: 3 if pages else 1]:
        observed, expected = _pair(sensor.observed, sensor.expected)
        phrases.append(_SUMMARIES[kind, step].format(name=sensor.name, observed=observed, expected=expected))
    if context and pages:
        phrases[0] += " at " + " and ".join(f"{name} {_pair(value, None)[0]}" for name, value in context.items())
    return "Much worse: " * (step == "escalated") + "; ".join(phrases)


def invalid(sensor: Blame, rule: SensorRule) -> str:
    """Of a reading that a rule made missing.

    >>> invalid(Blame("oil", 131.5, None, 1.0), SensorRule(min=0, max=120))
    'oil reads 131.5, outside its valid range of 0 to 120, so it counts as missing'
    """
    said = f"{sensor.name} reads {sensor.observed:.15g}"
    if sensor.observed in rule.sentinels:
        return f"{said}, which stands for no reading"
    low, high = f"{rule.min:.15g}", f"{rule.max:.15g}"
    valid = (
        f"up to {high}" if rule.min == -math.inf else f"from {low}" if rule.max == math.inf else f"of {low} to {high}"
    )
    return f"{said}, outside its valid range {valid}, so it counts as missing"
