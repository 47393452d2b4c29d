import contextlib
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from detector.http_client import Client, NoAnswer, UntrustedCertificate
from tests.support.servers import tool


class Echo(BaseHTTPRequestHandler):
    moved_to = "/new"

    def do_GET(self):
        self.send_response(302 if self.path == "/old" else 200)
        self.send_header("Location", self.moved_to)
        self.end_headers()
        self.wfile.write(f"{self.path} {self.headers['Authorization']}".encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(identity=None):
    with HTTPServer(("127.0.0.1", 0), Echo) as server, contextlib.ExitStack() as stack:
        if identity:
            server.socket = identity.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        yield f"{'https' if identity else 'http'}://127.0.0.1:{server.server_port}"


@pytest.fixture
def url():
    with serving() as address:
        yield address


def test_a_redirect_is_followed_only_on_request_and_an_answer_is_cut_at_the_limit(url):
    client = Client(url, 5, login=("u", "s3cret"))
    assert client.request("GET", "/old").status == 302
    assert client.request("GET", "/old", follow_redirects=True).body == b"/new Basic dTpzM2NyZXQ="
    assert client.request("GET", "/new", limit=3).body == b"/ne"


def test_proxy_variables_are_read_as_python_reads_them(url, monkeypatch):
    monkeypatch.setenv("http_proxy", url.removeprefix("http://"))
    monkeypatch.setenv("all_proxy", url.replace("http", "socks5"))
    assert Client(url, 5).request("GET", "/a").body == f"{url}/a None".encode()
    monkeypatch.setenv("no_proxy", "[::1],127.0.0.1")
    assert Client(url, 5).request("GET", "/a").body == b"/a None"


def test_certificates_are_loaded_only_for_tls_even_after_a_redirect(url, tmp_path, monkeypatch):
    pem, loads, load = tmp_path / "pem", [], ssl.SSLContext.load_default_certs
    request = "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=a", "-keyout", tmp_path / "key"
    tool("openssl", *request, "-addext", "subjectAltName=IP:127.0.0.1", "-out", pem)
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *given: loads.append(load(*given)))
    assert (Client(url, 5).request("GET", "/a").ok, loads) == (True, [])
    (identity := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem, tmp_path / "key")
    with serving(identity) as secure:
        monkeypatch.setattr(Echo, "moved_to", f"{secure}/new")
        with pytest.raises(UntrustedCertificate):
            Client(url, 5).request("GET", "/old", follow_redirects=True)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        client = Client(url, 5)
        assert [client.request("GET", "/old", follow_redirects=True).body for _ in "12"] == [b"/new None"] * 2
    assert len(loads) == 2


def test_a_failure_quotes_no_secret(url):
    with pytest.raises(NoAnswer) as failure:
        Client(url, 5, {"Authorization": "Bearer s3cret\nx"}).request("GET")
    assert "s3cret" not in str(failure.value)


def test_the_library_is_not_loaded_until_a_request():
    check = "import sys, detector.job, detector.monitor.web; sys.exit('httpx' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
