"""Each statistical guarantee, where it is tight. Every test here fails if its guarantee is taken out of the code.

The truth lies just under the level, the confidence is low, and there are many chances to err.
"""

import itertools

import numpy as np
import pytest
from scipy.stats import binom

import tensorsdp as ts
from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.methods.batches import answer
from tensorsdp.methods.candidates.sweeps import ExpectedSdp
from tensorsdp.tasks.observing.calibration import Wish
from tensorsdp.tasks.observing.levels import level_above, misses_allowed
from tests.routes import with_effort

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.IntervalWarning")

D = {"decision": ("D", "pos"), "threshold": 0.5}
STATES = ["pos", "neg"]
COIN = [[0.5, 0.5], [0.5, 0.5]]


def with_tests(prior, tables):
    tests = {f"F{n}": (STATES, ["D"], table) for n, table in enumerate(tables)}
    return ts.Network.from_tables({"D": (STATES, [], [prior, 1 - prior])} | tests)


def is_within(count, trials, chance):
    """Whether so many errors are no more than that chance makes likely."""
    return count <= binom.ppf(0.999, trials, chance)


def test_the_steps_of_a_replay_share_the_chance_of_error():
    """No case holds the one useful test, so none is ever stable. Each of 30 useless ones gives it another look."""
    network = with_tests(0.3, [[[0.6, 0.4], [0.2, 0.8]], *[COIN] * 30])
    level = ts.compile(network, **D, hidden=["F0"]).evaluate({}).sdp[0] + 1e-4
    cases = network.sample(60).to_pandas().assign(F0=None)
    query = ts.compile(network, **D, hidden=["*"], min_sdp=level, method="sampled", confidence=0.5)
    assert is_within(query.replay(cases, partial=True).stable.sum(), 60, 0.5)


def test_the_sets_of_findings_that_are_tried_share_the_chance_of_error(monkeypatch):
    """Each of the 56 sets of three findings falls just short, and has draws of its own."""
    for name in ("LISTED_FINDINGS", "LISTED_TO_SHOW", "LISTED_IF_CLOSE"):
        monkeypatch.setattr(tuning, name, 1)
    network = with_tests(0.5, [[[0.65, 0.35], [0.3, 0.7]]] * 8)
    reading = {f"F{n}": "pos" for n in range(8)}
    share = ts.compile(network, **D, hidden=["*"]).evaluate(dict(list(reading.items())[:3])).sdp[0]
    sizes = [
        len(
            ts.compile(network, **D, hidden=[], confidence=0.5, seed=seed)
            .reasons(reading, level=share + 1e-4)
            .findings[0]
        )
        for seed in range(30)
    ]
    assert is_within(sizes.count(3), 30, 0.5) and set(sizes) <= {3, 4}


@pytest.mark.parametrize("counts", [(200, 300), (60, 5000), (100, 100, 100, 100)])
def test_the_decisions_of_a_calibration_share_the_chance_of_error(counts):
    """A promise is broken if the true share is above `miss`, and yet so few cases are missed."""
    error = Wish((0.1,) * len(counts), 0.9, None, None).error()
    allowed = [misses_allowed(count, 0.1, error) for count in counts]
    chances = [binom.cdf(allowed[at], count, 0.1) for at, count in enumerate(counts)]
    with_one_more = [binom.cdf(allowed[at] + 1, count, 0.1) for at, count in enumerate(counts)]
    assert sum(chances) <= 0.1 < sum(with_one_more)


def many_outcomes(count, shares=None, **options):
    """A model with outcomes of these shares or equal ones; and 256 rows that tell nothing, but have their own draws."""
    states, coins = list(map(str, range(count))), [f"C{n}" for n in range(8)]
    tables = dict.fromkeys("XY", (states, [], shares or [1 / count] * count)) | dict.fromkeys(
        coins, (STATES, [], COIN[0])
    )
    network = ts.Network.from_tables(tables)
    rule = ts.predictor(lambda table: table["X"], {"X": states, "Y": states})
    query = ts.compile(network, decision=rule, method="sampled", **options)
    return query, {name: np.take(STATES, np.arange(256) >> at & 1) for at, name in enumerate(coins)}


def test_the_draws_that_choose_an_outcome_do_not_measure_it():
    query, rows = many_outcomes(30, min_sdp=0.5)
    assert query.evaluate(rows).sdp.mean() == pytest.approx(1 / 30, abs=0.003)
    query, rows = many_outcomes(30, min_sdp=0.035, tolerance=0.012)
    assert query.evaluate(rows).sdp.mean() == pytest.approx(1 / 30, abs=0.003)


def test_an_expected_sdp_from_draws_allows_for_luck():
    """To know Y tells nothing. But for each of its states, some outcome is ahead by luck."""
    query, rows = many_outcomes(60, confidence=0.5)
    ranking = query.rank_observations({name: cells[:20] for name, cells in rows.items()}, ["Y"])
    assert (ranking.expected_sdp_lower <= 1 / 60).all() and (ranking.expected_sdp > 3 / 60).all()


def test_in_a_near_tie_the_interval_also_holds_the_runner_up():
    """A verdict's few votes choose the wrong outcome in about one row of ten."""
    query, rows = many_outcomes(2, [0.52, 0.48], min_sdp=0.51, confidence=0.9999)
    result = query.evaluate(rows)
    assert (result.action == "1").sum() > 10 and (result.sdp_upper >= 0.52).all()


def test_the_draws_that_choose_a_new_threshold_do_not_measure_it():
    """X tells next to nothing, and Y all. So every threshold on X agrees with the full decision half of the time."""
    weak = np.linspace(0.9999, 1.0001, 200) / 200
    tables = with_tests(0.5, [np.eye(2)]).to_tables() | {
        "X": (list(map(str, range(200))), ["D"], [weak, weak[::-1]])
    }
    task, found = ExpectedSdp((("X",),), "sampled", rethreshold=True), []
    for seed in range(40):
        query = ts.compile(ts.Network.from_tables(tables), **D, hidden=["*"], tolerance=0.1, seed=seed)
        found.append(answer(query._engine, task, query._reader({}, None, None))["sdp"][0, 0])
    assert np.mean(found) == pytest.approx(0.5, abs=0.015)


@pytest.mark.parametrize("seed", range(4))
def test_no_sampled_verdict_passes_a_calibrated_level_in_more_cases_than_are_allowed(monkeypatch, seed):
    """Each step is a case of its own. Their SDPs lie so close together that the draws cannot tell them apart."""
    with_effort(monkeypatch, route="drawn")
    network = with_tests(0.5, [[[0.51, 0.49], [0.49, 0.51]]] * 8 + [[[0.8, 0.2], [0.2, 0.8]]] * 4)
    names = network.variables[1:]
    query = ts.compile(network, **D, hidden=["*"], min_sdp=0.5, tolerance=0.001, seed=seed)
    rows = [dict(zip(names, (*cells, "pos"), strict=False)) for cells in itertools.product(STATES, repeat=8)]
    steps = query._reader(rows, None, None).chunk(slice(0, 256)).evidence
    level = level_above(query._engine, steps, np.arange(256), 25, Workers(1, 2**28))
    at_that_level = query.replace(min_sdp=level)
    assert max(at_that_level.evaluate(rows).stable.sum(), at_that_level.next(rows).stable.sum()) <= 25
