import contextlib
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from detector.http_client import Client, NoAnswer


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(302 if self.path == "/old" else 200)
        self.send_header("Location", "/new")
        self.end_headers()
        self.wfile.write(f"{self.path} {self.headers['Authorization']}".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def url():
    with HTTPServer(("127.0.0.1", 0), Echo) as server, contextlib.ExitStack() as stack:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        yield f"http://127.0.0.1:{server.server_port}"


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


def test_a_failure_quotes_no_secret(url):
    with pytest.raises(NoAnswer) as failure:
        Client(url, 5, {"Authorization": "Bearer s3cret\nx"}).request("GET")
    assert "s3cret" not in str(failure.value)


def test_the_library_is_not_loaded_until_a_request():
    check = "import sys, detector.job, detector.monitor.web; sys.exit('httpx' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
