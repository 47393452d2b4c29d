"""A history is read from tape a batch at a time, and no figure or chart depends on where the batches end."""

import base64
import gzip
import json
import re
import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from detector.backtest import baselines, closeup, precision, timeline, truth
from detector.sources import files, lines
from tests.support.history import backtest, machine, minute, refusal, write

FLAGS = "--key", "unit", "--warmup", 100


def charts(path):
    packed = (gzip.decompress(base64.b64decode(text)) for text in re.findall(r"H4sI[\w+/=]+", path.read_text()))
    return json.loads(next(text for text in packed if text.startswith(b'{"timed"')))


@pytest.mark.parametrize("by_label", [True, False], ids=["label", "faults"])
def test_figures_and_charts_are_the_same_in_any_batches(cli, tmp_path, monkeypatch, by_label):
    a = machine("a", 700, [(300, 360, "flow", 4), (500, 520, "speed", 0.3)]).assign(duty=np.arange(700) // 150 % 2)
    b = machine("b", 700, [(50, 60, "flow", 1), (600, 700, "power", 5)], seed=1).assign(duty=0).drop(range(400, 480))
    (tmp_path / "f.csv").write_text(f"start,end,key\n{minute(300)},{minute(359)},a\n{minute(410)},{minute(450)},b\n")
    known = ["--label", "label"] if by_label else ["--faults", tmp_path / "f.csv", "--ignore", "label"]
    arguments = write(tmp_path / "h.csv", a, b), *FLAGS, "--mode", "duty", *known, "--report", tmp_path / "r.html"
    methods = "limits,trees" if by_label else "limits"
    whole = backtest(cli, *arguments, baselines=methods), charts(tmp_path / "r.html")
    assert whole[0]["figures"]["caught"] >= 2 and whole[1]["subjects"]
    for module, name, value in [
        (files, "CHUNK", 0), (lines, "MOST_LINES", 37), (precision, "AT_ONCE", 20), (truth, "PIECES_AT_ONCE", 5),
        (closeup, "ROWS_AT_ONCE", 1), (baselines, "TREES_AT_ONCE", 2),
    ]:  # fmt: skip
        monkeypatch.setattr(module, name, value)
    cut = backtest(cli, *arguments, baselines=methods), charts(tmp_path / "r.html")
    assert rounded(cut) == rounded(whole)


def test_on_skab_each_chart_departs_the_way_that_its_page_says(cli, data, tmp_path):
    flags = "--key-by-file", "--label", "anomaly", "--ignore", "changepoint", "--report", tmp_path / "r.html"
    backtest(cli, data / "skab" / "other", *flags)
    pages = [each for each in charts(tmp_path / "r.html")["subjects"].values() if each["kind"] in ("anomaly", "drift")]
    assert len(pages) >= 10
    for page in pages:
        said, drawn = page["sensors"][0], pd.DataFrame(page["traces"][0]).set_index("x").loc[: page["span"][0]]
        miss = (drawn.observed - drawn.expected).dropna().iloc[-3:].mean()
        assert miss * (said["observed"] - said["expected"]) > 0, page["summary"]


def test_a_fault_missed_under_an_open_incident_draws_the_sensor_that_is_out_all_along(cli, tmp_path):
    table = machine(length=1200, faults=[(700, 1200, "flow", 3)])
    table.loc[900:910, "speed"] += 0.6
    (tmp_path / "f.csv").write_text(f"start,end\n{minute(900)},{minute(910)}\n")
    known = "--faults", tmp_path / "f.csv", "--ignore", "label"
    backtest(cli, write(tmp_path / "h.csv", table), *known, "--report", tmp_path / "r.html")
    assert charts(tmp_path / "r.html")["subjects"]["fault-1"]["traces"][0]["name"] == "flow"


def rounded(result):
    return json.loads(json.dumps(result), parse_float=lambda text: float(f"{float(text):.10g}"))


def test_average_precision_in_several_passes_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(precision, "AT_ONCE", 100)
    rng = np.random.default_rng(0)
    key, faulty = rng.integers(0, 4, 3000), rng.random(3000) < 0.3
    faulty[key == 2] = False
    score = (rng.normal(size=3000) + faulty).round(1)
    expected = np.mean([average_precision_score(faulty[key == own], score[key == own]) for own in (0, 1, 3)])
    batches = list(zip(*(np.split(column, 10) for column in (key, score, faulty)), strict=True))
    assert precision.average_precision(lambda: batches, 4) == pytest.approx(expected)


def test_a_thinned_lane_keeps_its_spike_and_its_gap(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(timeline, "POINTS", 0)
    table = machine("a", 6000, [(4321, 4322, "flow", 50)]).drop(range(2000, 2030))
    backtest(cli, write(tmp_path / "h.csv", table), *FLAGS, "--ignore", "label", "--report", tmp_path / "r.html")
    [lane] = charts(tmp_path / "r.html")["timeline"]["lanes"]
    score = pd.Series(lane["score"], pd.to_datetime(lane["x"], unit="ms", utc=True), float)[minute(300) :]
    assert len(lane["x"]) < 2 * timeline.LEAST_POINTS
    assert (score.idxmax(), list(score.index[score.isna()])) == (
        pd.Timestamp(minute(4321)),
        [pd.Timestamp(minute(2030))],
    )


def test_eight_times_the_history_takes_no_more_memory(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "AT_ONCE", 1000)
    peaks = []
    for length in (1000, 100_000, 800_000):
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(length, 3))).add_prefix("s")
        table.assign(label=table.index % 50_000 // 50 == 12).to_parquet(path := tmp_path / f"{length}.parquet")
        del table
        tracemalloc.start()
        backtest(cli, path, "--label", "label", baselines="limits")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.25 * peaks[1]


def test_a_full_temporary_folder_is_named(cli, tmp_path, monkeypatch):
    path = write(tmp_path / "h.csv", machine())
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda buffering: open("/dev/full", "r+b", buffering))  # noqa: SIM115
    assert "No space left on device; set TMPDIR" in refusal(cli, path, status=1)


def test_the_timeline_reaches_a_page_after_the_last_usable_record(cli, tmp_path):
    table = machine("a", 700)
    table.loc[600:, ["flow", "power", "speed"]] = None
    flags = write(tmp_path / "h.csv", table), *FLAGS, "--ignore", "label", "--report", tmp_path / "r.html"
    (page,) = (each for each in backtest(cli, *flags)["incidents"] if each["kind"] == "missing")
    drawn = charts(tmp_path / "r.html")["timeline"]
    (mark,) = (each for each in drawn["lanes"][0]["incidents"] if each["kind"] == "missing")
    assert pd.Timestamp(page["time"]).timestamp() * 1000 == mark["span"][0] <= drawn["range"][1]
