"""The one HTTP client. httpx is slow to import, so it is loaded at the first request."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import httpx

LARGEST_ANSWER = 2**28
"""Bytes. The rest of a longer answer is not read."""


class NoAnswer(Exception):
    """The request failed before the whole answer came. The message holds no URL, since one may hold a secret."""


class UntrustedCertificate(NoAnswer):
    """The server's certificate failed its check, which waiting will not mend."""


@dataclass(frozen=True)
class Answer:
    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class Client:
    """Requests to one server, from one thread at a time."""

    def __init__(
        self,
        url: str,
        timeout: float,
        headers: Mapping[str, str] | None = None,
        login: tuple[str, str] | None = None,
        ca_file: str | None = None,
        keep_alive: bool = False,
    ) -> None:
        """Trusts the system's certificates, or those in `ca_file`. Raises OSError if that cannot be read.

        With `keep_alive`, requests that follow closely share a connection, and the server may get one of them twice.
        """
        import ssl

        self._url, self._timeout, self._login, self._keep_alive = url, timeout, login, keep_alive
        self._headers = {"User-Agent": "detector", "Accept-Encoding": "identity", **(headers or {})}
        self._has_authorities = bool(ca_file) or urlsplit(url).scheme == "https"
        """They are slow to load, and an http:// address needs them only if it redirects. Without them TLS fails."""
        self._trust = (
            ssl.create_default_context(cafile=ca_file)
            if self._has_authorities
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )

    def request(
        self,
        method: str,
        path: str = "",
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        limit: int = LARGEST_ANSWER,
        follow_redirects: bool = False,
    ) -> Answer:
        """Send to the client's URL with `path` added. Raises NoAnswer.

        A redirected POST would go on as a GET, and succeed though nobody received it, so none is followed by default.
        """
        import httpx

        steps: list[str] = []

        def trace(step: str, _: object) -> None:
            steps.append(step)
            if step.endswith("start_tls.started") and not self._has_authorities:
                self._trust.load_default_certs()
                self._has_authorities = True

        def attempt() -> Answer:
            self._pool.cookies.clear()  # they last only through one request's redirects
            with self._pool.stream(
                method, self._url + path, content=body, headers=headers, follow_redirects=follow_redirects,
                extensions={"trace": trace},
            ) as response:  # fmt: skip
                received = bytearray()
                for piece in response.iter_raw():
                    received += piece
                    if len(received) >= limit:
                        break
                return Answer(response.status_code, response.reason_phrase, response.headers, bytes(received[:limit]))

        try:
            try:
                return attempt()
            except (httpx.NetworkError, httpx.RemoteProtocolError):
                if "connection.connect_tcp.started" in steps:
                    raise
            return attempt()  # the server closed the kept connection just as it was used again
        except (httpx.LocalProtocolError, httpx.InvalidURL, ValueError, ImportError):  # their messages quote secrets
            raise NoAnswer("the address, the login or the proxy setting is not valid") from None
        except httpx.HTTPError as error:
            raise _explained(error) from None

    @cached_property
    def _pool(self) -> "httpx.Client":
        import httpx

        pool = httpx.Client(
            headers=self._headers, auth=self._login, timeout=self._timeout, verify=self._trust,
            proxy=_proxy(self._url), trust_env=False,
            limits=httpx.Limits(max_keepalive_connections=int(self._keep_alive)),
        )  # fmt: skip
        weakref.finalize(self, pool.close)
        return pool


def _proxy(url: str) -> str | None:
    """Python's own reading of http_proxy, https_proxy and no_proxy. httpx's fails on common values of them."""
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")


def _explained(error: BaseException) -> NoAnswer:
    """The operating system's words for the failure, if it is among the causes."""
    import ssl

    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return UntrustedCertificate(f"its certificate is not trusted ({cause.verify_message})")
    return NoAnswer(getattr(cause, "strerror", None) or str(error) or type(error).__name__)
