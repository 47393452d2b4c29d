"""The report, in a real browser that has no network."""

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains

from detector.backtest import report, timeline
from tests.support.browser import console_errors, illegible, open_report, screen, texts
from tests.support.command import wait_for
from tests.support.history import START, backtest, blips, machine, minute, write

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


def is_on_screen(browser, selector):
    script = "const {top, bottom} = arguments[0].getBoundingClientRect(); return top >= 0 && bottom <= innerHeight"
    return browser.execute_script(script, find(browser, selector))


def shown_minutes(browser, chart=LANE):
    ends = browser.execute_script("return arguments[0].layout.xaxis.range", find(browser, chart))
    return [(pd.Timestamp(end) - START).total_seconds() / 60 for end in ends]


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
    assert texts(browser, "#traces .legend li") == [
        "observed", "expected by the model", "paged", "expected, as the page said", "incident open"
    ]  # fmt: skip
    earlier, during, expected = (trace(browser, "#pair .chart", name) for name in ("earlier", "during", "expected"))
    assert [np.median(np.subtract(dots["y"], dots["x"])) for dots in (earlier, during, expected)] == pytest.approx(
        [0, -4, 0], abs=0.4
    )


def test_a_sensor_is_set_against_its_input(browser, show, tmp_path):
    rng = np.random.default_rng(0)
    wind = 8 + 3 * np.sin(np.arange(4000) / 30) + rng.normal(size=4000)
    power = 1000 / (1 + np.exp(8 - wind)) * np.where(np.arange(4000) < 3800, 1, 0.5) + 10 * rng.normal(size=4000)
    table = pd.DataFrame({"time": map(minute, range(4000)), "air": rng.normal(size=4000), "wind": wind, "power": power})
    result = show(write(tmp_path / "h.csv", table), "--inputs", "air,wind", "--warmup", 2000)
    (page,) = [number for number, each in enumerate(result["incidents"], 1) if each["offset"] >= 3800]
    find(browser, f"#incident-{page}").click()
    assert find(browser, "#pair figcaption").text == "power against its input wind"
    assert texts(browser, "#traces figcaption") == ["power", "wind (input)"]
    during, expected = (trace(browser, "#pair .chart", name) for name in ("during", "expected"))
    assert np.median(np.divide(during["y"], expected["y"])) == pytest.approx(0.5, abs=0.1)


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
    ActionChains(browser).move_to_element(find(browser, f"{LANE} .textpoint")).perform()
    hover = wait_for(lambda: browser.find_elements("css selector", ".hovertext"))[0]
    assert hover.get_attribute("textContent").startswith(MARKUP)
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
    assert find(browser, ".lane figcaption").text == "4 others 4 incidents"


def test_a_choice_is_in_the_address_and_on_the_screen_and_moves_the_zoom(browser, show, tmp_path):
    show(write(tmp_path / "h.csv", machine(faults=FAULTS)), "--label", "label")
    find(browser, "#locate").click()
    start, end = shown_minutes(browser)
    assert start < 700 < end < 1400

    def is_shown(number, sensor):
        return (
            browser.current_url.endswith(f"#incident-{number}")
            and find(browser, "#summary").text.startswith(sensor)
            and is_on_screen(browser, "#summary")
        )

    for _ in range(2):  # the second click on a link counts as much as the first
        find(browser, "#faults a[href='#incident-2']").click()
        assert is_shown(2, "power")
        start, end = shown_minutes(browser)
        assert 760 < start < 1400 < end
        find(browser, "#incident-1").click()
        assert is_shown(1, "flow")
    browser.back()
    wait_for(lambda: is_shown(2, "power"))
    browser.refresh()
    wait_for(lambda: is_shown(2, "power"))


@pytest.mark.parametrize("silence", [range(1000, 1600), range(1000, 2000)], ids=["that ends", "that lasts"])
def test_a_zoom_on_a_silence_shows_it(browser, show, tmp_path, silence):
    show(
        write(tmp_path / "h.csv", machine("a").drop(silence), machine("b", seed=1)),
        "--key",
        "unit",
        "--ignore",
        "label",
    )
    find(browser, "#locate").click()
    for chart in LANE, "#traces .chart":
        start, end = shown_minutes(browser, chart)
        assert 0 < start < silence[0] and end >= silence[-1]
    assert trace(browser, LANE, "silences")["x"][0][:19] == minute(999)[:19]
    assert "silence" in texts(browser, "#timeline .legend li")


