"""A real Apache Kafka broker on loopback: the `broker` fixture, and `python -m tests.support.broker [PORT]`."""

import contextlib
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import pytest

from tests.support.topics import Topics

POM = Path(__file__).with_name("broker.pom.xml")
START_SECONDS = 120
USER, PASSWORD = "operator", "a-test-password"
"""For the secure listener, with SCRAM or PLAIN. The plain listener's anonymous user may do anything."""
JAVA = ["java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]

PROPERTIES = """
process.roles=broker,controller
node.id=1
log.dirs={folder}/logs
listeners=PLAINTEXT://127.0.0.1:{port},SECURE://127.0.0.1:{secure_port},CONTROLLER://127.0.0.1:{controller_port}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.bootstrap.servers=127.0.0.1:{controller_port}
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
share.coordinator.state.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=4194304
log.index.size.max.bytes=1048576
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location={folder}/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/cert.pem
listener.name.secure.ssl.client.auth=requested
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.secure.plain.sasl.jaas.config={security}.plain.PlainLoginModule required user_{user}="{password}";
listener.name.secure.scram-sha-256.sasl.jaas.config={security}.scram.ScramLoginModule required;
listener.name.secure.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
"""


class Unavailable(Exception):
    """This machine lacks something that a broker needs."""


def jars():
    """The folder of the broker's jars. Maven fills it the first time."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "detector"
    folder = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    for program in ("java", "openssl", *(() if folder.exists() else ("mvn",))):
        if not shutil.which(program):
            raise Unavailable(f"a Kafka broker needs `{program}`, which is not installed")
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            copy = ["mvn", "-B", "-q", "-f", POM, "dependency:copy-dependencies", f"-DoutputDirectory={draft}/jars"]
            if (done := subprocess.run(copy, capture_output=True, text=True)).returncode:
                raise Unavailable(f"Maven could not fetch Kafka: {done.stdout[:500]}")
            with contextlib.suppress(OSError):  # another process got there first
                Path(draft, "jars").rename(folder)
    return folder


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Broker(Topics):
    """One node, with a plain listener at `address` and one with TLS and SASL at `secure_address`."""

    def __init__(self, folder, port=None):
        self.folder, self.port, secure_port = Path(folder), port or free_port(), free_port()
        super().__init__(f"127.0.0.1:{self.port}")
        self.secure_address = f"127.0.0.1:{secure_port}"
        self.cert_file, self.key_file = self.folder / "cert.pem", self.folder / "key.pem"
        self._java = [*JAVA, "-Xmx512m", "-cp", f"{jars()}/*"]
        self._properties = self.folder / "server.properties"
        ports = {"port": self.port, "secure_port": secure_port, "controller_port": free_port()}
        login = {"security": "org.apache.kafka.common.security", "user": USER, "password": PASSWORD}
        self._properties.write_text(PROPERTIES.format(folder=self.folder, **ports, **login))
        self._make_certificate()
        self._format()

    def _make_certificate(self):
        request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=broker".split()  # noqa: SIM905
        files = ["-keyout", self.key_file, "-out", self.cert_file]
        subprocess.run([*request, "-addext", "subjectAltName=IP:127.0.0.1", *files], check=True, capture_output=True)
        (self.folder / "keystore.pem").write_text(self.key_file.read_text() + self.cert_file.read_text())

    def _format(self):
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        tool = ["kafka.tools.StorageTool", "format", "--standalone", f"--cluster-id={uuid.uuid4().hex[:21]}A"]
        subprocess.run([*self._java, *tool, "-c", self._properties, *users], check=True, capture_output=True)

    def start(self):
        """Start, or start again on the same data and ports."""
        log = self.folder / "broker.log"
        with log.open("ab") as file:
            self.process = subprocess.Popen([*self._java, "kafka.Kafka", self._properties], stdout=file, stderr=file)
        deadline = time.monotonic() + START_SECONDS
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the broker did not start:\n{log.read_text()[-3000:]}")

    def stop(self):
        """Shut down in good order."""
        self.process.terminate()
        self.process.wait(START_SECONDS)

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def running(port=None):
    """A broker whose data is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="detector-broker-") as folder:
        started = Broker(folder, port)
        try:
            started.start()
            yield started
        finally:
            started.kill()


@pytest.fixture(scope="session")
def broker():
    """One broker for the whole session. Tests keep apart by using fresh topic and group names."""
    try:
        jars()
    except Unavailable as why:
        pytest.skip(str(why))
    with running() as started:
        yield started


def main(port=9092):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt), running(int(port)) as started:
            started.topic(6, "sensors")
            print(f"Kafka is up, with an empty topic at {started.url('sensors')}. Ctrl-C stops it.", flush=True)
            started.process.wait()
    except (Unavailable, RuntimeError) as why:
        sys.exit(str(why))


if __name__ == "__main__":
    main(*sys.argv[1:])
