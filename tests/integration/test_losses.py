"""Slips and accidents with files destroy nothing, and each record is judged once."""

import gzip
import json
import os
import random
import shutil
import time
from contextlib import closing, contextmanager
from itertools import islice, product
from pathlib import Path
from subprocess import PIPE
from unittest.mock import Mock

import fastavro
import pandas as pd
import pytest

from detector.errors import DetectorError
from detector.sinks.output_file import OutputFile
from detector.sources import files, order, resuming
from detector.sources.file_feed import FileFeed
from detector.state import entry_file, format, models
from tests.support import readings
from tests.support.command import json_lines, started, wait_for
from tests.support.readings import FLAGS, HEADER

LINES = readings.lines()
SAVED = (*FLAGS, "--state", "models", "--scores", "scores", "--events", "events", "--rejects", "rejects")
SCORES, EVENTS, REJECTS = map(Path, ("scores", "events", "rejects"))
NAMES = HEADER.strip().split(",")
RECORDS = [dict(zip(NAMES, [*(cells := line.split(","))[:2], *map(float, cells[2:])], strict=True)) for line in LINES]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "here/in").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here")


@pytest.fixture
def run(cli):
    def run(*arguments, status=0, **options):
        result = cli("run", *arguments, **options)
        assert result.exit_code == status, result.stderr
        return result.stderr

    return run


@pytest.fixture(scope="module")
def undisturbed():
    """Each record's score from one run over all of them."""
    with started("run", "-", *FLAGS, "--scores", "-", stdin=PIPE, stdout=PIPE) as process:
        return readings.verdicts(json_lines(process.communicate((HEADER + "".join(LINES)).encode())[0]))


def write(name, rows=LINES):
    return readings.write(Path(name), rows)


def judged():
    return readings.verdicts(json_lines(SCORES))


def pages():
    return sum(event["status"] == "firing" for event in json_lines(EVENTS))


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


# Outputs


@pytest.mark.parametrize("move", [os.rename, shutil.copytree])
def test_a_moved_folder_adds_to_its_outputs(run, move, undisturbed):
    run(write("a.csv", LINES[:700]), *SAVED)
    move("../here", "../there")
    os.chdir("../there")
    run("a.csv", write("b.csv", LINES[700:]), *SAVED)
    assert (judged(), pages()) == (undisturbed, 1)


def test_a_renamed_output_is_added_to(run, undisturbed):
    run(write("a.csv", LINES[:700]), *SAVED)
    SCORES.rename("renamed")
    run(write("b.csv", LINES[700:]), *SAVED, "--scores", "renamed")
    assert readings.verdicts(json_lines(Path("renamed"))) == undisturbed


def test_after_a_restored_backup_no_line_is_lost_or_repeated(run, undisturbed):
    run(write("a.csv", LINES[:500]), *SAVED)
    shutil.copy("models/state", "backup")
    run(write("b.csv", LINES[500:800]), write("c.csv", LINES[800:1000]), *SAVED)
    before = SCORES.read_bytes(), EVENTS.read_bytes()
    shutil.copy("backup", "models/state")
    for name in ("a.csv", "b.csv", "c.csv"):
        run(name, *SAVED)
        assert (SCORES.read_bytes(), EVENTS.read_bytes()) == before
    run(write("d.csv", LINES[1000:]), *SAVED)
    assert (judged(), pages()) == (undisturbed, 1)


