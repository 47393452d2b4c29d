"""A server at an address that the user gave, whose failures are one line that holds no password."""

from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec

from detector.errors import DetectorError, UsageError
from detector.http_client import Client, NoAnswer
from detector.text import masked

TIMEOUT_SECONDS = 10.0
QUOTED, MASKED_BYTES = 200, 1000
"""How much of a refusal's body goes into the error. More is masked first, since half a login looks like none."""


def split_login(url: str, refusal: str) -> tuple[SplitResult, tuple[str, str] | None]:
    """An HTTP address without its login, and that user and password. Raises UsageError with `refusal`."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    # An unquoted / ? or # in a login ends the host early, so part of the login would be shown and connected to.
    if not usable or "@" in parts.path + parts.query + parts.fragment:
        raise UsageError(refusal)
    credentials, _, host = parts.netloc.rpartition("@")
    user, _, password = credentials.partition(":")
    return parts._replace(netloc=host), (unquote(user), unquote(password)) if credentials else None


class Endpoint:
    """`http[s]://[USER:PASSWORD@]HOST[:PORT][/PREFIX]`, which may already end in `route`."""

    def __init__(self, url: str, name: str, route: str) -> None:
        refusal = f"the address of {name} must be http://HOST:PORT or https://USER:PASSWORD@HOST:PORT"
        parts, login = split_login(url if "://" in url else f"http://{url}", refusal)
        if parts.query or parts.fragment:
            raise UsageError(refusal)
        self._name, self._base = name, f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix(route)}"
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
            said = " ".join(answer.body[:MASKED_BYTES].decode(errors="replace").split()) or answer.reason
            raise DetectorError(f"{self._name} at {self} answered {answer.status}: {masked(said)[:QUOTED]}")
        return answer.body
