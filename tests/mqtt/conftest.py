from types import SimpleNamespace

import pytest

from detector.mqtt import feed, visits
from tests.support.command import json_lines
from tests.support.mosquitto import Mosquitto


@pytest.fixture(autouse=True)
def quick_timers(monkeypatch):
    monkeypatch.setattr(feed, "SETTLE_SECONDS", 0.0)
    for name in ("INSPECT_SECONDS", "CHECK_SECONDS"):
        monkeypatch.setattr(visits, name, 0.3)


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path) as server:
        yield server


@pytest.fixture
def drain(cli, mosquitto, tmp_path):
    """drain(messages, *flags) publishes while no detector runs, and then has one with a state folder read them."""

    def run(flags, filters):
        fixed = ("--state", tmp_path / "state", "--stop-at-end", "--scores", "-", "--rejects", tmp_path / "rejects")
        return cli("run", f"{mosquitto.url}/{filters}", *fixed, *flags)

    def drain(messages, *flags, filters="plant/#", exit_code=0):
        if not (tmp_path / "state").exists():
            assert (first := run(flags, filters)).exit_code == 0, first.stderr
        mosquitto.publish(messages)
        result = run(flags, filters)
        assert result.exit_code == exit_code, result.stderr
        rejects = json_lines(tmp_path / "rejects") if (tmp_path / "rejects").exists() else []
        return SimpleNamespace(scores=json_lines(result.stdout), rejects=rejects, log=result.stderr)

    return drain