@pytest.mark.parametrize(("lost", "is_pipe"), [(3, False), (1, True)])
def test_a_line_that_is_ahead_hides_no_other_record_of_its_time(run, lost, is_pipe):
    def feed(name, flows):
        Path(name).write_text(text := "time,flow\n" + "".join(f"{time},{flow}\n" for time, flow in flows))
        run("-" if is_pipe else name, "--state", "models", "--scores", "scores", input=text)

    feed("a.csv", [(1_700_000_000 + n // 9, n % 7) for n in range(90)])
    shutil.copy("models/state", "backup")
    feed("b.csv", [(1_700_000_010, 10), *((1_700_000_011, 20 + n) for n in range(lost))])
    shutil.copy("backup", "models/state")
    feed("c.csv", [*((1_700_000_009, 30 + n) for n in range(5)), *((1_700_000_011, 40 + n) for n in range(4))])
    assert len(json_lines(SCORES)) == 90 + 1 + lost + 9


def test_a_rejected_last_record_is_reported_once_when_it_is_sorted_among_those_added(run):
    def rows(pump, steps):
        return "".join(f"{1_700_000_000 + 60 * step},{pump},{step % 7}\n" for step in steps)

    first = "time,pump,flow\n" + rows("a", [*range(30), 10])
    for text in first, first + rows("b", random.Random(0).sample(range(200), 200)):
        Path("a.csv").write_text(text)
        run("a.csv", "--key", "pump", "--state", "models", "--scores", "scores", "--rejects", "rejects")
    assert (len(json_lines(SCORES)), [reject["offset"] for reject in json_lines(REJECTS)]) == (230, [30])


def test_the_lines_of_a_pipe_outlive_a_crash_before_any_save(run):
    with started("run", "-", *SAVED, "--set", "checkpoint_interval=1h", stdin=PIPE) as process:
        process.stdin.write((HEADER + "".join(LINES[:500])).encode())
        wait_for(lambda: SCORES.exists() and SCORES.read_bytes().count(b"\n") == 500)
    run("-", *SAVED, input=HEADER + "".join(LINES[500:]))
    assert [line["time"] for line in judged()] == [record["time"] for record in RECORDS]


def test_an_incident_on_a_pipe_is_saved_at_once_so_it_pages_once_and_ends(run):
    with started("run", "-", *SAVED, "--set", "checkpoint_interval=1h", stdin=PIPE) as process:
        process.stdin.write((HEADER + "".join(LINES[:700])).encode())
        wait_for(Path("models/state").exists)
    run("-", *SAVED, input=HEADER + "".join(LINES[700:]))
    assert (pages(), json_lines(EVENTS)[-1]["status"]) == (1, "resolved")


@pytest.mark.parametrize(
    ("slip", "status", "words"),
    [
        ("--key nosuch", 2, "--key: no record has a field 'nosuch'"),
        ("--time nosuch", 2, "--time: no record has a field 'nosuch'"),
        ("--format json", 1, "no record was usable; the first reject was offset 0: the record is not valid JSON"),
        ("--encoding utf-32", 1, "a.csv is not utf-32 text"),
    ],
)
@pytest.mark.parametrize("state", [[], ["--state", "new"]], ids=["no state", "new state"])
def test_a_run_that_fails_on_a_flag_leaves_the_outputs(run, slip, status, words, state):
    outputs = "--scores", "scores", "--events", "events"
    run(write("a.csv"), *FLAGS, *outputs)
    before = SCORES.read_bytes(), EVENTS.read_bytes()
    assert f"error: {words}" in run("a.csv", *FLAGS, *outputs, *slip.split(), *state, status=status)
    assert (SCORES.read_bytes(), EVENTS.read_bytes()) == before


def test_a_flag_that_turns_out_wrong_only_at_the_end_leaves_the_outputs(run):
    run(write("a.csv"), *FLAGS, "--scores", "scores")
    before = SCORES.read_bytes()
    Path("b.jsonl").write_text("".join(json.dumps(record | {"note": "n" * 1000}) + "\n" for record in RECORDS))
    assert "nosuch" in run("b.jsonl", *FLAGS, "--scores", "scores", "--counters", "nosuch", status=2)
    assert SCORES.read_bytes() == before


DATA = {
    "monday.csv": (HEADER + LINES[0]).encode(),
    "monday.jsonl": b'{"id":"a","status":"ok","offset":1}\n',
    "monday.json": b'{"offset":1,"flow":2}',
    "monday.csv.gz": gzip.compress(b"a,b\n"),
    "page.html": b"<html>1</html>",
}


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize(
    "command",
    [
        "run --scores",
        "run --state models --events",
        "check --rejects",
        "backtest --report",
        "backtest --budget 9/day --write-config",
    ],
)
def test_no_output_replaces_a_file_of_data(cli, command, name):
    Path(name).write_bytes(DATA[name])
    write("tuesday.csv")
    before = snapshot()
    result = cli(*command.split(), name, "tuesday.csv")
    assert (result.exit_code, "would be lost" in result.stderr, snapshot()) == (2, True, before)


def test_a_run_that_keeps_nothing_replaces_the_results_of_the_last(run):
    for rows in LINES, LINES[:10]:
        run(write("a.csv", rows), *FLAGS, "--scores", "scores", "--events", "events")
    assert (len(judged()), pages(), sorted(os.listdir())) == (10, 0, ["a.csv", "events", "in", "scores"])


@pytest.mark.parametrize(
    "again", [["b.csv", "--state", "mistyped"], ["-"], ["b.csv", "--scores", "events", "--events", "none"]]
)
def test_events_that_no_run_could_make_again_are_kept_in_a_copy(run, again):
    run(write("a.csv"), *SAVED)
    before = EVENTS.read_bytes()
    log = run(*FLAGS, "--events", "events", *again, input=write("b.csv", LINES[:10]).read_bytes())
    assert ("kept as events.~1~" in log, Path("events.~1~").read_bytes()) == (True, before)
    assert b"firing" not in EVENTS.read_bytes()


@pytest.mark.parametrize("lacking", [(), ("setxattr", "listxattr", "removexattr")], ids=["here", "off Linux"])
def test_a_forgotten_state_keeps_a_copy_of_its_outputs(run, monkeypatch, lacking):
    for name in lacking:
        monkeypatch.delattr(os, name, raising=False)
    run(write("a.csv"), *SAVED)
    before = EVENTS.read_bytes()
    for _ in range(2):
        run("a.csv", *FLAGS, "--events", "events")
    assert [path.read_bytes() for path in Path().glob("events.*")] == [before]


def test_swapped_outputs_are_not_mixed(run):
    run(write("a.csv"), *SAVED)
    before = snapshot()
    assert "holds events" in run(write("a.csv"), *SAVED, "--scores", "events", "--events", "scores", status=2)
    assert snapshot() == before


def test_a_second_run_cannot_write_to_the_same_file(run):
    with started("run", "-", *FLAGS, "--scores", "scores", stdin=PIPE) as process:
        process.stdin.write((HEADER + "".join(LINES[:10])).encode())
        wait_for(lambda: SCORES.exists() and SCORES.read_bytes().count(b"\n") == 10)
        os.link(SCORES, "same")
        assert "another run" in run(write("a.csv"), "--events", "same", status=1)
    assert len(judged()) == 10


def test_an_output_that_is_rotated_under_a_run_goes_on_in_a_new_file():
    with started("run", "-", *SAVED, stdin=PIPE) as process:
        process.stdin.write((HEADER + "".join(LINES[:10])).encode())
        wait_for(lambda: SCORES.exists() and SCORES.read_bytes().count(b"\n") == 10)
        SCORES.unlink()
        process.communicate("".join(LINES[10:30]).encode())
    assert [line["offset"] for line in json_lines(SCORES)] == list(range(10, 30))


@contextmanager
def scores_file(is_history=False):
    """Its lines are whatever is written to it."""
    with closing(OutputFile("in/scores", "scores", bytes, is_history)) as file:
        yield file


EARLIER, LATER = (b'{"offset":%d,"key":"","score":1,"p_value":1}\n' % offset for offset in (1, 2))


def test_a_member_waits_while_another_mends_the_file_that_they_share(monkeypatch):
    (path := Path("in/scores")).write_bytes(EARLIER + LATER[:9])
    with scores_file(is_history=True) as first, scores_file(is_history=True) as second:
        first.hold()  # as it does while it mends
        monkeypatch.setattr(time, "sleep", lambda _: first.share())
        second.share()
        second.write(LATER)
    assert path.read_bytes() == EARLIER + LATER


def test_a_member_leaves_alone_a_file_that_a_run_with_no_group_holds():
    with scores_file() as run, scores_file(is_history=True) as member:
        run.hold()
        with pytest.raises(DetectorError, match="another run"):
            member.share()
        assert not member.has_begun


@pytest.mark.parametrize("is_history", [False, True])
@pytest.mark.parametrize("is_created", [False, True])
def test_an_output_that_is_rotated_before_the_first_line_keeps_its_lines(is_history, is_created):
    (path := Path("in/scores")).write_bytes(EARLIER)
    with scores_file(is_history) as file:
        path.rename("rotated")
        if is_created:
            path.touch()
        file.write(LATER)
    assert snapshot() == {Path("rotated"): EARLIER, path: LATER}


def test_an_output_whose_folder_moves_before_the_first_line_keeps_its_lines():
    Path("in/scores").write_bytes(EARLIER)
    with scores_file(is_history=True) as file:
        os.rename("in", "out")
        file.write(LATER)
    assert snapshot() == {Path("out/scores"): EARLIER + LATER}


def test_undoing_a_run_spares_a_file_that_was_moved_into_the_place_of_its_output():
    (path := Path("in/scores")).write_bytes(EARLIER)
    with scores_file() as file:
        file.write(b"wrong\n")
        Path("other").write_bytes(LATER)
        os.rename("other", path)
        file.write(b"wrong\n")
        file.undo()
    assert snapshot() == {path: LATER + EARLIER}


# Flags


@pytest.mark.parametrize("narrower", [["--sensors", "heat,current"], ["--ignore", "flow"]])
def test_a_sensor_that_one_run_leaves_out_is_still_known_to_the_next(cli, run, narrower):
    run(write("a.csv", LINES[:300]), *SAVED)
    run(write("b.csv", LINES[300:400]), *SAVED, *narrower)
    assert cli("resume", "*", "--state", "models").exit_code == 0
    run(write("c.csv", LINES[400:600]), *SAVED, *narrower)
    assert pages() == 0
    run(write("d.csv", LINES[600:700]), *SAVED)
    assert [(event["kind"], event["sensors"][0]["name"]) for event in json_lines(EVENTS)] == [("anomaly", "flow")]


def test_leaving_out_a_sensor_ends_its_incident(run):
    run(write("a.csv", LINES[:700]), *SAVED)
    assert "0 open" in run(write("b.csv", LINES[700:720]), *SAVED, "--ignore", "flow")
    assert json_lines(EVENTS)[-1]["status"] == "resolved"


def table(rows):
    frame = pd.DataFrame(RECORDS).assign(duty="day", total=lambda frame: frame.index * 2)[rows]
    return frame.assign(machine=frame.pump)


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("--key pump", "", "made with --key pump"),
        ("--key pump", "--key duty", "made with --key pump"),
        ("--key-by-file --sensors flow", "--sensors flow", "made with --key-by-file"),
        ("--sensors flow", "--sensors flow --key pump", "made with no --key"),
        ("--key pump --mode duty", "--key pump", "made with --mode duty"),
        ("--key pump --counters total", "--key pump", "total as plain readings"),
        ("--key pump --counters TOTAL", "--key pump", "total as plain readings"),
        ("--key pump --pivot duty,flow", "--key pump", "made with --pivot duty,flow"),
    ],
)
def test_a_forgotten_flag_is_refused_and_costs_nothing(run, right, wrong, cause):
    saved = "--state", "models", "--scores", "scores"
    table(slice(300)).to_csv("a.csv", index=False)
    table(slice(300, 600)).to_csv("b.csv", index=False)
    run("a.csv", *saved, *right.split())
    before = SCORES.read_bytes(), Path("models/state").read_bytes()
    assert cause in run("b.csv", *saved, *wrong.split(), status=2)
    assert (SCORES.read_bytes(), Path("models/state").read_bytes()) == before
    run("b.csv", *saved, *right.split())
    assert len(judged()) >= 598


def test_a_flag_may_change_on_purpose(cli, run):
    for number, flags in enumerate(["pump --mode duty --counters total", "machine --mode= --counters total", "pump"]):
        table(slice(100 * number, 100 * number + 100)).to_csv(f"{number}.csv", index=False)
        if flags == "pump":
            assert cli("reset", "*", "--sensor", "total", "--state", "models").exit_code == 0
        run(f"{number}.csv", "--state", "models", "--key", *flags.split())


def test_a_counter_may_be_spelled_anew(run):
    for number, name in enumerate(["total", "TOTAL", "Total"]):
        table(slice(100 * number, 100 * number + 100)).to_csv(f"{number}.csv", index=False)
        run(f"{number}.csv", "--state", "models", "--key", "pump", "--counters", name)


# Inputs


def test_a_file_whose_records_were_all_rejected_is_tried_again_under_other_settings(run, undisturbed):
    write("in/1.csv", LINES[:500])
    Path("in/2.csv").write_bytes(
        (HEADER + "".join(LINES[500:])).replace("\n", ",é\n").encode("cp1252").replace(b"\xe9", b"note", 1)
    )
    run("in", *SAVED)
    assert "every record of in/2.csv was rejected" in run("in", *SAVED)
    assert (len(judged()), len(json_lines(REJECTS))) == (500, 700)
    run("in", *SAVED, "--encoding", "cp1252")
    assert (judged(), pages()) == (undisturbed, 1)


def test_the_rejected_end_of_a_file_is_tried_again_and_reported_once(run, undisturbed):
    write("a.csv", LINES[:500] + [line.replace("\n", "0" * 100 + "\n") for line in LINES[500:]])
    for limit in (100, 100, 110):
        run("a.csv", *SAVED, "--max-record-bytes", limit)
        assert (len(judged()), len(json_lines(REJECTS))) == (500, 700)
    run("a.csv", *SAVED)
    assert judged() == undisturbed


def as_influx(record):
    fields = ",".join(f"{name}={record[name]:.4f}" for name in NAMES[2:])
    return f"m,pump={record['pump']} {fields} {pd.Timestamp(record['time']).value}\n"


TEXTS = {
    "a.csv": (HEADER + "".join(LINES), "utf-8"),
    "crlf.csv": ((HEADER + "".join(LINES)).replace("\n", "\r\n"), "utf-8"),
    "wide.csv": (HEADER + "".join(LINES), "utf-16"),
    "a.jsonl": ("".join(json.dumps(record) + "\n" for record in RECORDS), "utf-8"),
    "a.lp": ("".join(map(as_influx, RECORDS)), "utf-8"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_half_written_line_waits_for_its_end(run, name, undisturbed):
    text, encoding = TEXTS[name]
    lines = text.splitlines(keepends=True)
    for count, short in enumerate([1, 2, 3, 5, 8, 9, 15, 30, len(lines[509]) - 1], 501):
        Path(name).write_bytes("".join(lines[:count])[:-short].encode(encoding))
        for _ in range(2):
            run(name, *SAVED, "--encoding", encoding)
    Path(name).write_bytes(text.encode(encoding))
    run(name, *SAVED, "--encoding", encoding)
    assert (judged(), json_lines(REJECTS)) == (undisturbed, [])


@pytest.mark.parametrize("name", TEXTS)
def test_a_whole_last_line_needs_no_line_end(run, name, undisturbed):
    text, encoding = TEXTS[name]
    Path(name).write_bytes(text.rstrip().encode(encoding))
    run(name, *SAVED, "--encoding", encoding)
    assert judged() == undisturbed


COUNTS = "count\n" + "".join(f"{count}\n" for count in range(200))


@pytest.mark.parametrize("next_input", ["a.csv", "b.csv"])
def test_a_doubtful_last_line_is_taken_by_the_next_run(run, next_input):
    Path("a.csv").write_text(COUNTS + "12")
    Path("b.csv").write_text("count\n")
    assert "waits for the next run" in run("a.csv", "--state", "models", "--scores", "scores")
    assert len(judged()) == 200
    run(next_input, "--state", "models", "--scores", "scores")
    assert len(judged()) == 201


def test_a_line_that_was_taken_too_soon_has_its_true_value_read(run):
    flags = "a.csv", "--state", "models", "--scores", "scores", "--include-record"
    Path("a.csv").write_text(COUNTS + "12")
    os.utime("a.csv", (0, time.time() - resuming.PATIENCE[resuming.Look.DOUBTFUL]))
    run(*flags)
    Path("a.csv").write_text(COUNTS + "123\n124\n")
    assert "not yet complete" in run(*flags)
    assert [line["record"] for line in judged()[200:]] == ["12", "123", "124"]


ROTATIONS = {
    "pump-1.csv": bytes,
    "pump_1.csv": bytes,
    "pump.csv.1": bytes,
    "pump.csv.1.gz": gzip.compress,
    "pump.csv-20240101.gz": gzip.compress,
    "z/pump.csv.gz": gzip.compress,
}


@pytest.mark.parametrize("name", ROTATIONS)
@pytest.mark.parametrize("unread", [0, 50])
def test_a_rotated_file_is_not_learned_again_and_its_rest_comes_first(run, name, unread, undisturbed):
    write("in/pump.csv", LINES[: 800 - unread])
    run("in", *SAVED)
    os.mkdir("in/z")
    Path("in", name).write_bytes(ROTATIONS[name](write("in/pump.csv", LINES[:800]).read_bytes()))
    write("in/pump.csv", LINES[800:])
    for _ in range(2):
        run("in", *SAVED)
        assert (judged(), pages(), json_lines(REJECTS)) == (undisturbed, 1, [])


def test_rotated_files_are_read_oldest_first(run, undisturbed):
    for place, name in enumerate(["pump.csv.10", "pump.csv.2", "pump.csv.1", "pump.csv"]):
        write(f"in/{name}", LINES[300 * place :][:300])
    run("in", *SAVED)
    assert judged() == undisturbed


def test_an_old_copy_of_a_growing_file_is_passed_over(run, undisturbed):
    run(write("in/pump.csv"), *SAVED)
    write("in/pump_old.csv", LINES[:700])
    run("in", *SAVED)
    assert (judged(), json_lines(REJECTS)) == (undisturbed, [])


EXPORTS = {
    "a.json": lambda records, name: Path(name).write_text(json.dumps(records)),
    "indented.json": lambda records, name: Path(name).write_text(json.dumps(records, indent=1)),
    "a.parquet": lambda records, name: pd.DataFrame(records).to_parquet(name, row_group_size=len(records) // 3),
    "a.csv.gz": lambda records, name: pd.DataFrame(records).to_csv(name, index=False),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_that_is_written_anew_with_more_records_continues(run, name, undisturbed):
    for count in (10, 700, 700, 1200):
        EXPORTS[name](RECORDS[:count], name)
        run(name, *SAVED)
    assert (judged(), pages(), json_lines(REJECTS)) == (undisturbed, 1, [])


def to_workbook(frame, name, sheet="one"):
    frame.to_excel(name, sheet_name=sheet, index=False, engine="xlsxwriter")


def to_avro(frame, name):
    kinds = {"O": "string", "f": "double", "i": "long", "b": "boolean"}
    fields = [{"name": field, "type": kinds[column.dtype.kind]} for field, column in frame.items()]
    with open(name, "wb") as file:
        fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, frame.to_dict("records"))


TABLES = {"a.parquet": pd.DataFrame.to_parquet, "a.avro": to_avro, "a.xlsx": to_workbook}


@pytest.mark.parametrize(
    ("name", "field"),
    [*product(TABLES, ["pump", "time", "running"]), *product(["a.parquet"], ["stamp", "serial", "span"])],
)
def test_an_export_that_is_written_anew_with_other_keys_or_times_is_read_anew(run, name, field):
    frame = pd.DataFrame(RECORDS[:101]).assign(running=True, serial=2**60)
    if name == "a.parquet":
        frame = frame.assign(stamp=pd.to_datetime(frame.time), span=pd.period_range("2024", periods=101, freq="D"))
    TABLES[name](frame[:100], name)
    run(name, *SAVED)
    frame.loc[99, field] = {"pump": "pump-9", "running": False, "serial": 2**60 + 1}.get(field, frame[field][0])
    TABLES[name](frame, name)
    assert "rewritten" in run(name, *SAVED)


def test_a_parquet_export_continues_though_an_empty_column_has_gained_a_type(run, undisturbed):
    for count in (700, 1200):
        pd.DataFrame(RECORDS[:count]).assign(note=([None] * 700 + ["n"] * 500)[:count]).to_parquet("a.parquet")
        run("a.parquet", *SAVED)
    assert (judged(), json_lines(REJECTS)) == (undisturbed, [])


@pytest.mark.parametrize(("key", "count"), [("sheet", 200), ("Sheet,pump", 200), ("pump", 100)])
def test_the_same_rows_on_a_sheet_of_another_name_are_new_if_that_is_their_key(run, key, count):
    for sheet in ("north", "south"):
        to_workbook(pd.DataFrame(RECORDS[:100]), "a.xlsx", sheet)
        run("a.xlsx", *SAVED, "--key", key)
    assert (len(judged()), json_lines(REJECTS)) == (count, [])


def test_a_partition_is_the_same_however_its_folder_is_quoted(run):
    for folder in ("in/site=a b", "in/site=a%20b", "in/site=c"):
        os.mkdir(folder)
        run(write(f"{folder}/a.csv", LINES[:100]), *SAVED, "--key", "site,pump")
    assert (len(judged()), json_lines(REJECTS)) == (200, [])


def test_a_file_with_the_newest_first_is_put_in_order_once_to_know_it_and_once_to_read_it(run, monkeypatch):
    run(write("a.csv", LINES[699::-1]), *SAVED)
    monkeypatch.setattr(order, "in_order", in_order := Mock(wraps=order.in_order))
    run(write("a.csv", LINES[::-1]), *SAVED)
    assert (in_order.call_count, len(judged()), json_lines(REJECTS)) == (2, len(LINES), [])


ORDERS = {
    "in order": lambda rows: rows[:100],  # so few that the file has no order once it has grown
    "newest first": lambda rows: rows[::-1],
    "shuffled": lambda rows: random.Random(0).sample(rows, len(rows)),
}


def export(pump, how):
    return ORDERS[how]([{"time": 1_700_000_000 + at, "pump": pump, "flow": 50.5 + at % 7} for at in range(300)])


def save_export(name, records):
    table = pd.DataFrame(records)
    if name.endswith(".json"):
        table.to_json(name, orient="records")
    else:
        table.to_parquet(name) if name.endswith(".parquet") else table.to_csv(name, index=False)


def assert_judged_once(records):
    lines = [(line["key"], pd.Timestamp(line["time"]).timestamp()) for line in json_lines(SCORES)]
    assert (sorted(lines), json_lines(REJECTS)) == (sorted((each["pump"], each["time"]) for each in records), [])


@pytest.mark.parametrize("names", ["a.csv a.csv", "a.csv b.csv.gz", "a.json a.json", "a.parquet a.parquet"])
@pytest.mark.parametrize(
    "orders", [("shuffled", "shuffled"), ("newest first", "newest first"), ("in order", "shuffled")], ids=", ".join
)
def test_a_file_that_needs_sorting_and_grows_at_its_end_loses_nothing(run, names, orders):
    (first, later), records = names.split(), []
    for name, pump, how in (first, "a", orders[0]), (later, "b", orders[1]), (later, "c", orders[1]):
        save_export(name, records := records + export(pump, how))
        run(name, *SAVED)
    assert_judged_once(records)


def test_a_file_that_was_sorted_for_a_fit_goes_on_with_what_it_gained(cli, run):
    save_export("a.csv", old := export("a", "shuffled"))
    assert cli("fit", "a.csv", *FLAGS, "--state", "models").exit_code == 0
    save_export("a.csv", old + (new := export("b", "shuffled")))
    shutil.move("a.csv", "b.csv")
    run("b.csv", *SAVED)
    assert_judged_once(new)


def test_a_stop_in_the_middle_of_a_sorted_file_that_then_grows_loses_nothing(run, monkeypatch):
    def three_batches(*arguments, read=FileFeed._read):
        yield from islice(read(*arguments), 3)
        raise DetectorError("stopped")

    save_export("a.csv", old := export("a", "shuffled"))
    with monkeypatch.context() as patch:
        patch.setattr(files, "CHUNK", 0)
        patch.setattr(order, "CHUNK", 1000)
        patch.setattr(FileFeed, "_read", three_batches)
        run("a.csv", *SAVED, status=1)
    assert 0 < len(judged()) < 300
    save_export("a.csv", records := old + export("b", "shuffled"))
    run("a.csv", *SAVED)
    assert_judged_once(records)


def test_files_that_are_alike_by_chance_or_belong_to_other_machines_are_all_judged(run):
    for number in range(3):
        Path(f"in/{number}.csv").write_text("flow\n" + "0\n" * 50)
    run("in", "--state", "frozen", "--scores", "scores")
    assert len(judged()) == 150
    run(write("a.csv"), write("in/a.csv"), "--key-by-file", "--state", "twins", "--scores", "twin-scores")
    assert len(json_lines(Path("twin-scores"))) == 2 * len(LINES)


def test_a_file_that_starts_alike_and_goes_on_otherwise_is_all_judged(run):
    Path("a.csv").write_text(COUNTS)
    Path("b.csv").write_text(COUNTS.replace("\n77\n", "\n7700\n"))
    run("a.csv", "b.csv", "--state", "models", "--scores", "scores")
    assert len(judged()) == 400


def test_a_damaged_file_does_not_make_those_before_it_page_again(cli):
    write("in/1.csv")
    Path("in/2.parquet").write_bytes(b"PAR1")
    results = [cli("run", "in", *FLAGS, "--state", "models") for _ in range(2)]
    assert [(result.exit_code, "firing" in result.stdout) for result in results] == [(1, True), (1, False)]


def test_a_folder_of_the_first_release_knows_its_files_when_they_are_rotated(run):
    """The fixture is what 0.1.0 saved of LINES[:700] in `pump.csv`, with `--key pump --warmup 100`."""
    shutil.copytree(Path(__file__).parents[1] / "fixtures/folder-v1-pumps", "models")
    Path("in/pump.csv.1.gz").write_bytes(gzip.compress((HEADER + "".join(LINES[:800])).encode()))
    write("in/pump.csv", LINES[800:])
    run("in", *SAVED)
    assert [line["time"] for line in judged()] == [record["time"] for record in RECORDS[700:]]


# The state


def test_steering_one_key_loads_no_other(cli, run, monkeypatch):
    run(write("a.csv", LINES[:700]), *SAVED)
    before, restore, loaded = format.read_file(Path("models/state")), models.restore, set()
    monkeypatch.setattr(models, "restore", lambda engine, entries: loaded.update(entries) or restore(engine, entries))
    assert cli("hold", "pump-1", "--sensor", "flow", "--until", "2030-01-01", "--state", "models").exit_code == 0
    after = format.read_file(Path("models/state"))
    assert [name for name in loaded if name.startswith(models.KEY)] == ["key/pump-1"]
    assert (after["key/pump-0"] == before["key/pump-0"], after["key/pump-1"] == before["key/pump-1"]) == (True, False)


@pytest.mark.parametrize("count", [0, 15, 16, 70_000])
def test_a_file_of_entries_is_the_same_whole_or_an_entry_at_a_time(count):
    entries = {
        "é" * (number % 300) + str(number): bytes(70_000 if number == 3 else number % 300) for number in range(count)
    }
    format.write_file(path := Path("whole"), entries)
    assert (dict(entry_file.read(path, "ledger")[0]), entry_file.read(path, "0")[1]) == (entries, entries.get("0"))
    entry_file.write(path, entry_file.read(path, "ledger")[0], {"0": None, "1": b"new"})
    assert format.read_file(path) == {name: value for name, value in entries.items() if name != "0"} | {"1": b"new"}
