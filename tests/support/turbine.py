"""A made-up wind turbine, for tests of teaching. Its power follows the wind, and its oil the power."""

import numpy as np

START = np.datetime64("2024-01-01T00:00")
STEP = np.timedelta64(10, "m")
NOISE = 8
"""The standard deviation of the power about its curve."""


def columns(first, stop, seed=0, loss=(), size=150):
    """Records `first` to `stop` of one long history. At the records in `loss`, the power is `size` too low."""
    noise = np.random.default_rng(seed).normal(size=(stop, 3))[first:]
    number = np.arange(first, stop)
    wind = 9 + 1.5 * noise[:, 0]
    power = 100 * wind + NOISE * noise[:, 1] - size * np.isin(number, loss)
    time = (START + STEP * number).astype("datetime64[us]")
    return {"time": time, "wind": wind, "power": power, "oil": 40 + wind + 0.5 * noise[:, 2]}


def when(number):
    return f"{START + STEP * number}:00Z"


def write(path, **units):
    """A CSV of the units' columns, with the field `unit`, in order of time."""
    lines = [
        f"{time:%FT%TZ},{unit},{wind:.3f},{power:.2f},{oil:.2f}\n"
        for unit, own in units.items()
        for time, wind, power, oil in zip(*(column.tolist() for column in own.values()), strict=True)
    ]
    path.write_text("time,unit,wind,power,oil\n" + "".join(sorted(lines)))
    return path
