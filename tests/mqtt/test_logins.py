"""Passwords, certificates and protocol versions."""

import socket
import threading
from contextlib import suppress

import pytest

from detector.config.mqtt import Broker, MqttSettings
from detector.errors import UsageError
from detector.mqtt.connection import connect
from tests.support.mosquitto import Mosquitto
from tests.support.servers import tool

PASSWORD = "s3cret/#@:,é"
QUOTED = "s3cret%2F#@:,%C3%A9"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    for name, lock in (("broker", ["-nodes"]), ("client", ["-passout", "pass:lock"])):
        request = [
            "req",
            "-x509",
            "-newkey",
            "ed25519",
            "-subj",
            f"/CN={name}",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
        ]
        tool("openssl", *request, *lock, "-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem")
    tool("mosquitto_passwd", "-c", "-b", folder / "passwords", "ann", PASSWORD)
    (folder / "password").write_text(PASSWORD + "\r\n", "utf-8")
    return folder


@pytest.fixture(scope="module")
def guarded(files):
    with Mosquitto(files, f"password_file {files}/passwords") as broker:
        with broker.publisher(lambda client: client.username_pw_set("ann", PASSWORD)) as publish:
            publish("a", {"flow": 1})
        yield broker


@pytest.fixture(scope="module")
def encrypted(files):
    settings = f"certfile {files}/broker.pem\nkeyfile {files}/broker.key\ncafile {files}/client.pem"
    with Mosquitto(files, settings + "\nrequire_certificate true\nallow_anonymous true") as broker:
        yield broker


def test_a_password_comes_from_the_address_a_variable_or_a_file_and_is_never_shown(cli, guarded, files, tmp_path):
    with_login, by_name = (
        guarded.url.replace("//", f"//ann:{QUOTED}@") + "/a",
        guarded.url.replace("//", "//ann@") + "/a",
    )
    results = [
        cli("run", with_login, "--stop-at-end", "--state", tmp_path, "--log-level", "debug"),
        cli("inspect", with_login),
        cli("check", by_name, env={"DETECTOR_MQTT_PASSWORD": PASSWORD}),
        cli("check", by_name, "--set", f"mqtt.password_file={files}/password"),
    ]
    assert [result.exit_code for result in results] == [0] * 4
    assert "username: ann" in results[1].stdout
    assert "s3cret" not in "".join(result.output for result in results)
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.iterdir() if path.is_file())


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_wrong_password_is_one_line(cli, guarded, version):
    result = cli("run", guarded.url.replace("//", "//ann:s3cret@") + "/a", "--set", f"mqtt.version={version}")
    assert (result.exit_code, result.stderr) == (1, f"error: {guarded.url} refused the connection: not authorized\n")


@pytest.mark.parametrize("text", ["s3cret\udce9", "s3cret" * 11_000], ids=["latin-1", "long"])
@pytest.mark.parametrize("name", ["username", "password", "key_password"])
def test_a_login_that_cannot_be_sent_is_refused(encrypted, files, name, text):
    given = {"username": "ann", "cert_file": str(files / "client.pem"), "key_file": str(files / "client.key")}
    settings = MqttSettings(ca_file=str(files / "broker.pem"), **given | {"key_password": "lock", name: text})
    with pytest.raises(UsageError, match=name) as refusal:
        connect(Broker("mqtts", "127.0.0.1", encrypted.port), settings)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("host", "left_out", "exit_code", "words"),
    [
        ("mqtts://127.0.0.1", [], 0, "subscribed to"),
        ("mqtts://localhost", [], 1, "is not trusted (Hostname mismatch"),
        ("mqtts://127.0.0.1", ["ca_file"], 1, "is not trusted"),
        ("mqtts://127.0.0.1", ["cert_file", "key_file"], 1, "a client certificate"),
        ("mqtts://127.0.0.1", ["key_password"], 2, "key_password"),
        ("mqtt://127.0.0.1", [], 2, "need an mqtts:// address"),
        ("mqtt://127.0.0.1", ["ca_file", "cert_file", "key_file"], 1, "it may need mqtts://"),
    ],
)
def test_certificates(cli, encrypted, files, host, left_out, exit_code, words):
    settings = {"ca_file": files / "broker.pem", "cert_file": files / "client.pem", "key_file": files / "client.key"}
    flags = [f"--set=mqtt.{k}={v}" for k, v in (settings | {"key_password": "lock"}).items() if k not in left_out]
    result = cli("run", f"{host}:{encrypted.port}/a", "--stop-at-end", *flags)
    assert (result.exit_code, words in result.stderr) == (exit_code, True), result.stderr


def test_a_broker_without_mqtt_5_is_read_with_3_1_1(cli, mosquitto):
    """Mosquitto cannot be made to refuse version 5, so a relay in front of it does."""

    def pump(source, sink):
        with suppress(OSError), sink:
            while data := source.recv(65_536):
                sink.sendall(data)

    def relay(server):
        with server.accept()[0] as client:
            assert b"MQTT\5" in client.recv(1000)
            client.sendall(b"\x20\2\0\1")
        client, broker = server.accept()[0], socket.create_connection(("127.0.0.1", mosquitto.port))
        threading.Thread(target=pump, args=[broker, client], daemon=True).start()
        pump(client, broker)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=relay, args=[server], daemon=True).start()
        result = cli("run", f"mqtt://127.0.0.1:{server.getsockname()[1]}/a", "--stop-at-end")
    assert (result.exit_code, "with MQTT 3.1.1" in result.stderr) == (0, True)
