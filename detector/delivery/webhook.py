"""Each event as a POST of its JSON, signed as Standard Webhooks specifies."""

import base64
import hashlib
import hmac
import logging
import math
import time
from collections.abc import Sequence
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import msgspec

from detector.delivery.receiver import Receiver, Refused, fingerprint_of
from detector.errors import DetectorError, UsageError
from detector.http_client import Client, NoAnswer
from detector.model.results import Event
from detector.monitor.web import split_login
from detector.state.outbox import Queue

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 15.0
ANSWER_BYTES = 2**16
"""The answer is not used, but only one that was read to its end leaves the connection fit for the next event."""
LONGEST_RETRY_AFTER = 3600.0
SECRET_PREFIX = "whsec_"
WRONG_ADDRESS = (
    "a webhook must be http(s)://[USER:PASSWORD@]HOST[:PORT]/PATH, with the login percent-encoded "
    "and any other @ as %40"
)


def signing_keys(secrets: Sequence[str]) -> list[bytes]:
    """The key is the base64 text after the prefix. With several, as while one replaces another, each signs."""
    if not secrets:
        log.warning("webhooks are not signed, since DETECTOR_WEBHOOK_SECRET is not set")
    try:
        texts = [secret.strip().removeprefix(SECRET_PREFIX).rstrip("=") for secret in secrets]
        keys = [base64.b64decode(text + "=" * (-len(text) % 4), validate=True) for text in texts]
    except ValueError:
        keys = [b""]
    if not all(keys):
        raise UsageError(
            f"webhook_secret must be {SECRET_PREFIX} and then a key in base64: "
            f"`echo {SECRET_PREFIX}$(openssl rand -base64 32)` makes one"
        )
    return keys


class Webhook(Receiver):
    """Only the scheme and host are ever shown, since a path or a query may be the receiver's password."""

    for_people = False

    def __init__(self, url: str, keys: Sequence[bytes]) -> None:
        parts, login = split_login(url, WRONG_ADDRESS)
        self.name, self._keys = f"webhook {parts.scheme}://{parts.netloc}", keys
        self.fingerprint = fingerprint_of(url)
        headers = {"Content-Type": "application/json"}
        self._client = Client(parts.geturl(), TIMEOUT_SECONDS, headers, login, keep_alive=True)

    def serve(self, queues: Sequence[Queue], hurry: bool) -> int | None:
        taken = 0
        for queue in queues:
            for letter in queue.waiting(1):
                self._post(letter.event, letter.line)
                queue.discard([letter])
                taken += 1
        return taken or None

    def test(self, event: Event) -> None:
        self._post(event, msgspec.json.encode(event))

    def _post(self, event: Event, body: bytes) -> None:
        try:
            answer = self._client.request("POST", body=body, headers=self._headers(event, body), limit=ANSWER_BYTES)
        except NoAnswer as error:
            raise DetectorError(f"cannot reach {self.name}: {error}") from None
        if answer.status == HTTPStatus.GONE:
            raise Refused(f"{self.name} answered 410, so this run sends it nothing more", math.inf)
        if not answer.ok:  # its body is not quoted, since many servers repeat the path in it
            raise Refused(f"{self.name} answered {answer.status}", _retry_after(answer.headers.get("Retry-After", "")))

    def _headers(self, event: Event, body: bytes) -> dict[str, str]:
        """Receivers drop repeats by the id, and refuse an old timestamp, so each attempt is signed anew."""
        name = f"{event.id}-{event.status}-{event.offset}-{hashlib.sha256(body).hexdigest()[:8]}"
        now = str(int(time.time()))
        digests = [hmac.digest(key, f"{name}.{now}.".encode() + body, "sha256") for key in self._keys]
        signatures = " ".join("v1," + base64.b64encode(digest).decode() for digest in digests)
        return {"webhook-id": name, "webhook-timestamp": now} | ({"webhook-signature": signatures} if digests else {})


def _retry_after(header: str) -> float:
    """
    >>> _retry_after("120"), _retry_after("Wed, 21 Oct 2015 07:28:00 GMT"), _retry_after("soon")
    (120.0, 0.0, 0.0)
    """
    try:
        seconds = float(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
    return min(max(0.0, seconds), LONGEST_RETRY_AFTER)
