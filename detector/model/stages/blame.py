"""Choosing the sensors to name, once a stage has given each a `strength` and a `miss`."""

from detector.model.runtime.jit import compiled
from detector.model.stages.work import MOST_BLAMED, NOTABLE, Work, cite, expected_reading

CANDIDATES = 20
"""Sensors that are considered for a page."""
SLIGHT = 0.25
"""Beside the first, a sensor with less than this share of its strength is not."""


@compiled
def next_strongest(work: Work, after: int) -> int:
    """The judged sensor that ranks just below `after`, or the first if that is −1. Returns −1 past the last."""
    best = -1
    for j in range(work.width):
        strength = work.strength[j]
        below = after < 0 or strength < work.strength[after] or (strength == work.strength[after] and j > after)
        judged = work.point[j] == work.point[j] and strength >= 0
        if below and judged and (best < 0 or strength > work.strength[best]):
            best = j
    return best


@compiled
def _share(work: Work, j: int) -> float:
    squares = 0.0
    for other in range(work.width):
        if work.point[other] == work.point[other] and work.strength[other] > 0:
            squares += (work.strength[other] / work.strength[j]) ** 2
    return 1 / squares if squares >= 1 else 0.0


@compiled
def cite_notable(work: Work, lead: int, slot: int) -> None:
    """Name `lead` in the latest note, then its incident's other sensors that stand out by themselves."""
    cite(work, lead, work.reading[lead], expected_reading(work, lead, work.miss[lead]), _share(work, lead))
    j, named = -1, 1
    for _ in range(CANDIDATES):
        j = next_strongest(work, j)
        if j < 0 or named == MOST_BLAMED or work.strength[j] < max(NOTABLE, SLIGHT * work.strength[lead]):
            return
        if j != lead and work.member[j] == slot + 1:
            cite(work, j, work.reading[j], expected_reading(work, j, work.alone[j]), _share(work, j))
            named += 1


@compiled
def cite_row(work: Work, row: int) -> None:
    """Name the strongest sensors of a row, for the Python interface."""
    j = -1
    for _ in range(MOST_BLAMED):
        j = next_strongest(work, j)
        if j < 0:
            return
        added = work.blamed[work.blamed_count]
        added.row, added.sensor, added.observed, added.share = row, j, work.reading[j], _share(work, j)
        added.expected = expected_reading(work, j, work.miss[j])
        work.blamed_count += 1
