"""No result depends on the number of cores."""

import json
import os
import threading

import pytest

from detector.backtest import cores
from tests.support.history import backtest, blips, machine, write


@pytest.fixture
def on_cores(monkeypatch):
    def results(work):
        for count in 1, 2, 8:
            monkeypatch.setattr(os, "sched_getaffinity", lambda _, count=count: range(count), raising=False)
            yield work()

    return results


@pytest.mark.parametrize("known", ["--label", "--ignore"])
def test_a_budget_and_the_baselines(cli, tmp_path, on_cores, known):
    table = machine(length=3000, faults=[*blips(3000), (2300, 2450, "flow", 6)])
    table.loc[:2299, "label"] = 0
    flags = write(tmp_path / "h.csv", table), known, "label", "--budget", "2/day"
    one, *several = on_cores(lambda: backtest(cli, *flags, baselines="textbook,limits"))
    assert one["budget"]["chosen"]["changes"] and several == [one, one]


def test_a_fleet_and_its_trial(cli, tmp_path, on_cores):
    machines = [machine(f"m{k}", 200, seed=k).eval(f"flow = flow + {k}") for k in range(6)]
    flags = write(tmp_path / "h.csv", *machines), "--key", "unit", "--ignore", "label", "--state", tmp_path / "models"
    one, *several = on_cores(lambda: json.loads(cli("fit", *flags, "--fleet", "--json").stdout))
    assert one["newcomers"]["judged"] and several == [one, one]


def test_work_runs_at_once_and_its_error_comes_back(monkeypatch):
    monkeypatch.setattr(cores, "cores", lambda: 3)
    assert sorted(cores.together([threading.Barrier(3, timeout=60).wait] * 3)) == [0, 1, 2]
    with pytest.raises(ZeroDivisionError):
        cores.together([lambda: 1, lambda: 1 / 0])
