"""The files under deploy/, checked by their own tools and against the product."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from detector import config
from detector.delivery.metrics import ALERTMANAGERS, RECEIVERS
from detector.delivery.receiver import SEVERITY
from detector.model.results import KINDS
from tests.support.servers import DEPLOY, ROOT, program, tool

CHART, EXAMPLE, RULES = DEPLOY / "helm/detector", DEPLOY / "helm/example.yaml", DEPLOY / "prometheus/alerts.yml"
GROUPS = yaml.safe_load(RULES.read_text())["groups"]
ALERTS = [rule for group in GROUPS for rule in group["rules"] if "alert" in rule]


def test_the_rules_pass_their_tests_and_the_configs_are_valid():
    tool("promtool", "test", "rules", DEPLOY / "prometheus/alerts.test.yml")
    tool("promtool", "check", "config", "--lint-fatal", DEPLOY / "prometheus/prometheus.yml")
    tool("amtool", "check-config", DEPLOY / "alertmanager/alertmanager.yml")


def test_every_alert_has_a_test_that_fires_it_and_a_runbook_entry():
    tests = yaml.safe_load((DEPLOY / "prometheus/alerts.test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if case.get("exp_alerts")}
    entries = set(re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE))
    assert {rule["alert"] for rule in ALERTS} == fired == entries
    assert all(rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}" for rule in ALERTS)


def test_both_ways_of_paging_agree_on_what_is_critical():
    critical = re.search(r'kind=~"(.*)"', ALERTS[0]["expr"])[1].split("|")
    assert dict.fromkeys(critical, ALERTS[0]["labels"]["severity"]) == SEVERITY
    assert set(critical) <= {*KINDS, "limit", "outage"}


def test_the_manual_lists_every_metric():
    golden = (ROOT / "tests/unit/golden_scrape.prom").read_text()
    listed = set(re.findall(r"`(detector_\w+)", (ROOT / "docs/metrics.md").read_text()))
    assert set(re.findall(r"^# TYPE (\w+)", golden, re.MULTILINE)) <= listed
    assert {f"detector_{name}" for name in RECEIVERS | ALERTMANAGERS} <= listed


def compose():
    """Docker Compose, as a program of its own or as docker's plugin. Many machines have docker without it."""
    for command in ["docker-compose"], ["docker", "compose"]:
        if shutil.which(command[0]):
            found = subprocess.run([*command, "version", "--short"], capture_output=True, text=True)
            if found.returncode == 0 and not found.stdout.startswith("1."):
                return command
    pytest.skip("Docker Compose 2 is not installed")


def test_compose_accepts_the_stack_and_its_parts_fit():
    services = json.loads(tool(*compose(), "-f", DEPLOY / "compose.yaml", "config", "--format", "json"))["services"]
    assert set(services) == {"kafka", "simulator", "detector", "prometheus", "alertmanager", "grafana"}
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all((ROOT / each["source"]).exists() for each in service.get("volumes", []) if each["type"] == "bind")
    assert set(services["detector"]["environment"]) <= set(map(config.variable, config.keys()))
    wiring = (DEPLOY / "prometheus/prometheus.yml").read_text() + (DEPLOY / "grafana/datasource.yml").read_text()
    for name in ("detector", "alertmanager", "prometheus"):
        assert f"{name}:{services[name]['ports'][0]['target']}" in wiring


@pytest.fixture(scope="module")
def manifests():
    text = tool("helm", "template", "plant", CHART, "-f", EXAMPLE, "--set-file", f"prometheusRule.file={RULES}")
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(text)}


def test_helm_and_the_kubernetes_schemas_accept_the_chart(manifests):
    validator = pytest.importorskip("kubernetes_validate")
    tool("helm", "lint", "--strict", CHART, "-f", EXAMPLE)
    for kind in ("ConfigMap", "Service", "StatefulSet", "PodDisruptionBudget"):
        validator.validate(manifests[kind], "1.33", strict=True)
    assert manifests["PrometheusRule"]["spec"]["groups"] == GROUPS
    assert manifests["PodMonitor"]["spec"]["selector"] == manifests["StatefulSet"]["spec"]["selector"]


def test_the_detector_accepts_what_the_chart_gives_it(manifests, tmp_path, monkeypatch):
    (container,) = manifests["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    ((name, text),) = manifests["ConfigMap"]["data"].items()
    environment = {variable["name"]: variable.get("value", "plant-detector-0") for variable in container["env"]}
    assert environment.pop("DETECTOR_CONFIG") == f"{container['volumeMounts'][0]['mountPath']}/{name}"
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    (tmp_path / name).write_text(text)
    loaded = config.load(str(tmp_path / name))
    assert (loaded.group, loaded.kafka.protocol) == ("plant-detector", "SASL_SSL")
    assert loaded.kafka.instance == "plant-detector-0"
    assert loaded.metrics.endswith(f":{container['ports'][0]['containerPort']}")


@pytest.mark.parametrize("missing", ["config.source", "config.group", "image.repository"])
def test_the_chart_names_a_missing_value(missing):
    command = [program("helm"), "template", CHART, "-f", EXAMPLE, "--set", f"{missing}="]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"set {missing}" in done.stderr
