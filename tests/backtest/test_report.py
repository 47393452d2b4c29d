"""The report, in a real browser that has no network."""

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains

from detector.backtest import report, timeline
from tests.support.browser import console_errors, open_report
from tests.support.command import wait_for
from tests.support.history import backtest, machine, minute, write

FAULTS = [(700, 760, "flow", 4), (1400, 1460, "power", -4)]
LANE = "#lanes .chart"
MARKUP = "</script><script>window.ran=1</script><img src=x onerror='window.ran=1'><a href='x'>%{x}{{7*7}}"


@pytest.fixture
def show(cli, browser, tmp_path):
    """Backtest, open the report, and give the result. The page may log no error and fetch nothing."""

    def backtest_and_open(*arguments):
        result = backtest(cli, *arguments, "--report", tmp_path / "report.html", baselines="limits")
        open_report(browser, tmp_path / "report.html")
        return result

    console_errors(browser)
    yield backtest_and_open
    assert console_errors(browser) == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def find(browser, selector):
    return browser.find_element("css selector", selector)


def trace(browser, chart, name):
    """What a chart has drawn under this name."""
    script = (
        "const {x, y, customdata} = arguments[0].data.find((t) => t.name === arguments[1]); return {x, y, customdata}"
    )
    return browser.execute_script(script, find(browser, chart), name)


def in_view(browser):
    """The minutes that each lane shows."""
    ranges = browser.execute_script(f"return [...document.querySelectorAll('{LANE}')].map((c) => c.layout.xaxis.range)")
    return [(pd.Timestamp(end) - pd.Timestamp(start)).total_seconds() / 60 for start, end in ranges]


def test_summary_timeline_and_close_ups(browser, show, tmp_path):
    path = write(tmp_path / "h.csv", machine("a", faults=FAULTS), machine("b", seed=1))
    result = show(path, "--key", "unit", "--label", "label", "--budget", "5/day")
    assert find(browser, "h1").text == "Caught 2 of 2 faults, with no false page"
    assert "per-sensor limits" in find(browser, "#methods").text
    assert "keep to 5/day" in find(browser, "#advice").text
    assert [x[:19] for x in trace(browser, LANE, "incidents")["x"]] == [i["time"][:19] for i in result["incidents"]]
    assert trace(browser, LANE, "faults")["x"][0][:19] == minute(700)[:19]

    find(browser, "#incident-2").click()
    assert find(browser, "#summary").text == result["incidents"][1]["summary"]
    assert find(browser, "#blame td").text == "power"
    observed, expected = (trace(browser, "#traces .chart", name) for name in ("observed", "expected"))
    miss = pd.Series(np.subtract(observed["y"], expected["y"]), observed["x"])
    assert miss[minute(1400)[:16] : minute(1459)[:16]].mean() == pytest.approx(-4, abs=0.2)
    assert miss[: minute(1399)[:16]].mean() == pytest.approx(0, abs=0.2)

    ellipse, healthy, offending = (
        np.column_stack([drawn["x"], drawn["y"]])
        for drawn in (trace(browser, "#pair .chart", name) for name in ("ellipse", "healthy", "offending"))
    )
    precision = np.linalg.inv([[1.04, 1], [1, 1.04]])
    ellipse, healthy, offending = (
        np.sum(points @ precision * points, axis=1) for points in (ellipse, healthy, offending)
    )
    assert ellipse == pytest.approx(13.82, rel=0.25)  # the 99.9% quantile of chi-squared with 2 degrees of freedom
    assert np.median(healthy) < 2 < 100 < np.median(offending)


