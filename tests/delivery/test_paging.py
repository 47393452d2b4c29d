"""A fault in Kafka reaches a webhook through the detector, Prometheus and Alertmanager, with the shipped files."""

import json
import os
import re
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.broker import free_port
from tests.support.command import COMMAND, wait_for
from tests.support.receivers import hooked
from tests.support.servers import DEPLOY, Alertmanager, Prometheus, fetch, samples, total
from tests.support.stack import localised, started
from tests.support.watched import HOSTILE_KEY, HOSTILE_SENSOR, WARMUP, Pumps

DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
VARIABLES = {"$__rate_interval": "1m"} | {
    f"${variable['name']}": variable.get("allValue") for variable in DASHBOARD["templating"]["list"]
}
KEY, SENSOR = HOSTILE_KEY + "{{ $value }}é", HOSTILE_SENSOR
"""They pass through a scrape, a rule and its template, and must come out as they went in."""


@pytest.fixture
def plant(broker, hook, tmp_path):
    topic, environment, _ = localised(broker)
    address = f"127.0.0.1:{free_port()}"
    environment |= {"DETECTOR_METRICS": address, "DETECTOR_WARMUP": str(WARMUP), "DETECTOR_NO_DATA_AFTER": "0"}
    with ExitStack() as stack:
        refusing = stack.enter_context(hooked())
        direct = stack.enter_context(hooked())  # stands for an Alertmanager that the detector calls itself
        environment["DETECTOR_ALERTMANAGER"] = direct.url
        environment["DETECTOR_WEBHOOK"], refusing.status = refusing.url, 503

        def start_detector():
            return stack.enter_context(started([*COMMAND, "run"], env=os.environ | environment))

        def send(records):
            broker.send(topic, [(record.pop("machine"), record) for record in records])

        detector = start_detector()
        manager = stack.enter_context(Alertmanager(tmp_path, hook))
        prometheus = stack.enter_context(Prometheus(tmp_path, address, manager))
        url = f"http://{address}"
        wait_for(lambda: fetch(f"{url}/-/ready")[0] == 200, 120)
        broker.send(topic, [("pump-1", "not a record")])
        yield SimpleNamespace(
            url=url,
            environment=environment,
            detector=detector,
            start=start_detector,
            send=send,
            prometheus=prometheus,
            direct=direct,
            refusing=refusing,
        )


def test_a_fault_pages_once_with_its_key_and_sensor_survives_a_crash_and_resolves(plant, hook, cli):
    pumps = Pumps(SENSOR)
    plant.send(pumps.healthy("pump-1") + pumps.healthy(KEY) + pumps.healthy("pump-3", 10))
    wait_for(lambda: plant.prometheus.query("detector_records_total == 611"), 120)
    assert hook.bodies() == []

    plant.send(pumps.faulty(KEY))
    (page,) = wait_for(lambda: hook.notified("firing"))
    expected = {"alertname": "DetectorIncident", "key": KEY, "sensor": SENSOR, "severity": "critical"}
    assert expected.items() <= page["labels"].items()
    subject, *readings = re.split(", which read |, expected ", page["annotations"]["summary"])
    assert subject == f"{KEY}: anomaly in {SENSOR}"
    assert list(map(float, readings)) == pytest.approx([20, 32], abs=2)
    direct = wait_for(lambda: next(filter(None, plant.direct.bodies()), None))[0]["labels"]
    assert direct | {"job": "detector"} == page["labels"] | {"group": plant.environment["DETECTOR_GROUP"]}
    wait_for(lambda: total(plant.url, "detector_records_total") == 651)
    every_dashboard_query_has_an_answer(plant.prometheus)

    plant.detector.kill()
    wait_for(lambda: plant.prometheus.query("up == 0"))
    saved = json.loads(cli("status", "--json", env=plant.environment).stdout)
    assert [(each["id"], each["key"]) for each in saved["incidents"]] == [(page["labels"]["id"], KEY)]
    assert {key["key"]: key["records"] for key in saved["keys"]} == {"pump-1": 300, KEY: 340, "pump-3": 10}
    assert [lag["records"] for lag in saved["lag"]] == [0, 0, 0]

    plant.refusing.status = 200
    plant.start()
    wait_for(lambda: plant.prometheus.query("detector_incident_firing == 1"), 120)
    assert not hook.notified("resolved")
    plant.send(pumps.healthy(KEY))
    (end,) = wait_for(lambda: hook.notified("resolved"))
    assert end["fingerprint"] == page["fingerprint"]
    assert [body["status"] for body in hook.bodies()] == ["firing", "resolved"]
    wait_for(lambda: len(plant.refusing.taken()) > 1)
    assert [body["status"] for body in plant.refusing.bodies()] == ["firing", "resolved"]
    assert plant.refusing.taken()[0].body == plant.refusing.requests[0].body
    wait_for(lambda: total(plant.url, "detector_records_total") >= 300)
    assert samples(plant.url, "detector_records_total") == [({}, 300)]

    assert cli("hold", "pump-*", env=plant.environment).exit_code == 0
    wait_for(lambda: plant.prometheus.query("detector_keys_held == 2"))


def test_a_fault_that_grows_much_worse_pages_again_by_every_way_and_ends_once(plant, hook):
    pumps, plant.refusing.status = Pumps(), 200
    plant.send(pumps.healthy("pump-1") + pumps.faulty("pump-1"))
    (page,) = wait_for(lambda: hook.notified("firing"), 120)

    plant.send(pumps.records("pump-1", 40, fault=300))
    worse = wait_for(lambda: [alert for alert in hook.notified("firing") if "escalation" in alert["labels"]])[0]
    assert worse["labels"] == page["labels"] | {"escalation": worse["labels"]["escalation"]}
    assert "anomaly in flow has become worse" in worse["annotations"]["summary"]
    direct = wait_for(
        lambda: [each for body in plant.direct.bodies() for each in body if "escalation" in each["labels"]]
    )
    assert direct[0]["labels"]["escalation"] == worse["labels"]["escalation"]
    assert total(plant.url, "detector_incidents_total") == total(plant.url, "detector_incidents_open") == 1
    every_rule_is_sound(plant.prometheus)

    plant.send(pumps.healthy("pump-1"))
    ended = {page["fingerprint"], worse["fingerprint"]}
    wait_for(lambda: {alert["fingerprint"] for alert in hook.notified("resolved")} == ended)
    wait_for(lambda: len(plant.refusing.taken()) > 2)
    assert [body["status"] for body in plant.refusing.bodies()] == ["firing", "escalated", "resolved"]


def every_dashboard_query_has_an_answer(prometheus):
    def filled(text):
        return re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], text)

    def answer_to(expression):
        """A rate has none until its series has been scraped twice."""
        try:
            return wait_for(lambda: prometheus.query(expression))
        except AssertionError as error:
            raise AssertionError(expression) from error

    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            answer = answer_to(filled(target["expr"]))
            for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")):
                assert label in answer[0]["metric"], target
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", filled(variable["query"])).groups()
            assert prometheus.ask(f"label/{label}/values", **{"match[]": selector}), variable


def every_rule_is_sound(prometheus):
    """It evaluates, and names only metrics that exist. Some do only once an incident has escalated."""
    exported = set(prometheus.ask("label/__name__/values"))
    for rule in [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]:
        assert rule["health"] != "err", rule
        assert set(re.findall(r"[\w:]*\bdetector_[\w:]+", rule["query"])) <= exported, rule["query"]
