"""Default options: many rows with many tests hidden, and a service that sends one reading a call."""

import json
import subprocess
import sys
import time
import warnings

import pytest

from benchmarks.cohorts import cohort

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.TensorSDPWarning")

SERVICE = """
import json, sys, time
import tensorsdp as ts
keywords, readings = json.load(sys.stdin)
query, seconds, end = ts.compile(ts.read_network(sys.argv[1]), **keywords), [], time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    start = time.perf_counter()
    query.evaluate(readings[len(seconds) % len(readings)])
    seconds.append(time.perf_counter() - start)
    time.sleep(0.005)
print(max(seconds[1:]), sorted(seconds[-99:])[len(seconds[-99:]) // 2])
"""


@pytest.mark.parametrize("hidden", [15, 20, 30, None])
@pytest.mark.parametrize("name", ["hepar2", "andes", "pathfinder"])
def test_many_rows(timed, data, name, hidden):
    """A quarter of the leaves are read. Each round compiles a new query, so planning is included."""
    work = cohort(data, name)
    if hidden is not None and hidden >= len(work.observed):
        pytest.skip("the network has fewer leaves")
    work.keywords["hidden"] = work.observed[:hidden]
    codes, unit = work.codes(2000, distinct=True), work.inference_seconds()
    title = f"{len(work.keywords['hidden'])} hidden"
    result = timed(
        f"default options on {name}",
        title,
        lambda: work.compile().evaluate_codes(codes),
        2000,
        1,
        False,
        unit=unit,
    )
    assert result.ok.all()


def test_draws_to_a_tolerance(timed, data):
    work = cohort(data, "hepar2")
    result = work.compile(method="sampled", tolerance=0.01).evaluate_codes(work.codes(2000, distinct=True))
    timed("draws a row to ±0.01 at 99%", "hepar2", lambda: None, rounds=1, draws=round(result.draws.mean()))
    assert (result.sdp_upper - result.sdp_lower).max() <= 0.02


@pytest.mark.parametrize("cache", ["empty", "filled"])
@pytest.mark.parametrize("question", ["exact", "verdict"])
def test_the_slowest_call_after_the_first(timed, data, tmp_path_factory, monkeypatch, question, cache):
    work = cohort(data, "hepar2")
    more = {"hidden": work.observed[:8]} if question == "exact" else {"min_sdp": 0.9}
    given = json.dumps([work.keywords | more | {"observed": work.observed}, work.readings(work.codes(300))])
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path_factory.getbasetemp() / question))
    command = [sys.executable, "-c", SERVICE, work.path, "15" if cache == "empty" else "5"]
    slowest, last = map(float, subprocess.check_output(command, input=given, text=True).split())
    notes = {"more_seconds": slowest, "in the end": f"{last * 1e6:.0f} us"}
    timed("the slowest call after the first", f"{question}, cache {cache}", lambda: None, rounds=1, **notes)
    assert last <= slowest


@pytest.mark.parametrize("name", ["hepar2", "pathfinder"])
def test_the_forecast_of_a_long_job(timed, data, name):
    work, warned = cohort(data, name), []
    codes, query = work.codes({"hepar2": 200_000, "pathfinder": 25_000}[name], distinct=True), work.compile()
    query.evaluate_codes(codes[:100])  # The kernels are loaded.
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda message, *_: warned.append((time.perf_counter() - start, str(message)))
        start = time.perf_counter()
        work.compile().evaluate_codes(codes)
    notes = {"more_seconds": time.perf_counter() - start}
    notes |= {f"after {when:.1f} s:": text.split(".")[0] for when, text in warned if "will take" in text}
    timed("a long job, and its warning", name, lambda: None, rounds=1, **notes)
    assert len(notes) > 1 or notes["more_seconds"] < 90
