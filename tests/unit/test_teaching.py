"""Teaching a `Detector`: fitting, scoring without learning, limits, commands, and results as frames."""

from datetime import UTC, datetime, timedelta
from itertools import product

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from detector import Detector, UsageError
from detector.model.actions import Command
from detector.model.engine import teaching
from detector.state.models import FLEET, snapshot
from tests.support.engine import engine
from tests.support.engine import rows as batch_of
from tests.support.turbine import NOISE, columns, when, write

HOT = {"name": "hot", "when": "oil > 90", "for": timedelta(minutes=20)}


def frame(*span, **options):
    return pl.DataFrame(columns(*span, **options))


def fitted(**settings):
    return Detector(inputs=["wind"], **settings).fit(frame(0, 1000), time="time")


def firing(verdicts):
    return [event for event in verdicts.events if event.status == "firing"]


def blamed(events):
    return [event.sensors[0].name for event in events]


def test_a_fit_leaves_out_the_excluded_rows_and_reports():
    bad = np.isin(np.arange(1200), range(100, 400))
    model = Detector(inputs=["wind"]).fit(frame(0, 1200, loss=range(100, 400)), time="time", exclude=bad)
    assert (model.fitted.records, model.fitted.excluded, model.incidents()) == (1200, 300, [])
    assert model.fitted.keys[""].sensors["power"].error == pytest.approx(NOISE, rel=0.5)


def test_a_fit_keeps_other_keys_and_a_failed_one_changes_nothing():
    model = Detector().fit(frame(0, 500), "a", "time").fit(frame(0, 500, seed=1), "b", "time")
    with pytest.raises(UsageError, match="exclude must be true or false for each of the 500 rows"):
        model.fit(frame(0, 500), "a", "time", exclude=[1, 2])
    assert not np.isnan([model.score_many(frame(500, 510), key, "time").score for key in "ab"]).any()
    assert model.keys() == ["a", "b"]


def test_a_new_key_starts_from_the_fleet_also_after_saving(tmp_path):
    keys = [f"old{seed}" for seed in range(5) for _ in range(300)]
    fleet = pl.concat(frame(0, 300, seed=seed) for seed in range(5))
    Detector(inputs=["wind"]).fit(fleet, keys, "time", fleet=True).save(tmp_path / "fleet")
    verdicts = Detector.load(tmp_path / "fleet").update_many(frame(0, 200, seed=9, loss=range(150, 200)), "new", "time")
    assert [event.sensors[0].name for event in firing(verdicts)] == ["power"]


def test_fitting_every_key_again_keeps_the_fleets_model_until_another_is_made(cli, tmp_path):
    def fit(*flags, seeds=range(5)):
        history = write(tmp_path / "history.csv", **{f"old{n}": columns(0, 300, seed) for n, seed in enumerate(seeds)})
        return cli("fit", history, "--key", "unit", "--inputs", "wind", "--state", tmp_path / "models", *flags)

    def newcomer(model=None):
        model = model or Detector.load(tmp_path / "models")
        return model.update_many(frame(0, 200, seed=9), "new", "time").score

    assert fit("--fleet").exit_code == 0
    before = newcomer()
    assert not np.isnan(before[100:]).any()
    assert fit(seeds=range(10, 15)).exit_code == 0
    assert_array_equal(newcomer(), before)
    keys = [f"old{n}" for n in range(5) for _ in range(300)]
    refitted = Detector.load(tmp_path / "models").fit(pl.concat([frame(0, 300)] * 5), keys, "time")
    assert_array_equal(newcomer(refitted), before)
    refused = fit("--profile", "textbook")
    assert (refused.exit_code, "have profile sensors, not textbook" in refused.stderr) == (1, True)
    assert_array_equal(newcomer(), before)
    assert fit("--fleet", seeds=range(10, 15)).exit_code == 0
    assert (newcomer()[100:] != before[100:]).any()
    assert fit("--fleet", "--profile", "textbook").exit_code == 0


