"""Clocks that jump, start wrong or fall back; and times that need care to be read."""

import zoneinfo
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import tensorsdp as ts
from tests.tracking.test_times import MOMENTS, QUERY, TIMED, one_by_one, written
from tests.tracking.test_tracker import LOG, PROBABILITY, example

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")

NOW = 1_700_000_000


def at(times):
    return [{"t": each, "S1": "pos"} for each in times]


@pytest.mark.parametrize("wrong", [2, 3, 20])
@pytest.mark.parametrize("jump", [3600, 86_400, 1e9])
def test_three_rows_take_a_jump_back(wrong, jump, tmp_path):
    times = NOW + np.r_[0:10, jump + np.arange(10, 10 + wrong), 10 + wrong : 16 + wrong]
    statuses, _ = one_by_one(example(), at(times), tmp_path)
    assert statuses == ["ok"] * (10 + wrong) + ["late"] * 2 + ["ok"] * 4
    assert example().update(at(times), errors="mark").status.tolist() == statuses


def test_a_clock_that_started_wrong(tmp_path):
    statuses, _ = one_by_one(example(), at([*(4e9 + np.arange(5)), *(NOW + np.arange(5))]), tmp_path)
    assert statuses == ["ok"] * 5 + ["late"] * 2 + ["ok"] * 3


def test_rows_that_are_sent_again_after_an_outage_stay_late(tmp_path):
    times = NOW + np.r_[0:10, 5000:5005]
    statuses, _ = one_by_one(example(), at([*times, *times, NOW + 5005]), tmp_path)
    assert statuses == ["ok"] * 15 + ["late"] * 14 + ["repeated", "ok"]


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2024-03-04 08:00 CET+01:00", "07:00"),
        ("2024-03-04 08:00 EST-0500", "13:00"),
        ("2024-03-04 08:00 UTC +01:00", "07:00"),
        ("2024-03-04 08:00 GMT-05:00", "13:00"),
        ("2024-03-04T08:00:00-0330", "11:30"),
    ],
)
def test_an_offset_means_what_it_says(text, utc):
    found = example().update(at([text])).to_pandas()["t"][0]
    assert found == datetime.fromisoformat(f"2024-03-04 {utc}").replace(tzinfo=UTC)


@pytest.mark.parametrize("text", ["2024-03-04 08-30-15", "2024-03-04_08-30-15", "2024-03-04 08.30.15"])
def test_a_time_of_day_with_dashes_or_points_is_read_right_or_refused(text):
    result = example().update(at([text]), errors="mark")
    assert not result.ok[0] or result.to_pandas()["t"][0] == datetime(2024, 3, 4, 8, 30, 15)


def test_a_zone_needs_no_files_of_the_system():
    zoneinfo.reset_tzpath([])
    zoneinfo.ZoneInfo.clear_cache()
    try:
        tracker = ts.compile(**QUERY).over_time(TIMED, time="t", time_zone="America/Chicago")
        found = tracker.update(at(["2024-07-04 08:00"])).to_pandas()["t"][0]
    finally:
        zoneinfo.reset_tzpath()
    assert found == datetime(2024, 7, 4, 13, tzinfo=UTC)


@pytest.mark.parametrize(
    ("dates", "times", "options"),
    [
        (written("%Y-%m-%d"), written("%H:%M:%S"), {}),
        (written("%d/%m/%Y"), written("%H.%M.%S"), {"time_format": "%d/%m/%Y %H.%M.%S"}),
        ([each.date() for each in MOMENTS], [each.time() for each in MOMENTS], {}),
        (pd.to_datetime(written("%Y-%m-%d")), written("%H:%M:%S"), {}),
    ],
)
def test_a_time_from_two_columns(dates, times, options):
    tracker = ts.compile(**QUERY).over_time(
        {"D": "100s", "*_health": "1000s"}, time=("Date", "Time"), **options
    )
    log = {"Date": dates, "Time": times, "S1": LOG["S1"], "S2": LOG["S2"]}
    result = tracker.copy().update(log)
    assert result.probability == pytest.approx(PROBABILITY, abs=1e-8)
    assert result.to_pandas().iloc[:, 0].tolist() == MOMENTS
    with pytest.raises(ts.ReadingError, match=r"row 2, .* the time is missing"):
        tracker.update(log | {"Time": [times[0], None, *times[2:]]})


def test_a_glob_that_matches_nothing():
    with pytest.raises(ts.QueryError, match=r"Z\*"):
        example({"Z*": 5})
