"""Fixtures for every test, and the rule that CI skips nothing."""

import os
from pathlib import Path

import pytest

# As the command does, and before numpy is imported: its idle threads would spin on the cores of the other workers.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

pytest_plugins = [
    "tests.support.command",  # first, since the others import it
    "tests.support.broker",
    "tests.support.browser",
    "tests.support.registry",
    "tests.support.servers",
]

pytest.register_assert_rewrite("tests.support.version1")

SHARED = Path(__file__).resolve().parents[2] / "shared"
LONGEST = ("kafka/test_failover", "kafka/test_group", "statistical/", "kafka/", "backtest/test_report")
"""These start first, so that no worker is left alone with one at the end."""


def pytest_collection_modifyitems(items):
    def rank(item):
        return next((place for place, part in enumerate(LONGEST) if part in item.nodeid), len(LONGEST))

    items.sort(key=rank)


def _folder(path, content):
    if not path.is_dir():
        pytest.skip(f"{content} is not in {path}")
    return path


@pytest.fixture(scope="session")
def shared():
    """The folder beside the checkout that holds the public data, the sample files and the scoreboard."""
    return _folder(SHARED, "the shared material")


@pytest.fixture(scope="session")
def data():
    """The public data sets."""
    return _folder(SHARED / "data", "the public data")


@pytest.fixture(scope="session", autouse=True)
def no_settings_from_the_shell():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("DETECTOR_")]:
            patch.delenv(name)
        yield


def _fail_if_skipped_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"CI skips nothing. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))
