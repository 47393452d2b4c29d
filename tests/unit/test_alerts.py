"""The ledger's rules, on a clock that the test sets."""

from detector.delivery import alerts
from detector.delivery.alerts import SHORTEST_SECONDS, Ledger
from tests.support.watched import event


def deliver(ledger, now):
    """What Alertmanager is told: for each id, whether it has ended."""
    due = ledger.due(now)
    told = {entry.event.id: entry.over(now) for entry in due}
    ledger.told(due, now)
    return told


def test_an_incident_is_sent_renewed_and_ended():
    ledger = Ledger("g")
    ledger.note([event("a")], 0)
    assert deliver(ledger, 0) == {"a": False}
    assert deliver(ledger, 1) == {}
    ledger.renew({"a": event("a")}, 15)
    assert deliver(ledger, 15) == {"a": False}
    ledger.note([event("a", status="resolved")], 100)
    assert deliver(ledger, 100) == {"a": True}
    assert not ledger.entries


def test_an_incident_that_came_and_went_during_an_outage_fires_for_long_enough_to_page():
    ledger = Ledger("g")
    ledger.note([event("a"), event("a", status="resolved", sensor=None, reason="recovered")], 0)
    for now in (15, 30, 45):
        ledger.renew({}, now)
    sent = alerts.alert(ledger.entries["a"], 0)
    assert sent["annotations"]["summary"] == "pump-1: flow is 21.4, expected 32.1"
    assert (sent["labels"]["sensor"], sent["annotations"]["reason"]) == ("flow", "recovered")
    assert deliver(ledger, 500) == {"a": False}
    assert deliver(ledger, 500 + SHORTEST_SECONDS - 1) == {}
    assert deliver(ledger, 500 + SHORTEST_SECONDS) == {"a": True}


def test_an_incident_of_an_earlier_process_is_ended_at_once():
    ledger = Ledger("g")
    ledger.note([event("a", status="resolved")], 7)
    assert deliver(ledger, 7) == {"a": True}


def test_an_incident_that_moved_to_another_instance_is_not_ended():
    ledger = Ledger("g")
    ledger.renew({"a": event("a")}, 0)
    deliver(ledger, 0)
    for now in (100, 115):
        ledger.renew({}, now)
        assert deliver(ledger, now) == {}
    assert not ledger.entries


def test_a_long_outage_drops_only_the_oldest_resolved_incidents(monkeypatch):
    monkeypatch.setattr(alerts, "MAX_BACKLOG", 2)
    ledger = Ledger("g")
    ledger.note([event(name) for name in "abcdefg"] + [event(name, status="resolved") for name in "defg"], 0)
    assert (list(ledger.entries), ledger.dropped) == (list("abcfg"), 2)


def test_labels_leave_out_what_is_empty():
    ledger = Ledger(None)
    ledger.note([event("a", key=None, sensor=None, kind="no_data")], 0)
    labels = {"alertname": "DetectorIncident", "id": "a", "kind": "no_data", "severity": "critical"}
    assert ledger.entries["a"].labels == labels
