"""Fitting a saved outbox to the receivers of this run, which may not be those of the last."""

import logging
from collections.abc import Mapping, Sequence

from detector.delivery.receiver import kind_of, unnumbered
from detector.state.outbox import Outbox
from detector.text import counted

log = logging.getLogger(__name__)

ABSENCE_SECONDS = 7 * 86_400
"""How long letters are kept for a receiver that runs no longer have, in case it was only forgotten."""
MOVING = "moving "
"""The prefix of a queue's temporary name, so that two queues can swap their names."""


def take_up(outbox: Outbox, fingerprints: Mapping[str, str], now: float) -> None:
    """Give each of this run's receivers its queue. `fingerprints` has each one's, by its name."""
    _recognise(outbox, fingerprints)
    enrol(outbox, list(fingerprints), now)
    for name, fingerprint in fingerprints.items():
        outbox.set_fingerprint(name, fingerprint)


def _recognise(outbox: Outbox, fingerprints: Mapping[str, str]) -> None:
    """Receivers of one name are numbered by their order, so a queue follows its receiver to a new number."""
    saved = dict(outbox.fingerprints)
    unmatched = [name for name in saved if saved[name] != fingerprints.get(name)]
    former: dict[str, str] = {}  # the saved name of each queue that moves, by its new name
    for name, fingerprint in fingerprints.items():
        alike = (old for old in unmatched if (unnumbered(old), saved[old]) == (unnumbered(name), fingerprint))
        if saved.get(name) != fingerprint and (old := next(alike, None)):
            unmatched.remove(old)
            former[name] = old
    # A queue that no receiver claims may have lost its name to another. It gets the name that those moves left free.
    for displaced in [name for name in unmatched if name in former]:
        free = displaced
        while free in former:
            free = former[free]
        former[free] = displaced
    for old in former.values():
        outbox.queue(MOVING + old)
        outbox.remove(old, MOVING + old)
    for name, old in former.items():
        outbox.queue(name)
        outbox.remove(MOVING + old, name)
        outbox.set_fingerprint(name, saved[old])


def enrol(outbox: Outbox, receivers: Sequence[str], now: float) -> None:
    """A new receiver takes over the letters of one of its kind that is gone, as when a wrong address is mended."""
    new = [name for name in receivers if name not in outbox.queues]
    for gone in [name for name in outbox.queues if name not in receivers]:
        queue = outbox.queues[gone]
        heir = next((name for name in new if kind_of(name) == kind_of(gone)), None)
        waiting, letters = counted(len(queue), "event") if len(queue) else None, queue.letters()
        if heir:
            new.remove(heir)
            outbox.remove(gone, heir)
            if waiting:
                log.info("%s takes over %s that waited for %s", heir, waiting, gone)
        elif not letters or letters[-1].queued_at < now - ABSENCE_SECONDS:
            outbox.remove(gone)
            if waiting:
                log.warning("dropped %s that waited over a week for %s, which this run does not have", waiting, gone)
        elif waiting:
            log.warning("the state holds %s for %s, which this run does not have", waiting, gone)
    for name in receivers:
        outbox.queue(name)
