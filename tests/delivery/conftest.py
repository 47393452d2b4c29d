import pytest

from detector.delivery import alertmanager, courier, dispatcher, notify
from tests.support.receivers import hooked


@pytest.fixture(autouse=True)
def quick_timers(monkeypatch):
    monkeypatch.setattr(alertmanager, "RENEW_SECONDS", 0.2)
    monkeypatch.setattr(courier, "TURN_SECONDS", 0.02)
    monkeypatch.setattr(notify, "QUIET_SECONDS", 0.1)
    for name in ("SAVED_PATIENCE", "UNSAVED_PATIENCE", "STOP_SECONDS"):
        monkeypatch.setattr(dispatcher, name, 0.3)


@pytest.fixture
def hook():
    with hooked() as server:
        yield server
