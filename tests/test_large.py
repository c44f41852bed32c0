"""Sizes beyond the oracle: the sweeps against each other and against closed forms, and the limits."""

import math
import signal
import subprocess
import sys
import textwrap
import tracemalloc

import numpy as np
import pytest
from scipy.stats import binom

import tensorsdp as ts
from tensorsdp import tuning
from tensorsdp.backends.numba.backend import NumbaBackend
from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.cells import Cells
from tensorsdp.model.rules.base import SLACK
from tests.routes import any_rule
from tests.test_query import assert_same

D = {"decision": ("D", "pos"), "threshold": 0.5}


def naive(tests, **options):
    return ts.compile(
        ts.examples.naive_bayes(tests), **D, hidden=[f"F{n + 1}" for n in range(tests)], **options
    )


@pytest.mark.parametrize(("threshold", "seed"), [(0, 0), (1e-20, 0), (0.3, 0), (1, 0), (None, 0), (None, 1)])
@pytest.mark.parametrize(
    ("rows", "g", "i", "j", "k"), [(3, 2, 301, 517, 2), (1, 1, 2500, 4999, 3), (2, 1, 70, 1100, 29)]
)
def test_the_kernels_agree_with_numpy_on_wide_halves(rows, g, i, j, k, threshold, seed, monkeypatch):
    monkeypatch.setattr(tuning, "SWEEP_TASK", 1e6)
    random, classes = np.random.default_rng(k), 3 if threshold is None else 2

    def half(*shape):
        """With zeros of both signs, ratios like 1e20, and a third of the vectors proportional to others."""
        values = random.random(shape) ** 4 * random.choice(
            [0, -0.0, 1e-20, 1], shape, p=[0.05, 0.05, 0.1, 0.8]
        )
        values[..., 1::3] = values[..., :-1:3] * random.random(values[..., 1::3].shape[-1])
        return values

    cells, workers = Cells.of(half(rows, classes, g, k, i), half(rows, g, k, j)), Workers(2, 1e9)
    decided = any_rule(classes, threshold and threshold * SLACK, seed).decide(cells.posterior())
    expected, sweep = Backend().sweep("whole", cells, decided, True, workers), NumbaBackend().sweep
    np.testing.assert_allclose(sweep("tiled", cells, decided, True, workers), expected, atol=1e-13, rtol=0)
    for kind in ["tiled", "sorted"][: 1 + (k == 2 and threshold is not None)]:
        np.testing.assert_allclose(
            sweep(kind, cells, decided, False, workers)[:2], expected[:2], atol=1e-13, rtol=0
        )


@pytest.mark.parametrize("variance", [True, False])
def test_a_middle_sized_batch_with_blanks_agrees_with_dense(variance):
    sensors = [f"S{n + 1}" for n in range(12)]
    keywords = {**D, "sensors": sensors, "observed": sensors, "variance": variance}
    codes = np.random.default_rng(0).choice([-1, 0, 1], (300, 12), p=[0.2, 0.4, 0.4])
    dense = ts.compile(ts.examples.chain(12), **keywords, method="dense").evaluate_codes(codes[::30])
    assert_same(
        ts.compile(ts.examples.chain(12), **keywords).evaluate_codes(codes), dense, slice(None, None, 30)
    )


def test_a_dense_network_is_cut_through_hidden_variables():
    network = ts.examples.random_network(45, max_parents=3, max_states=2, seed=5)
    keywords = {"decision": ("V1", "s0"), "threshold": 0.5, "hidden": network.variables[8::2]}
    assert ts.compile(network, **keywords).explain().open_cells > 1e5
    dense = ts.compile(network, **keywords, method="dense").evaluate({})
    for limit in ("4GiB", "2MiB"):
        assert_same(ts.compile(network, **keywords, method="exact", memory_limit=limit).evaluate({}), dense)


def test_slices_give_what_the_whole_halves_give():
    sliced = naive(30, method="exact", variance=False, memory_limit="2MiB")
    assert "slices" in sliced.explain().reason
    assert_same(sliced.evaluate({}), naive(30, method="exact", variance=False).evaluate({}))


def test_tests_of_one_kind_merge_into_counts_even_where_readings_underflow():
    weak, sharp = [[0.52, 0.48], [0.47, 0.53]], [[0.99, 0.01], [0.01, 0.99]]
    tables = {f"F{n}": (["pos", "neg"], ["D"], sharp if n % 2 else weak) for n in range(1000)}
    network = ts.Network.from_tables({"D": (["pos", "neg"], [], [0.55, 0.45]), **tables})
    query = ts.compile(network, **D, hidden=list(tables)[::2], method="exact")
    result = query.evaluate({f"F{n}": "pos" if n < 500 else "neg" for n in range(1, 1000, 2)})
    yes, no = 0.55 * binom.pmf(range(501), 500, 0.52), 0.45 * binom.pmf(range(501), 500, 0.47)
    assert result.sdp[0] == pytest.approx((yes + no)[yes >= no].sum(), abs=1e-12)
    assert result.variance[0] == pytest.approx(((yes + no) * (yes / (yes + no) - 0.55) ** 2).sum(), abs=1e-12)
    assert result.log_evidence[0] == pytest.approx(250 * math.log(0.0099))


