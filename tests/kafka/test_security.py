"""TLS, SASL and permissions, on the broker's secure listener. `detector check` says what is missing."""

import subprocess
import time

import pytest
from confluent_kafka.admin import AclBinding, AclOperation, AclPermissionType, ResourcePatternType, ResourceType
from kafka.net.transport import KafkaSSLTransport

from tests.support.broker import PASSWORD, USER
from tests.support.command import wait_for
from tests.support.job import readings


@pytest.fixture
def secure(each_job, broker, tmp_path):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    for name, value in each_job.settings.items():
        each_job.settings[name] = str(value).replace(broker.address, broker.secure_address)
    each_job.settings |= {"kafka.tls": True, "kafka.ca_file": broker.cert_file, "kafka.sasl": "SCRAM-SHA-512"}
    each_job.settings |= {"kafka.username": USER, "kafka.password_file": tmp_path / "password"}
    each_job.send(readings(range(5)))
    return each_job


def allow_only(broker, kind, name, *operations, pattern=ResourcePatternType.LITERAL):
    """A resource with any rule is closed to all that its rules do not allow."""
    rules = [AclBinding(kind, name, pattern, f"User:{USER}", "*", each, AclPermissionType.ALLOW) for each in operations]
    for answer in broker.admin.create_acls(rules).values():
        answer.result()


def test_tls_with_scram(secure):
    result = secure.run(log_level="debug")
    assert len(secure.lines("scores")) == 20
    assert PASSWORD not in result.stderr


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_other_mechanisms_with_secrets_from_the_environment(secure, broker, mechanism, monkeypatch, tmp_path):
    key = tmp_path / "key.pem"
    subprocess.run(
        ["openssl", "pkey", "-in", broker.key_file, "-out", key, "-aes128", "-passout", "pass:lock"], check=True
    )
    monkeypatch.setenv("DETECTOR_KAFKA_PASSWORD", PASSWORD)
    monkeypatch.setenv("DETECTOR_KAFKA_KEY_PASSWORD", "lock")
    login = {"kafka_sasl": mechanism, "kafka_password_file": None, "kafka_cert_file": broker.cert_file}
    secure.run(group=None, events=None, rejects=None, kafka_key_file=key, **login)
    assert len(secure.lines("scores")) == 20


def test_a_wrong_password_is_one_line(secure, monkeypatch):
    """Even where the refusal and the end of the connection come in one read, as they do on a busy machine."""
    receive = KafkaSSLTransport._sock_recv
    monkeypatch.setattr(KafkaSSLTransport, "_sock_recv", lambda self: time.sleep(0.2) or receive(self))
    monkeypatch.setenv("DETECTOR_KAFKA_PASSWORD", "not-the-password")
    (line,) = secure.run(status=1, kafka_password_file=None).stderr.splitlines()
    assert f"refused the login of {USER} with SCRAM-SHA-512" in line
    assert "not-the-password" not in line


def test_an_untrusted_certificate_is_named(secure):
    assert "certificate verify failed" in secure.error(kafka_ca_file=None, kafka_timeout=3)


def test_the_documented_permissions_are_enough(secure, broker):
    read, write, create, configs = (AclOperation[name] for name in ("READ", "WRITE", "CREATE", "DESCRIBE_CONFIGS"))
    group, prefixed = secure.group, {"pattern": ResourcePatternType.PREFIXED}
    allow_only(broker, ResourceType.TOPIC, secure.topic, read, configs)
    allow_only(broker, ResourceType.TOPIC, f"{group}.state", read, write, create, configs)
    allow_only(broker, ResourceType.TOPIC, f"{group}.commands", read, create)
    allow_only(broker, ResourceType.TOPIC, f"{group}-", write, create, **prefixed)
    allow_only(broker, ResourceType.GROUP, group, read)
    allow_only(broker, ResourceType.TRANSACTIONAL_ID, f"{group}.", write, **prefixed)
    assert f"a run will create {group}.state" in secure.command("check").stdout
    assert not broker.partitions(f"{group}.state")
    secure.run()
    assert "would resume with 4 saved keys" in secure.command("check").stdout
    assert f"not permitted to write to {group}.commands" in secure.command("hold", "pump-1", status=1).stderr


def test_check_lists_each_missing_permission(secure, broker):
    scores = broker.topic(1, f"{secure.group}-scores")
    allow_only(broker, ResourceType.TOPIC, scores, AclOperation.READ)
    allow_only(
        broker, ResourceType.TRANSACTIONAL_ID, secure.group, AclOperation.DESCRIBE, pattern=ResourcePatternType.PREFIXED
    )
    wait_for(lambda: secure.cli("check", *secure.arguments()).exit_code)
    failed = [line for line in secure.command("check", status=1).stdout.splitlines() if line.startswith("FAILED")]
    assert len(failed) == 2
    assert "not permitted to start transactions" in failed[0]
    assert f"grant WRITE on the topic {scores}" in failed[1]
    assert "not permitted to start transactions" in secure.error()
    assert f"not permitted to write to {scores}" in secure.error(kafka_guarantee="at-least-once")
