"""Users' text as label values, spelt the same for Prometheus and Alertmanager."""

import hashlib

from detector.model.results import Event

MAX_LABEL_BYTES = 160
"""As written in a scrape. With the caps on series, it keeps a scrape under 1 MB whatever the keys are."""
DIGEST_BYTES = 6
"""Keeps apart the long values that start alike."""
ESCAPED = b'\\"\n'
"""Each of these takes two bytes in a scrape."""


def label(text: str) -> str:
    """The text, or if it is too long, its start and a digest of the whole.

    >>> label("pump-1"), label("x" * 500)[-16:]
    ('pump-1', 'xxx~c38c2bf3055c')
    """
    raw = text.encode(errors="backslashreplace")
    if _written_size(raw) <= MAX_LABEL_BYTES:
        return raw.decode()
    tail = "~" + hashlib.sha256(raw).digest()[:DIGEST_BYTES].hex()
    room = MAX_LABEL_BYTES - len(tail)
    head = raw[:room]
    if _written_size(head) > room:
        head = raw[: room // 2]
    return head.decode(errors="ignore") + tail


def incident_labels(event: Event) -> dict[str, str]:
    """What tells one incident from another. An empty value is the same as no label."""
    sensor = event.sensors[0].name if event.sensors else ""
    return {"id": event.id, "key": label(event.key or ""), "kind": event.kind, "sensor": label(sensor)}


def escalation_label(event: Event) -> str:
    """What tells an escalation from the incident's other alerts, the same on a replay. Empty for other events."""
    place = str(event.offset) + (f".{event.index}" if event.index is not None else "")
    return place if event.status == "escalated" else ""


def _written_size(raw: bytes) -> int:
    return 2 * len(raw) - len(raw.translate(None, ESCAPED))