def test_scoring_a_frame_changes_nothing_and_is_score_for_each_row(tmp_path):
    model, rows = fitted(), frame(1000, 1040, loss=range(1020, 1030))
    twin = fitted()
    model.save(tmp_path / "before")
    verdicts = model.score_many(rows, time="time")
    model.score_many(rows, "stranger", "time")
    alone = [model.score(row, time=row.pop("time")).score for row in rows.to_dicts()]
    model.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    assert_allclose(verdicts.score, alone)
    assert verdicts.alarm[20:30].all() and verdicts.events == []
    for name, each in ("model", model), ("twin", twin):
        each.update_many(rows, time="time")
        each.save(tmp_path / name)
    assert (tmp_path / "model").read_bytes() == (tmp_path / "twin").read_bytes()


def test_the_fitted_history_itself_can_be_scored():
    verdicts = fitted().score_many(frame(0, 1000), time="time")
    assert not np.isnan(verdicts.score).any() and verdicts.alarm.mean() < 0.02


@pytest.mark.parametrize("method", [Detector.update_many, Detector.score_many])
def test_every_row_has_expected_values(method):
    healthy, rows = frame(1000, 1100), frame(1000, 1100, loss=range(1050, 1060))
    expected = method(fitted(), rows, time="time", expected=True).expected_frame()
    assert expected.columns == ["wind", "power", "oil"]
    assert_allclose(expected["power"], healthy["power"], atol=5 * NOISE)
    with pytest.raises(UsageError, match="expected=True"):
        method(fitted(), rows, time="time").expected_frame()


def test_verdicts_and_events_as_frames():
    verdicts = Detector(inputs=["wind"]).update_many(frame(0, 1000, loss=range(800, 830)), time="time")
    table, events = verdicts.to_frame(), verdicts.events_frame()
    assert table.row(0) == (None, None, None, False, "warming", None)
    assert table.row(810)[3:] == (True, "scored", "power")
    assert events.select("status", "sensor").rows() == [("firing", "power"), ("resolved", "power")]
    assert events["time"][0] == datetime.fromisoformat(verdicts.events[0].time)
    assert Detector().update_many(frame(0, 5), time="time").events_frame().schema == events.schema


@pytest.mark.parametrize("settings", [{"min_duration": "1h"}, {"limits": [HOT]}])
def test_a_duration_without_a_time_is_refused(settings):
    model = Detector(**settings)
    for call in lambda: model.update({"oil": 1.0}), lambda: model.update_many(frame(0, 5).drop("time")):
        with pytest.raises(UsageError, match="pass time="):
            call()
    assert model.keys() == []


def test_a_time_with_no_zone_is_in_the_timezone_setting():
    local = [datetime(2024, 1, 1, 12), datetime(2024, 7, 1, 12)]
    rows = pl.DataFrame({"time": local, "oil": [99.0, 1.0]})
    zoned = rows.with_columns(pl.col("time").dt.replace_time_zone("Europe/Berlin"))
    for given, time in (rows, "time"), (zoned, "time"), (rows.drop("time"), local):
        model = Detector(timezone="Europe/Berlin", limits=[HOT | {"for": 0}])
        events = model.update_many(given, time=time).events
        assert [event.time for event in events] == ["2024-01-01T11:00:00Z", "2024-07-01T10:00:00Z"]


def test_limits_give_the_same_events_a_record_at_a_time():
    rows = frame(0, 12).with_columns(oil=pl.Series([50.0, 95, 50, 95, 96, 97, 98, 50, 95, 95, 95, 95]))
    together, model = Detector(limits=[HOT]).update_many(rows, time="time").events, Detector(limits=[HOT])
    assert [event.time for event in together] == [when(5), when(7), when(10)]
    apart = []
    for row in rows.to_dicts():
        model.score({"oil": 0.0})
        apart += model.update(row, time=row.pop("time")).events
    assert apart == together


