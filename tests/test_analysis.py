"""The analysis calls against brute force in exact fractions."""

import itertools
import math
import os
import random
from fractions import Fraction

import numpy as np
import pytest

import tensorsdp as ts
from tensorsdp import tuning
from tests.oracle import SLACK, add, random_case
from tests.routes import forced, refuse_sweeps
from tests.seeds import seeds
from tests.test_methods import solved

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")


@pytest.fixture(params=["numpy", "lanes", "tiled", "tiled, merging", "extended", "sliced"])
def route(request):
    with forced(request.param) as patch:
        if request.param == "sliced":  # Row by row, and then outcome by outcome.
            refuse_sweeps(patch)
            patch.setattr(tuning, "MOST_TABLE_ENTRIES", 0)
        yield request.param


def cases(step=2, thresholds_only=False):
    """Each test has seeds of its own on each route."""
    for seed in seeds(60 // step, os.environ["PYTEST_CURRENT_TEST"]):
        case, _ = solved(seed)
        if case.chosen is not None or not thresholds_only:
            yield case, case.compile(), random.Random(seed)


def all_of_h(case):
    return [*case.hidden, *(f"{name}_health" for name in case.sensors)]


def test_sdp_curve(route):
    for case, query, _ in cases(thresholds_only=True):
        thresholds = [Fraction(1), case.threshold, Fraction(0), *(Fraction(n, 10) for n in (9, 1, 5, 5))]
        curve = query.sdp_curve(case.readings, [float(each) for each in thresholds], **case.soft())
        for row, found in enumerate(curve):
            cells = list(case.scenarios(row)[1].values())
            wanted = [
                float(case.sdp(cells, each) / sum(add(cells))) if cells else np.nan for each in thresholds
            ]
            np.testing.assert_allclose(found, wanted, atol=1e-12, rtol=0)


def test_stable_thresholds(route):
    for case, query, _ in cases(thresholds_only=True):
        for row, found in enumerate(query.stable_thresholds(case.readings, **case.soft())):
            cells = list(case.scenarios(row)[1].values())
            qs = [each[0] / sum(each) for each in [*cells, add(cells)] if each]
            low = max((q for q in qs if q < case.threshold * SLACK), default=-np.inf)
            high = min((q for q in qs if q >= case.threshold * SLACK), default=1)
            np.testing.assert_allclose(found, [float(low), float(high)] if cells else np.nan, rtol=1e-12)


def test_expected_sdp(route):
    for case, query, draw in cases(5 if route == "sliced" else 1):
        names, sizes = all_of_h(case), draw.choice([(), (2, 2, 3)])
        candidates = [
            *names,
            (),
            *(tuple(draw.sample(names, size)) for size in sizes if size <= len(names)),
        ]
        for row, found in enumerate(query.expected_sdp(case.readings, candidates, **case.soft())):
            if not case.scenarios(row)[1]:
                assert np.isnan(found).all()
                continue
            wanted = [
                case.expected_sdp(row, [each] if isinstance(each, str) else each) for each in candidates
            ]
            np.testing.assert_allclose(found, np.array(wanted, float), atol=1e-12, rtol=0)


def test_select_observations_agrees_with_trying_every_subset(route):
    for case, query, draw in cases(7 if route == "sliced" else 1):
        if route == "sliced":  # With no sweeps, "auto" would estimate the sets that have many outcomes.
            query = case.compile(method="exact")
        names = all_of_h(case)
        costs = {name: Fraction(draw.choice([0, 1, 1, 2, 3]), 10) for name in draw.sample(names, len(names))}
        budget, (variables, scenarios) = Fraction(draw.randint(0, 6), 10), case.scenarios(0)
        prices = {name: float(cost) for name, cost in costs.items()}
        found = query.select_observations(case.readings[0], prices, float(budget), **case.soft([0]))
        if not scenarios:
            assert found.variables == () and math.isnan(found.expected_sdp)
            continue
        unread = [name for name in costs if name in variables]
        subsets = [each for size in range(len(unread) + 1) for each in itertools.combinations(unread, size)]
        values = {each: case.expected_sdp(0, each) for each in subsets if sum(map(costs.get, each)) <= budget}
        tied = [each for each, value in values.items() if value >= max(values.values()) - 1e-12]
        best = min(tied, key=lambda each: sum(map(costs.get, each)))
        assert found.variables == best
        assert found.cost == pytest.approx(float(sum(map(costs.get, best))))
        assert found.expected_sdp == pytest.approx(float(values[best]), abs=1e-12)


@pytest.mark.parametrize("side", [256, 2])
@pytest.mark.parametrize("flipping", [False, True])
def test_mechanisms(flipping, side):
    with forced("tiled") as patch:
        patch.setattr(tuning, "LIKELIEST_SIDE", side)
        for case, query, draw in cases():
            top, (variables, scenarios) = draw.choice([1, 3, 1000]), case.scenarios(0)
            table = query.mechanisms(case.readings[0], top=top, flipping=flipping, **case.soft([0]))
            assert list(table.variables) == variables
            if not scenarios:
                assert len(table) == 0
                continue
            total, choice = sum(add(scenarios.values())), case.decide(add(scenarios.values()))
            listed = [each for each in scenarios.values() if not flipping or case.decide(each) != choice]
            wanted = sorted((float(sum(each) / total) for each in listed), reverse=True)[:top]
            np.testing.assert_allclose(table.posterior, wanted, rtol=1e-11)
            joint = query.joint(case.readings[0], **case.soft([0]))
            assert len({tuple(h) for h in table.scenarios}) == len(table)
            for h, posterior, q in zip(table.scenarios, table.posterior, table.probability, strict=True):
                at = tuple(states.index(state) for states, state in zip(joint.states, h, strict=True))
                assert posterior == pytest.approx(joint.total[at] / float(total), rel=1e-11, abs=0)
                assert q == pytest.approx(joint.with_decision[at] / joint.total[at], rel=1e-11, abs=0)
            if top == 1000:
                same = 0 if flipping else float(case.sdp(list(scenarios.values())) / total)
                assert table.posterior[table.same_decision].sum() == pytest.approx(same, abs=1e-12)


def test_joint():
    for case, query, _ in cases():
        variables, scenarios = case.scenarios(0)
        joint = query.joint(case.readings[0], **case.soft([0]))
        assert list(joint.variables) == variables
        assert joint.total.shape == joint.with_decision.shape == tuple(map(len, joint.states))
        wanted = sorted(float(sum(each)) for each in scenarios.values())
        np.testing.assert_allclose(np.sort(joint.total[joint.total > 0]), wanted, rtol=1e-12)
        if scenarios:
            masses = add(scenarios.values())
            d = case.decide(masses) if case.chosen is None else 0
            assert joint.with_decision.sum() == pytest.approx(float(masses[d]), rel=1e-12, abs=0)


@pytest.mark.parametrize("route", ["numpy", "lanes", "lanes, tuned", "tiled", "extended"], indirect=True)
def test_sensor_health(route):
    for case, query, _ in cases():
        if not case.sensors:
            continue
        health = query.sensor_health(case.readings, **case.soft())
        assert health.sensors == tuple(case.sensors) and len(health) == len(case.readings)
        for (row, _), (at, name) in itertools.product(enumerate(case.readings), enumerate(case.sensors)):
            variables, scenarios = case.scenarios(row)
            found = {label: column[row] for label, column in health.posterior(name).items()}
            if not scenarios or f"{name}_health" not in variables:
                assert np.isnan([health.truthful[row, at], *found.values()]).all()
                continue
            masses, axis = {}, variables.index(f"{name}_health")
            for h, each in scenarios.items():
                masses[h[axis]] = masses.get(h[axis], 0) + sum(each) / sum(add(scenarios.values()))
            wanted = sorted(map(float, masses.values()))
            np.testing.assert_allclose(sorted(each for each in found.values() if each), wanted, rtol=1e-11)
            assert health.truthful[row, at] == found.get("truthful", 0)


def test_a_row_that_a_case_leaves_impossible_is_common():
    statuses = [each["status"] for seed in range(120) for each in solved(seed)[1]]
    assert 20 < statuses.count("impossible") < len(statuses) / 2
    assert sum(0 < random_case(seed).answer(0).get("sdp", 1) < 1 for seed in range(120)) > 25


def with_tests(prior, tables):
    nodes = {
        f"F{n}": ([f"s{s}" for s in range(len(table[0]))], ["D"], table) for n, table in enumerate(tables, 1)
    }
    return ts.Network.from_tables({"D": (["pos", "neg"], [], [prior, 1 - prior]), **nodes})


def test_published_expected_sdp_of_two_tests():
    network = with_tests(0.5, [[[0.8, 0.2], [0.2, 0.8]], [[0.75, 0.2, 0.05], [0.05, 0.2, 0.75]]])
    query = ts.compile(network, decision=("D", "pos"), threshold=0.8, hidden=["F1", "F2"])
    np.testing.assert_allclose(query.expected_sdp({}, ["F1", "F2"]), [[0.905, 0.805]])
    assert query.select_observations({}, {"F2": 1, "F1": 1}, 1).variables == ("F1",)


def test_published_stable_range_of_renooij():
    network = with_tests(
        2 / 3, [[[0.8, 0.2], [0.1, 0.9]], [[0.9, 0.1], [0.4, 0.6]], [[0.7, 0.3], [0.5, 0.5]]]
    )
    query = ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=["F1", "F2", "F3"])
    np.testing.assert_allclose(query.stable_thresholds({}), [[0.375, 7 / 12]])
    assert query.evaluate({}).sdp[0] == pytest.approx(0.7107, abs=5e-5)


