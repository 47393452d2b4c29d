"""Known faults, from a label field or from a file of intervals."""

import pandas as pd
import pytest

from tests.support.history import backtest, machine, minute, refusal, write

FAULTS = [(700, 760, "flow", 4), (1400, 1460, "power", -4)]


@pytest.fixture
def pumps(tmp_path):
    return write(tmp_path / "h.csv", machine("a", faults=FAULTS), machine("b", seed=1))


@pytest.fixture
def flags(tmp_path, pumps):
    """The arguments that backtest the pumps against this text of a faults file."""

    def make(text, history=pumps):
        (tmp_path / "f.csv").write_text(text)
        return history, "--key", "unit", "--ignore", "label", "--faults", tmp_path / "f.csv"

    return make


def spans(result):
    return [(fault["key"], fault["start"], fault["end"]) for fault in result["faults"]]


def test_intervals_give_the_figures_of_the_same_labels(cli, pumps, flags):
    rows = [f"{minute(first)},{minute(stop - 1)},a,{sensor}|speed,seal" for first, stop, sensor, _ in FAULTS]
    listed = backtest(cli, *flags("\n".join(["start,end,key,sensors,note", *rows])))
    labelled = backtest(cli, pumps, "--key", "unit", "--label", "label")
    assert listed["figures"] == labelled["figures"] | {"blamed_rightly": 2}
    assert (listed["faults"][0]["sensors"], listed["faults"][0]["note"]) == (["flow", "speed"], "seal")


@pytest.mark.parametrize(
    ("text", "more"),
    [
        ("\ufeffRepairs\r\n\r\nUnit;From;To;Cost\r\na;01.03.2025 11:40;01.03.2025 12:39;3,5\r\n;;;\r\n", []),
        ("Start Time,End Time,key,note\n3/1/2025 11:40 AM,3/1/2025 12:39 PM,a\n", ["--date-order", "mdy"]),
        ("start,end,key\n2025-03-01 12:40,2025-03-01 13:39,a\n", ["--timezone", "Europe/Berlin"]),
        ('"start","end","key"\n01/03/2025 11:40,01/03/2025 12:39,a\n20/02/2025,20/02/2025,a\n', []),
        ("start\tend\tkey\n1740829200\t1740832740000\ta\n", []),
    ],
)
def test_a_file_as_people_write_it(cli, flags, text, more):
    assert spans(backtest(cli, *flags(text), *more)) == [("a", minute(700), minute(759))]


def test_an_end_that_is_a_bare_date_takes_in_its_day(cli, flags):
    result = backtest(cli, *flags("start,end,key\n2025-03-01,2025-03-01,a\n"))
    assert spans(result) == [("a", minute(0), "2025-03-01T23:59:59.999999Z")]


@pytest.mark.parametrize("end", ["2025-03-01_12-39-00", "2025-03-01 12.39.00", "2025-03-01-12.39.00"])
def test_an_end_whose_clock_has_no_colons_is_no_bare_date(cli, flags, end):
    result = backtest(cli, *flags(f"start,end,key\n{minute(700)},{end},a\n"))
    assert spans(result) == [("a", minute(700), minute(759))]


@pytest.mark.parametrize(("day", "end"), [("2025-03-30", "21:59:59"), ("2025-10-26", "22:59:59")])
def test_that_day_ends_at_midnight_when_the_clocks_change(cli, flags, day, end):
    result = backtest(cli, *flags(f"start,end,key\n2025-03-01,{day},a\n"), "--timezone", "Europe/Berlin")
    assert result["faults"][0]["end"] == f"{day}T{end}.999999Z"


@pytest.mark.parametrize(("key", "caught"), [("a", 1), ("b", 0), ("[ab]", 1), ("", 1)])
def test_a_page_counts_only_for_a_fault_of_its_key(cli, flags, key, caught):
    figures = backtest(cli, *flags(f"start,end,key\n{minute(700)},{minute(759)},{key}\n"))["figures"]
    assert (figures["caught"], figures["false_pages"]) == (caught, 2 - caught)


