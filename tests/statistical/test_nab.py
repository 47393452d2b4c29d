"""Single metrics: the Numenta Anomaly Benchmark, scored by the shared nab.py."""

import runpy

import pandas as pd

from tests.support.command import json_lines

FLOOR = 50


def test_the_score_reaches_the_floor(shared, data, cli, tmp_path):
    """The script's own command for each series, but in this process, which saves 58 starts."""
    script, path = runpy.run_path(str(shared / "nab.py")), tmp_path / "series.csv"

    def pages(series):
        series[["timestamp", "value"]].to_csv(path, index=False)
        done = cli("run", path, "--warmup", script["probation"](series))
        assert done.exit_code == 0, done.stderr
        return [e["offset"] for e in json_lines(done.stdout) if e["status"] == "firing" and e["kind"] != "no_data"]

    score, caught, windows, false = script["score"](pd.read_csv(data / "nab.csv.gz"), pages)
    assert score >= FLOOR, f"{caught} of {windows} windows, and {false} false pages"