def test_a_name_that_is_no_sensor_gets_a_warning():
    with pytest.warns(UserWarning, match="the limit 'hot' needs 'oil'"):
        Detector(limits=[HOT]).update({"Oil": 99.0}, time=0)


def test_a_false_page_comes_back_only_when_it_is_much_larger():
    model = fitted()
    (page,) = firing(model.update_many(frame(1000, 1060, loss=range(1030, 1060), size=80), time="time"))
    (ended,) = model.mark(page.id, "false", note="curtailed")
    assert (ended.id, ended.status, ended.note) == (page.id, "resolved", "curtailed")
    assert firing(model.update_many(frame(1060, 1500, loss=range(1300, 1330), size=80), time="time")) == []
    (page,) = firing(model.update_many(frame(1500, 1800, loss=range(1700, 1730), size=600), time="time"))
    assert (page.sensors[0].name, page.offset in range(1700, 1730)) == ("power", True)
    with pytest.raises(UsageError, match="no incident has the id"):
        model.mark(page.id[::-1], "real")


@pytest.mark.parametrize(("kind", "cut"), [*product(["stuck", "missing"], [1099, 1150]), ("no_data", 1150)])
def test_a_false_fault_of_the_feed_comes_back_only_when_it_lasts_much_longer(kind, cut):
    table, model = np.random.default_rng(0).normal(size=(4000, 3)), Detector()
    times = 10.0 * np.arange(len(table))
    for start, length in (1000, 100), (1200, 100), (2000, 1500):
        if kind == "no_data":
            times[start:] += 10 * length
        else:
            table[start : start + length, 0] = 0.25 if kind == "stuck" else np.nan
    (page,) = firing(model.update_many(table[:cut], time=times[:cut]))
    assert (page.kind, bool(model.incidents())) == (kind, cut == 1099)
    model.mark(page.id, "false")
    (again,) = firing(model.update_many(table[cut:], time=times[cut:]))
    assert again.kind == kind and again.offset >= 1999


def test_a_hold_that_is_set_ahead_excuses_no_missing_sensor_before_it():
    table, model = np.random.default_rng(0).normal(size=(700, 2)), Detector()
    table[600:, 0] = np.nan
    model.update_many(pl.DataFrame(table[:600], ["a", "b"]), time=np.arange(600.0))
    model.hold(sensor="a", start=5000.0)
    verdicts = model.update_many(pl.DataFrame(table[600:], ["a", "b"]), time=np.arange(600.0, 700))
    assert [event.kind for event in firing(verdicts)] == ["missing"]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("verb", "later"), [("mark", range(1300, 1330)), ("accept", range(1060, 2500))])
def test_a_sensor_with_a_context_does_not_page_again_for_what_was_marked_false_or_accepted(seed, verb, later):
    model = Detector(inputs=["wind"]).fit(frame(0, 1000, seed), time="time")
    (page,) = firing(model.update_many(frame(1000, 1060, seed, loss=range(1030, 1060), size=80), time="time"))
    assert model.mark(page.id, "false") if verb == "mark" else model.accept()
    after = firing(model.update_many(frame(1060, 2500, seed, loss=later, size=80), time="time"))
    healthy = Detector(inputs=["wind"]).fit(frame(0, 1000, seed), time="time")
    anyway = blamed(firing(healthy.update_many(frame(1000, 2500, seed), time="time")))
    assert "power" not in blamed(after) and blamed(after) in ([], anyway)


def test_a_real_fault_is_not_learned_as_normal():
    model, loss = fitted(), range(1030, 9000)
    (page,) = firing(model.update_many(frame(1000, 1060, loss=loss), time="time"))
    model.mark(page.id, "real")
    verdicts = model.update_many(frame(1060, 6000, loss=loss), time="time")
    assert verdicts.alarm[-100:].all() and [event.id for event in model.incidents()] == [page.id]


