"""A headless Chromium, driven by Selenium, that can reach nothing but files and loopback."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--window-size=1280,900",
)
PATIENCE = 110
"""Seconds for a page to draw itself, on a busy machine too."""


def start_browser(profile):
    """A Selenium driver whose profile is the given empty folder, or None if Chromium is not installed."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    driver = shutil.which("chromedriver")
    if not (program and driver):
        return None
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*FLAGS, f"--user-data-dir={profile}"):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    browser = webdriver.Chrome(options, webdriver.ChromeService(driver))
    browser.set_script_timeout(PATIENCE)
    return browser


def console_errors(browser):
    """The errors that pages have logged since the last call, blocked requests among them."""
    return [entry["message"] for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]


def texts(browser, selector):
    """What a reader sees in each element that matches, all at one moment. A hidden one has no text."""
    seen = "(each) => each.checkVisibility() ? each.innerText.trim() : ''"
    return browser.execute_script(f"return [...document.querySelectorAll(arguments[0])].map({seen})", selector)


def open_report(browser, path):
    """Open a backtest's report, and wait for its charts."""
    from selenium.webdriver.support.wait import WebDriverWait

    browser.get(path.as_uri())
    WebDriverWait(browser, PATIENCE, 0.05).until(lambda _: browser.execute_script("return document.body.dataset.drawn"))


@contextmanager
def screen(browser, width, scheme="light"):
    """A window of this width and colour scheme. A narrow one is a phone, with a finger in place of a mouse."""
    is_phone, command = width < 600, browser.execute_cdp_cmd
    size = {"width": width, "height": 844 if is_phone else 900, "deviceScaleFactor": 1, "mobile": is_phone}
    command("Emulation.setDeviceMetricsOverride", size)
    command("Emulation.setTouchEmulationEnabled", {"enabled": is_phone})
    command("Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
    try:
        yield
    finally:
        command("Emulation.clearDeviceMetricsOverride", {})
        command("Emulation.setTouchEmulationEnabled", {"enabled": False})
        command("Emulation.setEmulatedMedia", {"features": []})


def illegible(browser, width):
    """The texts that are off the screen, cut off, printed over their neighbours, or too faint for WCAG's level AA."""
    return browser.execute_script(Path(__file__).with_name("illegible.js").read_text(), width)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    driver = start_browser(tmp_path_factory.mktemp("chromium"))
    if driver is None:
        pytest.skip("chromium and chromedriver are not on PATH")
    yield driver
    driver.quit()
