"""`min_sdp`: the verdict `stable`, and what it guarantees."""

import numpy as np
import pytest

import tensorsdp as ts
from tensorsdp import tuning
from tensorsdp.backends import forecast, workers
from tensorsdp.methods.sampling.stopping import Aim, draw_until_enough
from tensorsdp.query import spec_of
from tensorsdp.tasks.posteriors import AllPosteriors
from tests.cases import assert_holds, case_names, load_case
from tests.oracle import assert_agrees, random_case
from tests.routes import with_effort
from tests.test_large import D, naive

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")


def test_wrong_stable_verdicts_stay_within_the_confidence():
    """The true SDP is a hair under the level, so every `stable` is wrong."""
    level = naive(12).evaluate({}).sdp[0] + 1e-9
    options = {"method": "sampled", "min_sdp": level, "confidence": 0.8, "tolerance": 0.03, "variance": False}
    results = [naive(12, seed=seed, **options).evaluate({}) for seed in range(400)]
    wrong = sum(each.stable[0] for each in results)
    missed = sum(not each.sdp_lower[0] <= level - 1e-9 <= each.sdp_upper[0] for each in results)
    assert wrong <= missed <= 0.2 * len(results)


@pytest.mark.parametrize("level", [None, 0.5, 0.9, 0.995])
@pytest.mark.parametrize(
    ("turns", "term"), [(0.1, 1), (0.12, 1), (0.005, 1), (0.48, 1), (0.5, 0.2), (0.01, 0.5)]
)
def test_the_interval_holds_whenever_drawing_stops(level, turns, term):
    random, rows, sdp = np.random.default_rng(0), np.arange(5000), 1 - turns * term

    def count(rows, starts, stops):
        return random.binomial(stops - starts, turns)[:, None] * [term, term**2]

    tolerance = min(0.01, (1 - (level or 0)) / 4)
    aim = Aim(np.ones((len(rows), 1)), lambda sdp: tolerance, level)
    _, lower, upper, _ = draw_until_enough(count, rows, 1, aim, 0.1, np.full(len(rows), 10**9))
    assert np.mean((sdp < lower) | (upper < sdp)) <= 0.1 and lower.std() > 0
    assert ((lower >= (level or 2)) | (upper < (level or 0)) | (upper - lower <= 2 * tolerance)).all()


@pytest.mark.parametrize("listed", [False, True])
def test_each_way_to_a_verdict_agrees_with_fractions(monkeypatch, listed):
    with_effort(monkeypatch, route="listed" if listed else "drawn")
    kinds = set()
    for seed in range(120):
        case = random_case(seed, soft=seed % 3 == 0, most_probable=seed % 4 == 0)
        level = [0.3, 0.6, 0.9][seed % 3]
        query = case.compile(min_sdp=level, confidence=1 - 1e-9, tolerance=0.05)
        result = query.evaluate(case.readings, **case.soft())
        for row in range(len(result)):
            expected, exact = case.answer(row), result.guarantee[row] == "exact"
            assert_agrees(result, row, expected, ["sdp"] * (not exact) + ["variance", "chebyshev_bound"])
            if result.ok[row]:
                assert result.sdp_lower[row] - 1e-12 <= expected["sdp"] <= result.sdp_upper[row] + 1e-12, seed
                assert not abs(result.variance[row] - float(expected.get("variance", 0))) > 1e-12
                assert (result.draws[row] > 0) == (result.guarantee[row] == "sampled")
            is_empty = result.n_observed[row] == result.n_hidden[row] == 0
            assert result.stable[row] == (result.sdp_lower[row] >= level * (1 - 1e-12) and not is_empty)
        kinds.update(result.guarantee)
    assert kinds == ({"exact", "none"} if listed else {"certified", "sampled", "none"})


def test_each_decision_has_its_own_level():
    keywords = {"decision": ("D", "pos"), "threshold": 0.6, "sensors": ["S1", "S2"]}
    rows = [{"S1": "pos", "S2": "pos"}, {"S1": "pos", "S2": "neg"}, {"S1": "neg", "S2": "neg"}, {"S1": "up"}]

    def stable(min_sdp):
        query = ts.compile(ts.examples.figure1(), **keywords, min_sdp=min_sdp)
        return query.evaluate(rows, errors="mark").stable.tolist()

    assert stable(0.9) == [True, False, True, False]
    assert (
        stable({True: 0.5, False: 0.9999}) == stable({"yes": 0.5, "no": 0.9999}) == [True, True, False, False]
    )


def test_an_sdp_that_ties_with_its_level_is_stable():
    network = ts.Network.from_tables(
        {"H": (["a", "b", "c"], [], [0.1, 0.7, 0.2]), "D": (["pos", "neg"], ["H"], [[1, 0], [1, 0], [0, 1]])}
    )
    assert ts.compile(network, **D, hidden=["H"], min_sdp=0.8).evaluate({}).stable[0]


