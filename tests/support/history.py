"""Small recorded histories whose faults are known, and `detector backtest` on them."""

import json

import numpy as np
import pandas as pd

START = pd.Timestamp("2025-03-01")


def minute(number):
    """The time of a key's record, as the outputs spell it."""
    return (START + pd.Timedelta(minutes=number)).isoformat() + "Z"


def machine(key="a", length=2000, faults=(), seed=0):
    """A record a minute of three sensors that follow one load. A fault is (first, stop, sensor, shift)."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(length, 1)) + 0.2 * rng.normal(size=(length, 3))
    table = pd.DataFrame(values.round(4), columns=["flow", "power", "speed"])
    table = table.assign(time=list(map(minute, range(length))), unit=key, label=0)
    for first, stop, sensor, shift in faults:
        table.loc[first : stop - 1, sensor] += shift
        table.loc[first : stop - 1, "label"] = 1
    return table


def blips(length):
    """Short faults, in two sensors by turns. In one, they would be a single flapping incident."""
    return [(at, at + 8, ("speed", "power")[turn % 2], 2.5) for turn, at in enumerate(range(600, length, 400))]


def write(path, *machines):
    """The machines' records as one CSV, in order of time."""
    table = pd.concat(machines)
    (table.sort_values("time", kind="stable") if "time" in table else table).to_csv(path, index=False)
    return path


def backtest(cli, *arguments, baselines="none"):
    """The result as JSON."""
    done = cli("backtest", *arguments, "--json", *(["--baselines", baselines] if baselines else []))
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def refusal(cli, *arguments, status=2):
    """The one line with which a backtest fails."""
    done = cli("backtest", *arguments, "--log-level", "error")
    assert (done.exit_code, done.stdout) == (status, "")
    (line,) = done.stderr.splitlines()
    return line
