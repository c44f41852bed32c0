import warnings

import numpy as np
import pytest
from scipy.stats import binom

import tensorsdp as ts
from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.methods import lattice
from tests.oracle import random_case
from tests.routes import forced
from tests.seeds import seeds
from tests.test_large import D, naive

quietly = pytest.mark.filterwarnings("ignore::tensorsdp.IntervalWarning", "ignore::tensorsdp.RowWarning")


@quietly
def test_a_certified_interval_holds_the_exact_value_every_time(monkeypatch):
    checked = inexact = 0
    for seed in seeds(250):
        case = random_case(
            seed,
            rows=3,
            shape="star" if seed % 4 else None,
            soft=seed % 7 == 0,
            most_variables=7,
            hiding=0.95,
        )
        # A coarse lattice, no merging and no Chebyshev bound leave the proof on its own.
        monkeypatch.setattr(tuning, "FIRST_POINTS", ([0.5, 4, 256][seed % 3],) * 2)
        monkeypatch.setattr(tuning, "TRIAL_ENTRIES", 1000 * (seed % 2))
        options = {"tolerance": 0.3, "variance": False} if seed % 5 else {"max_work": 1e8}
        result = case.compile(method="certified", **options).evaluate(case.readings, **case.soft())
        for row in np.flatnonzero(result.ok):
            exact = case.answer(row)["sdp"]
            assert (
                0 <= result.sdp_lower[row] <= exact + 1e-15 and exact - 1e-15 <= result.sdp_upper[row] <= 1
            ), seed
            assert not result.sdp_lower[row] < result.chebyshev_bound[row]
            checked, inexact = checked + 1, inexact + (result.sdp_upper[row] - result.sdp_lower[row] > 1e-3)
    assert checked > 500 and inexact > 0


@pytest.mark.parametrize("step", [0.3, 0.01, 1e-4])
def test_lattice_bounds_hold_a_binomial_tail(step):
    """Equal terms make the rounding errors add up as badly as they can."""
    terms = [lattice.Term(np.array([0.0, 0.0437]), np.array([0.7, 0.3]))] * 2000
    for count in (540, 600, 640):
        budget = lattice.Budget(1e12, 1e8)
        lower, upper = lattice.tail_bounds(
            terms, 0.0437 * (count - 0.5), 0, step, 1e-5, budget, Workers(1, 1e9)
        )
        assert lower <= binom.sf(count - 1, 2000, 0.3) <= upper
        assert step > 1e-4 or upper - lower < 1e-4


@pytest.mark.parametrize("tolerance", [1e-3, 1e-5])
def test_certified_meets_its_tolerance_around_the_exact_value(tolerance):
    result = naive(34, method="certified", tolerance=tolerance).evaluate({})
    assert (
        result.sdp_lower[0]
        <= naive(34).evaluate({}).sdp[0]
        <= result.sdp_upper[0]
        <= result.sdp_lower[0] + 2 * tolerance
    )


def three_states(tables):
    tests = {f"F{n}": (["pos", "neg"], ["D"], [[p, 1 - p] for p in row]) for n, row in enumerate(tables)}
    return ts.Network.from_tables({"D": (["a", "b", "c"], [], [0.4, 0.3, 0.3]), **tests}), list(tests)


def test_independence_given_three_states_is_not_independence_given_not_d():
    network, tests = three_states([[0.5, 0.9, 0.1]] * 2)
    result = ts.compile(
        network, decision=("D", "a"), threshold=0.5, hidden=tests, method="certified"
    ).evaluate({})
    assert result.sdp[0] == pytest.approx(0.692)
    rates = np.random.default_rng(0).uniform(0.4, 0.6, (60, 3))
    network, tests = three_states(rates)
    with pytest.raises(ts.TooLargeError, match="tell apart states of 'D' within d or not-d"):
        ts.compile(network, decision=("D", "a"), threshold=0.5, hidden=tests, method="certified").evaluate({})
    network, tests = three_states(rates[:, [0, 1, 1]])
    assert (
        ts.compile(network, decision=("D", "a"), threshold=0.5, hidden=tests, method="certified")
        .evaluate({})
        .ok
    )


def behind_a_hub(tests):
    """D → Hub → tests: they are dependent given D."""
    tables = ts.examples.naive_bayes(tests).to_tables()
    tables = {name: (states, ["Hub"], table) for name, (states, _, table) in tables.items() if name != "D"}
    top = {"D": (["pos", "neg"], [], [0.5, 0.5]), "Hub": (["pos", "neg"], ["D"], [[0.9, 0.1], [0.2, 0.8]])}
    return ts.Network.from_tables(top | tables), list(tables)


