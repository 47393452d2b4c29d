import gzip
import os
import sys

import pytest

from detector.decode.settings import InputSettings
from detector.errors import DetectorError, UsageError
from detector.sources.files import FileReader, expand
from tests.support import readings
from tests.support.command import json_lines


def test_a_folder_gives_its_data_files_in_natural_order(tmp_path):
    for name in ("day10.csv", "day2.csv.gz", "sub/a.jsonl", "README.md", ".hidden.csv", "~$lock.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert expand([tmp_path], InputSettings()) == [
        str(tmp_path / name) for name in ("day2.csv.gz", "day10.csv", "sub/a.jsonl")
    ]
    with pytest.raises(UsageError, match="twice"):
        expand([tmp_path, tmp_path / "day10.csv"], InputSettings())


def test_several_files_are_one_stream_or_a_key_each(cli, tmp_path):
    def run(*arguments):
        return json_lines(cli("run", *arguments, *readings.FLAGS, "--scores", "-").stdout)

    (folder := tmp_path / "parts").mkdir()
    rows = readings.lines(600)
    first, second = readings.write(folder / "1.csv", rows[:300]), readings.write(folder / "2.csv", rows[300:])
    assert readings.verdicts(run(folder)) == readings.verdicts(run(readings.write(tmp_path / "whole.csv", rows)))
    apart = run(folder, "--key-by-file")
    assert {line["key"] for line in apart} == {f"{path}/pump-{pump}" for path in (first, second) for pump in (0, 1)}
    assert [line["score"] for line in apart[300:]] == [line["score"] for line in run(second)]


def test_a_row_that_is_half_built_at_the_end_of_a_file_waits_in_the_state(cli, tmp_path):
    def run(name, rows, *flags):
        (tmp_path / name).write_text("time,tag,value\n" + "".join(rows))
        result = cli("run", tmp_path / name, "--pivot", "tag,value", "--warmup", 10, "--scores", "-", *flags)
        return readings.verdicts(json_lines(result.stdout))

    rows = [f"{1_700_000_000 + at // 3},{'abc'[at % 3]},{at * at % 17}\n" for at in range(150)]
    state = "--state", tmp_path / "state"
    assert run("1.csv", rows[:100], *state) + run("2.csv", rows[100:], *state) == run("whole.csv", rows)[:-1]


def test_what_precedes_the_damage_in_a_gzip_file_is_read(tmp_path):
    (path := tmp_path / "cut.csv.gz").write_bytes(
        gzip.compress((readings.HEADER + "".join(readings.lines())).encode())[:-999]
    )
    batches = []
    with pytest.raises(DetectorError, match="to its end"):
        batches.extend(FileReader(path, InputSettings()))
    payloads = [payload.decode() + "\n" for batch in batches for payload in batch.payloads]
    assert payloads == readings.lines()[: max(len(payloads), 1000)]


@pytest.mark.parametrize(
    "days",
    [
        {"March.csv": "2024-03-01", "April.csv": "2024-04-01", "May.csv": "2024-05-01"},
        {"31.01.2024.csv": "31/01/2024", "01.02.2024.csv": "01/02/2024", "02.02.2024.csv": "02/02/2024"},
        {"z/part-f3.csv": "2024-03-01", "a/part-0b.csv": "2024-03-02"},
        {"z.csv": "2024-03-01", "pump.csv.1": "2024-03-02", "pump.csv": "2000-01-01"},
        {"day1.csv": "2024-03-01", "day2.csv": "2000-01-01"},
        {"April.csv": "2024-04-01", "March.csv": "2024-03-01", "notes.csv": "no time"},
    ],
    ids=["months", "the day first", "parts", "a log whose clock was reset", "numbered", "one with no times"],
)
def test_a_folder_is_read_in_the_order_of_its_times_unless_its_names_give_one(tmp_path, days, caplog):
    for name, day in days.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("A title\ntime,a\n" + "".join(f"{day} 10:0{at},{at % 3}\n" for at in range(9)))
    caplog.set_level("INFO", "detector")
    assert expand([tmp_path], InputSettings()) == [str(tmp_path / name) for name in days]
    assert "not data" not in caplog.text


@pytest.mark.skipif(sys.platform == "darwin", reason="its file systems allow only UTF-8 in names")
def test_a_file_whose_name_is_not_utf8_can_be_a_key(cli, tmp_path):
    for at, name in enumerate([b"k\xfchler.csv", b"pump.csv"]):
        (tmp_path / os.fsdecode(name)).write_text(f"time,a\n1700000000,{at}\n1700000001,{at}\n")
    scores = json_lines(cli("run", tmp_path, "--key-by-file", "--scores", "-").stdout)
    assert scores[0]["key"] == f"{tmp_path}/k\\xfchler.csv"
    assert "key_by_file: true" in cli("inspect", tmp_path).stdout
