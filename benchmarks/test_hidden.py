"""Many hidden variables: the sweeps, and the methods that give an interval."""

import subprocess
import sys

import numpy as np
import pytest

import tensorsdp as ts
from benchmarks import workloads
from benchmarks.peer import engine_for, to_pyagrum
from tensorsdp.backends.numba.backend import NumbaBackend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.cells import Cells
from tests.cases import assert_holds, case_names, load_case
from tests.routes import any_rule
from tests.test_large import D, naive

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.IntervalWarning")


def timed_case(timed, data, group, label, name, rounds=3, **options):
    query, rows = load_case(data, name, threads=1, **options)
    result = timed(group, label, lambda: query.evaluate(rows[0]["reading"]), rounds=rounds, warm=rounds > 1)
    assert_holds(result, rows, ["variance"] * (options.get("variance") is False))
    return result


@pytest.mark.parametrize("method", ["exact", "dense", "enumerate"])
@pytest.mark.parametrize("sensors", [2, 4, 6, 8, 10])
def test_growth_with_h(timed, sensors, method):
    names = [f"S{n + 1}" for n in range(sensors)]
    network, reading = ts.examples.chain(sensors), dict.fromkeys(names, "pos")
    query = ts.compile(network, **D, sensors=names, method=method, threads=1)
    rounds = 1 if method == "enumerate" else 50
    result = timed(
        f"{sensors} sensors on a chain, one reading",
        method,
        lambda: query.evaluate(reading),
        1,
        rounds,
        rounds > 1,
    )
    assert result.sdp[0] == pytest.approx(ts.compile(network, **D, sensors=names).evaluate(reading).sdp[0])


@pytest.mark.parametrize("method", ["exact", "dense"])
@pytest.mark.parametrize("variance", [False, True])
def test_sixteen_sensors(timed, data, variance, method):
    group = f"16 sensors on a chain, {'with the variance' if variance else 'SDP alone'}"
    timed_case(
        timed,
        data,
        group,
        method,
        "large-chain-16",
        30 if method == "exact" else 2,
        method=method,
        variance=variance,
    )


LARGE = "The large cases, against numpy.argsort"


def test_argsort(timed):
    keys = np.random.default_rng(0).random(3**15)
    assert timed(LARGE, "argsort of 3^15 floats", lambda: np.argsort(keys), rounds=2)[0] == keys.argmin()


@pytest.mark.parametrize("name", case_names("large-*"))
def test_large_cases(timed, data, name):
    timed_case(timed, data, LARGE, name, name, 2)


_PEAK = """
import sys, pathlib, tensorsdp
from tests.cases import assert_holds, load_case
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1024
start = peak()
query, rows = load_case(pathlib.Path(sys.argv[1]), sys.argv[2], memory_limit=sys.argv[3], threads=int(sys.argv[4]))
assert_holds(query.evaluate(rows[0]["reading"]), rows)
print(peak() - start)
"""


@pytest.mark.parametrize(("limit", "threads"), [("4GiB", "1"), ("4GiB", "2"), ("256MiB", "2")])
def test_peak_memory(timed, benchmark, data, limit, threads):
    command = [sys.executable, "-c", _PEAK, data, "large-naive-48", limit, threads]
    name = f"memory_limit {limit}, threads {threads}"
    peak = int(
        timed(
            "48 tests in a new process", name, lambda: subprocess.check_output(command), rounds=1, warm=False
        )
    )
    benchmark.extra_info["peak_mib beyond the import"] = peak
    assert peak <= {"4GiB": 4096, "256MiB": 256}[limit]


RATE = "The tiled sweep with the variance, for each multiply-add"


def test_dgemm(timed):
    ones = np.ones((2000, 2000))
    assert timed(RATE, "dgemm", lambda: ones @ ones, 2000**3)[0, 0] == 2000


@pytest.mark.parametrize("rank", [2, 8, 27, 64, 288])
def test_tiled_sweep(timed, rank):
    random, side = np.random.default_rng(0), 5000
    cells = Cells.of(random.random((1, 2, 1, rank, side)), random.random((1, 1, rank, side)))
    decided = any_rule(2, 0.5).decide(cells.posterior())
    sums = timed(
        RATE,
        f"rank {rank}",
        lambda: NumbaBackend().sweep("tiled", cells, decided, True, Workers(1, 1e9)),
        2 * rank * side**2,
    )
    assert sums[:2].sum() == pytest.approx(1)


@pytest.mark.parametrize("method", ["exact", "dense"])
@pytest.mark.parametrize("tests", [14, 18, 23])
def test_middle_sizes(timed, tests, method):
    names, rows = [f"F{n + 1}" for n in range(tests)], 2000 if method == "exact" else 20
    codes = workloads.draw(ts.examples.naive_bayes(tests), names, rows, 0.9, np.random.default_rng(0))
    query = naive(tests, observed=names, method=method, threads=1)
    group = f"{tests} tests, a tenth of them taken: SDP and variance, for each row"
    result = timed(group, f"{method} ({rows:,} rows)", lambda: query.evaluate_codes(codes), rows, 3)
    np.testing.assert_allclose(result.sdp[:2], naive(tests, observed=names).evaluate_codes(codes[:2]).sdp)


@pytest.mark.parametrize(
    ("method", "tests"), [("certified", 1000), ("sampled", 1000), ("certified", 3000), ("certified", 10_000)]
)
def test_intervals(timed, method, tests):
    query = naive(tests, method=method, tolerance=0.001, threads=1)
    result = timed(
        "An interval of ±0.001", f"{tests:,} tests, {method}", lambda: query.evaluate({}), rounds=1
    )
    assert result.sdp_upper[0] - result.sdp_lower[0] <= 2e-3


SAMPLES = "hepar2 with 41 hidden findings, for each sample"


def test_sampling(timed, benchmark, data):
    label, name = "sampled, with its planning", "interval-hepar2-41-tests"
    result = timed_case(timed, data, SAMPLES, label, name, method="sampled", tolerance=0.001)
    benchmark.extra_info["count"] = int(result.draws[0])


def test_asking_pyagrum_for_each_sample(timed, data):
    workload = workloads.load(data, "hepar2")
    readings = workload.readings(
        workloads.draw(workload.network, workload.observed, 300, 0, np.random.default_rng(0))
    )
    bn = to_pyagrum(workload.network)
    engine = engine_for(bn)
    engine.addTarget("Cirrhosis")

    def ask(reading):
        engine.setEvidence(reading)
        return engine.posterior("Cirrhosis")[0]

    found = timed(SAMPLES, "pyAgrum, Q(h) alone", lambda: list(map(ask, readings)), 300)
    np.testing.assert_allclose(found, workload.compile().evaluate(readings).probability, atol=1e-9)
