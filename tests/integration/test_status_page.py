"""The status page in a real browser."""

import pytest

from detector.model.actions import Command
from detector.monitor.server import serve
from detector.text import printable
from tests.support.browser import console_errors
from tests.support.command import wait_for
from tests.support.watched import HOSTILE_KEY, HOSTILE_SENSOR, LiveFeed, Pumps


@pytest.fixture
def page(browser):
    feed, pumps = LiveFeed(), Pumps(HOSTILE_SENSOR)
    feed.send(pumps.healthy("pump-1") + pumps.healthy("pump-2", 30) + pumps.healthy("fan"))
    feed.send(pumps.healthy(HOSTILE_KEY) + pumps.faulty(HOSTILE_KEY))
    feed.step(Command(verb="hold", key="fan", until=1_900_000_000 * 10**9))
    feed.step(Command(verb="hold", key="pump-1", sensor=HOSTILE_SENSOR))
    feed.lag = lambda: {("pumps", 0): 1200}
    with serve(":0") as monitor:
        monitor.watch(feed)
        console_errors(browser)
        browser.get(monitor.url)
        yield browser
        browser.get("about:blank")


def rows(page):
    return page.execute_script(
        "return [...document.querySelectorAll('tr')].map(r => [...r.cells].map(c => c.innerText))"
    )


def test_the_page_shows_states_incidents_and_lag_with_users_text_as_text(page):
    shown = rows(page)
    states = [["pump-2", "warming 30/100"], ["fan", "held until 2030-03-17T17:46:40Z"]]
    states.append(["pump-1", f"normal, {HOSTILE_SENSOR} held"])
    assert all(state in [row[:2] for row in shown] for state in states)
    assert shown[1][:3] == [printable(HOSTILE_KEY), "anomaly", "firing"]
    assert HOSTILE_SENSOR in shown[1][-1]
    assert shown[-1] == ["pumps", "0", "1,200"]
    assert page.title == "detector: 1 open incident"
    assert page.find_elements("css selector", "script, img") == []
    assert console_errors(page) == []


def filtered(page, typed):
    """The keys that are shown after typing this into the filter."""
    before, box = page.current_url, page.find_element("name", "key")
    box.clear()
    box.send_keys(typed + "\n")
    wait_for(lambda: page.current_url != before)
    assert page.find_element("name", "key").get_attribute("value") == typed
    return [cell.text for cell in page.find_elements("css selector", "td.key")]


def test_the_filter_narrows_the_keys(page):
    assert filtered(page, "pump-*") == ["pump-1", "pump-2"]
    assert filtered(page, '"><script>alert(1)</script>') == []
    assert page.find_elements("css selector", "script") == []
    assert set(filtered(page, "")) == {"pump-1", "pump-2", "fan", printable(HOSTILE_KEY)}
