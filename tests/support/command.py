"""Running the `detector` command in tests."""

import json
import logging
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from detector.cli import main

COMMAND = [sys.executable, "-m", "detector"]
"""For a test that needs a real process: signals, pipes, a terminal."""


@pytest.fixture
def cli():
    """cli("run", path, ...) runs the command in this process. The result has exit_code, stdout and stderr.

    A traceback fails the test.
    """

    def invoke(*arguments, input=None, env=None):
        return CliRunner().invoke(main, list(map(str, arguments)), input, env, catch_exceptions=False)

    handlers = list(logging.getLogger().handlers)
    yield invoke
    logging.getLogger().handlers = handlers
    logging.getLogger("detector").setLevel(logging.NOTSET)


@contextmanager
def started(*arguments, **options):
    """The command as a process with unbuffered pipes. It is killed at the end of the block, or if a test hangs."""
    with subprocess.Popen([*COMMAND, *map(str, arguments)], 0, **{"stderr": subprocess.PIPE} | options) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def json_lines(source):
    """The objects in a file or a text. NaN and infinities, which strict JSON lacks, fail the test."""
    text = source.read_bytes() if isinstance(source, Path) else source
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def wait_for(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} seconds"
        time.sleep(0.01)
    return value
