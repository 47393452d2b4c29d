"""A real Schema Registry on loopback, Apicurio's, behind a gateway that adds a login, TLS and outages."""

import contextlib
import io
import json
import os
import shutil
import ssl
import subprocess
import tarfile
import tempfile
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fastavro
import pytest

from tests.support.broker import JAVA, free_port
from tests.support.command import wait_for

VERSION = "2.3.1.Final"
API = "/apis/ccompat/v6"
"""Where Apicurio serves Confluent's API."""


def _jar():
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "detector"
    folder = cache / f"apicurio-{VERSION}"
    for program in ("java", *(() if folder.exists() else ("mvn",))):
        if not shutil.which(program):
            pytest.skip(f"a Schema Registry needs `{program}`, which is not installed")
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            copy = ["mvn", "-B", "-q", "dependency:copy", artifact, "-DoutputDirectory=."]
            if (done := subprocess.run(copy, cwd=draft, capture_output=True, text=True)).returncode:
                pytest.skip(f"Maven could not fetch Apicurio Registry: {done.stdout[:500]}")
            with tarfile.open(next(Path(draft).glob("*.tar.gz"))) as archive:
                archive.extractall(Path(draft, "app"), filter="data")
            with contextlib.suppress(OSError):  # another process got there first
                Path(draft, "app").rename(folder)
    return next(folder.glob("*-runner.jar"))


class Registry:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}{API}"

    def register(self, subject, schema, **more):
        """The schema's id."""
        body = json.dumps({"schema": schema if isinstance(schema, str) else json.dumps(schema), **more}).encode()
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        with urllib.request.urlopen(
            urllib.request.Request(f"{self.url}/subjects/{subject}/versions", body, headers)
        ) as answer:
            return json.load(answer)["id"]

    def writer(self, subject, schema):
        """A function that makes a value into a message with this schema."""
        number = self.register(subject, schema)
        return lambda value: framed(number, schema, value)

    def global_id(self, subject):
        """Of the subject's latest version, in Apicurio's own API."""
        root = self.url.removesuffix(API)
        with urllib.request.urlopen(f"{root}/apis/registry/v2/groups/default/artifacts/{subject}/meta") as answer:
            return json.load(answer)["globalId"]

    def answers(self):
        with contextlib.suppress(OSError), urllib.request.urlopen(f"{self.url}/subjects"):
            return True


def framed(number, schema, value):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
    return b"\0" + number.to_bytes(4) + body.getvalue()


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("registry")
    command = [*JAVA, "-Xmx400m", "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-jar", _jar()]
    with (folder / "log").open("wb") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
        try:
            wait_for((started := Registry(port)).answers, 120)
            yield started
        finally:
            process.kill()


class _Forward(BaseHTTPRequestHandler):
    def do_GET(self):
        gate, status, body = self.server, self.server.failure, b""
        gate.paths.append(self.path)
        if self.headers["Authorization"] != gate.login:
            status = 401
        if status is None and self.path in gate.canned:
            status, body = gate.canned[self.path]
        if status is None:
            try:
                answer = urllib.request.urlopen(gate.target + self.path)
            except urllib.error.HTTPError as error:
                answer = error
            with answer:
                status, body = answer.status, answer.read()
        if status:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def gateway(registry, login=None, certificate=None):
    """Has a `url` and the `paths` asked for. Set `failure` to a status to answer with, or to 0 to hang up.

    `canned` maps a path to a status and a body, for what Confluent's server has and Apicurio lacks.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forward) as gate:
        gate.target, gate.login, gate.failure, gate.paths = registry.url, login, None, []
        gate.canned = {}
        gate.url = f"http{'s' if certificate else ''}://127.0.0.1:{gate.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            gate.socket = context.wrap_socket(gate.socket, server_side=True)
        threading.Thread(target=gate.serve_forever, args=[0.01]).start()
        try:
            yield gate
        finally:
            gate.shutdown()
