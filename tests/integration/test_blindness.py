"""A feed of nothing but rejects pages, and says why."""

import gc
import json
import re
import time
import urllib.request
from subprocess import PIPE

import numpy as np
import pytest

from detector import blindness
from detector.decode.settings import InputSettings
from detector.model.actions import Command, Silence
from detector.model.settings import ModelSettings
from detector.records import Messages
from detector.stream import Stream
from tests.support.command import json_lines, started, wait_for

JUNK = b"ERROR upstream connection lost"
DELETION = b'{"before": {"flow": 1}, "after": null, "op": "d", "source": {}}'
LONG = Silence(10 * blindness.PATIENCE)


def good(ticks, timed=True):
    return [
        json.dumps({"flow": tick % 7, **({"time": 1_700_000_000 + tick} if timed else {})}).encode() for tick in ticks
    ]


class Fed:
    """A stream that is saved and restored before every step, as a Kafka partition may be."""

    def __init__(self, **settings):
        self.settings, self.entries, self.offset = ModelSettings(warmup=30, **settings), {}, 0

    def take(self, step):
        if isinstance(step, list):
            step, self.offset = Messages(step, self.offset + np.arange(len(step))), self.offset + len(step)
        self.stream = Stream(InputSettings(), self.settings)
        self.stream.restore(self.entries)
        events = self.stream.step(step).events
        self.entries |= self.stream.snapshot(changed_only=True)
        return [event for event in events if event.kind == "no_data"]


@pytest.mark.parametrize("before", [[], good(range(3)), good(range(99)), good(range(99), timed=False)], ids=len)
@pytest.mark.parametrize("no_data_after", [None, 60])
def test_rejects_alone_page_once_with_the_reason_and_a_usable_record_ends_it(before, no_data_after):
    fed = Fed(no_data_after=no_data_after)
    fed.take([*before, *[JUNK] * 10])
    fed.take([JUNK] * 15)
    assert fed.take(Silence(0.5)) == []
    [firing] = fed.take(LONG)
    assert re.search("25 records in a row rejected, the first because .*JSON", firing.summary)
    assert (fed.take(LONG), [event.id for event in fed.stream.incidents()]) == ([], [firing.id])
    [ended] = fed.take([JUNK, *good([100, 101])])
    assert (ended.id, ended.status, ended.offset) == (firing.id, "resolved", len(before) + 26)
    assert (fed.stream.incidents(), fed.stream.blindness.why) == ([], None)


@pytest.mark.parametrize(("rejects", "no_data_after"), [(0, 60), (1, 60), (10, None), (99, 0)])
def test_an_empty_feed_a_few_strays_or_no_data_turned_off_page_nobody(rejects, no_data_after):
    fed = Fed(no_data_after=no_data_after)
    if rejects:
        fed.take([JUNK] * rejects)
    assert fed.take(LONG) == []


@pytest.mark.parametrize("size", [1, 7, 100])
@pytest.mark.parametrize("tombstone", [None, DELETION], ids=["no payload", "a deletion"])
def test_a_tombstone_is_neither_a_reject_nor_a_sign_of_life(size, tombstone):
    fed, mixed = Fed(), [tombstone, JUNK] * 25 + [tombstone]
    for start in range(0, len(mixed), size):
        fed.take(mixed[start : start + size])
        assert fed.stream.blindness.heard == 0
    [firing] = fed.take(LONG)
    assert (firing.offset, "25 records in a row rejected" in firing.summary) == (1, True)
    assert (fed.take([tombstone]), fed.stream.blindness.heard) == ([], 0)
    [ended] = fed.take([tombstone, JUNK, *good([0]), tombstone])
    assert (ended.id, ended.status, ended.offset, fed.stream.blindness.heard) == (firing.id, "resolved", 54, 1)


def test_an_operator_can_end_it():
    fed = Fed()
    fed.take([JUNK] * 25)
    assert fed.take(LONG)
    assert [event.reason for event in fed.take(Command(verb="accept", key="*"))] == ["accepted"]
    assert fed.take(LONG) == []


def test_a_pipe_that_never_pauses_pages_and_its_port_says_why(tmp_path):
    events = tmp_path / "events"
    flags = "--events", events, "--set", "no_data_after=1s", "--metrics", "127.0.0.1:0"
    with started("run", "-", *flags, stdin=PIPE) as process:
        url = re.search(r"http://[^/]+", process.stderr.readline().decode())[0]
        process.stdin.write(b"\n".join(good(range(50))) + b"\n")

        def pages_after_more_junk():
            process.stdin.write((JUNK + b"\n") * 5)
            time.sleep(0.02)
            return events.exists() and events.stat().st_size

        wait_for(pages_after_more_junk)
        said = [urllib.request.urlopen(url + route).read().decode() for route in ("/-/healthy", "/status", "/")]
    assert [event["kind"] for event in json_lines(events)] == ["no_data"]
    assert all("in a row rejected" in text and "not valid JSON" in text for text in said)
    assert "Blind" in said[-1]


BROKEN = {
    "json": [
        JUNK,
        b"\xff",
        b'{"time": "noon", "flow": 1}',
        b'{"time": 1e99, "flow": 1}',
        b"[1, [",
        b'[{"time": "x"}, 1]',
    ],
    "influx": [JUNK, b"\xff", b"m flow=x", b"m flow=1 noon"],
    "telegraf": [JUNK, b'{"metrics": [1, {}]}'],
    "csv": [b"\xff", b"noon,1", b"1,2,3", b'"'],
}


@pytest.mark.parametrize("format", BROKEN)
@pytest.mark.parametrize("pivot", [(), ("time", "flow")], ids=["wide", "narrow"])
def test_a_reject_holds_its_batch_in_no_cycle(format, pivot):
    """The collector counts objects, not bytes, so it would let gigabytes of such batches pile up."""
    columns = ("time", "flow") if format == "csv" else ()
    stream = Stream(InputSettings(format=format, columns=columns, pivot=pivot), ModelSettings())
    payloads = BROKEN[format]
    stream.step(Messages(payloads, np.arange(len(payloads))))
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert stream.step(Messages(payloads, np.arange(len(payloads)))).rejects
        gc.collect()
        assert not [each for each in gc.garbage if isinstance(each, Messages | Exception)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
