"""How several files relate: one machine each, parts of one history, or exports that overlap."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from detector.decode.record import path_as_text, some
from detector.inspect.guess import Proposal
from detector.inspect.profile import Profile
from detector.inspect.source import Source
from detector.model.rows import NO_TIME, Ints, iso_time


class _Span(NamedTuple):
    """The rows of one key in one file."""

    start: int
    end: int
    path: str
    rows: Ints


def compare(proposal: Proposal, source: Source, apart: Profile) -> list[str]:
    """Make each file a key, or put them in order, if need be. `apart` has a key for each. Returns warnings."""
    by_key = _spans(source.paths, apart)
    pairs = [pair for spans in by_key.values() for pair in pairwise(sorted(spans, key=lambda span: span[:3]))]
    overlaps = [(first, second) for first, second in pairs if second.start < first.end]
    sums = np.zeros(len(apart.times))
    for series in apart.sensors.values():
        sums[series.rows] += series.values
    if any(_are_other_machines(*pair, apart, sums, proposal.inputs.narrow) for pair in overlaps):
        proposal.set("key_by_file", True, "The files cover the same time with other readings, so each is a machine.")
        return []
    warnings = []
    if overlaps:
        first, second = overlaps[0]
        period = f"from {iso_time(second.start)} to {iso_time(min(first.end, second.end))}"
        warnings.append(f"Files overlap, as {some([first.path, second.path])} do {period}.")
    place = {path: at for at, path in enumerate(source.paths)}
    if any(place[first.path] > place[second.path] and first.start < second.start for first, second in pairs):
        starts = dict.fromkeys(source.paths, 2**63)
        for span in (span for spans in by_key.values() for span in spans):
            starts[span.path] = min(starts[span.path], span.start)
        source.paths = proposal.paths = sorted(source.paths, key=starts.__getitem__)
        warnings.append("The files' names are not in the order of their times, so they are listed in that order below.")
    return warnings


def _spans(paths: list[str], apart: Profile) -> dict[str, list[_Span]]:
    """By the key that the rows would have if the files were one stream."""
    found: dict[str, list[_Span]] = {}
    timed = np.flatnonzero(apart.times != NO_TIME)
    timed, known = timed[np.argsort(apart.row_keys[timed], kind="stable")], {path_as_text(path): path for path in paths}
    for rows in np.split(timed, np.flatnonzero(np.diff(apart.row_keys[timed])) + 1) if len(timed) else ():
        path = key = apart.keys[apart.row_keys[rows[0]]]
        while path and path not in known:
            path = path.rpartition("/")[0]
        times = apart.times[rows]
        found.setdefault(key[len(path) :], []).append(_Span(int(times.min()), int(times.max()), known[path], rows))
    return found


def _are_other_machines(first: _Span, second: _Span, apart: Profile, sums: np.ndarray, is_narrow: bool) -> bool:
    """Narrow files with other sensors are parts of the same rows."""
    if is_narrow and not any(
        np.isin(first.rows, each.rows).any() and np.isin(second.rows, each.rows).any()
        for each in apart.sensors.values()
    ):
        return False
    _, here, there = np.intersect1d(apart.times[first.rows], apart.times[second.rows], return_indices=True)
    if len(here) > 2:  # the ends of two exports may share a period that each saw only in part
        return bool(np.isclose(sums[first.rows[here]], sums[second.rows[there]], rtol=1e-9, atol=0).mean() < 0.5)
    shared = min(first.end, second.end) - second.start
    return 2 * shared >= min(first.end - first.start, second.end - second.start)