def test_a_drag_zooms_every_lane(browser, show, tmp_path):
    show(
        write(tmp_path / "h.csv", machine("a", faults=FAULTS), machine("b", seed=1)),
        "--key",
        "unit",
        "--label",
        "label",
    )
    assert in_view(browser) == [1999, 1999]
    area = find(browser, f"{LANE} .nsewdrag")
    ActionChains(browser).drag_and_drop_by_offset(area, area.size["width"] // 10, 0).perform()
    wait_for(lambda: in_view(browser) == pytest.approx([200, 200], rel=0.05))
    find(browser, "#reset").click()
    assert in_view(browser) == [1999, 1999]
    find(browser, "#locate").click()
    assert max(in_view(browser)) < 500


def test_markup_in_names_stays_text(browser, show, tmp_path):
    table = machine(MARKUP, faults=FAULTS).rename(columns={"flow": MARKUP})
    faults = pd.DataFrame({"start": [minute(700)], "end": minute(759), "key": MARKUP, "note": MARKUP})
    faults.to_csv(tmp_path / "f.csv", index=False)
    path = write(tmp_path / "<img src=x onerror=ran=1>.csv", table)
    show(path, "--key", "unit", "--ignore", "label", "--faults", tmp_path / "f.csv")
    for place in ".lane b", "nav b", "#summary", "#blame td", "#traces figcaption", "#pair figcaption", "#faults td":
        assert find(browser, place).get_attribute("textContent").startswith(MARKUP), place
    assert find(browser, "#pair .ytitle").text.startswith(MARKUP[:30])
    ActionChains(browser).move_to_element(find(browser, f"{LANE} .textpoint")).perform()
    assert wait_for(lambda: browser.find_elements("css selector", ".hovertext"))[0].text.startswith(MARKUP[:80])
    assert browser.execute_script("return [window.ran, document.querySelector('img, svg a')]") == [None, None]


def test_a_million_records_keep_their_spikes(browser, show, tmp_path):
    rng = np.random.default_rng(0)
    values, spikes = rng.normal(size=(1_000_000, 2)), np.arange(5003, 1_000_000, 19_997)
    values[spikes, 0] = 60
    pd.DataFrame(values, columns=["a", "b"]).to_parquet(tmp_path / "h.parquet")
    assert show(tmp_path / "h.parquet")["records"] == 1_000_000
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    drawn = trace(browser, LANE, "score")
    assert set(spikes) <= {x for x, score in zip(drawn["x"], drawn["customdata"], strict=True) if (score or 0) > 6}


def test_many_keys_and_incidents_fit_the_limits(cli, browser, show, tmp_path, monkeypatch):
    """The limits are lowered, so that a small history passes them."""
    monkeypatch.setattr(timeline, "MOST_LANES", 6)
    monkeypatch.setattr(report, "MOST_INCIDENTS", 8)
    machines = [machine(f"m{k}", 500, [(450, 470, "flow", 9)], seed=k) for k in range(10)]
    flags = write(tmp_path / "h.csv", *machines), "--key", "unit", "--label", "label"
    backtest(cli, *flags, "--report", tmp_path / "full.html", baselines="limits")
    monkeypatch.setattr(report, "MOST_BYTES", (tmp_path / "full.html").stat().st_size - 1)
    show(*flags)
    assert (tmp_path / "report.html").stat().st_size <= report.MOST_BYTES
    assert find(browser, "nav").text.startswith("10 incidents\nThese are the 4 most severe")
    browser.execute_script("document.getElementById('next').click(); document.getElementById('previous').click()")
    find(browser, "#filter").send_keys("o")
    assert find(browser, ".lane figcaption").text == "4 others\n4 incidents"


def test_a_phone_needs_no_sideways_scroll(browser, show, tmp_path):
    table = machine("k" * 300, faults=FAULTS).rename(columns={"flow": "f" * 300})
    size = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    try:
        show(write(tmp_path / "h.csv", table), "--key", "unit", "--label", "label")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_one_sensor_with_wild_values_and_no_time(browser, show, tmp_path):
    table = machine(faults=[(700, 760, "flow", 30)])[["flow"]]
    table.loc[[500, 720], "flow"] = 1e308, -1e308
    show(write(tmp_path / "h.csv", table))
    assert find(browser, "#facts").text.startswith("anomaly. Fired at record ")
    assert not find(browser, "#pair").is_displayed()
