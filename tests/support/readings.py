"""Made-up readings of two pumps, for tests of the command line. `pump-1` loses flow during FAULT."""

import numpy as np

HEADER = "time,pump,flow,current,heat\n"
FLAGS = ("--key", "pump", "--warmup", 100)
FAULT = range(600, 760)
START = np.datetime64("2024-01-01T00:00:00")


def lines(count=1200):
    """CSV lines. A longer run begins with the lines of a shorter one."""
    noise = np.random.default_rng(7).normal(size=(count, 3))
    flow, current, heat = 30 + noise[:, 0], 2 + 0.1 * noise[:, 0] + 0.03 * noise[:, 1], 60 + noise[:, 2]
    flow[FAULT.start + 1 : FAULT.stop : 2] -= 15
    times = (START + np.arange(count) // 2).astype(str)
    return [f"{times[i]}Z,pump-{i % 2},{flow[i]:.4f},{current[i]:.4f},{heat[i]:.4f}\n" for i in range(count)]


def write(path, rows=None):
    path.write_text(HEADER + "".join(lines() if rows is None else rows))
    return path


def verdicts(scores):
    """Score or event lines, less what depends on how the records were split into files."""
    return [{name: value for name, value in line.items() if name not in ("offset", "source")} for line in scores]
