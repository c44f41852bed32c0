"""Every untaken test hidden: what a verdict costs, in pyAgrum inferences, and how far the exact method reaches."""

import time
import tracemalloc

import numpy as np
import pytest

import tensorsdp as ts
from benchmarks.cohorts import cohort, leaves
from benchmarks.workloads import draw
from tests.sweep import NETWORKS, load
from tests.test_reach import classifier

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.IntervalWarning")
ROWS = {"hepar2": 2000, "pathfinder": 2000, "pigs": 100}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", ROWS)
def test_verdicts(timed, data, name, threads):
    """Each round compiles a new query, so planning is included."""
    work = cohort(data, name)
    codes, unit = work.codes(ROWS[name], distinct=True), work.inference_seconds()

    def run():
        return work.compile(min_sdp=0.9, threads=threads).evaluate_codes(codes)

    result = timed(
        f"a verdict on {name}", f"{threads} threads", run, len(codes), rounds=2, warm=False, unit=unit
    )
    assert result.ok.all() and 0 < result.stable.sum() < len(codes)


def test_memory_of_verdicts(timed, data):
    work, peaks = cohort(data, "hepar2"), []
    for rows in (200, 20_000, 200_000):
        codes, query = work.codes(rows), work.compile(min_sdp=0.9, tolerance=0.05, memory_limit="256MiB")
        tracemalloc.start()
        result = query.evaluate_codes(codes)
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        peaks.append(round((peak - held) / 2**20))
    timed("verdicts on hepar2", "MiB at 20,000 and 200,000 rows", lambda: None, rounds=1, peaks=peaks[1:])
    assert result.ok.all() and peaks[2] < 256


@pytest.mark.parametrize("name", NETWORKS)
def test_one_row_with_every_leaf_hidden(timed, data, name):
    """The slowest of five decisions."""
    network, random, endings = load(data, name), np.random.default_rng(0), []
    tests = leaves(network)
    inner = [each for each in network.variables if each not in tests]
    for at, variable in enumerate(random.choice(inner, 5).tolist()):
        decision = {"decision": (variable, network.states(variable)[0]), "threshold": 0.3}
        keywords = decision if at % 2 else {"decision": ts.most_probable(variable)}
        limits = {"tolerance": 0.02, "memory_limit": "1GiB", "threads": 1}
        query = ts.compile(network, **keywords, **limits, hidden=tests, observed=tests)
        start = time.perf_counter()
        try:
            result = query.evaluate_codes(draw(network, tests, 1, 0.75, random))
            ending = f"{result.guarantee[0]} ±{(result.sdp_upper[0] - result.sdp_lower[0]) / 2:.3f}"
            assert result.ok[0]
        except ts.TooLargeError:
            ending = "refused"
        endings.append((time.perf_counter() - start, ending))
    notes = {"more_seconds": max(endings)[0], "endings": sorted({ending for _, ending in endings})}
    timed("one row at ±0.02, the slowest of five decisions", name, lambda: None, rounds=1, **notes)


def two_halves(network, names, codes):
    """What a user might write for naive Bayes at the threshold 0.5: two halves, and one sort for each row."""
    tables, sdps = np.array([network.table(name) for name in names]), []
    for row in codes:
        (read,), (unread,) = np.nonzero(row >= 0), np.nonzero(row < 0)
        known = network.table("D") * tables[read, :, row[read]].prod(axis=0)
        left, right = known[:, None] / known.sum(), np.ones((2, 1))
        for at in unread[::2]:
            right = (right[:, :, None] * tables[at][:, None]).reshape(2, -1)
        for at in unread[1::2]:
            left = (left[:, :, None] * tables[at][:, None]).reshape(2, -1)
        order = np.argsort(odds := right[0] / right[1])
        below = np.hstack([np.zeros((2, 1)), right[:, order].cumsum(axis=1)])
        no = (left * below[:, odds[order].searchsorted(left[1] / left[0])]).sum()
        sdps.append(1 - no if known[0] >= known[1] else no)
    return np.array(sdps)


@pytest.mark.parametrize("who", ["NumPy loop", "a new query", "a query that has run before"])
@pytest.mark.parametrize("missing", [6, 12, 15])
def test_a_classifier_with_missing_features(timed, missing, who):
    (network, names), random = classifier(30, 4), np.random.default_rng(0)
    keywords = {"decision": ("D", "pos"), "threshold": 0.5, "hidden": names, "observed": names}
    codes, earlier = (draw(network, names, 100, 0, random) for _ in range(2))
    for row in (*codes, *earlier):
        row[random.choice(30, missing, replace=False)] = -1

    def new():
        return ts.compile(network, **keywords, variance=False, threads=1)

    (kept := new()).evaluate_codes(earlier)
    calls = {
        "NumPy loop": lambda: two_halves(network, names, codes),
        "a new query": lambda: new().evaluate_codes(codes).sdp,
        "a query that has run before": lambda: kept.evaluate_codes(codes).sdp,
    }
    sdp = timed(f"30 four-state features, {missing} missing", who, calls[who], len(codes))
    np.testing.assert_allclose(sdp, two_halves(network, names, codes), atol=1e-9)


@pytest.mark.parametrize("who", ["Network.posterior", "sensor_health"])
@pytest.mark.parametrize("sensors", [250, 1000])
def test_the_health_of_many_sensors(timed, sensors, who):
    network, names = ts.examples.chain(sensors), [f"S{n + 1}" for n in range(sensors)]
    reading = dict.fromkeys(names, "pos")

    def health():
        query = ts.compile(network, decision=("D", "pos"), threshold=0.5, sensors=names, threads=1)
        return query.sensor_health(reading).truthful.min()

    call = health if who == "sensor_health" else lambda: network.posterior("D", reading)["pos"]
    assert 0 < timed(f"a chain of {sensors} sensors, from a new query", who, call, rounds=3) < 1
