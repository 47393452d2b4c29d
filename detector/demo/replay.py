"""One round of the plant's faults, written as files and backtested with the default settings."""

import csv
import itertools
import logging
import tempfile
from pathlib import Path

from detector.backtest import job, outputs, report, terminal
from detector.config import Config
from detector.decode.settings import InputSettings
from detector.demo import plant
from detector.model.rows import iso_time

log = logging.getLogger(__name__)

START = 1_736_121_600 * 10**9
"""Monday 6 January 2025. A fixed time, so that every demo is the same."""
STEP = 60 * 10**9
BASELINES = ("limits",)
"""`textbook` has a kernel of its own to compile, and HalfSpaceTrees is slow: either would hold up a first run."""


def show(report_path: str, folder: str | None) -> None:
    outputs.check({"report": report_path}, [])
    log.info("simulating two days of %d pumps, with %d injected faults", len(plant.MACHINES), len(plant.FAULTS))
    with tempfile.TemporaryDirectory() as scratch:
        records, faults = save(Path(folder or scratch))
        config = Config(inputs=InputSettings(key=plant.KEY))
        backtest = job.run([str(records)], config, job.Request(str(faults), baselines=BASELINES))
    outputs.save(report_path, report.render(backtest, "a simulated plant"))
    terminal.show_beside_faults(backtest.result)
    if folder:
        log.info("wrote %s and %s", records, faults)
    log.info("open the report: %s", Path(report_path).resolve().as_uri())


def save(folder: Path) -> tuple[Path, Path]:
    """Write the records and the list of faults, and give their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    records, faults = folder / "demo-plant.csv", folder / "demo-faults.csv"
    with records.open("w", newline="") as file:
        table = csv.DictWriter(file, ["time", plant.KEY, *plant.SENSORS])
        table.writeheader()
        for tick in itertools.islice(plant.ticks(START, STEP), plant.ROUND):
            table.writerows(tick)
    with faults.open("w", newline="") as file:
        rows = [(_time(f.start), _time(f.stop - 1), f.machine, f.sensor, f.note) for f in plant.FAULTS]
        csv.writer(file).writerows([("start", "end", "key", "sensors", "note"), *rows])
    return records, faults


def _time(tick: int) -> str | None:
    return iso_time(START + tick * STEP)
