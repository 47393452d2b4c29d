"""What only a real process shows: pipes, signals, a terminal and what gets imported."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress
from subprocess import PIPE, STDOUT

import pytest

from tests.support import readings
from tests.support.command import json_lines, started
from tests.support.readings import FLAGS, HEADER


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_trickled_record_is_answered_at_once_and_a_signal_ends_cleanly(number):
    with started("run", "-", "--scores", "-", stdin=PIPE, stdout=PIPE) as process:
        for offset in range(3):
            process.stdin.write(b'{"flow": %d}\n' % offset)
            assert json.loads(process.stdout.readline())["offset"] == offset
        process.send_signal(number)
        assert process.wait(30) == 0
        assert process.stderr.read().splitlines()[-1].startswith(b"3 records")


@pytest.mark.parametrize(("state", "offsets"), [([], [3]), (["--state", "models"], [])], ids=["no state", "state"])
def test_a_stop_scores_a_half_built_row_unless_the_state_keeps_it(tmp_path, state, offsets):
    flags = "--pivot", "tag,value", "--scores", "-", "--counters", "yet_to_come", *state
    records = [{"time": 1_700_000_000 + second, "tag": tag, "value": 1} for second in (0, 1) for tag in "ab"]
    with started("run", "-", *flags, stdin=PIPE, stdout=PIPE, cwd=tmp_path) as process:
        process.stdin.write("".join(json.dumps(record) + "\n" for record in records).encode())
        assert json.loads(process.stdout.readline())["offset"] == 1
        process.terminate()
        assert process.wait(30) == 0
        assert [score["offset"] for score in json_lines(process.stdout.read())] == offsets


def test_a_silent_pipe_raises_no_data():
    with started("run", "-", *FLAGS, "--set", "no_data_after=1s", stdin=PIPE, stdout=PIPE) as process:
        process.stdin.write((HEADER + "".join(readings.lines(300))).encode())
        assert json.loads(process.stdout.readline())["kind"] == "no_data"


@pytest.mark.parametrize("log", [PIPE, STDOUT], ids=["the log apart", "the log in the same pipe"])
def test_a_closed_pipe_ends_quietly(tmp_path, log):
    source = readings.write(tmp_path / "a.csv", readings.lines(20_000))
    with started("run", source, *FLAGS, "--scores", "-", stdout=PIPE, stderr=log) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(60) == 0
        assert log == STDOUT or process.stderr.read().endswith(b"the reader of the output has left\n")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_signal_during_a_blocked_write_cuts_no_line(tmp_path, unbuffered):
    source = readings.write(tmp_path / "a.csv", readings.lines(5000))
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with started("run", source, *FLAGS, "--scores", "-", stdout=PIPE, env=environment) as process:
        first = process.stdout.read(1)
        process.terminate()
        time.sleep(0.1)
        rest, log = process.communicate()
    assert log.splitlines()[-1].startswith(f"{len(json_lines(first + rest)):,} records".encode())


def test_a_full_standard_output_is_one_line(tmp_path):
    source, buffered = readings.write(tmp_path / "a.csv"), os.environ | {"PYTHONUNBUFFERED": ""}
    with open("/dev/full", "wb") as full, started("run", source, *FLAGS, stdout=full, env=buffered) as process:
        assert process.wait(60) == 1
        assert process.stderr.read().endswith(b"error: cannot write standard output: No space left on device\n")


def test_the_standard_streams_may_be_closed(tmp_path):
    source = readings.write(tmp_path / "a.csv")
    with started("run", source, "--scores", tmp_path / "s", preexec_fn=lambda: os.closerange(0, 3)) as process:
        assert process.wait(60) == 0
    assert len(json_lines(tmp_path / "s")) == len(readings.lines())


def test_redirection_cannot_make_an_input_an_output(tmp_path):
    source = readings.write(tmp_path / "a.csv")
    with source.open("rb") as file, started("run", "-", "--scores", source, stdin=file) as process:
        assert process.wait(30) == 2
    with source.open("ab") as file, started("run", source, stdout=file) as process:
        assert process.wait(30) == 2
    assert source.read_text() == HEADER + "".join(readings.lines())


def test_a_terminal_gets_readable_lines_and_a_bar_and_no_control_characters_of_the_input(tmp_path):
    source = readings.write(tmp_path / "a.csv", [line.replace("pump-", "[red]\x1b]0;") for line in readings.lines()])
    screen, terminal = pty.openpty()
    shown = b""
    with started("run", source, *FLAGS, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        with suppress(OSError):  # Linux ends a terminal's output with an error
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    firing = next(line for line in shown.decode().splitlines() if "firing" in line)
    assert r"[red]\x1b]0;1  anomaly  flow is " in firing
    assert b"100%" in shown
    assert b"\x1b]0;" not in shown


def test_after_a_silent_rehearsal_a_run_needs_no_more_compiled_code(tmp_path):
    script = """if True:
        import sys
        from detector.cli import logs, main
        from detector.model.runtime import jit
        from detector.model.settings import ModelSettings
        from detector.sources.jit_warmup import warm_jit
        logs.configure()
        warm_jit(ModelSettings())
        print(sum(len(entry.signatures) for entry in jit._entries))
        main(["run", sys.argv[1], "--key", "pump", "--scores", "s", "--events", "none"], standalone_mode=False)
        print(sum(len(entry.signatures) for entry in jit._entries))"""
    command = [sys.executable, "-c", script, readings.write(tmp_path / "a.csv", readings.lines(5000))]
    done = subprocess.run(command, capture_output=True, check=True, cwd=tmp_path)
    rehearsed, used = json_lines(done.stdout)
    assert rehearsed == used > 0
    assert done.stderr.startswith(b"Key: pump.")


def test_help_imports_nothing_slow():
    script = """if True:
        import json, sys
        from detector.cli import COMMANDS, main
        for command in [[], *([name] for name in COMMANDS)]:
            main([*command, "--help"], standalone_mode=False)
        print(json.dumps(list(sys.modules)), file=sys.stderr)"""
    [modules] = json_lines(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr)
    assert not {"numpy", "numba", "msgspec", "rich", "yaml", "kafka"} & set(modules)
