"""With `--state`, no split, stop, crash or full disk changes what the output files end up holding."""

import gzip
import itertools
import os
import random
import resource
import signal
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from detector.model.actions import Command
from detector.sources import saved_feed
from detector.state import entry_file
from detector.state.directory import StateDirectory
from detector.state.marks import InputMark, OutputMark
from tests.support import readings
from tests.support.command import json_lines, started, wait_for
from tests.support.readings import FLAGS, HEADER, verdicts

NAMES = ("scores", "events", "rejects")
OUTPUTS = [word for name in NAMES for word in (f"--{name}", name)]
SAVED = (*FLAGS, *OUTPUTS, "--state", "models")
LINES = readings.lines()
SCORES, STATE = Path("scores"), Path("models/state")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written():
    return [Path(name).read_bytes() for name in NAMES]


def undisturbed(cli, *arguments):
    """The outputs of one run with no state. The files are removed again."""
    assert cli("run", *arguments, *FLAGS, *OUTPUTS).exit_code == 0
    outputs = written()
    for name in NAMES:
        os.remove(name)
    assert outputs[0] and outputs[1]
    return outputs


def save(cli, name, rows):
    result = cli("run", readings.write(Path(name), rows), *SAVED)
    assert result.exit_code == 0, result.stderr
    return result.stderr


@pytest.mark.parametrize("second", ["b.csv", "a.csv"], ids=["another name", "rewritten"])
def test_the_next_file_continues_as_if_the_files_were_one(cli, second):
    expected = undisturbed(cli, readings.write(Path("all.csv")))
    save(cli, "a.csv", LINES[:700])
    save(cli, second, LINES[700:])
    assert [verdicts(json_lines(text)) for text in written()] == [verdicts(json_lines(text)) for text in expected]


def test_a_finished_file_is_not_learned_twice_even_if_it_moved(cli):
    save(cli, "a.csv", LINES)
    before = written(), STATE.read_bytes()
    os.rename("a.csv", "a.1.csv")
    os.mkdir("copy")
    for path in ("a.1.csv", readings.write(Path("copy/a.csv"))):
        result = cli("run", path, *SAVED)
        assert (result.exit_code, "already learned" in result.stderr) == (0, True)
        assert (written(), STATE.read_bytes()) == before


@pytest.mark.parametrize(("name", "pack"), [("a.csv", bytes), ("a.csv.gz", gzip.compress)])
def test_a_file_that_has_grown_continues(cli, name, pack):
    expected = undisturbed(cli, readings.write(Path("all.csv")))
    for part in ([HEADER, *LINES[:50]], LINES[50:650], ["\n"], LINES[650:]):
        with open(name, "ab") as file:
            file.write(pack("".join(part).encode()))
        result = cli("run", name, *SAVED)
        assert (result.exit_code, "not yet complete" in result.stderr) == (0, False)
    assert written() == expected


def test_a_half_built_row_waits_for_the_next_file(cli):
    cells = [line.strip().split(",") for line in LINES[1::2]]
    narrow = [f"{row[0]},{row[1]},{tag},{value}\n" for row in cells for tag, value in zip("abc", row[2:], strict=True)]
    for name, part in {"all.csv": narrow, "a.csv": narrow[:1], "b.csv": narrow[1:1000], "c.csv": narrow[1000:]}.items():
        Path(name).write_text("time,pump,tag,value\n" + "".join(part))
    expected = undisturbed(cli, "all.csv", "--pivot", "tag,value")[0]
    for name in ("a.csv", "b.csv", "c.csv"):
        assert cli("run", name, "--pivot", "tag,value", *SAVED).exit_code == 0
    assert verdicts(json_lines(SCORES)) == verdicts(json_lines(expected))[:-1]


def test_wrong_flags_do_not_use_up_a_file(cli):
    source = readings.write(Path("a.csv"))
    expected = undisturbed(cli, source)
    assert cli("run", source, *SAVED, "--format", "json", "--set", "checkpoint_interval=0").exit_code == 1
    assert cli("run", source, *SAVED).exit_code == 0
    assert written() == expected


def long_file():
    rows = readings.lines(120_000)
    rows[::5000] = ["broken,1,2,3,4,5,6\n"] * len(rows[::5000])
    return readings.write(Path("long.csv"), rows)


def test_kill_9_at_any_moment_loses_and_doubles_no_line(cli):
    expected = undisturbed(cli, source := long_file())
    moments, resumed = random.Random(0), 0
    for share, number in zip(
        (0, 0.3, 0.5, 0.7), (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL), strict=True
    ):
        with started("run", source, *SAVED, "--set", "checkpoint_interval=0") as process:
            deadline = time.monotonic() + 60
            while not SCORES.exists() or SCORES.stat().st_size <= share * len(expected[0]):
                assert time.monotonic() < deadline
                time.sleep(0.0005)
            time.sleep(moments.uniform(0, 0.005))
            process.send_signal(number)
            resumed += b"resuming" in process.communicate()[1]
    assert cli("run", source, *SAVED).exit_code == 0
    assert written() == expected
    assert resumed


