"""Many keys do not fit in the processor's cache, so the next row's model is fetched while this row is judged.

Asked for all at once, the fetches would queue and stall the row. So the steps of a row each ask for a piece.
"""

from detector.model.runtime.jit import inlined
from detector.model.runtime.simd import LANES, prefetch
from detector.model.stages.work import Work

LINE = 8 * LANES
PIECE = 12 * LINE


@inlined
def aim(work: Work, address: int) -> None:
    """Begin on the bytes at the start of a model of 8 sensors that every row touches."""
    work.ahead, work.ahead_end = address, address + (8 if work.series else 4) * PIECE
    fetch(work)


@inlined
def fetch(work: Work) -> None:
    if work.ahead < work.ahead_end:
        for line in range(0, PIECE, LINE):
            prefetch(work.ahead + line)
        work.ahead += PIECE
