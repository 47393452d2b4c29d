"""`detector fit`, and the runs and backtests that start from it."""

import json
import re
import shutil
from pathlib import Path

import pytest

from detector.state import directory
from tests.support.command import json_lines
from tests.support.turbine import NOISE, columns, when, write

FLAGS = ("--key", "unit", "--inputs", "wind")
SAVED = (*FLAGS, "--state", "models")
LATER = 20_000
"""A record some months after the history."""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(cli, *flags, **units):
    result = cli("fit", write(Path("history.csv"), **units), *SAVED, "--json", *flags)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def run(cli, *flags, **units):
    """The scores and the events."""
    result = cli("run", write(Path("live.csv"), **units), *SAVED, "--scores", "-", "--events", "-", *flags)
    assert result.exit_code == 0, result.stderr
    lines = json_lines(result.stdout)
    return [line for line in lines if "score" in line], [line for line in lines if "status" in line]


def pages(events):
    return [
        (event["key"], event["kind"], event["sensors"][0]["name"]) for event in events if event["status"] == "firing"
    ]


def test_it_reports_each_sensors_error_and_the_pages_to_expect(cli):
    report = fit(cli, a=columns(0, 2000, loss=range(1500, 1530)))
    power = report["keys"]["a"]["sensors"]["power"]
    assert power["spread"] == pytest.approx(150, rel=0.05)
    assert power["error"] == pytest.approx((NOISE**2 + 30 / 1600 * 150**2) ** 0.5, rel=0.05)  # the fault is part of it
    assert report["pages"] == {"anomaly": 1}
    assert report["pages_in_30_days"] == pytest.approx(30 * 144 / 1600, rel=0.01)
    text = cli("fit", "history.csv", *SAVED).stdout
    assert "an input" in text and "1 page (1 anomaly): expect about 2.7 in 30 days" in text


def test_a_run_months_later_judges_at_once_and_hears_nothing_of_the_history(cli):
    fit(cli, a=columns(0, 1500, loss=range(1480, 1500)), b=columns(0, 1000, seed=1))
    live = columns(LATER, LATER + 400, loss=range(LATER + 100, LATER + 130))
    scores, events = run(cli, a=live, b=columns(LATER + 50, LATER + 400, seed=1))
    assert all(line["score"] is not None for line in scores)
    assert [(event["kind"], event["status"]) for event in events] == [("anomaly", "firing"), ("anomaly", "resolved")]
    assert pages(events) == [("a", "anomaly", "power")]


@pytest.mark.parametrize("others", ["", "b"])
def test_the_months_between_a_fit_and_its_first_run_are_no_usual_gap(cli, others):
    for key in others + "a":
        fit(cli, **{key: columns(0, 500)})
    assert run(cli, a=columns(LATER, LATER + 50))[1] == []
    _, events = run(cli, a=columns(LATER + 200, LATER + 210))
    assert [(event["kind"], event["status"]) for event in events] == [("no_data", "firing"), ("no_data", "resolved")]


def test_a_run_on_the_export_as_it_grew_learns_no_record_twice(cli):
    fit(cli, a=columns(0, 600))
    assert [line["time"] for line in run(cli, a=columns(0, 602))[0]] == [when(600), when(601)]


def test_excluded_periods_teach_nothing(cli):
    Path("repairs.csv").write_text(f"start,end,unit\n{when(100)},{when(399)},a\n")
    spoiled = columns(0, 1200, loss=range(100, 400))
    report = fit(cli, "--exclude", "repairs.csv", a=spoiled, b=columns(0, 1200))
    assert [key["excluded"] for key in report["keys"].values()] == [300, 0]
    assert report["keys"]["a"]["sensors"]["power"]["error"] == pytest.approx(NOISE, rel=0.5)
    assert pages(run(cli, a=columns(1200, 1300, loss=range(1250, 1300)))[1]) == [("a", "anomaly", "power")]


