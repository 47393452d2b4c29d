"""What `Detector` takes, and what it says to the rest."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from detector import Detector, StateError, UsageError
from tests.support.command import json_lines
from tests.support.gaussian import assert_identical, correlated, joined

NAMES = ["flow", "current", "pressure"]
RECORDS = correlated(120, 3)
RECORDS[[70, 90], [0, 2]] = np.nan
DICTS = [{name: None if np.isnan(x) else x for name, x in zip(NAMES, row, strict=True)} for row in RECORDS.tolist()]
FRAME = pd.DataFrame(RECORDS, columns=NAMES)
MASKED = np.ma.array(np.nan_to_num(RECORDS), mask=np.isnan(RECORDS))


def new(**settings):
    return Detector("textbook", **{"warmup": 30} | settings)


def taught():
    model = new()
    model.update_many(FRAME)
    return model


def test_importing_the_package_does_not_import_numpy():
    subprocess.run([sys.executable, "-c", "import sys, detector; assert 'numpy' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    "rows",
    [
        RECORDS.tolist(),
        np.asfortranarray(RECORDS),
        RECORDS.astype(">f8"),
        MASKED,
        list(MASKED),
        MASKED.astype(object),
        [dict(zip(NAMES, row, strict=True)) for row in MASKED],
        DICTS,
        [{name: x for name, x in row.items() if x is not None} for row in DICTS],
        [{name: x and Decimal(x) for name, x in row.items()} for row in DICTS],
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes().astype(object),
        pl.DataFrame(DICTS),
    ],
)
def test_every_form_of_the_same_rows_gives_the_same_verdicts(rows):
    expected = [new().update_many(RECORDS)]
    assert_identical([new().update_many(rows)], expected)
    model = new()
    if isinstance(rows, pd.DataFrame):
        rows = [row for _, row in rows.iterrows()]
    elif isinstance(rows, pl.DataFrame):
        rows = rows.iter_rows(named=True)
    assert_identical([model.update(row) for row in rows], expected)


@pytest.mark.parametrize("frame", [FRAME, pl.DataFrame(DICTS)])
def test_columns_are_matched_by_name_and_vectors_by_the_keys_order(frame):
    model = new()
    parts = [model.update_many(frame[:50]), model.update_many(frame[50:100][NAMES[::-1]])]
    assert_identical([*parts, model.update_many(RECORDS[100:])], [new().update_many(RECORDS)])
    assert model.sensors == tuple(NAMES)


def test_a_sensors_name_is_its_own_label_whatever_other_models_were_given():
    for label in 1, 1.0, True:
        (model := new()).update({label: 5.0})
        assert model.sensors == (str(label),)


def test_a_row_of_a_frame_keeps_its_names_if_one_of_them_is_columns():
    (model := new()).update(pd.Series({"rows": 1.0, "columns": 2.0}))
    assert model.sensors == ("rows", "columns")


def test_each_key_has_its_own_order_and_width():
    model = new()
    model.update_many(FRAME, keys="a")
    model.update_many(FRAME[NAMES[::-1]], keys="b")
    model.update([1, 2], key=7)
    verdicts = model.update_many([RECORDS[0], RECORDS[0, ::-1], RECORDS[0]], keys=pl.Series(["a", "b", "c"]))
    assert verdicts.distance[0] == pytest.approx(verdicts.distance[1])
    assert model.keys() == ["7", "a", "b", "c"] and model[7].sensors == ("0", "1")
    assert "d" not in model
    with pytest.raises(KeyError):
        model["d"]


def test_a_hole_in_the_first_record_keeps_its_place(tmp_path):
    model = new()
    model.update([np.nan, 2, np.nan])
    model.save(tmp_path / "model")
    model = Detector.load(tmp_path / "model")
    model.update_many(RECORDS[:60])
    assert_allclose(model.mean, RECORDS[:60].mean(0))


def test_the_input_is_never_changed_or_kept():
    records, model = RECORDS.copy(), new()
    records[5, 1] = np.inf
    before = records.copy()
    first = model.update_many(records)
    model.update(records[0]), model.score(records[1]), model.whiten(records[:3])
    assert_array_equal(records, before)
    mean, numbers = model.mean, joined([first])[0]
    records[:] = 0
    assert_array_equal(model.mean, mean)
    model.update_many(before)
    assert_array_equal(joined([first])[0], numbers)


@pytest.mark.parametrize("rows", [[], np.empty((0, 3)), FRAME[:0]])
def test_no_rows_give_no_verdicts(rows):
    model = new()
    assert len(model.update_many(rows, keys=[], time=[])) == len(model.update_many(rows)) == 0
    assert model.keys() == []


START = datetime(2024, 3, 1, 12, 0, 0, 250_000)
MOMENTS = [START + timedelta(seconds=i) for i in range(120)]


@pytest.mark.parametrize(
    "times",
    [
        MOMENTS,
        [moment.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=2))) for moment in MOMENTS],
        [moment.replace(tzinfo=UTC).timestamp() for moment in MOMENTS],
        np.array(MOMENTS, "datetime64[ms]"),
        pd.DatetimeIndex(MOMENTS),
        pd.Series(MOMENTS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        pl.Series(MOMENTS).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    ],
)
def test_every_form_of_time_dates_an_event_alike(times):
    records, model = RECORDS.copy(), new()
    records[50:, 1] = np.nan
    many = new().update_many(records, time=times)
    assert_identical([model.update(record, time=time) for record, time in zip(records, times, strict=True)], [many])
    assert (many.events[0].kind, many.events[0].time) == ("missing", "2024-03-01T12:01:09.250000Z")


@pytest.mark.parametrize("time", [np.nan, pd.NaT, pd.NA, np.datetime64("NaT")])
def test_a_time_may_be_missing(time):
    assert_identical([taught().update(RECORDS[0], time=time)], [taught().update_many(RECORDS[:1], time=[time])])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.update([1, 2]), "has 3 sensors, not 2"),
        (lambda model: model.score([1, 2, 3, 4]), "has 3 sensors, not 4"),
        (lambda model: model.update(RECORDS), r"not of shape \(120, 3\); for several, use update_many"),
        (lambda model: model.update(3.0), "a dict or a vector"),
        (lambda model: model.update("123"), "'123', which is not a real number"),
        (lambda model: model.update([1, "2", 3]), r"record\[1\] is '2'"),
        (lambda model: model.update([1, 2j, 3]), "not a real number"),
        (lambda model: model.update(np.ones(3, complex)), "not a real number"),
        (lambda model: model.update({"flow": "31.9"}), "'flow' is '31.9'"),
        (lambda model: model.update({"flow": [1, 2]}), r"'flow' is \[1, 2\]"),
        (lambda model: model.update({"flow": 10**400}), "not a real number"),
        (lambda model: model.update({"flow": Decimal("sNaN")}), "not a real number"),
        (lambda model: model.update({"flow": 1, "at": np.datetime64(1, "ns")}), "'at' is"),
        (lambda model: model.update({1: 1, "1": 2}), "two sensors have the name '1'"),
        (lambda model: model.update({}), "no sensor has a usable value"),
        (lambda model: model.update(DICTS[0], key=1.5), "a key is text or a whole number"),
        (lambda model: model.update(DICTS[0], time="noon"), "a time is a datetime"),
        (lambda model: model.update(DICTS[0], time=True), "a time is a datetime"),
        (lambda model: model.update(DICTS[0], time=10**30), "a time is a datetime"),
        (lambda model: model.update(DICTS[0], time=np.arange(2)), "a time is a datetime"),
        (lambda model: model.update_many(FRAME, time=FRAME["flow"] > 0), "a time is a datetime"),
        (lambda model: model.update_many(FRAME, time=np.arange(120).astype("m8[ns]")), "a time is a datetime"),
        (lambda model: model.update(DICTS[0], time=1.7e12), "a number is seconds since 1970"),
        (lambda model: model.update(DICTS[0], time=np.datetime64("3000-01-01")), "not between the years"),
        (lambda model: model.update_many(RECORDS[0]), r"not of shape \(3,\)"),
        (lambda model: model.update_many(DICTS[0]), "for one record, use update"),
        (lambda model: model.update_many(pa.table(FRAME)), "pandas or polars .* not a Table"),
        (lambda model: model.update_many(pl.LazyFrame(DICTS)), "pandas or polars .* not a LazyFrame"),
        (lambda model: model.update_many(RECORDS[:, :2]), "has 3 sensors, not 2"),
        (lambda model: model.update_many([[1, 2, 3], [1, 2]]), "differ in length"),
        (lambda model: model.update_many(FRAME.assign(site="a")), r"column 'site'\[0\] is 'a'"),
        (lambda model: model.update_many(FRAME.assign(at=MOMENTS)), "'at' holds times"),
        (lambda model: model.update_many(pl.DataFrame({"flow": RECORDS[:, 0], "at": MOMENTS})), "'at' holds times"),
        (lambda model: model.update_many(FRAME[["flow", "flow"]]), "two sensors have the name 'flow'"),
        (lambda model: model.update_many(FRAME, keys="flow"), "names a column"),
        (lambda model: model.update_many(FRAME, keys=["a"]), "120 rows, but keys has"),
        (lambda model: model.update_many(FRAME, keys=[None] * 120), "a key is text or a whole number"),
        (lambda model: model.update_many(FRAME, keys=[["a"]] * 120), "a key is text or a whole number"),
        (lambda model: model.update_many(FRAME, time=MOMENTS[:5]), "120 rows, but time has"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_learned(call, message):
    model = taught()
    with pytest.raises(UsageError, match=message):
        call(model)
    assert_identical([model.score(RECORDS[0])], [taught().score(RECORDS[0])])


def test_a_refused_row_among_many_is_listed_and_costs_no_other_its_verdict():
    records = np.insert(RECORDS, [60, 80], [[np.nan] * 3, [1e200] * 3], axis=0)
    with pytest.warns(UserWarning, match="2 of 122 rows were refused, first row 60: no sensor"):
        verdicts = new().update_many(records)
    assert list(verdicts.rejects) == [60, 81] and np.isnan(verdicts.score[[60, 81]]).all()
    assert_array_equal(np.delete(verdicts.score, [60, 81]), new().update_many(RECORDS).score)


def test_events_at_a_refused_record_come_with_the_next():
    model = taught()
    for _ in range(30):
        with pytest.raises(UsageError):
            model.update([None] * 3)
    assert [event.status for event in model.update(RECORDS[0]).events] == ["firing", "resolved"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"warmpu": 5}, "did you mean warmup"),
        ({"profile": "plain"}, "profile must be sensors, textbook or independent"),
        ({"warmup": 2.5}, "warmup must be a whole number"),
        ({"alpha": 1}, "alpha must be above 0"),
        ({"project": 0}, "project must be"),
        ({"project": True}, "project must be"),
        ({"lower_tail": True}, "lower_tail must be off outside"),
        ({"rules": {"flow": {"minimum": 0}}}, "did you mean min"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(UsageError, match=message):
        Detector(**settings)


def test_settings_are_spelt_as_in_the_config_or_as_python_values():
    model = new(warmup=np.int64(30), rules={"flow": {"sentinels": [-9999]}}, evict_after=timedelta(hours=1))
    assert "evict_after=3600.0" in repr(model) and "min_duration=300.0" in repr(new(min_duration="5m"))
    assert_identical([model.update_many(FRAME.fillna({"flow": -9999}))], [new().update_many(FRAME)])


def test_the_command_line_and_python_go_on_from_each_others_state(cli, tmp_path):
    first, last, state = tmp_path / "first.jsonl", tmp_path / "last.jsonl", tmp_path / "state"
    first.write_text("".join(json.dumps(row) + "\n" for row in DICTS[:40]))
    last.write_text("".join(json.dumps(row) + "\n" for row in DICTS[80:]))
    flags = "--profile", "textbook", "--warmup", 30, "--state", state, "--scores", "-"
    assert cli("run", first, *flags).exit_code == 0
    model, expected = Detector.load(state), new().update_many(FRAME).score
    assert_allclose(model.update_many(FRAME[40:80]).score, expected[40:80], rtol=1e-9)
    model.save(state)
    resumed = json_lines(cli("run", first, last, *flags).stdout)  # the folder still knows that it has read the first
    assert_allclose([line["score"] for line in resumed], expected[80:], rtol=1e-5)


def test_a_path_that_ends_in_a_slash_makes_a_state_folder(cli, tmp_path):
    taught().save(f"{tmp_path}/state/")
    flags = "--profile", "textbook", "--warmup", 30, "--state", tmp_path / "state", "--scores", "-"
    [line] = json_lines(cli("run", "-", *flags, input=json.dumps(DICTS[0])).stdout)
    assert line["distance"] == pytest.approx(taught().score(DICTS[0]).distance, rel=1e-5)


def test_loading_may_change_a_threshold_but_not_the_shape(tmp_path):
    taught().save(path := tmp_path / "model")
    assert repr(Detector.load(path, alpha=0.2)) == repr(new(alpha=0.2))
    with pytest.raises(StateError, match="have profile textbook, not sensors"):
        Detector.load(path, profile="sensors")


def test_what_is_not_a_saved_model_is_refused(tmp_path):
    taught().save(path := tmp_path / "model")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(StateError, match="truncated"):
        Detector.load(path)
    with pytest.raises(StateError, match="holds no saved models"):
        Detector.load(tmp_path)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_datetime_index_is_the_time_and_the_results_keep_it(zone):
    index = pd.date_range("2024-01-01", periods=len(FRAME), freq="min", tz="UTC").tz_convert(zone)
    frame, limits = FRAME.set_index(index).assign(level=np.arange(len(FRAME))), [{"name": "a", "when": "level == 40"}]
    verdicts, model = new(limits=limits).update_many(frame, expected=True), new(limits=limits)
    assert verdicts.events[0].time == "2024-01-01T00:40:00Z"
    assert [event for _, row in frame.iterrows() for event in model.update(row).events] == verdicts.events
    assert verdicts.to_frame().index.equals(index) and verdicts.expected_frame().index.equals(index)
    assert verdicts.events_frame().time[0] == pd.Timestamp("2024-01-01T00:40Z")


@pytest.mark.parametrize("method", ["update_many", "fit"])
def test_a_warning_points_at_the_callers_line(method):
    with pytest.warns(UserWarning) as caught:
        getattr(new(warmup=2), method)([*DICTS, {"flow": None}])
    assert [warning.filename for warning in caught] == [__file__] * 2  # the short warm-up, and the empty row


def test_an_unknown_timezone_is_refused_at_once():
    with pytest.raises(UsageError, match="timezone must be a name like"):
        new(timezone="Berlin")


def test_a_hold_that_is_already_over_is_refused():
    model = new()
    model.update_many(FRAME, time=60 * np.arange(len(FRAME)))
    with pytest.raises(UsageError, match="already has a record from 1970-01-01T01:59:00Z"):
        model.hold(until=3600)


@pytest.mark.parametrize("order", [np.arange(120)[::-1], np.random.default_rng(0).permutation(120)])
def test_a_history_is_fitted_oldest_first(order):
    frame = FRAME.set_index(pd.date_range("2024-01-01", periods=120, freq="min"))
    keys, left_out = np.array(["a", "b"] * 60), np.arange(120) < 10
    ours = new().fit(frame.iloc[order], keys[order], exclude=left_out[order])
    in_order = new().fit(frame, keys, exclude=left_out)
    for key in "ab":
        assert_array_equal(ours[key].covariance, in_order[key].covariance)