def test_calls_reach_the_sizes_of_the_sweeps():
    names = [f"F{n}" for n in range(1, 27)]
    network = ts.examples.naive_bayes(26)
    query = ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=names, variance=False)
    sdp = query.evaluate({}).sdp[0]
    low, high = query.stable_thresholds({})[0]
    assert 0.5 - 1e-6 < low < 0.5 * float(SLACK) <= high < 0.5 + 1e-6
    assert query.sdp_curve({}, [0.3, 0.5])[0, 1] == pytest.approx(sdp, abs=1e-12)
    outcomes = query.evaluate([{"F7": "pos"}, {"F7": "neg"}])
    assert query.expected_sdp({}, names)[0, 6] == pytest.approx(
        np.exp(outcomes.log_evidence) @ outcomes.sdp, abs=1e-12
    )
    likeliest = query.mechanisms({}, top=1)
    seen = query.evaluate(dict(zip(names, likeliest.scenarios[0], strict=True)))
    best = max(
        network.table("D")[d] * math.prod(network.table(name)[d].max() for name in names) for d in (0, 1)
    )
    assert (
        likeliest.posterior[0] == pytest.approx(np.exp(seen.log_evidence[0]), rel=1e-12)
        and likeliest.posterior[0] >= best
    )


def test_calls_on_thirty_sensors_answer_or_refuse():
    sensors = [f"S{n}" for n in range(1, 31)]
    reading = {name: ["pos", "neg"][n % 3 == 0] for n, name in enumerate(sensors)}
    query = ts.compile(ts.examples.chain(30), decision=("D", "pos"), threshold=0.5, sensors=sensors)
    sdp = query.evaluate(reading).sdp[0]
    assert query.sdp_curve(reading, [0.5])[0, 0] == pytest.approx(sdp, abs=1e-12)
    assert query.expected_sdp(reading, [(), "S1_health"])[0, 0] == pytest.approx(sdp, abs=1e-12)
    alone = ts.compile(ts.examples.chain(30), decision=("D", "pos"), threshold=0.5, sensors=["S9"])
    table = alone.mechanisms(reading)
    truthful = table.posterior[table.scenarios[:, 0] == "truthful"][0]
    assert query.sensor_health(reading).truthful[0, 8] == pytest.approx(truthful, abs=1e-12)
    with pytest.raises(ts.TooLargeError, match="max_work"):
        query.mechanisms(reading)


