"""`detector demo`."""

import json
import signal
import subprocess

from detector.demo import plant
from tests.support.browser import console_errors, open_report
from tests.support.command import started
from tests.support.history import backtest


def test_every_injected_fault_pages_and_is_named(cli, browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli("demo", "--save", "plant")
    assert done.exit_code == 0
    assert done.stdout.endswith("Caught 6 of 6 faults, with no false page.\n")

    result = backtest(cli, "plant/demo-plant.csv", "--key", "machine", "--faults", "plant/demo-faults.csv")
    named = {(page["key"], page["sensors"][0]["name"] if page["sensors"] else None) for page in result["incidents"]}
    assert named == {(fault.machine, fault.sensor) for fault in plant.FAULTS}
    assert {page["kind"] for page in result["incidents"]} >= {"anomaly", "stuck", "missing", "no_data"}

    open_report(browser, tmp_path / "detector-demo.html")
    for button, page in zip(browser.find_elements("css selector", "nav button"), result["incidents"], strict=True):
        button.click()
        assert browser.find_element("id", "summary").text == page["summary"]
    assert console_errors(browser) == []


def test_the_live_feed_starts_with_a_warm_up_and_stops_on_a_signal():
    with started("demo", "--to", "-", "--interval", "0.01", stdout=subprocess.PIPE) as process:
        records = [json.loads(process.stdout.readline()) for _ in range(3 * (plant.HISTORY + 2))]
        process.send_signal(signal.SIGTERM)
        assert (process.communicate()[1], process.returncode) == (b"", 0)
    assert records[-1].keys() == {"time", "machine", *plant.SENSORS}
    assert len({record["time"] for record in records}) == plant.HISTORY + 2


def test_a_file_is_no_live_sink(cli):
    done = cli("demo", "--to", "plant.csv")
    assert (done.exit_code, done.stderr.count("\n")) == (2, 1)
    assert "--save DIR writes files" in done.stderr
