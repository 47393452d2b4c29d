"""A real Apache Kafka broker on loopback: the `broker` fixture, and `python -m tests.support.broker [PORT]`."""

import base64
import contextlib
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from confluent_kafka import KafkaException

from tests.support.topics import Topics

POM = Path(__file__).with_name("broker.pom.xml")
VERSION = os.environ.get("KAFKA_VERSION", "4.2.0")
"""4.3.0 to 4.3.2 lose a transaction's end in a partition with no leader, as a lone broker's are at its start."""
START_SECONDS = 120
USER, PASSWORD = "operator", "a-test-password"
"""For the secure listener, with SCRAM or PLAIN. The plain listener's anonymous user may do anything."""
JAVA = ["java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]

PROPERTIES = """
process.roles=broker,controller
node.id={number}
log.dirs={folder}/logs
listeners=PLAINTEXT://127.0.0.1:{port},SECURE://127.0.0.1:{secure_port},CONTROLLER://127.0.0.1:{controller_port}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters={voters}
auto.create.topics.enable=false
default.replication.factor={nodes}
min.insync.replicas={majority}
offsets.topic.replication.factor={nodes}
offsets.topic.num.partitions=1
transaction.state.log.replication.factor={nodes}
transaction.state.log.min.isr={majority}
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
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.secure.plain.sasl.jaas.config={security}.plain.PlainLoginModule required user_{user}="{password}";
listener.name.secure.scram-sha-256.sasl.jaas.config={security}.scram.ScramLoginModule required;
listener.name.secure.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
listener.name.secure.oauthbearer.sasl.jaas.config={security}.oauthbearer.OAuthBearerLoginModule required;
listener.name.secure.oauthbearer.sasl.server.callback.handler.class={security}.oauthbearer.OAuthBearerValidatorCallbackHandler
listener.name.secure.oauthbearer.connections.max.reauth.ms=3600000
sasl.oauthbearer.jwks.endpoint.url=file://{folder}/jwks.json
sasl.oauthbearer.expected.audience=kafka
sasl.oauthbearer.clock.skew.seconds=0
"""


class Unavailable(Exception):
    """This machine lacks something that a broker needs."""


def jars():
    """The folder of the broker's jars. Maven fills it the first time."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "detector"
    folder = cache / f"kafka-{VERSION}-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    for program in ("java", "openssl", *(() if folder.exists() else ("mvn",))):
        if not shutil.which(program):
            raise Unavailable(f"a Kafka broker needs `{program}`, which is not installed")
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            copy = ["mvn", "-B", "-q", "-f", POM, "dependency:copy-dependencies", f"-DoutputDirectory={draft}/jars"]
            copy.append(f"-Dkafka.version={VERSION}")
            if (done := subprocess.run(copy, capture_output=True, text=True)).returncode:
                raise Unavailable(f"Maven could not fetch Kafka: {done.stdout[:500]}")
            with contextlib.suppress(OSError):  # another process got there first
                Path(draft, "jars").rename(folder)
    return folder


_given_ports = set()


def free_port():
    """Never the same twice, in any worker: the system may offer a port again until its server has bound it."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % workers
    while True:
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            port = listener.getsockname()[1]
            if port not in _given_ports and port // 2 % workers == worker:  # Linux offers only odd ports
                _given_ports.add(port)
                return port


class Broker(Topics):
    """One node, with a plain listener at `address` and one with TLS and SASL at `secure_address`."""

    def __init__(self, folder, port=None, number=1, controller_ports=(), cluster_id=None, more=""):
        """The last four are for a node of a cluster. `more` is further properties."""
        self.folder, self.port, secure_port = Path(folder), port or free_port(), free_port()
        super().__init__(f"127.0.0.1:{self.port}")
        self.number, self.secure_address = number, f"127.0.0.1:{secure_port}"
        self.cert_file, self.key_file = self.folder / "cert.pem", self.folder / "key.pem"
        keys = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file://{self.folder}/jwks.json"
        self._java = [*JAVA, keys, "-Xmx512m", "-cp", f"{jars()}/*"]
        self._properties = self.folder / "server.properties"
        controllers = controller_ports or [free_port()]
        ports = {"port": self.port, "secure_port": secure_port, "controller_port": controllers[number - 1]}
        voters = ",".join(f"{node}@127.0.0.1:{port}" for node, port in enumerate(controllers, 1))
        nodes = {"number": number, "voters": voters, "nodes": len(controllers), "majority": len(controllers) // 2 + 1}
        login = {"security": "org.apache.kafka.common.security", "user": USER, "password": PASSWORD}
        self._properties.write_text(PROPERTIES.format(folder=self.folder, **ports, **nodes, **login) + more)
        self._make_certificate()
        self._format(cluster_id or new_cluster_id())

    def token(self, seconds=600, audience="kafka"):
        """A JSON Web Token for the secure listener, signed with the broker's own key."""
        claims = {"sub": USER, "aud": audience, "iat": int(time.time()), "exp": int(time.time() + seconds)}
        text = ".".join(_base64(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "one"}, claims))
        sign = ["openssl", "dgst", "-sha256", "-sign", self.key_file]
        return f"{text}.{_base64(subprocess.run(sign, input=text.encode(), capture_output=True, check=True).stdout)}"

    def _make_certificate(self):
        request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=broker".split()  # noqa: SIM905
        files = ["-keyout", self.key_file, "-out", self.cert_file]
        subprocess.run([*request, "-addext", "subjectAltName=IP:127.0.0.1", *files], check=True, capture_output=True)
        (self.folder / "keystore.pem").write_text(self.key_file.read_text() + self.cert_file.read_text())
        modulus = subprocess.check_output(["openssl", "rsa", "-in", self.key_file, "-noout", "-modulus"], text=True)
        key = {"kty": "RSA", "kid": "one", "e": "AQAB", "n": _base64(bytes.fromhex(modulus.partition("=")[2]))}
        (self.folder / "jwks.json").write_text(json.dumps({"keys": [key]}))

    def _format(self, cluster_id):
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}"]
        done = subprocess.run([*self._java, *tool, "-c", self._properties, *users], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"the broker's folder could not be formatted:\n{(done.stdout + done.stderr)[-3000:]}")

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


