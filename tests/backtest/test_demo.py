"""`detector demo`."""

import json
import signal
import subprocess

import pandas as pd

from detector.demo import plant, replay
from tests.support.browser import console_errors, open_report
from tests.support.command import json_lines, started
from tests.support.history import backtest


def test_every_injected_fault_pages_and_is_named(cli, browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli("demo", "--save", "plant")
    assert done.exit_code == 0
    assert done.stdout.endswith("Caught 7 of 7 faults, with no false page.\n")

    result = backtest(cli, "plant/demo-plant.csv", "--key", "machine", "--faults", "plant/demo-faults.csv")
    named = {(page["key"], page["sensors"][0]["name"] if page["sensors"] else None) for page in result["incidents"]}
    assert named == {(fault.machine, fault.sensor) for fault in plant.FAULTS}
    assert {page["kind"] for page in result["incidents"]} >= {"anomaly", "stuck", "missing", "no_data"}

    open_report(browser, tmp_path / "detector-demo.html")
    for button, page in zip(browser.find_elements("css selector", "nav button"), result["incidents"], strict=True):
        button.click()
        assert browser.find_element("id", "summary").text == page["summary"]
    assert console_errors(browser) == []


def test_the_boosters_fault_stays_inside_its_usual_range_and_only_its_context_shows_it(cli, tmp_path):
    records, _ = replay.save(tmp_path)
    (fault,) = (fault for fault in plant.FAULTS if fault.machine == plant.BOOSTER)
    booster = pd.read_csv(records).query("machine == @plant.BOOSTER").reset_index(drop=True)
    before, during = booster[fault.sensor][: fault.start], booster[fault.sensor][fault.start : fault.stop]
    assert during.between(*before.quantile([0.05, 0.95])).all()

    booster.to_csv(records, index=False)
    page, end = json_lines(cli("run", records, "--key", "machine").stdout)
    assert (page["status"], page["sensors"][0]["name"], end["reason"]) == ("firing", fault.sensor, "recovered")
    assert fault.start <= page["offset"] < fault.start + 10 and end["offset"] >= fault.stop
    assert page["context"] and all(f"{name} " in page["summary"].partition(" at ")[2] for name in page["context"])


def test_the_live_feed_starts_with_a_warm_up_and_stops_on_a_signal():
    with started("demo", "--to", "-", "--interval", "0.01", stdout=subprocess.PIPE) as process:
        records = [json.loads(process.stdout.readline()) for _ in range(len(plant.MACHINES) * (plant.HISTORY + 2))]
        process.send_signal(signal.SIGTERM)
        assert (process.communicate()[1], process.returncode) == (b"", 0)
    assert records[-1].keys() == {"time", "machine", *plant.SENSORS}
    assert len({record["time"] for record in records}) == plant.HISTORY + 2


def test_a_file_is_no_live_sink(cli):
    done = cli("demo", "--to", "plant.csv")
    assert (done.exit_code, done.stderr.count("\n")) == (2, 1)
    assert "--save DIR writes files" in done.stderr
