"""Peak memory where it could run away, each at one size and at ten times that, under a cap."""

import resource
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import harness  # isort: skip

import fastavro
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from benchmarks import files
from benchmarks.harness import DETECTOR, Figure, Report

CAP = 2 * 2**30
"""Of a process's data, so that a run that misses by far fails at once."""
BROKEN_EVERY = 500
NOTE = "n" * 100_000
FLAT = 1.25


def peak(*arguments: object, cap: int = CAP) -> Figure:
    """In megabytes. A child inherits the limit."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, before[1]))
    try:
        return Figure([harness.run_process([*DETECTOR, *arguments]).peak_bytes / 1e6])
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def broken(path: Path) -> Path:
    """A copy in which one line in BROKEN_EVERY has lost its time, or half of itself."""
    with path.open("rb") as lines, (copy := path.with_stem("broken")).open("wb") as file:
        for number, line in enumerate(lines, 1):
            if number % BROKEN_EVERY == 0:
                line = line.replace(b"2024-", b"noon-") if number % (2 * BROKEN_EVERY) else line[:40] + b"\n"
            file.write(line)
    return copy


def repeated_text(path: Path, count: int) -> Path:
    note = pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [NOTE])
    parquet.write_table(pa.table({"flow": np.ones(count), "note": note}), path, compression="zstd", store_schema=False)
    return path


def one_block(path: Path, count: int) -> Path:
    fields = [{"name": "flow", "type": "double"}, {"name": "note", "type": "string"}]
    records = ({"flow": 1.0, "note": NOTE} for _ in range(count))
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "R", "fields": fields}, records, "deflate", 2**31 - 1)
    return path


def main() -> None:
    scale = 20 if harness.start(__doc__) else 1
    with tempfile.TemporaryDirectory() as scratch, Report("Peak memory in MB") as report:
        folder = Path(scratch)

        def tenfold(work: str, count: int, measure: Callable[[int], Figure], floor: float = FLAT) -> None:
            small, large = measure(count // scale), measure(10 * count // scale)
            report.compare(f"{work}, {10 * count // scale:,}", large, "a tenth", small, floor, lower_is_better=True)

        peak("backtest", files.write(folder / "a.csv", 20_000), "--baselines", "textbook")  # compiles
        for name in ("a.csv", "a.jsonl"):
            path, outputs = files.write(folder / name, 10**7 // scale), ("--scores", "-", "--rejects", "-")
            clean, work = peak("run", path, *outputs), f"{path.suffix}, 0.2% broken, {10**7 // scale:,} records"
            report.compare(work, peak("run", broken(path), *outputs), "clean", clean, FLAT, lower_is_better=True)
        tenfold("Parquet rows of 100 KB", 2000, lambda count: peak("run", repeated_text(folder / "a.parquet", count)))
        tenfold(
            "Avro records of 100 KB in a block", 1000, lambda count: peak("run", one_block(folder / "a.avro", count))
        )

        faults = folder / "faults.csv"
        faults.write_text("start,end\n2024-01-01T00:10Z,2024-01-01T00:20Z\n")
        whole: Sequence[object] = "--key", "machine", "--faults", faults, "--report", folder / "report.html"
        whole = (*whole, "--baselines", "textbook,limits")
        tenfold(
            "backtest with a report, records",
            10**6,
            lambda count: peak("backtest", files.write(folder / "a.csv", count, 20), *whole),
        )

        def holding(keys: int) -> Figure:
            state, history = folder / f"state{keys}", files.write(folder / "a.csv", 2 * keys, keys)
            peak("run", history, "--key", "machine", "--state", state, cap=resource.RLIM_INFINITY)
            return peak("hold", "pump-1", "--state", state)

        tenfold("hold on one of many keys", 10_000, holding, floor=1.5)


if __name__ == "__main__":
    main()
    harness.finish()