def test_a_hold_is_set_ahead_for_a_key_that_has_yet_to_report():
    model = Detector()
    model.hold("new", start=datetime(2024, 1, 1, 0, 20), until=datetime(2024, 1, 1, 0, 40, tzinfo=UTC))
    states = model.update_many(frame(0, 5), "new", "time").to_frame()["state"]
    assert_array_equal(states, ["warming", "warming", "held", "held", "warming"])


@pytest.mark.parametrize("sensor", [None, "oil"])
@pytest.mark.parametrize(
    ("pattern", "left"), [("pump-*", ["fan", "pump1"]), ("pump[1]", ["fan", "pump-3", "pump1"]), ("*", [])]
)
def test_resume_calls_off_the_waiting_holds_that_it_matches_and_an_exact_name_wins(sensor, pattern, left):
    model = Detector()
    model.update_many(frame(0, 5), "pump[1]", "time")
    for key in "fan", "pump-3", "pump1":
        model.hold(key, sensor)
    model.resume(pattern, sensor)
    assert model._session.engine.awaited() == left


@pytest.mark.parametrize("others", [[], ["b"]])
def test_a_fit_ends_the_holds_of_its_own_keys_alone(others):
    model = Detector(limits=[HOT])
    for key in others:
        model.fit(frame(0, 500), key, "time")
    for key, sensor in product(("a", "new"), (None, "oil")):
        model.hold(key, sensor, note="commissioning")
    model.fit(frame(0, 500), "a", "time")
    engine = model._session.engine
    assert (list(engine.table.waiting), list(engine.limits.watches), engine.table.notes) == (["new"], ["new"], {})


def test_an_ended_limit_takes_no_mark_and_the_error_says_what_to_do():
    model = Detector(limits=[{"name": "hot", "when": "oil > 90"}])
    fired, _ = model.update_many([{"oil": 95}, {"oil": 50}]).events
    with pytest.raises(UsageError, match=r"A limit learns nothing from a mark.*change its `when` or `for`"):
        model.mark(fired.id, "false")


def test_a_muted_kind_is_never_raised():
    rows = frame(0, 1200, loss=range(800, 830)).with_columns(oil=pl.when(pl.int_range(1200) < 900).then("oil"))
    rules = {"power": {"mute": ["anomaly"]}, "oil": {"mute": ["missing"]}}
    said = [firing(Detector(inputs=["wind"], rules=each).update_many(rows, time="time")) for each in ({}, rules)]
    assert [[event.kind for event in events] for events in said] == [["anomaly", "missing"], []]


@pytest.mark.parametrize("seed", range(8))
def test_a_history_that_ends_in_a_fault_blames_no_other_sensor_later(seed):
    model = Detector(inputs=["wind"]).fit(frame(0, 1500, seed, loss=range(1480, 1500)), time="time")
    assert model.update_many(frame(20_000, 20_100, seed), time="time").events == []


def test_a_frozen_model_has_learned_the_whole_fit_and_nothing_after_it():
    frozen, probe = fitted(adapt=False), frame(9000, 9020)
    assert frozen.fitted == fitted().fitted
    worn = frame(1000, 5000).with_columns(pl.col("power") - np.linspace(0, 100, 4000))
    frozen.update_many(worn, time="time")
    assert_allclose(frozen.score_many(probe, time="time", expected=True).expected[:, 1], probe["power"], atol=4 * NOISE)


@pytest.mark.parametrize(
    ("invalid", "rule"), [(-9999, {"sentinels": [-9999]}), (-1, {"min": 0}), (2001, {"max": 2000})]
)
def test_a_fit_takes_an_invalid_reading_for_a_missing_one(invalid, rule):
    rng, keys = np.random.default_rng(0), np.repeat(list("pqrs"), 500)
    wind = rng.normal(9, 1.5, len(keys))
    power = 100 * wind + rng.normal(0, 8, len(keys)) + np.repeat([0, 500, -300, 90], 500)
    power[[100, 600, 1100]] = 1990, 1990, 10  # valid, whatever level is taken off them
    gone, later = rng.random(len(keys)) < 0.1, pl.DataFrame({"wind": wind[:200], "power": power[:200]})
    histories = [pl.DataFrame({"wind": wind, "power": np.where(gone, fill, power)}) for fill in (np.nan, invalid)]
    plain = Detector().fit(histories[0], keys, fleet=True)
    ruled = Detector(rules={"power": rule}).fit(histories[1], keys, fleet=True)
    assert ruled.fitted.keys == plain.fitted.keys
    assert ruled.fitted.keys["p"].sensors["power"].spread == pytest.approx(power[:500][~gone[:500]].std(ddof=1))
    scores = [model.update_many(later, "new").score for model in (plain, ruled)]
    assert np.isfinite(scores[0][-100:]).all()
    assert_array_equal(*scores)


