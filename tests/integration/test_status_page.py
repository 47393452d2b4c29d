"""The status page in a real browser."""

import itertools
import json
import re
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from detector.config import Config
from detector.model.actions import Command, Silence
from detector.model.results import Blame
from detector.monitor import page as status_page
from detector.monitor import trails
from detector.monitor.server import serve
from detector.text import printable
from tests.support.browser import console_errors, illegible, screen, texts
from tests.support.command import started, wait_for
from tests.support.servers import tool
from tests.support.watched import (
    HOSTILE_KEY,
    HOSTILE_SENSOR,
    LiveFeed,
    Pumps,
    as_lines,
    event,
    hold,
    key_status,
    still_feed,
    still_stream,
)

LONG = "plant/" + "hall_" * 40 + "{}" + "_bearing" * 30


@pytest.fixture
def watch(browser, monkeypatch):
    """Serve a feed and open its page."""
    monkeypatch.setattr(status_page, "REFRESH_SECONDS", 2)
    with ExitStack() as stack:

        def serve_and_open(feed, config=None):
            monitor = stack.enter_context(serve(":0", config))
            monitor.watch(feed)
            feed.sinks = [monitor]
            console_errors(browser)
            browser.get(monitor.url)
            return monitor

        yield serve_and_open
        browser.get("about:blank")


def states(browser):
    return dict(zip(texts(browser, ".key"), (text.split("\n") for text in texts(browser, ".states")), strict=True))


def refresh(browser):
    browser.execute_async_script("refresh().then(arguments[0])")


def tone(browser):
    return browser.execute_script("return document.querySelector('header').className")


def worsening(name, key, sensor="flow", **more):
    first, latest = [Blame(sensor, 30.2, 33.4, 1.0)], [Blame(sensor, 21.4, 33.1, 1.0)]
    return event(name, key, sensor=sensor, since="2020-03-09T10:00:00Z", first=first, latest=latest, **more)


def fleet():
    """500 machines, whose worst have the last names."""
    silent = [
        key_status(f"m{n:03}", "incident", [event(f"s{n}", f"m{n:03}", sensor=None, kind="no_data")])
        for n in range(241)
    ]
    normal = [key_status(f"m{n:03}") for n in range(241, 494)]
    warming = [key_status(f"new-{n}", "warming", learned=30, score=None) for n in range(3)]
    ill = [
        key_status("Y\u3000Pump\u200b7", "incident", [worsening("a", "Y\u3000Pump\u200b7")], score=5.0),
        key_status("z-fan", "incident", [worsening("b", "z-fan")], score=90.0),
        key_status("z-mill", "incident", [worsening("c", "z-mill", status="escalated")], score=5.0),
    ]
    return [*silent, *normal, *warming, key_status("stuck", "incident", [event("d", "stuck", kind="stuck")]), *ill]


def test_the_page_shows_states_incidents_and_lag_with_users_text_as_text(browser, watch):
    feed, pumps = LiveFeed(), Pumps(HOSTILE_SENSOR)
    feed.send(pumps.healthy("pump-1") + pumps.healthy("pump-2", 30) + pumps.healthy("fan"))
    feed.send(pumps.healthy(HOSTILE_KEY) + pumps.faulty(HOSTILE_KEY))
    feed.step(Command(verb="hold", key="fan", until=1_900_000_000 * 10**9))
    feed.step(Command(verb="hold", key="pump-1", sensor=HOSTILE_SENSOR))
    feed.step(Command(verb="hold", key="pump-2", start=1_900_000_000 * 10**9, note="<b>overhaul"))
    feed.step(Command(verb="hold", key="<i>new", note="commissioning"))
    feed.lag = lambda: {("pumps", 0): 1200}
    watch(feed, Config(state="models"))
    refresh(browser)
    assert states(browser) == {
        printable(HOSTILE_KEY): ["incident"],
        "pump-2": ["warming 30/100", "to be held from 2030-03-17T17:46:40Z: <b>overhaul"],
        "fan": ["held until 2030-03-17T17:46:40Z"],
        "pump-1": [f"{HOSTILE_SENSOR} held"],
    }
    assert texts(browser, ".summary")[0].startswith(f"anomaly {HOSTILE_SENSOR} is ")
    assert texts(browser, "#awaited p") == ["<i>new held: commissioning"]
    assert texts(browser, ".lag") == ["Partition 0 of pumps has 1,200 records unread."]
    assert (browser.title, tone(browser)) == ("detector: 1 open incident", "bad")
    assert len(browser.find_elements("css selector", "script, img")) == 1
    assert console_errors(browser) == []


