"""Input files for the benchmarks of the command line: healthy, correlated sensors with four decimals and a time."""

from pathlib import Path

import numpy as np
import polars as pl

SENSORS = 8
CHUNK = 500_000
START = np.datetime64("2024-01-01", "ms")


def write(path: Path, count: int, keys: int = 1, *, named: bool = True, first: int = 0) -> Path:
    """CSV or JSON Lines, by the path's extension. With several keys they take turns, in the field `machine`.

    Each key reports once a second, from second `first`. Without `named`, that field is left out.
    """
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(SENSORS, SENSORS))
    with path.open("wb") as file:
        for start in range(0, count, CHUNK):
            rows = np.arange(start, min(start + CHUNK, count))
            values = (50 + rng.normal(size=(len(rows), SENSORS)) @ mixing).round(4)
            columns = {"time": pl.Series(START + (first + rows // keys) * 1000).dt.strftime("%Y-%m-%dT%H:%M:%SZ")}
            if keys > 1 and named:
                columns["machine"] = "pump-" + pl.Series(rows % keys).cast(str)
            table = pl.DataFrame(columns | {f"sensor{sensor}": values[:, sensor] for sensor in range(SENSORS)})
            if path.suffix == ".csv":
                table.write_csv(file, include_header=not start)
            else:
                table.write_ndjson(file)
    return path
