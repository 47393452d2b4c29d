"""Remakes docs/report.png from the demo: `make picture`. Needs Chromium, pngquant and the font Inter."""

import base64
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.browser import open_report, start_browser
from tests.support.command import COMMAND

PICTURE = Path(__file__).parents[2] / "docs" / "report.png"
WIDTH, TALL_ENOUGH, MARGIN = 1200, 2400, 12


def main():
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.html")
        subprocess.run([*COMMAND, "demo", "--report", report], check=True)
        with start_browser(Path(folder, "profile")) or sys.exit("chromium and chromedriver are not on PATH") as browser:
            window = {"width": WIDTH, "height": TALL_ENOUGH, "deviceScaleFactor": 1, "mobile": False}
            browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", window)
            open_report(browser, report)
            last = browser.find_element("id", "incidents").rect
            clip = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + MARGIN, "scale": 1}
            shot = browser.execute_cdp_cmd("Page.captureScreenshot", {"clip": clip})
    small = subprocess.run(["pngquant", "-"], input=base64.b64decode(shot["data"]), capture_output=True, check=True)
    PICTURE.write_bytes(small.stdout)


if __name__ == "__main__":
    main()