FIGURE = {"decision": ("D", "pos"), "threshold": 0.6, "sensors": ["S1"], "hidden": ["X2"]}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda q: q.expected_sdp({}, ["X1"]), ts.QueryError, "'X1' is not a hidden variable"),
        (lambda q: q.expected_sdp({}, [("X2", "S1")]), ts.QueryError, "'S1' is not a hidden variable"),
        (lambda q: q.expected_sdp({}, [3]), ts.QueryError, "3 is not a name"),
        (lambda q: q.select_observations({}, {"X2": -1}, 1), ts.QueryError, r"costs\['X2'\] is -1"),
        (lambda q: q.select_observations({}, {"X2": math.nan}, 1), ts.QueryError, "is nan"),
        (lambda q: q.select_observations({}, {"D": 1}, 1), ts.QueryError, "'D' is not a hidden variable"),
        (lambda q: q.select_observations({}, {"X2": 1}, -1), ts.QueryError, "budget is -1"),
        (lambda q: q.sdp_curve({}, [0.5, 1.5]), ts.QueryError, r"thresholds\[1\] is 1.5"),
        (lambda q: q.sdp_curve({}, ["0.5"]), ts.QueryError, "list of numbers"),
        (lambda q: q.mechanisms({}, top=0), ts.QueryError, "top is 0"),
        (lambda q: q.mechanisms([{}, {}]), ts.ReadingError, "one reading, not 2"),
        (lambda q: q.sensor_health({}).posterior("S2"), ts.QueryError, "not a sensor"),
    ],
)
def test_a_wrong_argument_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(ts.compile(ts.examples.figure1(), **FIGURE))


def test_what_needs_a_threshold_refuses_most_probable():
    query = ts.compile(ts.examples.figure1(), decision=ts.most_probable("D"), sensors=["S1"])
    for call in (lambda: query.sdp_curve({}, [0.5]), lambda: query.stable_thresholds({})):
        with pytest.raises(ts.QueryError, match="needs a threshold"):
            call()


def test_no_rows_and_no_columns_give_empty_arrays():
    query = ts.compile(ts.examples.figure1(), **FIGURE)
    assert query.sdp_curve([], [0.1, 0.2]).shape == query.stable_thresholds([]).shape == (0, 2)
    assert query.sdp_curve({}, []).shape == query.expected_sdp({}, []).shape == (1, 0)
    assert query.sensor_health([]).truthful.shape == (0, 1)
