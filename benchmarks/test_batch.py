"""Many rows: the three workloads against pyAgrum and the slower methods."""

import tracemalloc

import numpy as np
import pytest

import tensorsdp as ts
from benchmarks import workloads
from benchmarks.peer import Peer
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.exact_plans import batch_plan
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.query import spec_of
from tensorsdp.tasks.evaluate import sdp_task

ROWS = 100_000


class Loaded:
    def __init__(self, data, name):
        self.name, self.workload = name, workloads.load(data, name)
        self.codes = self.workload.codes(ROWS, distinct=True)
        self.table, self.readings = self.workload.table(self.codes), self.workload.readings(self.codes[:300])
        self.query, self.hidden = self.workload.compile(), self.workload.keywords["hidden"]
        self.expected = self.query.evaluate_codes(self.codes)
        self.group = f"{name}: SDP and variance, for each of {ROWS:,} distinct rows"

    def check(self, sdp, variance):
        np.testing.assert_allclose(sdp, self.expected.sdp[: len(sdp)], atol=1e-9, rtol=0)
        np.testing.assert_allclose(variance, self.expected.variance[: len(sdp)], atol=1e-9, rtol=0)


@pytest.fixture(scope="module", params=workloads.NAMES)
def job(request, data):
    return Loaded(data, request.param)


def planned(query, observed):
    spec, pattern = spec_of(query), EvidencePattern.general(tuple(observed))
    return batch_plan(Engine(spec).request(sdp_task(spec), pattern, 2**17)).compiled


def test_codes(timed, job):
    result = timed(job.group, "evaluate_codes", lambda: job.query.evaluate_codes(job.codes), ROWS, 15)
    job.check(result.sdp, result.variance)


def test_arrow(timed, job):
    result = timed(job.group, "evaluate, Arrow strings", lambda: job.query.evaluate(job.table), ROWS, 15)
    job.check(result.sdp, result.variance)


def test_pyagrum(timed, job):
    peer = Peer(job.workload.network, **job.workload.keywords)
    job.check(*timed(job.group, "pyAgrum (300 rows)", lambda: peer.evaluate(job.readings), 300).T)


def test_two_threads(timed, job):
    query = job.workload.compile(threads=2)
    result = timed(
        job.group, "evaluate_codes, two threads", lambda: query.evaluate_codes(job.codes), ROWS, 15
    )
    job.check(result.sdp, result.variance)


def test_one_reading_at_a_time(timed, job):
    results = timed(
        job.group, "evaluate, one dict a call", lambda: list(map(job.query.evaluate, job.readings)), 300
    )
    job.check(*np.array([(each.sdp[0], each.variance[0]) for each in results]).T)


@pytest.mark.parametrize(("method", "rows"), [("dense", 4096), ("enumerate", 3)])
def test_slower_methods(timed, job, method, rows):
    query = job.workload.compile(method=method)
    result = timed(
        job.group, f"{method} ({rows:,} rows)", lambda: query.evaluate_codes(job.codes[:rows]), rows, 2
    )
    job.check(result.sdp, result.variance)


def test_planning(timed, job):
    result = timed(
        job.group,
        "compile, plan and evaluate_codes",
        lambda: job.workload.compile().evaluate_codes(job.codes),
        ROWS,
    )
    job.check(result.sdp, result.variance)


def test_dgemm_on_as_many_multiply_adds(timed, job):
    plan, side = planned(job.query, job.workload.observed), 1500
    extent = plan.program.extent
    multiply_adds = plan.program.shortened.multiply_adds + 2 * extent.k * extent.cells
    ones = np.ones((side, side))
    product = timed(
        job.group,
        f"dgemm on a row's {multiply_adds:,} multiply-adds",
        lambda: ones @ ones,
        side**3 / multiply_adds,
    )
    assert product[0, 0] == side


def test_curve(timed, job):
    thresholds = [job.workload.keywords["threshold"], *np.linspace(0.01, 0.99, 99)]
    curve = timed(
        job.group,
        "sdp_curve, 100 thresholds, Arrow",
        lambda: job.query.sdp_curve(job.table, thresholds),
        ROWS,
    )
    np.testing.assert_allclose(curve[:, 0], job.expected.sdp, atol=1e-12)