def new_cluster_id():
    return f"{uuid.uuid4().hex[:21]}A"


def _base64(content):
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


class Cluster(Topics):
    """Three nodes, each a broker and a controller. Every topic has three replicas, and a write needs two."""

    def __init__(self, folder, more=""):
        ports, cluster_id = [free_port() for _ in range(6)], new_cluster_id()
        more += "offsets.topic.num.partitions=3\ntransaction.state.log.num.partitions=3\n"

        def node(number):
            (own := Path(folder, str(number))).mkdir()
            return Broker(own, ports[2 + number], number, ports[:3], cluster_id, more)

        with ThreadPoolExecutor() as pool:
            self.nodes = dict(enumerate(pool.map(node, (1, 2, 3)), 1))
        super().__init__(",".join(node.address for node in self.nodes.values()))

    def is_whole(self):
        """Whether every replica is in step."""
        partitions = self._partitions()
        return bool(partitions) and all(len(each.isrs) == len(self.nodes) for each in partitions)

    def has_leaders(self, without):
        """Whether the cluster has recovered from the loss of a node, so that any write can succeed."""
        partitions = self._partitions(next(node for node in self.nodes.values() if node is not without))
        return bool(partitions) and all(each.leader > 0 and without.number not in each.isrs for each in partitions)

    def coordinator(self, topic, name):
        """The node that coordinates a group, given `__consumer_offsets`, or a transactional id."""
        code = 0
        for letter in name:
            code = (31 * code + ord(letter) + 2**31) % 2**32 - 2**31  # Java's hash of a string
        partitions = Topics(self.address).admin.list_topics(topic, timeout=START_SECONDS).topics[topic].partitions
        return self.nodes[partitions[abs(code) % len(partitions)].leader]

    def _partitions(self, asked=None):
        try:
            topics = Topics((asked or self).address).admin.list_topics(timeout=2).topics
        except KafkaException:
            return []
        return [partition for topic in topics.values() for partition in topic.partitions.values()]


@contextlib.contextmanager
def three_nodes(more=""):
    """A cluster whose data is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="detector-cluster-") as folder:
        cluster = Cluster(folder, more)
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(Broker.start, cluster.nodes.values()))
            yield cluster
        finally:
            cluster.close()
            for node in cluster.nodes.values():
                node.kill()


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
