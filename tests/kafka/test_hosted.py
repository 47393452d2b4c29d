"""What hosted services ask for, on the real broker: tokens, and topics with next to no settings."""

import base64
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from detector import config
from detector.kafka import topics, versions
from detector.kafka.clients import connect
from tests.support.broker import VERSION
from tests.support.job import readings

CLIENT, SECRET = "plant", "hunter2"


class Grants(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        is_known = self.headers["Authorization"] == "Basic " + base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode()
        is_right = is_known and form == {"grant_type": ["client_credentials"], "scope": ["kafka"]}
        self.server.issued.append(self.server.broker.token(self.server.life))
        self.send_response(200 if is_right else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": self.server.issued[-1]} if is_right else {}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(broker):
    """An identity provider whose tokens the broker trusts."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Grants) as server:
        server.broker, server.issued, server.life = broker, [], 600
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def bearer(each_job, broker):
    for name, value in each_job.settings.items():
        each_job.settings[name] = str(value).replace(broker.address, broker.secure_address)
    each_job.settings |= {"kafka.tls": True, "kafka.ca_file": broker.cert_file, "kafka.sasl": "OAUTHBEARER"}
    each_job.send(readings(range(5)))
    return each_job


@pytest.fixture
def client(bearer, provider, monkeypatch):
    monkeypatch.setenv("DETECTOR_KAFKA_PASSWORD", SECRET)
    bearer.settings["kafka.token_url"] = f"http://127.0.0.1:{provider.server_port}/token"
    bearer.settings |= {"kafka.username": CLIENT, "kafka.token_scope": "kafka"}
    return bearer


def test_one_token_from_a_provider_serves_every_connection_and_is_not_logged(client, provider):
    log = client.run(log_level="debug", kafka_extensions="{logicalCluster: one}").stderr
    [token] = provider.issued
    assert (len(client.lines("scores")), token in log, SECRET in log) == (20, False, False)


def test_a_run_outlives_its_tokens(client, provider):
    """The broker ends a connection's session when its token expires. Each client picks its own moment to renew."""
    provider.life = 4
    with client.running() as until:
        end = time.monotonic() + 5
        until(lambda: time.monotonic() > end and len(provider.issued) > 2)
        client.send(readings(range(5, 10)))
        until(client.is_caught_up)
    assert len(client.lines("scores")) == 40


def test_an_idle_client_renews_its_token(client, provider, broker):
    """A spare member asks nothing about topics until it is given a partition."""
    provider.life = 4
    with connect(broker.secure_address, config.load(None, client.flags()).kafka) as idle:
        provider.life = 600
        time.sleep(5)
        assert idle.topic(client.topic).partitions == 2


@pytest.mark.parametrize("source", ["file", "command"])
def test_a_token_from_a_file_or_a_command(bearer, broker, tmp_path, source):
    (path := tmp_path / "token").write_text(broker.token() + "\n")
    bearer.run(
        **{f"kafka_token_{source}": path if source == "file" else f"cat,{path}"}, group=None, events=None, rejects=None
    )
    assert len(bearer.lines("scores")) == 20


def test_each_failure_to_log_in_is_one_line(client, broker, tmp_path):
    assert f"refused {CLIENT} a token (401)" in client.error(kafka_token_scope="other")
    client.settings["kafka.token_url"], path = None, tmp_path / "token"
    assert "No such file" in client.error(kafka_token_file=path)
    assert "status 3" in client.error(kafka_token_command=f"{sys.executable},-c,exit(3)")
    assert "one of kafka.token_url" in client.error(status=2)
    for token, cause in (broker.token(-60), "expired"), (broker.token(audience="other"), "refused the token"):
        path.write_text(token)
        assert cause in (line := client.error(kafka_token_file=path)) and token not in line


def test_topics_are_made_with_their_policy_alone_where_other_settings_are_refused(each_job, monkeypatch):
    monkeypatch.setitem(topics.STATE_CONFIG, "segment.bytes", "1")
    monkeypatch.setitem(topics.COMMANDS_CONFIG, "retention.ms", "-2")
    each_job.send(readings(range(5)))
    assert ".state (2 partitions, cleanup.policy=compact)\n" in each_job.command("check").stdout
    assert each_job.run().stderr.count("going on with") == 2
    assert "would resume with 4 saved keys" in each_job.command("check").stdout


def test_check_warns_of_a_broker_that_loses_the_ends_of_transactions(each_job, monkeypatch):
    version = tuple(map(int, VERSION.split(".")[:2]))
    assert ("KAFKA-20734" in each_job.command("check").stdout) == (version >= (4, 3))
    monkeypatch.setattr(versions, "LOSES_MARKERS", version)
    assert "KAFKA-20734" in each_job.command("check").stdout
