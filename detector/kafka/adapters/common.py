"""What both adapters say and assume, so that they behave alike."""

import os
from collections.abc import Mapping
from typing import Any

from detector.config.kafka import KafkaSettings
from detector.errors import DetectorError, UsageError
from detector.kafka.port import Fenced, Interrupted

CLIENT_ID = "detector"
FETCH_WAIT_MS = 50
"""A waiting fetch holds up the next request on its connection, such as the first after a new assignment."""
BACKOFF_MS = 10
"""Before a retry. A transaction often has to wait a moment for the markers of the one before."""
RECONNECT_MAX_MS = 1000
IDLE_MS = 180_000
"""A connection is closed after this long unused. Azure drops it in silence after 240 s, and AWS after 350 s."""
REQUEST_BYTES = 1_000_000
"""Event Hubs closes the connection at 1,046,528."""
BATCH_BYTES = 256 * 1024
HEARTBEATS_PER_SESSION = 10
"""A member hears of a rebalance at its next heartbeat, and the whole group waits for it."""
METADATA_AGE_MS = 30_000
"""How soon added partitions are noticed."""
REBALANCE_SECONDS = 1.0
"""How long a member's `poll` waits for a rebalance to end."""
ABORT_SECONDS = 1.0
"""An abort is a courtesy to readers. Left alone, the broker aborts at the transaction's timeout."""


def milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000))


def merge(defaults: Mapping[str, Any], given: Mapping[str, Any], fixed: Mapping[str, Any]) -> dict[str, Any]:
    """The user's options over our defaults. The guarantees rest on `fixed`, so those cannot be overridden."""
    if clash := sorted(given.keys() & fixed.keys()):
        raise UsageError(f"the Kafka option {clash[0]} cannot be passed through: detector sets it itself")
    return {**defaults, **given, **fixed}


def require_files(settings: KafkaSettings) -> None:
    """The libraries report a missing certificate late, and not by name."""
    for name in ("ca_file", "cert_file", "key_file"):
        if (path := getattr(settings, name)) and not os.access(path, os.R_OK):
            raise UsageError(f"cannot read kafka.{name}: {path}")


def unreachable(brokers: str, settings: KafkaSettings, cause: str) -> Interrupted:
    hint = "is it up, and do kafka.tls and kafka.sasl match its listener?"
    return Interrupted(f"cannot reach Kafka at {brokers} within {settings.timeout:g} s ({cause}): {hint}")


def login_refused(brokers: str, settings: KafkaSettings, has_logged_in: bool = False) -> DetectorError:
    """A token that once worked may merely have expired while its client was idle."""
    if settings.sasl == "OAUTHBEARER":
        kind = Interrupted if has_logged_in else DetectorError
        return kind(f"Kafka at {brokers} refused the token: check its audience, scope and kafka.extensions")
    who = f" of {settings.username} with {settings.sasl}" if settings.sasl else ""
    return DetectorError(f"Kafka at {brokers} refused the login{who}: check the user, password and mechanism")


def not_permitted(doing: str, cause: str) -> DetectorError:
    return DetectorError(f"not permitted to {doing} ({cause}): `detector check` lists what is missing")


def instance_taken(settings: KafkaSettings) -> Fenced:
    return Fenced(f"another process joined the group as {settings.instance}: each needs its own kafka.instance")
