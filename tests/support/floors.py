"""The scripts beside the checkout that hold the detector to its floors."""

import os
import re
import subprocess
import sys
from pathlib import Path

COMMAND = Path(sys.executable).with_name("detector")


def _output(script, *arguments):
    done = subprocess.run([sys.executable, script, *arguments, "--command", COMMAND], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def floors_met(script, *arguments):
    """How many floors scoreboard.py or field.py judged. One that is missed fails the test."""
    return len(re.findall(r"(?:floor|goal) met$", _output(script, *arguments), re.MULTILINE))


def troubles_held(shared, *names):
    """How many cases of these names or groups ran. One that fails, fails the test. TROUBLES_SEED=7 tries other data."""
    output = _output(shared / "troubles.py", *names, "--seed", os.environ.get("TROUBLES_SEED", "0"))
    return len(re.findall(r"^ok ", output, re.MULTILINE))
