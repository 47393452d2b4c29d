"""Choosing the sensors to name, once a profile has given each a `strength` and a `miss`."""

from detector.model.jit import compiled
from detector.model.kernel.layout import Model
from detector.model.kernel.work import MOST_BLAMED, Work, cite, in_units

NOTABLE = 3.0
"""Standard deviations from its expected value at which a sensor is worth naming in a page."""
PLAIN = 4.0
"""Standard deviations from its own mean at which a sensor may page in spite of a stronger one."""
CANDIDATES = 20
"""Sensors that are considered for a page."""
SLIGHT = 0.25
"""Beside the first, a sensor with less than this share of its strength is not."""


@compiled
def matters(model: Model, j: int, miss: float) -> bool:
    """Whether the operator's rules let this departure page."""
    sensor, change = model.sensors[j], miss * model.scale[j]
    return change >= sensor.least_rise or -change >= sensor.least_fall


@compiled
def next_strongest(work: Work, model: Model, after: int) -> int:
    """The judged sensor that ranks just below `after`, or the first if that is −1. Returns −1 past the last."""
    best = -1
    for j in range(model.width):
        strength = work.strength[j]
        below = after < 0 or strength < work.strength[after] or (strength == work.strength[after] and j > after)
        if below and work.value[j] == work.value[j] and (best < 0 or strength > work.strength[best]):
            best = j
    return best


@compiled
def culprit(work: Work, model: Model) -> int:
    """The sensor to page for, or −1. If the rules excuse the strongest, it is one that is plainly off by itself."""
    lead = next_strongest(work, model, -1)
    if lead < 0 or matters(model, lead, work.miss[lead]):
        return lead
    for j in range(model.width):
        plain = j != lead and work.value[j] == work.value[j] and abs(work.alone[j]) > PLAIN * work.alone_sd[j]
        if plain and matters(model, j, work.alone[j]):
            work.miss[j] = work.alone[j]
            return j
    return -1


@compiled
def _share(work: Work, model: Model, j: int) -> float:
    squares = 0.0
    for other in range(model.width):
        if work.value[other] == work.value[other]:
            squares += (work.strength[other] / work.strength[j]) ** 2
    return 1 / squares if squares >= 1 else 0.0


@compiled
def cite_notable(work: Work, model: Model, lead: int) -> None:
    """Name `lead` in the latest note, then others that stand out by themselves and not just as its partners."""
    cite(
        work,
        lead,
        work.reading[lead],
        in_units(model, lead, work.value[lead] - work.miss[lead]),
        _share(work, model, lead),
    )
    j, named = lead, 1
    for _ in range(CANDIDATES):
        j = next_strongest(work, model, j)
        if j < 0 or named == MOST_BLAMED or work.strength[j] < max(NOTABLE, SLIGHT * work.strength[lead]):
            return
        if abs(work.alone[j]) > NOTABLE * work.alone_sd[j]:
            cite(work, j, work.reading[j], in_units(model, j, work.value[j] - work.alone[j]), _share(work, model, j))
            named += 1


@compiled
def cite_row(work: Work, model: Model, row: int) -> None:
    """Name the strongest sensors of a row, for the Python interface."""
    j = -1
    for _ in range(MOST_BLAMED):
        j = next_strongest(work, model, j)
        if j < 0:
            return
        added = work.blamed[work.blamed_count]
        added.row, added.sensor, added.observed, added.share = row, j, work.reading[j], _share(work, model, j)
        added.expected = in_units(model, j, work.value[j] - work.miss[j])
        work.blamed_count += 1
