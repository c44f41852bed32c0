"""Times and units as feeds have them: repeated, late, far ahead, and written in many ways."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tensorsdp as ts
from tests.tracking.test_tracker import LOG, PROBABILITY, example, rows_of

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")

QUERY = {
    "network": ts.examples.figure1(),
    "decision": ("D", "pos"),
    "threshold": 0.6,
    "sensors": ["S1", "S2"],
    "health": ts.stuck(0.05),
}
TIMED = {"D": "100s", "S1_health": "1000s", "S2_health": "1000s"}
ROWS = rows_of(LOG)
MOMENTS = [datetime(2024, 3, 4, 8) + timedelta(seconds=each) for each in LOG["t"]]


def written(pattern):
    return [each.strftime(pattern) for each in MOMENTS]


def one_by_one(tracker, rows, tmp_path):
    """Each row's status and probability, with a restart before each."""
    found = []
    for row in rows:
        tracker.save(tmp_path / "state")
        result = tracker.load(tmp_path / "state").update(row)
        found.append((result.status[0], result.probability[0]))
    return [status for status, _ in found], np.array([probability for _, probability in found])


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (written("%Y/%m/%d %H:%M:%S"), {}),
        ([each.replace(" 0", " ").replace("/0", "/") for each in written("%Y/%m/%d %H:%M:%S")], {}),
        (written("%d %b %Y %H:%M:%S"), {}),
        (written("%B %d, %Y %I:%M:%S %p"), {}),
        (written("%a, %d %b %Y %H:%M:%S GMT"), {}),
        (written("%Y-%m-%d %H:%M:%S UTC"), {}),
        (written("%Y%m%dT%H%M%S"), {}),
        (written("%H:%M:%S"), {}),
        ([each.time() for each in MOMENTS], {}),
        (pl.Series([each.time() for each in MOMENTS]), {}),
        ([timedelta(days=1, seconds=each) for each in LOG["t"]], {}),
        ([each + 1_709_539_200 for each in LOG["t"]], {}),
        (written("%d/%m/%Y %H.%M.%S"), {"time_format": "%d/%m/%Y %H.%M.%S"}),
        (np.array(written("%Y%m%d%H%M%S"), float), {"time_format": "%Y%m%d%H%M%S"}),
        (list(map(int, written("%Y%m%d%H%M%S"))), {"time_format": "%Y%m%d%H%M%S"}),
        (1000 * np.array(LOG["t"]) + 1_709_539_200_123, {"time_format": "ms"}),
        (np.array(LOG["t"]) / 60, {"time_format": "min"}),
        (np.array(LOG["t"]) / 86_400 + 45_355, {"time_format": "days"}),
        (
            [*MOMENTS[:2], *((each - timedelta(hours=1)).replace(tzinfo=UTC) for each in MOMENTS[2:])],
            {"time_zone": "Europe/Oslo"},
        ),
    ],
)
def test_forms_of_time(times, options):
    tracker = ts.compile(**QUERY).over_time(TIMED, time="t", **options)
    assert tracker.update(LOG | {"t": times}).probability == pytest.approx(PROBABILITY, abs=1e-8)


@pytest.mark.parametrize(
    "text",
    [
        "04/03/2024",
        "13/03/2024",
        "2024/13/03",
        "8:00",
        "Mar 2024",
        "4 Mar",
        "4 Mar 24",
        "2024-02-30",
        "soon",
        True,
        "2024-03-04 08:00 CST",
        "2024-03-04 08:00 GMT+1",
    ],
)
def test_a_time_that_could_mean_two_things_is_refused(text):
    with pytest.raises(ts.ReadingError, match=r"row 1, column 't'.*is not a time.*time_format"):
        example().update({"t": text, "S1": "pos"})


@pytest.mark.parametrize(
    ("first", "likely"),
    [
        (20240304, "%Y%m%d"),
        (202403040800, "%Y%m%d%H%M"),
        (1.7e12, "ms"),
        (1.7e15, "us"),
        (1.7e18, "ns"),
        (45_355, "days"),
        (1e6, "s"),
    ],
)
def test_other_numbers_are_refused_where_a_duration_has_a_unit(first, likely, tmp_path):
    with pytest.raises(ts.ReadingError, match=f"time_format='{likely}'"):
        example(TIMED).update({"t": first, "S1": "pos"}, errors="mark")
    (tracker := ts.compile(**QUERY).over_time(TIMED, time="t", time_format=likely)).update(
        {"t": first, "S1": "pos"}
    )
    tracker.save(tmp_path / "state")
    assert example(TIMED).load(tmp_path / "state").update({"t": first, "S1": "pos"}).status[0] == "repeated"
    assert first > 2**53 or example().update({"t": first, "S1": "pos"}).ok


@pytest.mark.parametrize("step", ["10min", "h"])
@pytest.mark.parametrize("day", ["2024-03-30 22:00", "2024-10-26 22:00"])
def test_local_times_across_a_change_of_the_clocks(day, step):
    times = pd.date_range(day, periods=40, freq=step, tz="UTC")
    log = {"S1": np.random.default_rng(0).choice(["pos", "neg"], 40), "S2": ["pos"] * 40}
    tracker = ts.compile(**QUERY).over_time({"D": "1h"}, time="t", time_zone="Europe/Oslo")
    found = tracker.update(log | {"t": times.tz_convert("Europe/Oslo").strftime("%Y-%m-%d %H:%M").tolist()})
    assert found.probability == pytest.approx(example({"D": "1h"}).update(log | {"t": times}).probability)
    with pytest.raises(ts.ReadingError, match="is not a time that the clocks of Europe/Oslo show"):
        tracker.update({"t": "2025-03-30 02:30", "S1": "pos"})


