"""Where a backtest's findings go: standard output, the report and the tuned config."""

import logging
import os
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from detector.backtest import report, terminal
from detector.backtest.advice import advice
from detector.backtest.budget import Tuning
from detector.backtest.result import Backtest
from detector.config import STANDARD_STREAM
from detector.errors import DetectorError, UsageError
from detector.sinks.lines import writing
from detector.sinks.overwrite import TEXT, content_of, keep_a_copy, refuse_clashes

log = logging.getLogger(__name__)


def check(outputs: Mapping[str, str | None], inputs: Sequence[str]) -> None:
    """Refuse a path now, rather than after the work."""
    paths = {name: path for name, path in outputs.items() if path is not None}
    for name, path in paths.items():
        folder = os.path.dirname(path) or "."
        if path in ("", STANDARD_STREAM) or os.path.isdir(path):
            raise UsageError(f"the {name} needs the name of a file, not {path!r}")
        if not os.path.isdir(folder):
            raise UsageError(f"cannot write the {name} to {path}: there is no folder {folder}")
        if not os.access(path if os.path.exists(path) else folder, os.W_OK):
            raise UsageError(f"cannot write the {name} to {path}: permission denied")
    refuse_clashes(paths, inputs)


def deliver(backtest: Backtest, as_json: bool, report_path: str | None, config_path: str | None) -> None:
    """The files are written first, so that a reader who closes the pipe early still gets them."""
    tuning = backtest.result.budget
    config = _config_file(tuning) if tuning and tuning.chosen else None
    if report_path:
        save(report_path, report.render(backtest.tuned or backtest))
    if config_path and config:
        save(config_path, config)
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(backtest.result) + b"\n")
    else:
        terminal.show(backtest.result)
        if tuning and tuning.config and not config_path:
            print(f"\n# --write-config FILE saves this\n{tuning.config}", end="")
    sys.stdout.flush()
    for path in filter(None, (report_path, config and config_path)):
        log.info("wrote %s", path)
    if config_path and not config:
        raise DetectorError(f"{config_path} was not written, since no settings are known to keep to the budget")


def save(path: str, text: str) -> None:
    """A file that a person may have written, as a config, is not replaced without a copy."""
    with writing(path):
        if content_of(path) in ("config", TEXT) and Path(path).read_bytes() != text.encode():
            keep_a_copy(path)
        Path(path).write_text(text, "utf-8")


def _config_file(tuning: Tuning) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(advice(tuning), 100)) + (tuning.config or "")
