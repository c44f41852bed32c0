"""Four beds on alarm, with nine sensors that may stay stuck."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
import pytest

from benchmarks import cohorts
from benchmarks.test_files import MEASURED

ROWS = 100_000


@pytest.fixture(scope="module")
def ward(data):
    return cohorts.ward(data)


@pytest.mark.parametrize(("rows", "threads"), [(ROWS, 1), (10 * ROWS, 1), (ROWS, 2)])
def test_rows(timed, ward, rows, threads):
    log, name = ward.log(rows), f"{rows:,} rows, {threads} thread(s)"
    result = timed(
        "tracking alarm",
        name,
        lambda: ward.tracker(threads=threads).update(log),
        rows,
        3 if rows == ROWS else 1,
        rows == ROWS,
        unit=ward.inference_seconds(),
    )
    assert result.ok.all() and result.sdp[:4] == pytest.approx(ward.compile().evaluate(log[:4]).sdp)


def test_one_row_at_a_time(timed, ward):
    rows = ward.log(500).to_pylist()
    results = timed(
        "tracking alarm", "one dict a call", lambda: list(map(ward.tracker().update, rows)), len(rows), 3
    )
    assert [each.sdp[0] for each in results] == pytest.approx(ward.tracker().update(rows).sdp)


@pytest.mark.parametrize("beds", [1000, 10_000])
def test_units(timed, benchmark, ward, beds):
    log, tracker = ward.log(ROWS, beds), ward.tracker()
    timed("tracking alarm", f"{beds:,} beds", lambda: ward.tracker().update(log), ROWS, 2)
    tracemalloc.start()
    tracker.update(log)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    benchmark.extra_info.update(held_mib=round(held / 2**20), peak_mib=round(peak / 2**20))
    assert len(tracker.units) == beds


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="peak memory is read from /proc")
@pytest.mark.parametrize("rows", [2 * ROWS, 20 * ROWS])
def test_the_command(timed, benchmark, ward, rows, tmp_path):
    pyarrow.csv.write_csv(ward.log(rows), tmp_path / "log.csv")
    command = [
        sys.executable,
        "-c",
        MEASURED,
        "run",
        ward.path,
        tmp_path / "log.csv",
        "-o",
        tmp_path / "out.parquet",
    ]
    command += [
        "--decision",
        "LVFAILURE=TRUE",
        "--threshold",
        "0.1",
        "--hidden",
        "HYPOVOLEMIA",
        "--threads",
        "1",
    ]
    command += [
        "--sensors",
        ",".join(ward.observed),
        "--health",
        "stuck=0.01",
        "--time",
        "ts",
        "--unit",
        "bed",
    ]
    command += ["--lasts", "LVFAILURE=6h,HYPOVOLEMIA=6h,*_health=12h"]
    peak = timed(
        "tracking in a new process",
        f"{rows:,} rows",
        lambda: subprocess.check_output(command),
        rows,
        1,
        False,
    )
    benchmark.extra_info["peak_mib"] = round(int(peak) / 1024)
    assert pyarrow.parquet.read_metadata(tmp_path / "out.parquet").num_rows == rows