def test_a_missed_fault_opens_with_its_sensors_and_the_reason(browser, show, tmp_path):
    table = machine(faults=[(100, 110, "speed", 1.5), (700, 900, "flow", 6)])
    rows = [(100, 109, ""), (700, 749, "flow"), (780, 800, "flow"), (1500, 1520, "power")]
    faults = "".join(f"{minute(start)},{minute(end)},{sensor}\n" for start, end, sensor in rows)
    (tmp_path / "f.csv").write_text("start,end,sensors\n" + faults)
    show(write(tmp_path / "h.csv", table), "--ignore", "label", "--faults", tmp_path / "f.csv")
    assert texts(browser, "#faults .missed") == ["missed", "missed", "not counted"]
    for name, sensor, why in [
        ("fault-4", "speed", "It fell in the warm-up"),
        ("fault-3", "power", "The score peaked at"),
        ("fault-2", "flow", "An incident was already open"),
    ]:
        find(browser, f"#faults a[href='#{name}']").click()
        assert find(browser, "#why").text.startswith(why) and is_on_screen(browser, "#why")
        assert sensor in texts(browser, "#traces figcaption")
    assert len(trace(browser, LANE, "misses")["x"]) == 3
    find(browser, "#why a").click()
    assert browser.current_url.endswith("#incident-1")


def test_machines_and_lanes_come_worst_first(browser, show, tmp_path):
    machines = [machine(f"m{k}", 900, [(500, 500 + 40 * k, "flow", 6)], seed=k) for k in range(6)]
    show(write(tmp_path / "h.csv", *machines), "--key", "unit", "--ignore", "label")
    assert texts(browser, ".machine") == ["m5", "m4", "m3", "m2", "m1", "m0"]
    assert texts(browser, ".lane b") == ["m5", "m4", "m3", "m2"]
    browser.find_elements("css selector", ".machine")[-1].click()
    assert find(browser, ".lane.chosen b").text == "m0" and is_on_screen(browser, ".lane.chosen")
    find(browser, "#filter").send_keys("Ｍ\u30003")
    assert texts(browser, ".lane b") == ["m3"]


def test_a_budgets_report_is_of_the_chosen_settings(browser, show, tmp_path):
    table = machine(length=5000, faults=blips(5000))
    result = show(write(tmp_path / "h.csv", table), "--ignore", "label", "--budget", "1/day")
    chosen = result["budget"]["chosen"]
    ((name, value),) = chosen["changes"].items()
    assert find(browser, "h1").text == f"Set {name}: {value:g} to keep to 1/day"
    pages = int(find(browser, ".tiles dd").text)
    assert pages == len(texts(browser, "nav button")) == chosen["counted"] < result["figures"]["pages"]


def test_a_swipe_over_a_chart_scrolls_the_page(browser, show, tmp_path):
    with screen(browser, 390):
        show(write(tmp_path / "h.csv", machine(faults=FAULTS)), "--label", "label")
        for chart in LANE, "#traces .chart", "#pair .chart":
            centre = "arguments[0].scrollIntoView({block: 'center'}); return scrollY"
            before = browser.execute_script(centre, find(browser, chart))
            for kind, y in ("touchStart", 422), *(("touchMove", y) for y in range(410, 300, -10)), ("touchEnd", None):
                points = [{"x": 150 + y // 10, "y": y}] if y else []
                browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            wait_for(lambda before=before: browser.execute_script("return scrollY") > before + 50, 5)
        assert in_view(browser) == [1999]


def test_long_names_wrap_and_stay_apart_and_all_can_be_read(browser, show, tmp_path):
    sensor, keys = "WTG07_gearbox_hss_bearing_temperature_de", ["k" * 150 + tag + "k" * 150 for tag in "AB"]
    tables = [machine(key, faults=[*FAULTS, (1700, 1720, "speed", 0)], seed=k) for k, key in enumerate(keys)]
    tables = [table.rename(columns={"flow": sensor, "power": "p" * 300, "speed": "回転\u3000数"}) for table in tables]
    tables[0].loc[1400:1460, "label"] = 0
    show(write(tmp_path / "h.csv", *tables), "--key", "unit", "--label", "label")
    for width in 360, 390, 1280:
        for scheme in "light", "dark":
            with screen(browser, width, scheme):
                browser.get("about:blank")
                open_report(browser, tmp_path / "report.html")
                for name in "incident-1", "incident-3", "fault-4":
                    browser.execute_script("document.getElementById(arguments[0]).click()", name)
                    assert illegible(browser, width) == [], (width, scheme, name)
                assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    for place in ".lane b", ".machine":
        assert sorted(name.strip("k…") for name in texts(browser, place)) == ["A", "B"]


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
