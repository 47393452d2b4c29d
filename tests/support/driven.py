"""Simulated machines that follow their load and the clock."""

import numpy as np

from tests.support.engine import rows

MONDAY = 1_709_510_400
"""The start of 4 March 2024 in UTC. Central Europe's clocks go forward 27 days later."""
TURBINE = ("wind", "heading", "power", "rotor", "oil")
WIND, HEADING, POWER, ROTOR, OIL = range(5)


def wandering(count, rng, memory=0.98):
    """With a standard deviation of 1."""
    x, steps = np.zeros(count), rng.normal(size=count) * np.sqrt(1 - memory**2)
    for i in range(1, count):
        x[i] = memory * x[i - 1] + steps[i]
    return x


def turbine(count, seed=0):
    """Its power is exactly 0 in a calm and exactly 2000 at its rated limit, and its oil lags behind that."""
    rng = np.random.default_rng(seed)
    wind = np.abs(8 + 3.5 * wandering(count, rng))
    power = np.clip(2000 * (wind**2 - 9) / 135 + 15 * rng.normal(size=count), 0, 2000)
    rotor = 6 + 0.8 * np.minimum(wind, 12) + 0.08 * rng.normal(size=count)
    oil = 40 + np.convolve(power, 0.3 * 0.7 ** np.arange(30))[:count] / 100 + 0.3 * rng.normal(size=count)
    return np.c_[wind, 70 * wandering(count, rng) % 360, power, rotor, oil]


def timed(table, names, step, first=0):
    """A record every `step` seconds from MONDAY."""
    return rows(table, first, names, MONDAY + step * (first + np.arange(len(table))))
