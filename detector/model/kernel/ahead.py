"""Many keys do not fit in the processor's cache, so the next row's model is fetched while this row is judged.

Asked for all at once, the fetches would queue and stall the row. So the steps of a row each ask for a piece.
"""

from detector.model.jit import inlined
from detector.model.kernel.lanes import LANES, prefetch
from detector.model.kernel.work import SENSORS, Batch, Work

FITS_CACHE = 64
"""Keys up to which nothing is fetched."""
LINE = 8 * LANES
PIECE = 8 * LINE
BUSY, BUSY_IN_SENSORS = 4 * PIECE, 8 * PIECE
"""The bytes at the start of a model of 8 sensors that every row touches."""


@inlined
def aim(work: Work, batch: Batch) -> None:
    """Choose the next row's model, and fetch the key of a later row."""
    if work.alive > FITS_CACHE and batch.slot_step and batch.row + 3 < batch.count:
        later = work.keys + batch.slot[batch.row + 3]
        prefetch(later)
        prefetch(later + 1)
        work.ahead = work.keys[batch.slot[batch.row + 1]].model
        work.ahead_end = work.ahead + (BUSY_IN_SENSORS if work.profile == SENSORS else BUSY)
        fetch(work)


@inlined
def fetch(work: Work) -> None:
    if work.ahead < work.ahead_end:
        for line in range(0, PIECE, LINE):
            prefetch(work.ahead + line)
        work.ahead += PIECE