def test_expected_sdp(timed, job):
    found = timed(
        job.group,
        "expected_sdp of all of H, Arrow",
        lambda: job.query.expected_sdp(job.table, job.hidden),
        ROWS,
    )
    assert found.shape == (ROWS, len(job.hidden)) and found.min() >= 0 and found.max() <= 1


@pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")
def test_expected_sdp_by_repeated_evaluate(timed, job):
    import pyarrow as pa

    network = job.workload.network
    query = ts.compile(network, **job.workload.keywords, variance=False, threads=1)
    given = [
        [job.table.append_column(name, pa.repeat(state, ROWS)) for state in network.states(name)]
        for name in job.hidden
    ]

    def repeated():
        results = [[query.evaluate(table) for table in tables] for tables in given]
        terms = [
            [np.exp(r.log_evidence - job.expected.log_evidence) * r.sdp for r in each] for each in results
        ]
        return np.array([np.nansum(each, axis=0) for each in terms]).T

    found = timed(job.group, "the same from repeated evaluate", repeated, ROWS, 2)
    np.testing.assert_allclose(found, job.query.expected_sdp(job.table, job.hidden), atol=1e-9)


@pytest.mark.parametrize("copies", [1, 10, 40])
def test_memory(timed, benchmark, data, copies):
    workload = workloads.load(data, "alarm")
    query, codes = workload.compile(), np.tile(workload.codes(ROWS), (copies, 1))
    timed(
        "alarm: memory beyond the input and the results",
        f"{len(codes):,} rows",
        lambda: query.evaluate_codes(codes),
        len(codes),
        2,
    )
    tracemalloc.start()
    result = query.evaluate_codes(codes)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    benchmark.extra_info["working_mib"] = round((peak - held) / 2**20, 1)
    assert result.ok.all()


@pytest.mark.parametrize("what", ["copying", "evaluate_codes"])
@pytest.mark.parametrize("fields", ["the numbers that it stores", "every field"])
def test_few_patterns(timed, what, fields):
    network = ts.examples.figure2()
    sensors = network.variables[4:]
    query = ts.compile(
        network, decision=("D", "pos"), threshold=0.5, sensors=sensors, observed=sensors, threads=1
    )
    codes = workloads.draw(network, sensors, 1_000_000, 0.2, np.random.default_rng(0))
    names = ["probability", "sdp", "variance", "log_evidence", "n_observed", "n_hidden"]
    names = list(query.evaluate({}).to_dict()) if fields == "every field" else names

    def evaluate():
        result = query.evaluate_codes(codes)
        return [getattr(result, name) for name in names]

    arrays = evaluate()
    call = evaluate if what == "evaluate_codes" else lambda: [each.copy() for each in (*arrays, codes)]
    found = timed(f"Figure 2, for each of a million rows: {fields}", what, call, len(codes), 10)
    np.testing.assert_allclose(found[0][:50], query.evaluate_codes(codes[:50]).probability, atol=1e-12)


@pytest.mark.parametrize("rule", ["threshold", "bands", "best_action"])
def test_three_actions(timed, job, rule):
    workload, keywords = job.workload, job.workload.keywords
    (variable, state), threshold = keywords["decision"], keywords["threshold"]
    states = workload.network.states(variable)

    def utilities(if_so, if_not):
        return {each: if_so if each == state else if_not for each in states}

    decision = {
        "bands": ts.bands((variable, state), {"wait": 0, "test": threshold / 2, "act": threshold}),
        "best_action": ts.best_action(
            variable, {"act": utilities(10, -8), "test": utilities(4, 0), "wait": utilities(-20, 2)}
        ),
    }.get(rule)
    changed = {"decision": decision, "threshold": None} if decision else {}
    options = keywords | changed | {"observed": workload.observed, "threads": 1}
    query = ts.compile(workload.network, **options)
    result = timed(f"{job.name}: three actions", rule, lambda: query.evaluate_codes(job.codes), ROWS, 15)
    dense = ts.compile(workload.network, **options, method="dense").evaluate_codes(job.codes[:500])
    np.testing.assert_allclose(result.sdp[:500], dense.sdp, atol=1e-9, rtol=0)