def test_records_with_no_time_are_excluded_by_their_numbers_through_the_files(cli):
    for name, first in ("1.csv", 0), ("2.csv", 50):
        Path(name).write_text("flow\n" + "".join(f"{(first + n) ** 2 % 17}.5\n" for n in range(50)))
    Path("repairs.csv").write_text("start,end\n45,59\n")
    result = cli("fit", "1.csv", "2.csv", "--state", "models", "--exclude", "repairs.csv", "--json")
    assert json.loads(result.stdout)["excluded"] == 15


@pytest.mark.parametrize(
    ("period", "status", "complaint"),
    [
        ("2024-01-01,2024-01-01,aa", 2, "line 2: no key is 'aa'; the keys are a"),
        ("2014-01-01,2014-01-02,a", 2, "no period of --exclude holds a record"),
        ("2024-01-01,soon,a", 2, "line 2, end"),
        ("2024-01-01,2025-01-01,a", 1, "leaves out every record"),
    ],
)
def test_a_wrong_exclusion_leaves_the_folder_as_it_was(cli, period, status, complaint):
    fit(cli, a=columns(0, 500))
    before = Path("models/state").read_bytes()
    Path("repairs.csv").write_text(f"start,end,key\n{period}\n")
    result = cli("fit", "history.csv", *SAVED, "--exclude", "repairs.csv")
    assert (result.exit_code, complaint in result.stderr) == (status, True), result.stderr
    assert Path("models/state").read_bytes() == before


def test_fitting_one_key_again_ends_its_incident_and_keeps_the_other(cli):
    fit(cli, a=columns(0, 800), b=columns(0, 800, seed=1))
    low = {"loss": range(850, 5000)}
    _, opened = run(cli, a=columns(800, 900, **low), b=columns(800, 900, seed=1, **low))
    fit(cli, a=columns(200, 900, loss=range(900)))
    assert [event.key for event in directory.read("models")[0].engine.incidents()] == ["b"]
    scores, events = run(cli, a=columns(901, 910, **low), b=columns(901, 910, seed=1, **low))
    assert [(event["id"], event["reason"]) for event in events] == [
        (event["id"], "reset") for event in opened if event["key"] == "a"
    ]
    assert {(line["key"], line["score"] > 6) for line in scores} == {("a", False), ("b", True)}


def test_fitting_a_key_named_like_every_key_again_keeps_the_other(cli):
    fit(cli, **{"*": columns(0, 800), "b": columns(0, 800, seed=1)})
    _, opened = run(cli, **{"*": columns(800, 900, loss=range(850, 900))})
    assert pages(opened) == [("*", "anomaly", "power")]
    fit(cli, **{"*": columns(0, 800)})
    scores, events = run(cli, b=columns(800, 810, seed=1))
    assert [line.get("state") for line in scores] == [None] * 10
    assert (opened[0]["id"], "reset") in [(event["id"], event.get("reason")) for event in events]


@pytest.mark.parametrize("earlier", ["a", "ab"], ids=["alone", "beside another"])
@pytest.mark.parametrize(("flags", "first"), [((), 590), (("--counters", "oil"), 600)], ids=["overlap", "counter"])
def test_a_key_that_is_fitted_again_goes_on_as_after_its_first_fit(cli, earlier, flags, first):
    def counting(*span):
        own = columns(0, 700)
        return {name: column[slice(*span)] for name, column in (own | {"oil": own["oil"].cumsum()}).items()}

    def scores():
        fit(cli, *flags, a=counting(100, 600))
        return run(cli, *flags, a=counting(first, 700))[0]

    expected = scores()
    assert [line["time"] for line in expected] == [when(number) for number in range(600, 700)]
    shutil.rmtree("models")
    fit(cli, *flags, **dict.fromkeys(earlier, counting(0, 50)))
    assert scores() == expected