def test_an_incident_shows_its_start_and_its_course(browser, watch):
    name = "pump\u30001\u00a0a\u200bb"
    incident = worsening("a1", name, status="escalated", note="valve <b>", context={"speed": 1450.2})
    holds = {"held_sensors": ["current"], "holds": [hold(name, "current", "2030-01-31T18:00:00Z")]}
    key = key_status(name, "incident", [incident], warming_sensors=["pressure"], **holds)
    watch(still_feed(still_stream([key])), Config(source=("kafka://broker:9092/pumps",), group="plant"))
    assert states(browser) == {name: ["incident", "pressure warming", "current held until 2030-01-31T18:00:00Z"]}
    _, facts, note = texts(browser, ".story p")
    assert re.fullmatch(r"escalated · since 2020-03-09T10:00:00Z, \d+ y ago · with speed 1450", facts)
    assert note == "Note: valve <b>"
    assert texts(browser, ".course td") == ["flow", "30.2 expected 33.4", "21.4 expected 33.1"]
    assert texts(browser, ".scale span") == ["33.4", "21.4"]
    assert browser.find_element("css selector", "path.observed").get_attribute("d") == "M0.0 26.7h0L100.0 100.0"
    where = "--source kafka://broker:9092/pumps --group plant"
    assert texts(browser, ".command code") == [
        f"detector accept '{name}' {where}",
        f"detector hold '{name}' --for 2h {where}",
        f"detector mark a1 false {where}",
        f"detector mark a1 real {where}",
    ]
    browser.find_element("css selector", ".command button").click()
    box = browser.find_element("name", "key")
    box.send_keys("\ue009v")
    assert box.get_attribute("value") == f"detector accept '{name}' {where}"


def test_a_fault_that_grows_is_drawn_as_it_goes_and_steering_shows(browser, watch, monkeypatch):
    monkeypatch.setattr(trails, "REST", 0)
    feed, pumps, seconds = LiveFeed(), Pumps(), itertools.count(1_900_000_000)
    monitor = watch(feed)

    def send(records):
        feed.send([record | {"time": next(seconds)} for record in records])
        monitor.beat()

    send(pumps.healthy("a") + pumps.records("a", 20, fault=6))
    for fault in range(7, 17):
        send(pumps.records("a", 1, fault))
    refresh(browser)
    sensor, first, latest = texts(browser, ".course td")[:3]
    readings = [float(number) for text in (first, latest) for number in text.split(" expected ")]
    assert (sensor, readings) == ("flow", pytest.approx([26, 32, 16, 32], abs=2))
    assert browser.find_element("css selector", "path.observed").get_attribute("d").count("L") == 11

    feed.step(Command(verb="reset", key="a", sensor="flow"))
    feed.step(Command(verb="hold", key="a", sensor="current", until=2_000_000_000 * 10**9))
    send(pumps.healthy("a", 5))
    refresh(browser)
    assert states(browser) == {"a": ["flow warming", "current held until 2033-05-18T03:33:20Z"]}


def test_the_worst_of_500_come_first_and_every_one_can_be_reached(browser, watch):
    watch(still_feed(still_stream(fleet())))
    assert texts(browser, ".key")[:5] == ["z-mill", "z-fan", "Y\u3000Pump\u200b7", "stuck", "m000"]
    assert texts(browser, "#states a") == ["501 in all", "4 with an incident", "241 silent", "3 warming", "253 normal"]
    seen = texts(browser, ".key")
    while following := browser.find_elements("id", "next"):
        browser.get(following[0].get_attribute("href"))
        seen += texts(browser, ".key")
    assert sorted(seen) == sorted(status.key for status in fleet())
    browser.find_element("id", "only-warming").click()
    wait_for(lambda: texts(browser, ".key") == ["new-0", "new-1", "new-2"])


def test_part_of_a_name_is_found_in_any_case_and_spacing(browser, watch):
    watch(still_feed(still_stream(fleet())))
    box = browser.find_element("name", "key")
    for typed, keys in [
        ("Z-", ["z-mill", "z-fan"]),
        ("y pump7", ["Y\u3000Pump\u200b7"]),
        ("NEW-[01]", ["new-0", "new-1"]),
        ('"><script>alert(1)</script>', []),
    ]:
        box.clear()
        box.send_keys(typed)
        wait_for(lambda keys=keys: texts(browser, ".key") == keys)
    browser.refresh()
    assert browser.find_element("name", "key").get_attribute("value") == typed
    assert len(browser.find_elements("css selector", "script")) == 1


