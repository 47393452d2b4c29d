import os
import re
import time
from pathlib import Path

import numpy as np
import pytest

from detector.model.results import Verdicts
from detector.monitor import labels, report, tally
from detector.monitor.server import serve
from detector.records import Messages, Output, Reject
from tests.support.servers import fetch, samples, tool, total
from tests.support.watched import HOSTILE_KEY, LiveFeed, Pumps, event, key_status, still_feed, still_stream

GOLDEN = Path(__file__).with_name("golden_scrape.prom")
VARYING = re.compile(r"^(detector_(?:loop_timestamp_seconds|latency_seconds_sum)) .*$", re.MULTILINE)
MEGABYTE = 1_000_000


@pytest.fixture
def monitor():
    with serve("127.0.0.1:0") as served:
        yield served


def scrape(monitor):
    return fetch(f"{monitor.url}/metrics")[1]


def busy_plant(monitor):
    first = [
        key_status("pump-1", "incident", [event("a1")], score=9.25),
        key_status(HOSTILE_KEY, "warming", learned=100, score=None),
    ]
    second = [key_status("fan", "held", score=None), key_status("pump-1")]
    silence = event("b2", key=None, sensor=None, kind="no_data")
    monitor.watch(still_feed(still_stream(first), still_stream(second, [silence], partition=1)))
    score = np.array([-1.5, 0.5, 3.0, 9.25, 1e6, np.nan, np.nan, np.nan])
    verdicts = Verdicts(np.array([0, 0, 0, 0, 0, 1, 2, 4], np.int8), score, score, score, score > 3.09)
    ten_seconds_ago = time.time_ns() - 10**10
    messages = Messages([b""] * 3, np.arange(3), times=np.array([ten_seconds_ago, ten_seconds_ago, -1]))
    events = [event("a1"), event("c3", kind="stuck"), event("c3", status="resolved", kind="stuck")]
    events.append(event("a1", status="escalated"))
    rejects = [Reject(7, "no_values", "", b""), Reject(8, "malformed", "", b"")]
    monitor.write(Output(events, None, verdicts, rejects, [0], messages))


def test_the_scrape_is_the_golden_one(monitor):
    """The metrics are a public interface. UPDATE_GOLDEN=1 rewrites the file after an addition."""
    busy_plant(monitor)
    text = re.sub(r'version="[^"]+"', 'version="X"', VARYING.sub(r"\1 0", scrape(monitor)))
    text = re.sub(r".*detector_process_.*\n", "", text)
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(text)
    assert text == GOLDEN.read_text()


def test_promtool_accepts_the_scrape_before_and_after_the_restore(monitor):
    assert tool("promtool", "check", "metrics", input=scrape(monitor)) == ""
    busy_plant(monitor)
    assert tool("promtool", "check", "metrics", input=scrape(monitor)) == ""


def test_counts_agree_with_what_a_real_stream_gave(monitor):
    feed, pumps = LiveFeed(), Pumps()
    feed.sinks = [monitor]
    monitor.watch(feed)
    records = [*pumps.healthy("a"), *pumps.healthy(HOSTILE_KEY, 25), "not a record", *pumps.faulty("a")]
    output = feed.send(records)
    scores = output.verdicts.score[~np.isnan(output.verdicts.score)]

    assert total(monitor.url, "detector_records_total") == len(records)
    assert total(monitor.url, "detector_rejects_total") == 1
    assert total(monitor.url, "detector_alarms_total") == output.verdicts.alarm.sum() > 0
    for bucket, count in samples(monitor.url, "detector_score_bucket"):
        assert count == (scores <= float(bucket["le"])).sum()
    assert ({"kind": "anomaly"}, 1) in samples(monitor.url, "detector_incidents_open")
    firing = {"id": output.events[0].id, "key": "a", "kind": "anomaly", "sensor": "flow"}
    assert samples(monitor.url, "detector_incident_firing") == [(firing, 1)]
    assert samples(monitor.url, "detector_key_warmup_ratio") == [({"key": HOSTILE_KEY}, 0.25)]

    feed.send(pumps.healthy("a"))
    assert samples(monitor.url, "detector_incident_firing") == [(firing, 0)]
    assert total(monitor.url, "detector_incidents_open") == 0


