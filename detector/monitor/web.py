"""A server at an address that the user gave, whose failures are one line that holds no password."""

from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from detector.errors import DetectorError, UsageError
from detector.http_client import Client, NoAnswer

TIMEOUT_SECONDS = 10.0
QUOTED_BYTES = 200
"""How much of a refusal's body goes into the error."""


class Endpoint:
    """`http[s]://[USER:PASSWORD@]HOST[:PORT][/PREFIX]`, which may already end in `route`."""

    def __init__(self, url: str, name: str, route: str) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        # An unquoted / ? or # in a password would move the rest of it into the part that is shown.
        if not usable or parts.query or parts.fragment or "@" in parts.path:
            raise UsageError(f"the address of {name} must be http://HOST:PORT or https://USER:PASSWORD@HOST:PORT")
        credentials, _, host = parts.netloc.rpartition("@")
        self._name, self._base = name, f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix(route)}"
        user, _, password = credentials.partition(":")
        login = (unquote(user), unquote(password)) if credentials else None
        self._client = Client(self._base, TIMEOUT_SECONDS, {"Content-Type": "application/json"}, login)

    def __str__(self) -> str:
        return self._base

    def get(self, path: str) -> bytes:
        return self._request("GET", path, None)

    def post(self, path: str, value: Any) -> None:
        self._request("POST", path, msgspec.json.encode(value))

    def _request(self, method: str, path: str, body: bytes | None) -> bytes:
        try:
            answer = self._client.request(method, path, body)
        except NoAnswer as error:
            raise DetectorError(f"cannot reach {self._name} at {self}: {error}") from None
        if not answer.ok:
            said = " ".join(answer.body[:QUOTED_BYTES].decode(errors="replace").split()) or answer.reason
            raise DetectorError(f"{self._name} at {self} answered {answer.status}: {said}")
        return answer.body
