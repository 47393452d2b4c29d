"""A small HTTP client whose failures are one line that holds no password."""

import base64
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import msgspec

from detector.errors import DetectorError, UsageError

TIMEOUT_SECONDS = 10.0
QUOTED_BYTES = 200
"""How much of a refusal's body goes into the error."""


class _NoRedirects(HTTPRedirectHandler):
    """urllib would follow a redirected POST with a GET, and report success for alerts that nobody received."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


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
        self._headers = {"Content-Type": "application/json"}
        if credentials:
            self._headers["Authorization"] = "Basic " + base64.b64encode(unquote(credentials).encode()).decode()
        self._opener = build_opener(_NoRedirects)

    def __str__(self) -> str:
        return self._base

    def get(self, path: str) -> bytes:
        return self._request(path, None)

    def post(self, path: str, value: Any) -> None:
        self._request(path, msgspec.json.encode(value))

    def _request(self, path: str, body: bytes | None) -> bytes:
        try:
            return self._exchange(Request(self._base + path, body, self._headers))
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise DetectorError(
                f"cannot reach {self._name} at {self}: {getattr(cause, 'strerror', '') or cause}"
            ) from None

    def _exchange(self, request: Request) -> bytes:
        try:
            with self._opener.open(request, timeout=TIMEOUT_SECONDS) as response:
                return response.read()
        except HTTPError as refusal:
            with refusal:
                said = " ".join(refusal.read(QUOTED_BYTES).decode(errors="replace").split()) or refusal.reason
            raise DetectorError(f"{self._name} at {self} answered {refusal.code}: {said}") from None
