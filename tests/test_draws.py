"""Exact draws: `Network.sample`, and the draws behind a sampled interval."""

import collections

import numpy as np
import pytest
from scipy.stats import chisquare

import tensorsdp as ts
from tensorsdp import tuning
from tensorsdp.backends.choice import NUMPY
from tensorsdp.methods.sampling import sampler
from tests.oracle import random_case
from tests.routes import forced
from tests.test_large import naive

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")


def joint_given(case, reading):
    """{states of all variables: probability given the reading}, by enumeration."""
    case.variable, case.chosen, case.sensors, case.readings = "V0", None, [], [reading]
    case.hidden, case.known = list(case.tables), {}
    names, masses = case.scenarios(0)
    total = sum(map(sum, masses.values()))
    worlds = ((dict(zip(names, h, strict=True)) | reading, sum(mass)) for h, mass in masses.items())
    return {tuple(world[name] for name in case.tables): float(mass / total) for world, mass in worlds}


def test_samples_follow_the_joint_distribution_given_the_reading():
    tested = refused = 0
    for seed in range(80):
        case = random_case(seed, most_variables=5)
        reading = case.readings[0]
        if not (expected := joint_given(case, reading)):
            with pytest.raises(ts.ReadingError, match="impossible"):
                case.network().sample(1, reading)
            refused += 1
            continue
        columns = case.network().sample(20_000, reading, seed=seed).to_dict()
        counts = collections.Counter(zip(*(each.tolist() for each in columns.values()), strict=True))
        assert all(expected.get(world, 0) > 1e-12 for world in counts), seed
        common = [world for world, share in expected.items() if share > 5e-4]
        if len(common) > 1:
            found, shares = np.array([[counts[world], expected[world]] for world in common]).T
            assert chisquare(found, shares / shares.sum() * found.sum()).pvalue > 1e-5, seed
            tested += 1
    assert tested > 40 and refused


def test_a_sample_converts_and_can_be_given_as_readings():
    network = ts.examples.figure1()
    sample = network.sample(50, {"S1": "neg"}, seed=3)
    assert len(sample) == 50 and sample.to_arrow().to_pydict() == sample.to_pandas().to_dict("list")
    query = ts.compile(network, decision=("D", "pos"), threshold=0.6, sensors=["S1"], observed=["S1", "S2"])
    assert query.evaluate(sample).sdp.tolist() == query.evaluate(sample.to_dict()).sdp.tolist()
    assert network.sample(80, {"S1": "neg"}, seed=3)["X2"][:50].tolist() == sample["X2"].tolist()
    assert network.sample(50, {"S1": "neg"}, seed=4)["X2"].tolist() != sample["X2"].tolist()
    assert len(network.sample(0)) == 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((-1,), ts.QueryError, "n is -1"),
        ((2.5,), ts.QueryError, "whole number"),
        ((1, {"S1": "up"}), ts.ReadingError, "not a state of 'S1'"),
        ((10**12,), ts.TooLargeError, "a table of 1,000,000,000,000 draws"),
    ],
)
def test_a_wrong_call_for_a_sample_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        ts.examples.figure1().sample(*arguments)


def test_every_back_end_makes_the_same_draws():
    for seed in range(40):
        case, found = random_case(seed, soft=seed % 2 == 0, most_probable=seed % 3 == 0), []
        for route in ("numpy", "lanes", "extended"):
            with forced(route):
                query = case.compile(method="sampled", tolerance=0.05, variance=False)
                found.append(query.evaluate(case.readings, **case.soft()).sdp)
        np.testing.assert_allclose(found[1:], [found[0]] * 2, rtol=1e-12)


@pytest.mark.parametrize("cheap_network", [2e6, 0])
def test_a_verdict_depends_on_its_own_row_alone(monkeypatch, cheap_network):
    monkeypatch.setattr(tuning, "CHEAP_NETWORK", cheap_network)
    tests = [f"F{n + 1}" for n in range(60)]
    codes = np.random.default_rng(0).integers(-6, 2, (40, 60)).clip(-1)
    together = naive(60, min_sdp=0.7, observed=tests, threads=3).evaluate_codes(codes)
    assert (together.draws > 0).sum() > 25 and 0 < together.stable.sum() < 40
    monkeypatch.setattr(tuning, "DRAW_BYTES", 1)
    backwards = naive(60, min_sdp=0.7, observed=tests[::-1], threads=1)
    for row in (0, 17, 39):
        alone = backwards.evaluate_codes(codes[row : row + 1, ::-1])
        assert (alone.sdp[0], alone.draws[0]) == pytest.approx(
            (together.sdp[row], together.draws[row]), rel=1e-12
        )


def test_the_back_end_for_draws_goes_by_all_those_of_a_call(monkeypatch):
    """Otherwise a search that draws a little at a time would never load the kernels."""
    works = []
    monkeypatch.setattr(sampler, "choose_backend", lambda _, work: works.append(work) or NUMPY)
    query = naive(60, method="sampled", tolerance=0.02, threads=1)
    draws, first = query.evaluate({}).draws[0], works.copy()
    assert len(first) > 2 and first[-1] >= tuning.NUMPY_DRAW * 60 * draws
    query.evaluate({})
    assert works == 2 * first


def test_rows_with_thousands_of_tests_reach_the_tolerance():
    sampled = naive(3000, method="sampled", tolerance=0.02).evaluate({})
    proven = naive(3000, method="certified", tolerance=0.005).evaluate({})
    assert sampled.sdp_upper[0] - sampled.sdp_lower[0] <= 0.04
    assert sampled.sdp_lower[0] <= proven.sdp_upper[0] and proven.sdp_lower[0] <= sampled.sdp_upper[0]
