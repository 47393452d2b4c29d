"""`fit --exclude` reads a file of periods as `backtest --faults` does."""

import json

import pytest

from tests.support.history import backtest, machine, write


@pytest.mark.parametrize("keyed", [["--key-by-file"], ["--key", "unit"]], ids=["by file", "by field"])
def test_with_a_file_for_each_machine_records_are_numbered_in_their_own_file(cli, tmp_path, keyed):
    a, b = machine("a", 600), machine("b", 600, [(500, 550, "flow", 9)], seed=1)
    paths = [write(tmp_path / name, table.drop(columns=["time", "label"])) for name, table in (("a", a), ("b", b))]
    (periods := tmp_path / "periods.csv").write_text("start,end,key\n500,549,*b\n")
    assert backtest(cli, *paths, *keyed, "--faults", periods)["figures"]["caught"] == 1
    done = cli("fit", *paths, *keyed, "--exclude", periods, "--state", tmp_path / "models", "--json")
    assert done.exit_code == 0, done.stderr
    assert [(key["excluded"], key["pages"]) for key in json.loads(done.stdout)["keys"].values()] == [(0, {}), (50, {})]
