"""Checks the time zone against the clock's own changes in spring and autumn, and against the present."""

import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

import numpy as np

from detector.decode.preview import Preview
from detector.decode.roles import Roles
from detector.decode.times import DAY, HOUR, SECOND, offset_of
from detector.decode.zones import is_region
from detector.inspect.guess import Proposal
from detector.inspect.source import Source
from detector.model.rows import NO_TIME, Ints, iso_time
from detector.sources.order import series_and_times

ZONES = (
    "Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "Australia/Sydney", "Pacific/Auckland",
    "America/Santiago",
)  # fmt: skip
"""One for each common rule of daylight saving. Neighbours with the same rule cannot be told apart."""
AHEAD = 600 * SECOND


def check_zone(proposal: Proposal, source: Source, seen: Preview) -> list[str]:
    """Set the zone if the times repeat an hour as its clocks do. Returns warnings."""
    timed = seen.times[seen.times != NO_TIME]
    if not len(timed):
        return []
    is_local = _is_local(proposal, seen)
    warnings = list(_about_the_future(int(np.quantile(timed, 0.99, method="lower")), is_local))
    if not is_local:
        return warnings
    roles = Roles(proposal.but(timezone=None), seen.roles.max_sensors)
    series, times = series_and_times(source.sample(roles.inputs), roles)
    order = np.argsort(series, kind="stable")
    series, times = series[order][times[order] != NO_TIME], times[order][times[order] != NO_TIME]
    if given := proposal.inputs.timezone:
        if unreal := [start for start, shift in _changes(given, times) if shift > 0 and _has(times, start, shift)]:
            warnings.append(
                f"The clocks of {given} skip {_local(unreal[0])}, but these do not. They may keep UTC or winter time."
            )
        return warnings
    own = os.environ.get("TZ") or os.path.realpath("/etc/localtime").partition("zoneinfo/")[2]
    for zone in filter(is_region, (own, *ZONES)):
        changes = _changes(zone, times)
        shown = [(start, shift) for start, shift in changes if _shows(series, times, start, shift)]
        if shown and not any(shift > 0 and _has(times, start, shift) for start, shift in changes):
            start, shift = shown[0]
            change = f"{'skips' if shift > 0 else 'repeats'} the hour from {_local(start)}"
            proposal.set("timezone", zone, f"The clock {change}, as in this zone. Put your own if it is another.")
            return warnings
    return [*warnings, "The times name no zone and are read as UTC. If they are local, set `timezone`."]


def _is_local(proposal: Proposal, seen: Preview) -> bool:
    """Whether the `timezone` setting bears on the times."""
    here, there = (
        Preview(seen.records[:100], Roles(proposal.but(timezone=zone), seen.roles.max_sensors), seen.framing).times
        for zone in ("UTC", "Asia/Tokyo")
    )
    return not seen.framing.zone and not np.array_equal(here, there)


def _about_the_future(latest: int, is_local: bool) -> Iterator[str]:
    if (ahead := latest - time.time_ns()) > AHEAD:
        cause = (
            "They are probably local: check `timezone`." if is_local and ahead < DAY else "Check the source's clock."
        )
        yield f"The times reach {iso_time(latest)}, which is in the future. {cause}"


def _changes(zone: str, times: Ints) -> list[tuple[int, int]]:
    """Each hour that is skipped or repeated on the days of these local times, and how far the clocks move."""
    offset, found = partial(offset_of, zone), []
    for day in (np.unique(times // DAY) * DAY).tolist():
        if offset(day - HOUR, 0) != offset(day + DAY, 1):
            shifts = ((hour, offset(hour, 1) - offset(hour, 0)) for hour in range(day, day + DAY, HOUR))
            found += [(hour, shift) for hour, shift in shifts if shift]
    return found


def _has(times: Ints, start: int, length: int) -> bool:
    return bool(((start <= times) & (times < start + length)).any())


def _shows(series: Ints, times: Ints, start: int, shift: int) -> bool:
    """Whether some series takes its usual step, plus the shift, across the change."""
    steps, same = np.diff(times), np.diff(series) == 0
    usual = np.median(steps[same & (steps > 0)]) if (same & (steps > 0)).any() else DAY
    is_near = (start - HOUR <= times[:-1]) & (times[:-1] < start + HOUR) & (start <= times[1:])
    is_shifted = np.abs(steps - usual - shift) <= max(usual / 2, HOUR / 20)
    is_common = np.mean(is_shifted[same]) > 0.01 and is_shifted[same].sum() > 2 * len(np.unique(series))
    return bool(usual <= HOUR and (same & is_near & is_shifted).any() and not is_common)


def _local(moment: int) -> str:
    return f"{datetime.fromtimestamp(moment // SECOND, UTC):%Y-%m-%d %H:%M}"