def test_auto_goes_from_exact_to_certified_to_sampled_row_by_row():
    rows = [{f"F{n + 1}": "pos" if n % 2 else "neg" for n in range(90)}, {"F3": "neg"}]
    with pytest.warns(ts.IntervalWarning, match="certified interval") as caught:
        assert naive(100).evaluate(rows).guarantee.tolist() == ["exact", "certified"]
    assert len(caught) == 1 and caught[0].filename == __file__
    network, tests = behind_a_hub(100)
    with pytest.raises(ts.TooLargeError, match=r"linked other than through 'D'.*'Hub'"):
        ts.compile(network, **D, hidden=tests, method="certified").evaluate({})
    for keywords in (D, {"decision": ts.most_probable("D")}):
        query = ts.compile(network, **keywords, hidden=tests, tolerance=0.01)
        with pytest.warns(ts.IntervalWarning, match="sampled interval"):
            result = query.evaluate(rows, likelihoods={"Hub": [[1, 2], [3, 1]]})
        assert result.guarantee.tolist() == ["exact", "sampled"] and query.explain().method == "sampled"
        assert (
            result.sdp_lower[0] == result.sdp_upper[0]
            and 0 < result.sdp_upper[1] - result.sdp_lower[1] <= 0.02
        )


@pytest.mark.parametrize(
    ("method", "limit"),
    [
        ("certified", {"max_work": 1e8}),
        ("certified", {"memory_limit": "4MiB"}),
        ("sampled", {"max_work": 1e7}),
    ],
)
def test_a_tolerance_that_cannot_be_met_gives_a_wider_interval_and_a_warning(method, limit):
    with pytest.warns(ts.IntervalWarning, match="tolerance of 1e-09 was not met"):
        result = naive(30, method=method, tolerance=1e-9, **limit).evaluate({})
    assert (
        result.sdp_lower[0] < naive(30).evaluate({}).sdp[0] < result.sdp_upper[0] < result.sdp_lower[0] + 0.2
    )


@quietly
def test_sampled_intervals_cover_at_their_stated_rate():
    """The test fails one time in a thousand if the rate is 0.9, and nearly always if it is 0.85."""
    covered = trials = seed = 0
    while trials < 1000:
        seed += 1
        case = random_case(seed, rows=1, soft=seed % 3 == 0, most_probable=seed % 4 == 0)
        exact = case.answer(0).get("sdp", 1)
        for again in range(10 * (0.05 < exact < 0.95)):
            query = case.compile(
                method="sampled", confidence=0.9, tolerance=0.015, seed=10 * seed + again, variance=False
            )
            result = query.evaluate(case.readings, **case.soft())
            covered, trials = covered + (result.sdp_lower[0] <= exact <= result.sdp_upper[0]), trials + 1
    assert binom.ppf(0.001, trials, 0.9) <= covered < trials


def test_draws_depend_on_the_seed_and_the_reading_alone():
    def sdp(rows, **options):
        with warnings.catch_warnings(action="error"):
            return naive(20, method="sampled", tolerance=0.004, **options).evaluate(rows).sdp[-1]

    reading = {"F2": "neg", "F9": "pos"}
    alone = sdp([reading], threads=1)
    others = sdp([{"F1": "pos"}, reading], threads=3), sdp([reading], observed=["F9", "F5", "F2"])
    assert others == pytest.approx([alone] * 2, abs=1e-14, rel=0)
    assert alone != sdp([reading], seed=1)


@quietly
@pytest.mark.parametrize("threshold", [1e-100, 1e-170, 1e-300])
@pytest.mark.parametrize("method", ["exact", "bound", "certified"])
def test_bounds_hold_where_the_variance_underflows(method, threshold):
    """Q is 10 T with probability 0.3, and else T / 10."""
    rows = [[10 * threshold, 1], [threshold / 10, 1]]
    network = ts.Network.from_tables({"H": (["a", "b"], [], [0.3, 0.7]), "D": (["pos", "neg"], ["H"], rows)})
    result = ts.compile(
        network, decision=("D", "pos"), threshold=threshold, hidden=["H"], method=method
    ).evaluate({})
    assert (
        result.chebyshev_bound[0] <= result.sdp_lower[0] <= 0.3 + 1e-12 and result.sdp_upper[0] >= 0.3 - 1e-12
    )


def test_auto_moves_on_when_extended_arithmetic_is_past_the_limits(monkeypatch):
    monkeypatch.setattr("tensorsdp.methods.underflow.SAFE", 10.0)
    monkeypatch.setattr("tensorsdp.methods.exact_row.slices.EXTENDED_BYTES", 1e12)
    monkeypatch.setattr("tensorsdp.backends.numpy.backend.EXTENDED_BYTES", 1e4)
    with pytest.warns(ts.IntervalWarning):
        assert naive(40).evaluate({}).guarantee[0] == "certified"


def test_a_threshold_of_one_does_not_widen_a_certified_interval():
    query = ts.compile(
        ts.examples.naive_bayes(3),
        decision=("D", "pos"),
        threshold=1,
        hidden=["F1"],
        method="certified",
        variance=False,
    )
    assert query.evaluate({}).sdp_lower[0] > 1 - 1e-9


@quietly
def test_the_number_of_draws_does_not_depend_on_what_ran_before():
    found = set()
    for route in ("numpy", "lanes"):
        with forced(route):
            network = ts.examples.random_network(40, seed=1)
            keywords = {"decision": ("V1", "s0"), "threshold": 0.4, "hidden": network.variables[-8:]}
            found.add(
                ts.compile(network, **keywords, method="sampled", max_work=3e7).evaluate({}).sdp_lower[0]
            )
    assert len(found) == 1
