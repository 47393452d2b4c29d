"""The shared cases of clocks and files, each run as a user would. TROUBLES_SEED=7 tries other numbers."""

import os
import subprocess
import sys
from pathlib import Path


def test_the_cases_of_clocks_and_files(shared):
    command, seed = Path(sys.executable).with_name("detector"), os.environ.get("TROUBLES_SEED", "0")
    script = [sys.executable, shared / "troubles.py", "clocks", "files", "--command", command, "--seed", seed]
    done = subprocess.run(script, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("ok ") >= 21) == (0, True), done.stdout + done.stderr