def test_a_refresh_keeps_text_focus_selection_and_place(browser, watch):
    feed = still_feed(still_stream(keys := fleet()))
    watch(feed, Config(state="models"))
    box = browser.find_element("name", "key")
    box.send_keys("m")
    wait_for(lambda: texts(browser, ".key")[:3] == ["z-mill", "Y\u3000Pump\u200b7", "m000"])
    place = "return Math.round(document.getElementById('steer-s20').getBoundingClientRect().top)"
    browser.execute_script("const one = document.getElementById('steer-s20'); one.open = true; one.scrollIntoView()")

    def add_one_above(name):
        keys.append(key_status(name, "incident", [worsening(name, name, status="escalated")], score=900.0))
        stream = still_stream(keys)
        feed.streams = lambda: [stream]
        wait_for(lambda: name in texts(browser, ".key"))
        assert browser.execute_script(place) == pytest.approx(0, abs=1)

    add_one_above("mixer")
    assert (box.get_attribute("value"), browser.switch_to.active_element) == ("m", box)
    browser.execute_script("getSelection().selectAllChildren(document.querySelector('#steer-s20 code'))")
    add_one_above("motor")
    assert browser.execute_script("return String(getSelection())").startswith("detector accept m020 --state /")


def test_silence_rejects_and_a_receiver_that_is_down_are_never_green(browser, watch):
    feed, pumps = LiveFeed(no_data_after=60), Pumps()
    monitor = watch(feed)

    def verdict():
        refresh(browser)
        return tone(browser), texts(browser, "h1")[0]

    assert verdict() == ("doubt", "No records yet")
    feed.send(pumps.healthy("a", 10))
    assert verdict() == ("doubt", "No key is being judged")
    feed.send(pumps.healthy("a") + pumps.healthy("b") + pumps.healthy("c"))
    feed.step(Command(verb="hold", key="c"))
    assert verdict() == ("good", "No open incident")
    feed.send([{"machine": "a"}] * 3)
    assert verdict() == ("doubt", "Records are being rejected")
    assert re.match(r"3 no_values the latest \d+ s ago: \w+", texts(browser, "#rejects p")[0])
    monitor.receivers = [SimpleNamespace(name="webhook 1", up=False)]
    assert verdict() == ("bad", "Pages cannot be delivered")
    feed.step(Silence(61))
    assert verdict() == ("bad", "1 open incident")
    assert states(browser) == {"a": ["silent"], "b": ["silent"], "c": ["held"]}


def test_the_page_says_when_its_run_has_stopped_and_its_command_steers_that_run(browser, cli, tmp_path):
    pumps, key = Pumps(), "-it's $HOME [1]"
    flags = "--key", "machine", "--warmup", "100", "--state", tmp_path / "my models", "--metrics", "127.0.0.1:0"
    with started("run", "-", *flags, "--events", "none", stdin=subprocess.PIPE) as process:
        url = re.search(r"http://[^/]+", process.stderr.readline().decode())[0]
        process.stdin.write(as_lines(pumps.healthy(key) + pumps.faulty(key)).encode())
        process.stdin.flush()
        browser.get(url)
        accept, *_ = wait_for(lambda: refresh(browser) or texts(browser, ".command code"), 300)
        assert re.fullmatch(r"· updated \d+ s ago", texts(browser, "#age")[0])
        process.communicate()
    refresh(browser)
    assert re.fullmatch(r"The detector is not answering. What you see is \d+ s old.", texts(browser, "#lost")[0])
    assert (browser.title, texts(browser, "#condition")) == ("detector: not answering", ["Not answering"])
    browser.get("about:blank")

    words = tool("bash", "-c", f"printf '%s\\0' {accept}")
    assert cli(*words.split("\0")[1:-1]).exit_code == 0
    assert json.loads(cli("status", "--state", tmp_path / "my models", "--json").stdout)["incidents"] == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [360, 390, 1280])
def test_all_of_it_can_be_read(browser, watch, width, scheme):
    sensor = "WTG07_gearbox_hss_bearing_temperature_de"
    keys = [key_status(LONG.format(n), "incident", [worsening(n, LONG.format(n), sensor)], score=1e6) for n in "AB"]
    ahead = hold("held", sensor, "2030-04-02T00:00:00Z", "2030-04-01T00:00:00Z", "a new bearing, order 4711 " * 9)
    keys += [key_status("held", "held", holds=[hold("held", None, "2030-03-17T17:46:40Z"), ahead])]
    keys += [key_status("off", "off"), *fleet()[-9:]]
    silence = event("all", key=None, sensor=None, kind="no_data")
    with screen(browser, width, scheme):
        watch(still_feed(still_stream(keys), still_stream(fleet()[:1], [silence], 1)), Config(state="models"))
        assert illegible(browser, width) == []
        first, second = [name for name in texts(browser, ".key") if name.startswith("plant")]
        assert ("hall_A_bearing" in first, "hall_B_bearing" in second) == (True, True)