def test_stable_and_draws_are_columns_only_with_min_sdp():
    plain, asked = naive(5).evaluate({}), naive(5, min_sdp=0.9).evaluate({})
    assert not hasattr(plain, "stable") and plain.draws.tolist() == [0]
    assert asked.to_arrow().column_names == [*plain.to_dict(), "stable", "draws"]
    assert asked.guarantee[0] == "exact"


def test_a_verdict_takes_far_fewer_draws_than_a_tolerance_and_gives_no_warning():
    exact, result = naive(36).evaluate({}).sdp[0], naive(36, min_sdp=0.9).evaluate({})
    assert result.guarantee[0] == "sampled" and 0 < result.draws[0] < 500
    assert result.sdp_lower[0] <= exact <= result.sdp_upper[0] < 0.9


def test_a_high_level_narrows_the_tolerance():
    def width(level):
        rates = [[level, 1 - level], [0, 1]]
        tables = {"H": (["a", "b"], [], rates[0]), "D": (["pos", "neg"], ["H"], [[1, 0], [0, 1]])}
        query = ts.compile(ts.Network.from_tables(tables), **D, hidden=["H"], method="sampled", min_sdp=level)
        result = query.evaluate({})
        return (result.sdp_upper[0] - result.sdp_lower[0]) / 2

    assert 0.005 < width(0.9) <= 0.01 and 0.0002 < width(0.998) <= 0.0005


@pytest.mark.parametrize(
    ("min_sdp", "message"),
    [
        *(
            (each, "strictly between 0 and 1")
            for each in (0, 1, 95, np.nan, True, "0.9", {True: 0.9, False: 1})
        ),
        ({True: 0.9}, "no level for False"),
        ({"yes": 0.9, True: 0.8, "no": 0.9}, "'yes' twice"),
        ({"pos": 0.9, "neg": 0.9}, "'pos' is not a decision"),
    ],
)
def test_a_wrong_min_sdp_is_refused(min_sdp, message):
    with pytest.raises(ts.QueryError, match=message):
        naive(3, min_sdp=min_sdp)


def test_under_most_probable_the_levels_go_by_state():
    keywords = {"decision": ts.most_probable("D"), "hidden": ["S1"]}
    with pytest.raises(ts.QueryError, match="no level for 'neg'"):
        ts.compile(ts.examples.figure1(), **keywords, min_sdp={"pos": 0.9})
    query = ts.compile(ts.examples.figure1(), **keywords, min_sdp={"pos": 0.5, "neg": 0.99})
    assert query.evaluate([{"S2": "pos"}, {"S2": "neg"}]).stable.tolist() == [True, False]


@pytest.mark.parametrize("name", case_names("sampled/*"))
def test_verdicts_on_cases_with_every_leaf_hidden(data, name):
    query, rows = load_case(data, name, min_sdp=0.9)
    result = query.evaluate([row["reading"] for row in rows])
    assert_holds(result, rows)
    lower, upper = np.array([row["expected"]["sdp_between"] for row in rows]).T
    assert result.stable[lower > 0.92].all() and not result.stable[upper < 0.9].any()


def test_a_long_job_says_so_early(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(forecast, "time", type("Clock", (), {"monotonic": lambda: 100.0 * next(ticks)}))
    monkeypatch.setattr(forecast, "Compiling", type("Never", (), {"depth": 0, "last_ended": -1}))
    tests = [f"F{n + 1}" for n in range(50)]
    codes = np.random.default_rng(0).integers(-6, 2, (100, 50)).clip(-1)
    with pytest.warns(ts.TensorSDPWarning, match="will take about .* Set min_sdp.*raise tolerance") as caught:
        naive(50, method="sampled", tolerance=0.01, observed=tests, threads=1).evaluate_codes(codes)
    assert len(caught) == 1
    job = workers.working(spec_of(naive(50)), 10**6, helped_by=AllPosteriors.helped_by)
    with job as some, pytest.warns(ts.TensorSDPWarning, match="will take about") as advice:
        for _ in range(3):
            some.advance(1)
    assert "min_sdp" not in str(advice[0].message) and "hide" not in str(advice[0].message).lower()


def test_time_spent_on_compiling_is_no_part_of_a_forecast(monkeypatch):
    from tensorsdp.backends.numba.jit import numba

    monkeypatch.setattr(tuning, "FORECAST_STRETCH", 0)
    progress = forecast.Forecast(spec_of(naive(3)), 10**12)
    for _ in range(3):
        numba.njit(lambda: 0)()
        progress(1)
    with pytest.warns(ts.TensorSDPWarning, match="will take about"):
        for _ in range(3):
            progress(1)
