"""The shared cases of losses, through the installed command."""

import pytest

from tests.support.floors import troubles_held

CASES = [
    "a_moved_folder_keeps_its_outputs",
    "a_page_from_a_pipe_outlives_a_crash",
    "a_slip_destroys_no_file",
    "a_file_that_was_not_judged_can_be_run_again",
    "a_forgotten_key_spoils_nothing",
    "a_half_written_line_waits_for_its_end",
    "a_rotated_file_is_not_learned_again",
    "names_that_keep_changing_blind_nothing",
    "many_wide_keys_are_refused_before_memory_ends",
    "an_error_shows_no_password",
    "a_feed_of_nothing_but_errors_pages",
]


@pytest.mark.parametrize("case", CASES)
def test_a_case_of_losses(shared, case):
    assert troubles_held(shared, case) == 1
