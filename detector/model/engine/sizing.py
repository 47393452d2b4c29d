"""How large a model is, and how long it warms up, for a given number of sensors."""

from typing import NamedTuple

from detector.model.settings import ModelSettings

DEFAULT_WARMUP, WARMUP_A_DIMENSION = 400, 10
MOST_DIMENSIONS = 2000
"""Beyond this a covariance takes over 30 MB a key and milliseconds a record."""
FOUNDING, WIDE_FOUNDING, LEAST_FOUNDING = 20, 100, 10
"""The first records, which give each sensor its scale. A projection freezes the scales, so it takes more."""
AUTO_DIMENSIONS = 64
RECORDS_A_DIMENSION = 4
"""`project: auto` keeps the dimensions above, or fewer if the warm-up has under this many records for each."""
WORTH_PROJECTING = 2
"""It leaves a record alone unless it is more than this many times as wide: the full covariance is faster, and exact."""


class Shape(NamedTuple):
    """All that decides where a model's tables lie."""

    profile: str
    width: int
    dims: int
    projected: bool
    founding: int


def dimensions(settings: ModelSettings, width: int) -> int:
    """The size of the Gaussian. A record that is no wider than the projection is not projected."""
    if settings.project == "auto":
        dims = min(AUTO_DIMENSIONS, max(8, (settings.warmup or 1 << 30) // RECORDS_A_DIMENSION))
        return dims if width > WORTH_PROJECTING * dims else width
    return min(width, settings.project or width)


def warmup_for(settings: ModelSettings, dims: int) -> int:
    if settings.warmup is None:
        return max(DEFAULT_WARMUP, WARMUP_A_DIMENSION * dims)
    least = {"textbook": dims + 2, "independent": max(LEAST_FOUNDING, min(2 * dims, 40)), "sensors": max(30, 2 * dims)}
    return max(settings.warmup, least[settings.profile])


def shape_for(settings: ModelSettings, width: int) -> Shape:
    """The shape of a new model."""
    dims = dimensions(settings, width)
    warmup, most = warmup_for(settings, dims), WIDE_FOUNDING if dims < width else FOUNDING
    return Shape(settings.profile, width, dims, dims < width, min(most, warmup, max(LEAST_FOUNDING, warmup // 2)))
