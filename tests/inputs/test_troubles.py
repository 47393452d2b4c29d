"""The shared cases of clocks and files, each run as a user would. TROUBLES_SEED=7 tries other numbers."""

import os
import subprocess
import sys
from pathlib import Path

CLOCKS = [
    "readings_from_the_future_cost_only_themselves",
    "the_hour_that_repeats_in_autumn_is_read_in_order",
    "a_file_with_the_newest_first_is_not_misread",
    "tags_sent_only_on_change_are_not_missing",
    "a_status_logged_only_on_change_holds",
]
"""Those that the readers decide. The others rest on the model's rule for time."""


def test_the_cases_of_clocks_and_files(shared):
    command, seed = Path(sys.executable).with_name("detector"), os.environ.get("TROUBLES_SEED", "0")
    script = [sys.executable, shared / "troubles.py", *CLOCKS, "files", "--command", command, "--seed", seed]
    done = subprocess.run(script, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("ok ") >= 18) == (0, True), done.stdout + done.stderr