def test_a_key_column_of_another_name_is_not_passed_over_in_silence(cli, flags):
    said = cli("backtest", *flags(f"start,end,pump\n{minute(700)},{minute(759)},a\n"), "--baselines", "none").stderr
    assert "columns not read: pump" in said
    assert "a fault of all 2 keys" in said


@pytest.mark.parametrize("more", [[], ["--set", "evict_after=3600"]])
def test_an_outage_is_caught_by_no_data(cli, tmp_path, flags, more):
    history = write(tmp_path / "gap.csv", machine("a").drop(range(900, 1000)), machine("b", seed=1))
    result = backtest(cli, *flags(f"start,end,key\n{minute(900)},{minute(999)},a\n", history), *more)
    (incident,), (fault,) = result["incidents"], result["faults"]
    assert (incident["kind"], incident["false_page"], incident["seconds"]) == ("no_data", False, 101 * 60)
    assert incident["records"] == (0 if more else 1)
    assert (fault["incident"], fault["delay_seconds"]) == (incident["id"], None)


def test_records_with_no_time_are_numbered(cli, tmp_path, flags):
    history = write(tmp_path / "plain.csv", machine(faults=FAULTS).drop(columns="time"))
    result = backtest(cli, *flags("start,end\n700,759\n", history))
    assert (spans(result), result["figures"]["caught"], result["days"]) == ([(None, 700, 759)], 1, None)
    assert "is no record number" in refusal(cli, *flags(f"start,end\n{minute(700)},{minute(759)}\n", history))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "needs a header"),
        ("start,end\n", "lists no fault"),
        ("when,key\n2025-03-01,a\n", "needs a header with the columns start and end, and begins 'when,key"),
        ("start,from,end\n2025-03-01,2025-03-01,2025-03-01\n", "'start' and 'from' could both be the start"),
        ("start,end\n2025-03-01,2025-03-02\n2025-03-01,soon\n", "line 3, end: 'soon' cannot be read as a time"),
        ("start,end\n2025-03-01,\n", "line 2, end: the time is empty"),
        ('start,end,note\n2025-03-01,2025-03-01,"seal\n2025-03-02,2025-03-02,\n', "line 3: check the quotes"),
        ("start,end\nunknown,unknown\n2025-03-01,2025-03-02\n", "line 2, start: 'unknown' cannot be read"),
        ("start,end\n2025-03-02,2025-03-01 10:00\n", "line 2: it ends at '2025-03-01 10:00', before its start"),
        ("start,end\n01/03/2025,02/03/2025\n", "set --date-order"),
        ("start,end,key\n2025-03-01,2025-03-02,c\n", "line 2: no key is 'c'; the keys are 'a', 'b'"),
        ("start,end\n2024-03-01,2024-03-02\n", "no fault lies within the history, which runs from 2025-03-01"),
        ("start,end\n" + "2025-03-01,2025-03-02\n" * 2 + "2025-03-01,2025-03-02,a\n", "line 4: the row has 3 cells"),
        pytest.param("start,end\n" + "2025-03-01,2025-03-02\n" * 10_001, "over 10,000 faults", id="too many"),
    ],
)
def test_a_bad_faults_file_is_one_line(cli, flags, text, said):
    assert said in refusal(cli, *flags(text))


@pytest.mark.parametrize(
    ("healthy", "faulty", "more"),
    [
        ("0.0", "2.0", []),
        ("False", "TRUE", []),
        ("Normal", "Attack", []),
        ("", "leak", []),
        ("1", "-1", ["--healthy", "1"]),
    ],
)
def test_labels_in_any_spelling(cli, tmp_path, healthy, faulty, more):
    table = machine(faults=FAULTS)
    path = write(tmp_path / "h.csv", table.assign(label=table.label.map({0: healthy, 1: faulty})))
    assert spans(backtest(cli, path, "--label", "label", *more)) == [
        ("", minute(700), minute(759)),
        ("", minute(1400), minute(1459)),
    ]


