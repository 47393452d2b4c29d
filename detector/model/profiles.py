"""The parts that each profile takes. A profile chooses among a stage's parts, and has no stages of its own."""

from typing import NamedTuple


class Parts(NamedTuple):
    series: bool
    """Two views and a moving baseline in place of one Gaussian, with context, duties, history and stuck sensors."""
    exact: bool
    """Every complete row is learned whole and unscaled, and the null distribution is chi-squared."""
    ordered: bool
    """Records come in the order of their times, so one from the past is rejected."""


PROFILES = {
    "sensors": Parts(series=True, exact=False, ordered=True),
    "textbook": Parts(series=False, exact=True, ordered=True),
    "independent": Parts(series=False, exact=False, ordered=False),
}