def test_a_row_that_comes_again_moves_nothing(tmp_path):
    other = ROWS[1] | {"S1": "neg"}
    rows = [ROWS[0], ROWS[0], ROWS[1], other, dict(reversed(ROWS[1].items())), other, ROWS[2]]
    statuses = ["ok", "repeated", "ok", "ok", "repeated", "repeated", "ok"]
    clean = example().update([ROWS[0], ROWS[1], other, ROWS[2]]).probability
    whole, (found, probability) = example().update(rows), one_by_one(example(), rows, tmp_path)
    assert whole.status.tolist() == found == statuses
    assert whole.probability[whole.ok] == pytest.approx(clean) and probability[whole.ok] == pytest.approx(
        clean
    )


def test_other_numbers_in_one_bin_are_no_repeat():
    network = ts.examples.figure1().with_bins({"X2": {"pos": (1, 2), "neg": (0, 1)}})
    tracker = ts.compile(**QUERY | {"network": network}).over_time(TIMED, time="t")
    rows = [{"t": 0, "X2": each} for each in (1.5, 1.25, "1.50")]
    assert tracker.update(rows).status.tolist() == ["ok", "ok", "repeated"]


def test_a_late_row_is_an_error_only_in_the_order_of_its_own_table():
    (tracker := example()).update(ROWS[:3])
    result = tracker.copy().update(ROWS)
    assert result.status.tolist() == ["late", "late", "repeated", "ok", "ok"]
    assert result.probability[3:] == pytest.approx(PROBABILITY[3:])
    for rows in (ROWS[:2:-1], [{"t": 4e9 - 1e8 * n} for n in range(3)]):
        with pytest.raises(ts.ReadingError, match="is before the time of an earlier row"):
            tracker.copy().update(rows)
    with pytest.raises(ts.ReadingError, match=r"row 3, .* is before"):
        example().update([{"t": 4e9 - 1e8 * n} for n in range(3)])


@pytest.mark.parametrize("at", range(5))
@pytest.mark.parametrize("copies", [1, 2])
def test_a_time_far_ahead_costs_only_its_own_row(at, copies, tmp_path):
    rows = [*ROWS[:at], *[{"t": 2.5e9, "S1": "neg", "S2": "pos"}] * copies, *ROWS[at:]]
    result, (_, probability) = example().update(rows), one_by_one(example(), rows, tmp_path)
    assert result.status[at] == "invalid" and result.probability[result.ok] == pytest.approx(PROBABILITY)
    assert probability[result.ok] == pytest.approx(PROBABILITY)


def test_a_real_outage_loses_no_row(tmp_path):
    lasts, later = {"D": math.inf}, [row | {"t": row["t"] + 1e6} for row in ROWS[3:]]
    _, found = one_by_one(example(lasts), [*ROWS[:3], later[0], *ROWS[1:3], *later], tmp_path)
    assert found[-1] == pytest.approx(example(lasts).update(ROWS).probability[-1])


@pytest.mark.parametrize("twin", ["a", "A ", " A"])
def test_units_that_differ_only_in_case_or_blanks(twin, tmp_path):
    rows = [{"t": 0, "bed": "A"}, {"t": 1, "bed": twin}]
    with pytest.raises(ts.ReadingError, match=r"row 2, column 'bed': the units 'A' and .* differ only"):
        example(unit="bed").update(rows)
    with pytest.raises(ts.ReadingError, match="differ only"):
        one_by_one(example(unit="bed"), rows, tmp_path)
    assert example(unit="bed").update(rows, errors="mark").status.tolist() == ["ok", "invalid"]
    assert example(unit="bed").update([rows[1], rows[1] | {"t": 2}]).ok.all()


def test_a_long_gap_is_several_steps_or_an_error():
    later = {"D": ([ts.previous("D")], [[0.99, 0.01], [0.2, 0.8]])}
    query, rows = ts.compile(**QUERY), [{"t": t, "S1": "pos"} for t in (0, 60, 121, 360, 420)]
    by_rows = query.over_time(transitions=later).update([{"S1": "pos"}] * 3 + [{}] * 3 + [{"S1": "pos"}] * 2)
    stepped = query.over_time(transitions=later, time="t", step="1min")
    assert stepped.update(rows).probability == pytest.approx(by_rows.probability[[0, 1, 2, 6, 7]])
    with pytest.raises(ts.ReadingError, match=r"row 4.*usual gap is 60 s.*step='60s'"):
        query.over_time(transitions=later, time="t").update(rows)
    with pytest.raises(ts.ReadingError, match=r"more than the limit of .* steps"):
        stepped.update({"t": 1e12})


@pytest.mark.parametrize("form", [pd.DataFrame, lambda log: pd.DataFrame(log).to_dict("records"), dict])
def test_a_log_in_long_form_is_shown_its_pivot(form):
    log = {"t": [0, 0, 10], "sensor": ["S1", "S2", "S1"], "value": ["pos", "neg", "pos"]}
    with pytest.raises(ts.ReadingError, match="long form") as refusal:
        example().update(form(log))
    wide = eval(str(refusal.value).partition("that is ")[2], {"log": pd.DataFrame(log)})
    assert example().update(wide).probability[0] == pytest.approx(PROBABILITY[0])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"time_format": "weeks"}, "one of"),
        ({"time_zone": "Mars/Olympus"}, "such as 'Europe/Oslo'"),
        ({"step": "1s"}, "there are none"),
        ({"time": None, "time_zone": "UTC"}, "how to take the times"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(ts.QueryError, match=message):
        ts.compile(**QUERY).over_time({"D": 5}, **{"time": "t"} | keywords)