class Crash(BaseException):
    """No handler in the product catches it."""


def test_a_crash_at_each_step_of_a_save_loses_and_doubles_no_line(cli, monkeypatch):
    """Each save syncs three outputs, the new state and the folder. The rename lies between the last two."""
    monkeypatch.setattr(saved_feed, "WORK_PER_SAVE", 0)
    files = [readings.write(Path(f"{start:04}.csv"), [*LINES[start:][:400], "?,,,,,,\n"]) for start in (0, 400, 800)]
    expected = undisturbed(cli, *files)
    for fatal in range(15):
        calls = itertools.count()

        def sync(_, calls=calls, fatal=fatal):
            if next(calls) == fatal:
                raise Crash

        monkeypatch.setattr(os, "fsync", sync)
        with pytest.raises(Crash):
            cli("run", *files, *SAVED, "--set", "checkpoint_interval=0")
        assert cli("run", *files, *SAVED).exit_code == 0
        assert written() == expected, f"after a crash at sync {fatal}"
        STATE.unlink()


def test_a_rotated_output_starts_anew_and_is_still_exact_after_a_crash(cli, monkeypatch):
    save(cli, "a.csv", LINES[:700])
    SCORES.rename("scores.1")

    def crash(self, final):
        raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(saved_feed.SavedFeed, "checkpoint", crash)
        save(cli, "b.csv", LINES[700:])
    assert SCORES.stat().st_size
    save(cli, "b.csv", LINES[700:])
    assert [line["offset"] for line in json_lines(SCORES)] == list(range(500))


def test_a_full_disk_loses_no_earlier_state(cli):
    save(cli, "a.csv", LINES[:700])
    before = STATE.read_bytes()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2,) * 2)

    source = readings.write(Path("b.csv"), LINES[700:])
    with started("run", source, *FLAGS, "--state", "models", "--events", "none", preexec_fn=limit_file_size) as process:
        assert process.wait(60) == 1
        assert process.stderr.read().splitlines()[-1].startswith(b"error: cannot save models/state")
    assert STATE.read_bytes() == before
    assert sorted(os.listdir("models")) == ["commands", "lock", "state"]


def test_a_second_process_is_locked_out_and_touches_nothing(cli):
    with started("run", "-", *SAVED, stdin=PIPE) as process:
        process.stdin.write((HEADER + "".join(LINES)).encode())
        wait_for(lambda: STATE.exists() and SCORES.read_bytes().count(b"\n") == len(LINES))
        before = written()
        result = cli("run", readings.write(Path("a.csv")), *SAVED)
    assert (result.exit_code, "locked" in result.stderr) == (1, True)
    assert written() == before


@pytest.mark.parametrize(
    ("spoil", "flags", "cause"),
    [
        (lambda state: state[:-9], [], "truncated"),
        (lambda state: b"", [], "truncated"),
        (lambda state: state[:-9] + bytes(9), [], "damaged"),
        (lambda state: b"\x7f" + state[1:], [], "newer"),
        (lambda state: state, ["--profile", "textbook"], "profile"),
    ],
)
def test_state_that_does_not_fit_is_refused_and_nothing_is_touched(cli, spoil, flags, cause):
    save(cli, "a.csv", LINES[:700])
    STATE.write_bytes(spoil(STATE.read_bytes()))
    before = written(), STATE.read_bytes()
    result = cli("run", readings.write(Path("b.csv"), LINES[700:]), *SAVED, *flags)
    [line] = result.stderr.splitlines()
    assert (result.exit_code, cause in line) == (1, True)
    assert (written(), STATE.read_bytes()) == before


def test_slow_saves_are_spaced_out(cli, monkeypatch):
    now, saves = [0.0], []

    def slow_save(*_):
        saves.append(now[0])
        now[0] += 1000

    monkeypatch.setattr(entry_file, "write", slow_save)
    monkeypatch.setattr(saved_feed.time, "monotonic", lambda: now[0])
    files = [readings.write(Path(f"{start}.csv"), LINES[start:][:100]) for start in range(0, 1000, 100)]
    assert cli("run", *files, *SAVED, "--set", "checkpoint_interval=0").exit_code == 0
    assert len(saves) == 2  # after the first file, and at the end


def test_a_folder_of_the_first_release_is_still_read():
    directory = StateDirectory(Path(__file__).parents[1] / "fixtures/folder-v1")
    ledger = directory.load()[1]
    assert ledger.inputs == [InputMark(b"/data/a.csv", 7, 100, bytes(32), 3, True)]
    assert ledger.outputs == {"/data/scores.jsonl": OutputMark(300, 12345)}
    assert [(event.status, event.reason) for event in ledger.unsent] == [("resolved", "accepted")]
    assert directory.take_commands(ledger) == [Command(verb="hold", key="pump-*", sensor="flow", until=10**18)]
