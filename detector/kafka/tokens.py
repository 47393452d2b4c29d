"""Bearer tokens for OAUTHBEARER, from an identity provider, a file or a program."""

import base64
import math
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote_plus, urlencode, urlsplit

import msgspec

from detector import http_client
from detector.config.kafka import KafkaSettings
from detector.errors import DetectorError, UsageError
from detector.kafka.port import Interrupted

ASSUMED_SECONDS = 300.0
"""The life of a token that does not tell its own."""
RENEW_AT = 0.5
"""The share of its life after which a token is replaced. librdkafka asks at 0.8 of what is left."""


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


class _Claims(msgspec.Struct):
    exp: float


class Tokens:
    """One for all the clients of a connection. Any thread may ask."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._token, self._renew_at, self._expiry = "", 0.0, 0.0

    def current(self) -> tuple[str, float]:
        """A token and when it expires. While no new one can be had, the old one serves to its end."""
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    self._take(*self._fetch())
                except DetectorError:
                    if now >= self._expiry:
                        raise
            return self._token, self._expiry

    def _take(self, token: str, seconds: float | None) -> None:
        now, expiry = time.time(), _expiry_of(token)
        if not token.isascii() or token.split() != [token]:
            raise Interrupted("the Kafka token is not one word of ASCII")
        if expiry <= now:
            raise Interrupted(f"the Kafka token expired {now - expiry:,.0f} s ago")
        self._token, self._expiry = token, min(expiry, now + (seconds or math.inf))
        if self._expiry == math.inf:
            self._expiry = now + ASSUMED_SECONDS
        self._renew_at = now + RENEW_AT * (self._expiry - now)

    def _fetch(self) -> tuple[str, float | None]:
        settings = self._settings
        if settings.token_url:
            return self._granted(settings.token_url)
        try:
            if settings.token_file:
                return Path(settings.token_file).read_text("ascii", "replace").strip(), None
            done = subprocess.run(
                settings.token_command, stdin=subprocess.DEVNULL, capture_output=True, timeout=settings.timeout
            )
        except OSError as error:
            raise Interrupted(f"cannot get a Kafka token from {error.filename}: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise Interrupted(f"kafka.token_command gave no token within {settings.timeout:g} s") from None
        if done.returncode:  # what it said is not shown, since it may hold a secret
            raise Interrupted(f"kafka.token_command failed with status {done.returncode}: run it by hand to see why")
        return done.stdout.decode("ascii", "replace").strip(), None

    def _granted(self, url: str) -> tuple[str, float | None]:
        """By OAuth 2's client credentials grant."""
        settings, host = self._settings, urlsplit(url).hostname
        form = {"grant_type": "client_credentials", **({"scope": settings.token_scope} if settings.token_scope else {})}
        login = quote_plus(settings.username or ""), quote_plus(settings.password() or "")
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        try:
            client = http_client.Client(url, settings.timeout, headers, login, settings.token_ca_file)
            answer = client.request("POST", body=urlencode(form).encode(), limit=2**20)
        except http_client.NoAnswer as error:
            raise Interrupted(f"cannot get a Kafka token from {host}: {error}") from None
        except OSError:
            raise UsageError(f"cannot read kafka.token_ca_file: {settings.token_ca_file}") from None
        if answer.status in (400, 401, 403):
            remedy = "check kafka.username, its password and kafka.token_scope"
            raise DetectorError(f"{host} refused {settings.username} a token ({answer.status}): {remedy}")
        with suppress(msgspec.DecodeError):
            grant = msgspec.json.decode(answer.body, type=_Grant, strict=False)
            return grant.access_token, grant.expires_in
        raise Interrupted(f"{host} answered {answer.status} {answer.reason}, with no Kafka token")


def _expiry_of(token: str) -> float:
    """A JSON Web Token tells it."""
    with suppress(IndexError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims).exp
    return math.inf