@pytest.mark.parametrize(
    ("most_rows", "most_cells", "kept"), [(5000, 10**6, 900), (200, 10**6, 600), (5000, 2001, 667)]
)
@pytest.mark.parametrize("layouts", [["abc"], ["abc", "abd"]])
def test_a_fleets_model_is_the_same_in_any_batches(monkeypatch, layouts, most_rows, most_cells, kept):
    monkeypatch.setattr(teaching, "FLEET_ROWS", most_rows)
    monkeypatch.setattr(teaching, "FLEET_CELLS", most_cells)
    rng, offset = np.random.default_rng(0), np.arange(900)
    table = (rng.normal(size=(900, 3)) + 1e6 + 2 * (offset % 3)[:, None]).round(1)
    keys, modes, layout = ["p", "q", "r"] * 300, rng.choice(["x", "y"], 900).tolist(), rng.choice(len(layouts), 900)

    def fit(size):
        model = engine()
        model.begin_fit(fleet=True)
        for at in (slice(first, first + size) for first in range(0, 900, size)):
            columns = {"keys": keys[at], "modes": modes[at], "layout": layout[at], "layouts": [*map(tuple, layouts)]}
            model.process(batch_of(table[at], at.start, **columns))
        assert sum(len(part) for parts in model.fleet_history().values() for part in parts) == kept
        assert model.end_fit()["p"]["a"].spread == pytest.approx(table[::3, 0].std(ddof=1))
        return snapshot(model)[FLEET]

    assert fit(1) == fit(128) == fit(900)


def test_a_fleet_is_made_of_keys_whose_sensors_keep_changing():
    rng, keys = np.random.default_rng(0), ["p"] * 600 + ["q"] * 600
    table = [{"a": a, "b": b, f"job{row}": 1.0} for row, (a, b) in enumerate(rng.normal(size=(1200, 2)))]
    model = Detector().fit(table, keys, fleet=True)
    assert model.fitted.fleet


def test_a_command_ends_an_incident_only_after_its_page_has_been_given():
    model, table = Detector(), np.random.default_rng(0).normal(size=(500, 2))
    model.update_many(table, time=1e9 + np.arange(500))
    for second in range(150):
        with pytest.raises(UsageError, match="its time is before"):
            model.update(table[0], time=1e9 - 86_400 + second)
    assert model.resume() == []
    page, end = model.accept(note="mended")
    assert [(each.id, each.status, each.note) for each in (page, end)] == [
        (page.id, "firing", None),
        (page.id, "resolved", "mended"),
    ]
    assert model.update(table[0], time=1e9 - 86_000).events == []


def test_a_sensor_that_leaves_anothers_incident_is_still_in_its_own():
    table, model = np.random.default_rng(0).normal(size=(2000, 4)), engine()
    table[1000:, 0] += 30
    table[1100:, 1] += 30
    assert blamed(firing(model.process(batch_of(table[:1150], names=tuple("abcd"))))) == ["a", "b"]
    member = model.table.machines[0]["incidents.member"]
    member[1] = member[0]  # as when it has a further fault, and no slot is left for that
    for sensor in "ab":
        assert blamed(model.apply(Command(verb="accept", key="", sensor=sensor))) == [sensor]
    assert model.process(batch_of(table[1150:], 1150, tuple("abcd"))).events == []
