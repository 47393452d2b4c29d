"""The shared cases of losses, through the installed command."""

import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = Path(sys.executable).with_name("detector")
OF_THE_MODEL = pytest.mark.xfail(reason="the model has no limit on its memory, and retires no name", run=False)
CASES = [
    "a_moved_folder_keeps_its_outputs",
    "a_page_from_a_pipe_outlives_a_crash",
    "a_slip_destroys_no_file",
    "a_file_that_was_not_judged_can_be_run_again",
    "a_forgotten_key_spoils_nothing",
    "a_half_written_line_waits_for_its_end",
    "a_rotated_file_is_not_learned_again",
    pytest.param("names_that_keep_changing_blind_nothing", marks=OF_THE_MODEL),
    pytest.param("many_wide_keys_are_refused_before_memory_ends", marks=OF_THE_MODEL),
    "an_error_shows_no_password",
    "a_feed_of_nothing_but_errors_pages",
]


@pytest.mark.parametrize("case", CASES)
def test_a_case_of_losses(shared, case):
    done = subprocess.run(
        [sys.executable, shared / "troubles.py", case, "--command", COMMAND], capture_output=True, text=True
    )
    assert done.stdout.endswith("\n1 of 1 hold\n"), done.stdout + done.stderr