@pytest.mark.parametrize(
    ("healthy", "faulty", "said"),
    [
        ("0", "0", "the label 'label' is '0' in every record"),
        ("1", "1", "the label 'label' is '1' in every record"),
        ("", "", "no record has a value in the label field 'label'"),
        ("0", "", "marks no fault"),
        ("1", "-1", "say which values are healthy with --healthy"),
        ("running", "broken", "say which values are healthy with --healthy"),
    ],
)
def test_a_label_that_tells_nothing_is_one_line(cli, tmp_path, healthy, faulty, said):
    table = machine(faults=FAULTS)
    path = write(tmp_path / "h.csv", table.assign(label=table.label.map({0: healthy, 1: faulty})))
    assert said in refusal(cli, path, "--label", "label")


@pytest.mark.parametrize("span", ["03~01~2025 1140,03~01~2025 1239", "2025-03-01 11:40,2025-03-01 12:39"])
def test_a_fault_is_read_in_the_records_time_format_or_in_a_usual_one(cli, flags, tmp_path, span):
    table = machine("a", faults=FAULTS)
    table["time"] = pd.to_datetime(table["time"]).dt.strftime("%m~%d~%Y %H%M")
    table.to_csv(tmp_path / "odd.csv", index=False)
    arguments = flags(f"start,end,key\n{span},a\n", tmp_path / "odd.csv")
    assert spans(backtest(cli, *arguments, "--time-format", "%m~%d~%Y %H%M")) == [("a", minute(700), minute(759))]


@pytest.mark.parametrize("more", [[], ["--baselines", "none"]])
def test_a_fault_s_sensor_that_no_record_has_is_named(cli, flags, more):
    done = cli("backtest", *flags(f"start,end,key,sensors\n{minute(700)},{minute(759)},a,flow|presure\n"), *more)
    (warning,) = [line for line in done.stderr.splitlines() if "which no record has" in line]
    assert (done.exit_code, "presure" in warning, "flow" in warning) == (0, True, False)


def test_the_baselines_warm_up_on_the_history_when_the_detector_starts_from_a_state(cli, tmp_path, pumps):
    earlier = write(tmp_path / "old.csv", machine("a", seed=2), machine("b", seed=3))
    assert cli("fit", earlier, "--key", "unit", "--ignore", "label", "--state", tmp_path / "s").exit_code == 0
    arguments = pumps, "--key", "unit", "--label", "label"
    plain = backtest(cli, *arguments, baselines="limits,trees")["baselines"]
    fitted = backtest(cli, *arguments, "--state", tmp_path / "s", baselines="limits,trees")["baselines"]
    assert plain["limits"]["caught"] == 2
    for name, figures in plain.items():
        assert all(fitted[name][each] == figures[each] for each in ("alarms", "pages", "caught"))


def test_a_page_at_a_record_with_no_values_is_dated_there(cli, tmp_path, flags):
    table = machine("a")
    table.loc[1000:1100, ["flow", "power", "speed"]] = None
    result = backtest(cli, *flags(f"start,end\n{minute(1000)},{minute(1100)}\n", write(tmp_path / "empty.csv", table)))
    (page,) = (each for each in result["incidents"] if each["kind"] == "missing")
    assert (page["false_page"], page["seconds"], page["records"]) == (False, 60 * (1101 - page["offset"]), 1)
    (fault,) = result["faults"]
    assert (fault["incident"], fault["delay_seconds"]) == (page["id"], 60 * (page["offset"] - 1000))


@pytest.mark.parametrize("keys", ["a", "ab"])
def test_an_outage_between_two_files_is_not_taken_for_the_same_offset_in_the_second(cli, tmp_path, flags, keys):
    tables = [machine(key, seed=seed) for seed, key in enumerate(keys)]
    first = write(tmp_path / "1.csv", *(table[:900] for table in tables))
    second = write(tmp_path / "2.csv", *(table[1000:] for table in tables))
    result = backtest(cli, first, *flags(f"start,end\n{minute(900)},{minute(999)}\n", second))
    (page,), (fault,) = result["incidents"], result["faults"]
    assert (page["kind"], page["seconds"], fault["incident"]) == ("no_data", 101 * 60, page["id"])
