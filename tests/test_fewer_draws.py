"""What saves draws must leave the intervals true: each is tried on thousands of independent streams of draws."""

import itertools

import numpy as np
import pytest
from scipy.stats import binom

import tensorsdp as ts
from benchmarks.cohorts import leaves
from tensorsdp import tuning
from tensorsdp.methods.sampling.stopping import Aim, draw_until_enough
from tests.oracle import random_case
from tests.routes import with_effort
from tests.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning", "ignore::tensorsdp.IntervalWarning")

TESTS = [f"T{at}" for at in range(9)]
SIDE = 45
# Draws are keyed by the reading. Two variables that are linked to nothing give each row other draws of the same SDP.
STREAMS = np.array(list(itertools.product(range(SIDE), repeat=2)))


def with_streams(prior, sharpness):
    random = np.random.default_rng(1)
    states = [f"s{at}" for at in range(len(prior))]
    tables = {"D": (states, [], prior)}
    tables |= {name: (list("abc"), ["D"], random.dirichlet([sharpness] * 3, len(prior))) for name in TESTS}
    tables |= {name: (list(map(str, range(SIDE))), [], np.full(SIDE, 1 / SIDE)) for name in "XY"}
    return ts.Network.from_tables(tables)


QUESTIONS = {
    "common turns": (with_streams([0.4, 0.6], 4), {"decision": ("D", "s0"), "threshold": 0.5}),
    "rare turns": (with_streams([0.03, 0.97], 2), {"decision": ("D", "s0"), "threshold": 0.5}),
    "rivals that are likelier than not": (
        with_streams([0.3, 0.25, 0.25, 0.2], 1),
        {"decision": ts.most_probable("D")},
    ),
    "three bands": (
        with_streams([0.3, 0.7], 4),
        {"decision": ts.bands(("D", "s0"), {"a": 0, "b": 0.2, "c": 0.6})},
    ),
}


@pytest.mark.parametrize("as_verdict", [False, True])
@pytest.mark.parametrize("name", QUESTIONS)
def test_intervals_hold_as_often_as_they_say(monkeypatch, name, as_verdict):
    network, keywords = QUESTIONS[name]
    query = ts.compile(network, **keywords, hidden=TESTS, observed=["X", "Y"], variance=False)
    (sdp,) = query.replace(method="dense").evaluate_codes(STREAMS[:1]).sdp
    with_effort(monkeypatch, route="drawn")
    level = {"min_sdp": sdp + 1e-6} if as_verdict else {}
    tolerance = min(0.03, (1 - sdp) / 2)
    result = query.replace(method="sampled", confidence=0.8, tolerance=tolerance, **level).evaluate_codes(
        STREAMS
    )
    missed = np.count_nonzero((sdp < result.sdp_lower) | (result.sdp_upper < sdp))
    assert result.sdp_lower.std() > 0 and missed <= binom.ppf(0.999, len(STREAMS), 0.2)
    assert abs(result.sdp.mean() - sdp) < tolerance / 3
    if as_verdict:
        assert result.stable.sum() <= binom.ppf(0.999, len(STREAMS), 0.1)


@pytest.mark.parametrize(("turns", "term", "scale"), [(0.002, 1, 0.5), (0.9, 0.55, 1.9), (0.995, 1, 1)])
def test_each_end_holds_by_itself(turns, term, scale):
    random, rows, sdp = np.random.default_rng(0), np.arange(20_000), 1 - turns * term * scale

    def count(rows, starts, stops):
        return random.binomial(stops - starts, turns)[:, None] * [term, term**2]

    aim = Aim(np.full((len(rows), 1), scale), lambda sdp: np.clip((1 - sdp) / 10, 0.0003, 0.003))
    _, lower, upper, _ = draw_until_enough(count, rows, 1, aim, 0.2, np.full(len(rows), 10**9))
    assert 0 < np.mean(sdp < lower) <= 0.1 and 0 < np.mean(upper < sdp) <= 0.1 and lower.min() >= 0


@pytest.mark.parametrize("cells", [1, 3, 6])
def test_any_part_of_h_may_be_left_open(monkeypatch, cells):
    monkeypatch.setattr(tuning, "CELLS_LEFT_OPEN", cells)
    monkeypatch.setattr(tuning, "DEARER_IF_OPEN", 100)
    for seed in seeds(40, f"open {cells}"):
        case = random_case(seed, soft=seed % 3 == 0, hiding=0.8)
        query = case.compile(method="sampled", confidence=1 - 1e-9, tolerance=0.02)
        result = query.evaluate(case.readings, **case.soft())
        for row in np.flatnonzero(result.ok):
            assert (
                result.sdp_lower[row] - 1e-12 <= case.answer(row)["sdp"] <= result.sdp_upper[row] + 1e-12
            ), seed


def test_summing_over_the_most_telling_tests_saves_draws(monkeypatch):
    network, keywords = QUESTIONS["common turns"]

    def draws():
        return ts.compile(network, **keywords, hidden=TESTS, method="sampled").evaluate({"X": "0"}).draws[0]

    with_effort(monkeypatch, route="drawn")
    few = draws()
    monkeypatch.setattr(tuning, "CELLS_LEFT_OPEN", 1)
    assert few < draws() / 2


def test_barley_is_drawn_from_within_a_gigabyte(data):
    network = ts.read_network(data / "networks/bnlearn/barley.bif.gz")
    keywords = {
        "decision": ("aar_mod", network.states("aar_mod")[0]),
        "threshold": 0.3,
        "hidden": leaves(network),
    }
    result = ts.compile(network, **keywords, memory_limit="1GiB", tolerance=0.1).evaluate({})
    assert result.guarantee[0] == "sampled" and result.sdp_upper[0] - result.sdp_lower[0] <= 0.2