def test_rows_that_read_most_of_a_long_list_of_tests_are_exact_with_their_variance():
    codes = np.random.default_rng(0).integers(0, 2, (5, 200))
    for row in range(5):
        codes[row, row::20] = -1
    observed = [f"F{n + 1}" for n in range(200)]
    result = naive(200, observed=observed).evaluate_codes(codes)
    assert_same(result, naive(200, observed=observed, method="dense").evaluate_codes(codes))


def test_a_row_with_few_cells_gets_its_variance_beside_one_with_many():
    result = naive(30).evaluate([{}, {f"F{n + 1}": "pos" for n in range(25)}])
    assert np.isnan(result.variance).tolist() == [True, False]


@pytest.mark.parametrize(
    ("tests", "options", "limit"),
    [
        (40, {"method": "dense"}, "limit of 4 GiB.* Raise memory_limit"),
        (20, {"method": "dense", "memory_limit": "1MiB"}, "limit of 1 MiB.* Raise memory_limit"),
        (40, {"method": "enumerate", "memory_limit": "1000TiB"}, "limit of 1.0e13.* Raise max_work"),
        (48, {"method": "exact", "variance": True}, "limit of 1.0e13.* Raise max_work"),
        (48, {"method": "bound"}, "limit.* Raise max_work"),
        (500, {"method": "exact"}, "limit.* Raise max_work"),
        (12, {"method": "exact", "max_work": 1000}, "limit of 1,000.* Raise max_work"),
        (12, {"memory_limit": 10}, "limit of 10 bytes.* Raise memory_limit"),
    ],
)
def test_a_job_past_a_limit_is_refused_before_anything_large_is_allocated(tests, options, limit):
    naive(3, method="dense").evaluate({})  # So that imports do not count.
    tracemalloc.start()
    try:
        with pytest.raises(ts.TooLargeError, match=f"needs .* past the {limit}"):
            naive(tests, **options).evaluate({})
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_memory_beyond_the_results_does_not_grow_with_the_rows():
    query = naive(12, observed=[f"F{n + 1}" for n in range(12)], threads=1)
    codes, extra = np.random.default_rng(0).integers(-1, 2, (2**19, 12), dtype=np.int8), []
    query.evaluate_codes(codes)
    for rows in (2**17, 2**19):
        tracemalloc.start()
        result = query.evaluate_codes(codes[:rows])
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        extra.append(peak - held)
        assert len(result) == rows and held < 80 * rows
    assert extra[1] < 1.2 * extra[0]


def in_a_process(code):
    prelude = "import resource, tensorsdp as ts\nfrom tests.test_large import naive\n"
    return subprocess.Popen(
        [sys.executable, "-c", prelude + textwrap.dedent(code)], stdout=subprocess.PIPE, text=True
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory_stays_within_the_limit():
    naive(32, variance=False).evaluate({})  # Compiles the kernels, if nothing has yet.
    process = in_a_process("""
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
        start = peak()
        naive(44, method="exact", memory_limit="256MiB").evaluate({})
        print(peak() - start)
    """)
    assert 20 < float(process.communicate(timeout=300)[0]) <= 256


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_long_work(threads):
    """The job would take minutes."""
    process = in_a_process(f"""
        query = naive(40, method="exact", variance=True, max_work=1e15, threads={threads})
        try:
            query.evaluate({{}}, progress=lambda rows: print("working", flush=True))
        except KeyboardInterrupt:
            print("stopped")
    """)
    try:
        assert process.stdout.readline() == "working\n"
        process.send_signal(signal.SIGINT)
        assert "stopped" in process.communicate(timeout=20)[0]
    finally:
        process.kill()


def test_tables_for_blank_cells_are_not_built_past_the_limit():
    """With a blank allowed, reading A takes a table of 3,000 × 3,000."""
    rates = np.linspace(0.1, 0.9, 3000)
    tables = {"A": (list(map(str, range(3000))), [], np.full(3000, 1 / 3000))}
    network = ts.Network.from_tables(tables | {"D": (["pos", "neg"], ["A"], np.c_[rates, 1 - rates])})
    tracemalloc.start()
    result = ts.compile(network, **D, hidden=[], memory_limit="32MiB").evaluate([{"A": "2999"}, {}])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.probability == pytest.approx([0.9, 0.5]) and peak < 32 * 2**20


def test_a_row_that_is_exact_among_others_is_exact_alone(monkeypatch):
    def refuse(*_):
        raise ts.TooLargeError("a little past the limit")

    monkeypatch.setattr("tensorsdp.methods.exact_row.plan.Slices", refuse)
    assert naive(26, variance=True).evaluate({}).guarantee[0] == "exact"


def test_many_candidates_are_selected_from_or_refused():
    costs = {f"F{n + 1}": 1 for n in range(25)}
    query = naive(25, memory_limit="256MiB")
    assert query.select_observations({}, costs, 1).expected_sdp == pytest.approx(
        query.expected_sdp({}, costs).max()
    )
    with pytest.raises(ts.TooLargeError, match="lower the budget"):
        naive(1200).select_observations({}, {f"F{n + 1}": 0 for n in range(1200)}, 1)
    assert naive(2).select_observations({}, {"F1": 1e308, "F2": 1e308}, math.inf).expected_sdp == 1
