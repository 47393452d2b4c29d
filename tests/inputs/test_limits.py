"""Input past a limit, in a process that may take 2 GB."""

import json
import resource
import subprocess
import sys
from itertools import chain, repeat

import pytest

from tests.support.command import json_lines, started

GOOD = {"json": [b'{"k": "a", "x": %d}\n' % at for at in range(2)], "csv": [b"k,x\na,0\n", b"a,1\n"]}
GIGABYTE = (b"1" * 2**20,) * 2**10


def cap_memory():
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))


def run(tmp_path, pieces, *flags):
    """The scores, the rejects and the log."""
    scores, rejects, log = (tmp_path / name for name in ("scores", "rejects", "log"))
    command = "run", "-", "--key", "k", "--scores", scores, "--rejects", rejects, *flags
    with (
        log.open("wb") as file,
        started(*command, stdin=subprocess.PIPE, stderr=file, preexec_fn=cap_memory) as process,
    ):
        with open(process.stdin.fileno(), "wb", closefd=False) as pipe:
            pipe.writelines(pieces)
        process.stdin.close()
        assert process.wait() == 0, log.read_text()
    return json_lines(scores), json_lines(rejects), log.read_text()


def test_huge_deep_and_wide_json_costs_only_itself(tmp_path):
    first, last = GOOD["json"]
    deep = b'{"k": "a", "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}\n"
    wide = json.dumps({"k": "a"} | {f"s{at}": at for at in range(100_000)}).encode() + b"\n"
    scores, rejects, _ = run(tmp_path, [first, b'{"x": ', *GIGABYTE, b"}\n", deep, wide, last])
    assert [line["offset"] for line in scores] == [0, 4]
    for reject, setting in zip(rejects, ("--max-record-bytes", "--max-depth", "max_sensors"), strict=True):
        assert setting in reject["reason"]


def test_huge_and_wide_csv_rows_cost_only_themselves(tmp_path):
    first, last = GOOD["csv"]
    scores, rejects, _ = run(tmp_path, [first, b'a,"', *GIGABYTE, b"\n", b"a" + b",1" * 100_000 + b"\n", last])
    assert [line["offset"] for line in scores] == [0, 3]
    assert "--max-record-bytes" in rejects[0]["reason"]
    assert "100,001 cells" in rejects[1]["reason"]


def test_a_header_of_too_many_columns_is_refused(cli):
    table = ",".join(f"s{at}" for at in range(100_000)) + "\n" + ("1," * 99_999 + "1\n") * 3
    result = cli("run", "-", input=table)
    assert (result.exit_code, "max_sensors" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("limit", "flags"),
    [(100_000, ()), (1000, ("--pivot", "tag,value", "--set", "max_keys=1000"))],
    ids=["wide", "narrow"],
)
def test_endless_new_keys_are_refused_and_known_ones_go_on(tmp_path, limit, flags):
    def record(key, time):
        return b'{"k": "%b", "time": %d, "tag": "x", "value": 1}\n' % (key, 1_700_000_000 + time)

    flood = map(record, (b"%d" % at for at in range(limit + 30_000)), repeat(0))
    scores, rejects, log = run(tmp_path, chain([record(b"a", 0)], flood, [record(b"a", 1)]), *flags)
    assert (len(scores), len(rejects)) == (limit + 1, 30_001)
    assert [line["key"] for line in scores].count("a") == 2
    assert "max_keys" in rejects[0]["reason"]
    assert len(log.splitlines()) < 10


def test_when_nearly_all_is_rejected_the_first_cause_is_said_once(cli):
    result = cli("run", "-", input="time,a\n" + "03/04/2020 10:00,1\n" * 5000)
    assert result.exit_code == 1
    assert "nearly every record is being rejected" in result.stderr
    assert "--date-order" in result.stderr
    assert len(result.stderr.splitlines()) < 8
