"""Real Prometheus and Alertmanager processes, on loopback."""

import json
import shutil
import subprocess
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.broker import free_port
from tests.support.command import wait_for

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"


def program(*names):
    """The path of the first of these that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not on PATH")


def tool(name, *arguments, **options):
    """What a program prints. It must succeed."""
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def fetch(url, data=None):
    """The status and the text. The status is None if nothing listens."""
    try:
        with urlopen(url, data, timeout=30) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return None, ""


def samples(url, name):
    """The (labels, value) pairs of one metric in a scrape."""
    families = text_string_to_metric_families(fetch(f"{url}/metrics")[1])
    return [(sample.labels, sample.value) for family in families for sample in family.samples if sample.name == name]


def total(url, name):
    return sum(value for _, value in samples(url, name))


class Server:
    """A process that takes --web.listen-address and answers /-/ready. It can be started again on the same port."""

    def __init__(self, command, log):
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self._command, self._log = [*command, f"--web.listen-address={self.address}"], log

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        wait_for(lambda: self.process.poll() is not None or fetch(f"{self.url}/-/ready")[0] == 200)
        assert self.process.poll() is None, self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *failure):
        self.kill()


class Alertmanager(Server):
    """The shipped config, quickened, with a webhook as its receiver."""

    def __init__(self, folder, webhook, group_wait="100ms", group_interval="200ms"):
        config = yaml.safe_load((DEPLOY / "alertmanager/alertmanager.yml").read_text())
        config["route"] |= {"group_wait": group_wait, "group_interval": group_interval}
        config["receivers"][0]["webhook_configs"] = [{"url": webhook.url}]
        (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
        files = [f"--config.file={folder}/alertmanager.yml", f"--storage.path={folder}/alertmanager"]
        command = [program("alertmanager", "prometheus-alertmanager"), *files, "--cluster.listen-address="]
        super().__init__(command, folder / "alertmanager.log")

    def alerts(self):
        """Those that are firing."""
        return json.loads(fetch(f"{self.url}/api/v2/alerts")[1])


class Prometheus(Server):
    """The shipped config and rules, quickened, with loopback targets."""

    def __init__(self, folder, detector, alertmanager):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config["scrape_configs"][0]["static_configs"][0]["targets"] = [detector]
        config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [alertmanager.address]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        rules = (DEPLOY / "prometheus/alerts.yml").read_text()
        (folder / "alerts.yml").write_text(rules.replace("offset 6m", "offset 2s"))
        files = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/prometheus"]
        super().__init__([program("prometheus"), *files, "--rules.alert.resend-delay=5s"], folder / "prometheus.log")

    def ask(self, route, **parameters):
        status, text = fetch(f"{self.url}/api/v1/{route}?{urlencode(parameters)}")
        assert status == 200, (parameters, text)
        return json.loads(text)["data"]

    def query(self, expression):
        return self.ask("query", query=expression)["result"]