def test_fitting_one_key_again_keeps_the_others_counters(cli):
    fit(cli, "--counters", "oil", a=columns(0, 50), b=columns(0, 50))
    before = directory.saved_entries("models")["decoder/counters/b"]
    fit(cli, "--counters", "oil", a=columns(0, 60))
    assert directory.saved_entries("models")["decoder/counters/b"] == before


def test_a_key_that_is_fitted_beside_a_longer_history_is_not_evicted_at_once(cli):
    fit(cli, b=columns(0, 1000))
    fit(cli, a=columns(0, 500))
    run(cli, "--set", "evict_after=1d", b=columns(1000, 1010))
    assert directory.read("models")[0].engine.keys() == ["a", "b"]


def test_a_new_key_starts_from_the_fleet(cli):
    fit(cli, "--fleet", **{f"old{seed}": columns(0, 300, seed) for seed in range(1, 6)})
    _, events = run(cli, new=columns(LATER, LATER + 200, loss=range(LATER + 150, LATER + 200)))
    assert pages(events) == [("new", "anomaly", "power")]


def test_a_new_key_does_not_miss_a_sensor_of_the_fleet_that_is_now_ignored(cli):
    fit(cli, "--fleet", **{f"old{seed}": columns(0, 300, seed) for seed in range(1, 6)})
    first = columns(LATER, LATER + 300, loss=range(LATER + 150, LATER + 200))
    assert pages(run(cli, "--ignore", "oil", new=first)[1]) == [("new", "anomaly", "power")]
    later = columns(LATER + 300, LATER + 600)
    later["oil"][200:250] += 20
    assert sorted(pages(run(cli, new=later, newer=later)[1])) == [(key, "anomaly", "oil") for key in ("new", "newer")]


def test_a_fleet_of_short_histories_is_reported_on_keys_that_its_model_has_not_seen(cli):
    write(Path("fleet.csv"), **{f"old{seed}": columns(0, 200, seed) for seed in range(8)})
    command = "fit", "fleet.csv", "--fleet", *SAVED
    new = json.loads(cli(*command, "--json").stdout)["newcomers"]
    assert (list(new["keys"]), new["pages"], new["judged"] > 300) == (["old1", "old5"], {}, True)
    assert new["keys"]["old1"]["sensors"]["power"]["error"] == pytest.approx(NOISE, rel=0.3)
    text = cli(*command).stdout
    assert re.search(r"power .* 99\.\d%", text) and "2 keys started from a model of the others" in text
    assert "No record was judged" not in text


def test_without_adapting_the_same_records_get_the_same_verdicts_later(cli):
    frozen = ("--set", "adapt=false")
    fit(cli, *frozen, a=columns(0, 1000))
    again = columns(1000, 1600) | {"time": columns(1600, 2200)["time"]}
    first, second = (run(cli, *frozen, a=each)[0] for each in (columns(1000, 1600), again))
    assert [line["score"] for line in second[-50:]] == pytest.approx([line["score"] for line in first[-50:]], abs=1e-4)


def test_a_backtest_starts_from_it_and_leaves_it_alone(cli):
    fit(cli, a=columns(1000, 2000))
    before = Path("models/state").read_bytes()
    write(Path("earlier.csv"), a=columns(0, 300, loss=range(100, 130)))
    result = json.loads(cli("backtest", "earlier.csv", *SAVED, "--json", "--report", "report.html").stdout)
    assert (result["judged"], [each["kind"] for each in result["incidents"]]) == (300, ["anomaly"])
    assert Path("models/state").read_bytes() == before


@pytest.mark.parametrize("verb", ["run", "backtest"])
def test_forgetting_the_inputs_is_refused(cli, verb):
    fit(cli, a=columns(0, 500))
    result = cli(verb, write(Path("live.csv"), a=columns(500, 600)), "--key", "unit", "--state", "models")
    assert (result.exit_code, "was made with --inputs wind" in result.stderr) == (2, True)
