"""What Alertmanager is told and when, on a clock that the test sets."""

from types import SimpleNamespace

import pytest

from detector.delivery import alertmanager
from detector.delivery.alerts import hold_for
from detector.errors import DetectorError
from detector.state.outbox import Outbox
from tests.support.receivers import live

START, HOLD = 2e9, hold_for({})


class Told:
    """A receiver whose posts are kept. `paging` stands for the models, and `queues` for the streams that it owns."""

    def __init__(self):
        self.now, self.paging, self.alerts, self.is_down = START, set(), [], False
        self.queue = Outbox().queue("alertmanager")
        self.queues = [self.queue]
        self._receiver = alertmanager.Alertmanager("http://127.0.0.1:9", None, lambda: set(self.paging))
        self._receiver.endpoint = SimpleNamespace(get=lambda route: b"", post=self._post)

    def _post(self, route, alerts):
        if self.is_down:
            raise DetectorError("it is down")
        self.alerts += alerts

    def note(self, *events):
        for event in events:
            self.queue.put(event, self.now)
            (self.paging.discard if event.status == "resolved" else self.paging.add)(event.id)

    def deliver(self, seconds):
        """For each id that is posted at this time, whether it has ended."""
        self.now, self.alerts = START + seconds, []
        self._receiver.serve(self.queues, hurry=False)
        return {alert["labels"]["id"]: alert["endsAt"].timestamp() <= self.now for alert in self.alerts}


@pytest.fixture
def told(monkeypatch):
    told = Told()
    monkeypatch.setattr(alertmanager, "time", SimpleNamespace(time=lambda: told.now, monotonic=lambda: told.now))
    monkeypatch.setattr(alertmanager, "RENEW_SECONDS", 15)
    return told


def test_an_incident_is_sent_renewed_and_ended(told):
    told.note(live("a"))
    assert told.deliver(0) == {"a": False}
    assert told.deliver(1) == {}
    assert told.deliver(15) == {"a": False}
    told.note(live("a", "resolved"))
    assert told.deliver(HOLD) == {"a": True}
    assert not told.queue.letters()


def test_an_incident_that_came_and_went_during_an_outage_fires_for_long_enough_to_page(told):
    told.note(live("a"), live("a", "resolved", sensor=None, reason="recovered"))
    told.is_down = True
    for seconds in (15, 30, 45):
        with pytest.raises(DetectorError):
            told.deliver(seconds)
    told.is_down = False
    assert told.deliver(500) == {"a": False}
    (sent,) = told.alerts
    assert sent["annotations"]["summary"] == "pump-1: flow is 21.4, expected 32.1"
    assert (sent["labels"]["sensor"], sent["annotations"]["reason"]) == ("flow", "recovered")
    assert told.deliver(501) == {}
    assert told.deliver(500 + HOLD - 2) == {"a": False}  # a renewal
    assert told.deliver(500 + HOLD - 1) == {}
    assert told.deliver(500 + HOLD) == {"a": True}


def test_an_incident_of_an_earlier_process_is_ended_at_once(told):
    told.note(live("a"))
    told.queue.keep(told.queue.waiting(), START - HOLD)
    told.note(live("a", "resolved"))
    assert told.deliver(0) == {"a": True}


def test_an_incident_that_moved_to_another_instance_is_not_ended(told):
    told.note(live("a"))
    told.deliver(0)
    told.queues, told.paging = [], set()
    for seconds in (100, 115, 2 * HOLD):
        assert told.deliver(seconds) == {}


def test_a_long_outage_drops_only_the_oldest_resolved_incidents(told):
    told.note(*map(live, "abcdefg"), *(live(name, "resolved") for name in "defg"))
    assert told.queue.trim(7) == 4
    assert list(told.deliver(0)) == list("abcfg")


def test_labels_leave_out_what_is_empty(told):
    told.note(live("a", key=None, sensor=None, kind="no_data"))
    told.deliver(0)
    labels = {"alertname": "DetectorIncident", "id": "a", "kind": "no_data", "severity": "critical"}
    assert [alert["labels"] for alert in told.alerts] == [labels]
