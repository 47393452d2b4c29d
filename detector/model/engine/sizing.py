"""How large a model is, and how long it warms up, for a given number of sensors."""

from typing import NamedTuple

from detector.model.profiles import PROFILES
from detector.model.settings import ModelSettings

DEFAULT_WARMUP, WARMUP_A_DIMENSION = 400, 10
NEVER = 1 << 62
"""A count of records that no key reaches."""
MOST_DIMENSIONS = 2000
"""Beyond this a covariance takes over 30 MB a key and milliseconds a record."""
FIRST_ROWS, WIDE_FIRST_ROWS, LEAST_FIRST_ROWS = 20, 100, 10
"""The first records, which give each sensor its scale. A projection freezes the scales, so it takes more."""
AUTO_DIMENSIONS = 64
RECORDS_A_DIMENSION = 4
"""`project: auto` keeps the dimensions above, or fewer if the warm-up has under this many records for each."""
WORTH_PROJECTING = 2
"""It leaves a record alone unless it is more than this many times as wide: the full covariance is faster, and exact."""


class Shape(NamedTuple):
    """The lengths that the records' tables are declared by. A stage whose length is 0 has no tables."""

    width: int
    dims: int = 0
    series: int = 0
    single: int = 0
    projected: int = 0
    first_rows: int = 0
    drivers: int = 0
    driver_columns: int = 0
    peers: int = 0
    peer_columns: int = 0
    charted: int = 0
    sample: int = 0


def dimensions(settings: ModelSettings, width: int) -> int:
    """The size of the Gaussian. A record that is no wider than the projection is not projected."""
    if settings.project == "auto":
        dims = min(AUTO_DIMENSIONS, max(8, (settings.warmup or 1 << 30) // RECORDS_A_DIMENSION))
        return dims if width > WORTH_PROJECTING * dims else width
    return min(width, settings.project or width)


def warmup_for(settings: ModelSettings, dims: int) -> int:
    if settings.warmup is None:
        return max(DEFAULT_WARMUP, WARMUP_A_DIMENSION * dims)
    least = {
        "textbook": dims + 2,
        "independent": max(LEAST_FIRST_ROWS, min(2 * dims, 40)),
        "sensors": max(30, 2 * dims),
    }
    return max(settings.warmup, least[settings.profile])


def shape_for(settings: ModelSettings, width: int) -> Shape:
    """The shape of a new model."""
    dims = dimensions(settings, width)
    warmup, most = warmup_for(settings, dims), WIDE_FIRST_ROWS if dims < width else FIRST_ROWS
    series, first_rows = PROFILES[settings.profile].series, min(most, warmup, max(LEAST_FIRST_ROWS, warmup // 2))
    return Shape(width, dims, int(series), int(not series), int(dims < width), first_rows)
