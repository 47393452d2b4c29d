"""A user's mistakes each get one line, and users' text stays text in a terminal."""

import pytest

from tests.support.history import backtest, machine, refusal, write


@pytest.fixture(autouse=True)
def history(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(tmp_path / "h.csv", machine(length=600, faults=[(500, 550, "flow", 5)]))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("nowhere.csv", "cannot read nowhere.csv"),
        ("kafka://localhost:9092/pumps", "backtest reads files"),
        ("h.csv --label lable", "--label: no record has a field 'lable'; did you mean 'label'?"),
        ("h.csv --key pump", "--key: no record has a field 'pump'"),
        ("h.csv --faults nowhere.csv", "cannot read the faults nowhere.csv"),
        ("h.csv --label label --faults h.csv", "--label or --faults, not both"),
        ("h.csv --healthy 0", "--healthy needs --label"),
        ("h.csv --baselines forest", "--baselines takes textbook, limits, trees or none, not 'forest'"),
        ("h.csv --budget weekly", "--budget takes a rate above 0 such as 1/week"),
        ("h.csv --budget 0/week", "--budget takes a rate above 0"),
        ("h.csv --write-config tuned.yaml", "--write-config needs --budget"),
        ("h.csv --report ./h.csv", "that file is an input"),
        ("h.csv --report nowhere/report.html", "there is no folder nowhere"),
        ("h.csv --report .", "the report needs the name of a file"),
        ("h.csv --budget 1/day --report out --write-config out", "that file is where the report go"),
    ],
)
def test_wrong_usage(cli, history, arguments, said):
    before = history.read_bytes()
    assert said in refusal(cli, *arguments.split())
    assert history.read_bytes() == before


def test_a_history_shorter_than_the_warm_up(cli):
    said = refusal(cli, "h.csv", "--warmup", "1000", status=1)
    assert "the longest key has 600 records to learn from, and the warm-up takes 1,000" in said


@pytest.mark.parametrize("text", ["", "{oops\n{oops\n"])
def test_a_history_with_no_usable_record(cli, tmp_path, text):
    (tmp_path / "h.jsonl").write_text(text)
    assert "no record was usable" in refusal(cli, "h.jsonl", status=1)


def test_names_stay_text_in_a_terminal(cli, tmp_path):
    table = machine("[red]a\x1b[2J", 600, [(500, 550, "flow", 5)]).rename(columns={"flow": "[/]:smile:\x07"})
    text = cli("backtest", write(tmp_path / "h.csv", table), "--key", "unit", "--ignore", "label").stdout
    assert r"[red]a\x1b[2J" in text
    assert r"[/]:smile:\x07 is" in text


@pytest.mark.parametrize("flags", [[], ["--key-by-file"]])
def test_a_files_name_need_not_be_utf8(cli, history, flags):
    try:
        path = history.rename(history.with_name("k\udcfchler.csv"))
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    result = backtest(cli, path.name, "--ignore", "label", "--report", "report.html", *flags)
    assert result["files"] == [r"k\xfchler.csv"]
