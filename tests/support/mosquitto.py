"""A real Mosquitto on loopback, and a run of the detector that reads from it."""

import getpass
import json
import os
import re
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from paho.mqtt import client as paho

from tests.support.broker import free_port
from tests.support.command import json_lines, started, wait_for
from tests.support.servers import ROOT

PROGRAM = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")


def documented_settings():
    """Those that the manual gives for mosquitto.conf."""
    return re.search(r"```conf\n(.*?)```", (ROOT / "docs/mqtt.md").read_text(), re.DOTALL)[1]


class Mosquitto:
    """It can be started again on the same port, with the sessions that it had at a clean stop."""

    def __init__(self, folder, settings="allow_anonymous true"):
        if PROGRAM is None:
            pytest.skip("mosquitto is not on PATH")
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config, self.log = folder / f"mosquitto-{self.port}.conf", folder / f"mosquitto-{self.port}.log"
        lines = [f"user {getpass.getuser()}", f"persistence_location {folder}/", f"listener {self.port} 127.0.0.1"]
        self._config.write_text("\n".join([*lines, documented_settings(), settings, ""]))

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([PROGRAM, "-c", self._config], stdout=log, stderr=log)
        wait_for(lambda: self.process.poll() is not None or self._listens())
        assert self.process.poll() is None, self.log.read_text()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *failure):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def publish(self, messages, qos=1, retain=False):
        """Pairs of a topic and bytes or a JSON value. It returns once the broker has them all.

        The packets are written here, all at once, since a client library would not make a burst of them.
        """
        packets = [_packet(0x10, _text("MQTT") + b"\4\2\0\0" + _text(""))]
        for number, (topic, value) in enumerate(messages):
            payload = value if isinstance(value, bytes) else json.dumps(value).encode()
            name = (number % 65_535 + 1).to_bytes(2) * qos
            packets.append(_packet(0x30 | qos << 1 | retain, _text(topic) + name + payload))
        expected = 4 + 4 * qos * (len(packets) - 1) + 2  # CONNACK, each PUBACK, PINGRESP
        with socket.create_connection(("127.0.0.1", self.port)) as link, link.makefile("rb") as answers:
            threading.Thread(target=link.sendall, args=[b"".join(packets) + b"\xc0\0"], daemon=True).start()
            assert answers.read(expected).endswith(b"\xd0\0")

    @contextmanager
    def publisher(self, prepare):
        """A function that publishes one message, through a paho client that `prepare` has given a login."""
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        prepare(client)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        try:
            yield lambda topic, value: client.publish(topic, json.dumps(value), 1, retain=True).wait_for_publish(30)
        finally:
            client.disconnect()
            client.loop_stop()


def _text(text):
    return len(text.encode()).to_bytes(2) + text.encode()


def _packet(kind, body):
    size, head = len(body), bytearray([kind])
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + body


@contextmanager
def running(log, *arguments, subscribed=True, **options):
    """`detector run` as a process, once it has subscribed. It is killed at the end of the block."""
    with log.open("w") as errors, started("run", *arguments, stderr=errors, **options) as process:
        wait_for(lambda: not subscribed or process.poll() is not None or "subscribed to" in log.read_text(), 120)
        assert process.poll() is None, log.read_text()
        yield process


def lines_in(path):
    """The whole lines of a file that is being written."""
    return json_lines(path.read_bytes().rpartition(b"\n")[0]) if path.exists() else []