def test_a_resolved_incident_is_forgotten_in_time(monitor, monkeypatch):
    monitor.write(Output([event("a", status="resolved")]))
    assert len(samples(monitor.url, "detector_incident_firing")) == 1
    monkeypatch.setattr(tally, "RESOLVED_SECONDS", 0)
    assert samples(monitor.url, "detector_incident_firing") == []


def test_brief_incidents_that_no_scrape_has_room_for_are_counted(monitor):
    def brief(names):
        return Output([event(str(name), status=status) for name in names for status in ("firing", "resolved")])

    monitor.write(brief(range(tally.MAX_RESOLVED)))
    scrape(monitor)
    monitor.write(brief(range(-tally.MAX_RESOLVED - 7, 0)))
    assert total(monitor.url, "detector_incidents_unseen_total") == 7


def test_a_revoked_partition_takes_its_series_along(monitor):
    feed = LiveFeed()
    monitor.watch(feed)
    feed.send(Pumps().healthy("leaving") + Pumps().faulty("leaving"))
    assert "leaving" in scrape(monitor)
    feed.owned = []
    assert "leaving" not in scrape(monitor)


def test_a_scrape_does_not_wait_for_a_batch_that_compiles(monitor, monkeypatch):
    monkeypatch.setattr(report, "PATIENCE_SECONDS", 0.01)
    stream = still_stream([key_status("a")])
    monitor.watch(still_feed(stream))
    scrape(monitor)
    with stream.lock:
        assert total(monitor.url, "detector_keys") == 1
        assert fetch(f"{monitor.url}/status")[0] == 503


@pytest.mark.parametrize(("letter", "count"), [("k", 100_000), ('"', 2_000), ("😀", 2_000)])
def test_a_scrape_stays_under_a_megabyte_with_every_long_key_in_an_incident(monitor, letter, count):
    def incident(number, status="firing"):
        return event(f"{number:032x}", letter * 200 + str(number), status, sensor=letter * 300)

    keys = [key_status(each.key, "incident", [each], score=-1 / 3) for each in map(incident, range(count))]
    monitor.watch(still_feed(*(still_stream(keys[part::100], partition=part) for part in range(100))))
    monitor.write(Output([incident(-number, "resolved") for number in range(1, 5_000)]))
    monitor.write(Output([incident(-number, "escalated") for number in range(1, 5_000)]))
    text = scrape(monitor)

    assert len(text.encode()) < MEGABYTE
    assert f'detector_incidents_open{{kind="anomaly"}} {count}.0' in text
    assert f"detector_incidents_unlisted {count - 800}.0" in text
    assert f"detector_keys_unlisted {count - 300}.0" in text
    assert text.count("\ndetector_key_state{") == 300


def test_a_key_with_an_incident_is_listed_ahead_of_every_partitions_healthy_keys(monitor):
    crowd = still_stream([key_status(f"healthy-{number}") for number in range(1000)])
    monitor.watch(still_feed(crowd, still_stream([key_status("ill", "incident", [event("a", "ill")])], partition=1)))
    assert ({"key": "ill", "state": "incident"}, 1) in samples(monitor.url, "detector_key_state")


@pytest.mark.parametrize("letter", ["k", "\\", "\n", "é", "😀", "\ud800"])
def test_long_labels_are_cut_to_size_and_stay_apart(letter):
    cut = [labels.label(letter * length) for length in range(1, 400)]
    assert len(set(cut)) == len(cut)
    assert max(len(re.sub(r'[\\"\n]', "..", text).encode()) for text in cut) <= labels.MAX_LABEL_BYTES
