"""`rank_observations` and `influence`, against brute force in fractions."""

import copy
import math
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import tensorsdp as ts
from tests.oracle import add, random_case
from tests.routes import forced
from tests.seeds import seeds
from tests.test_large import D, naive

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")
FIGURE_1 = ts.compile(ts.examples.figure1(), decision=("D", "pos"), threshold=0.6, hidden=["S1", "X2"])


def brute_force(case, row, name):
    """The information, the chance of a flip and the expected SDP; NaN unless the row leaves the name open."""
    variables, scenarios = case.scenarios(row)
    if not scenarios or name not in variables:
        return [np.nan] * 3
    outcomes, masses = defaultdict(list), add(scenarios.values())
    for h, each in scenarios.items():
        outcomes[h[variables.index(name)]].append(each)
    joints, total = list(map(add, outcomes.values())), sum(masses)
    information = sum(
        mass / total * math.log2(mass * total / (sum(joint) * prior))
        for joint in joints
        for mass, prior in zip(joint, masses, strict=True)
        if mass
    )
    flip = sum(sum(joint) for joint in joints if case.decide(joint) != case.decide(masses)) / total
    return [information, float(flip), float(case.expected_sdp(row, [name]))]


@pytest.mark.parametrize("route", ["numpy", "lanes, tuned", "extended"])
def test_each_field_agrees_with_brute_force(route):
    flips = 0
    for seed in seeds(40, route):
        case = random_case(seed, soft=seed % 3 == 0, most_probable=seed % 4 == 0, most_variables=6)
        names = [*case.hidden, *(f"{name}_health" for name in case.sensors)]
        with forced(route):
            ranking = case.compile().rank_observations(case.readings, names, **case.soft())
        rows = range(len(case.readings))
        expected = np.array([[brute_force(case, row, name) for name in names] for row in rows])
        found = np.stack([ranking.information, ranking.flip_probability, ranking.expected_sdp], axis=-1)
        np.testing.assert_allclose(found, expected.reshape(found.shape), atol=1e-11, err_msg=f"seed {seed}")
        np.testing.assert_array_equal(ranking.expected_sdp_lower, ranking.expected_sdp_upper)
        assert np.isnan(ranking.value).all()
        for row, best in enumerate(ranking.best):
            assert ranking.guarantee[row] == ("exact" if case.scenarios(row)[1] else "none")
            assert (best is None) == np.isnan(found[row]).all()
            assert best is None or found[row, names.index(best), 0] >= np.nanmax(found[row, :, 0]) - 2e-12
        flips += np.count_nonzero(ranking.flip_probability > 0.01)
    assert flips > 15


def test_the_figures_of_figure_1():
    ranking = FIGURE_1.rank_observations({"S2": "pos"})
    assert ranking.candidates == ("S1", "X2") and ranking.best.tolist() == ["S1"]
    assert ranking.information[0] == pytest.approx([0.171758596, 0.121552056], abs=1e-9)
    assert ranking.flip_probability[0] == pytest.approx([0.244, 0.1])
    assert ranking.expected_sdp[0] == pytest.approx([0.982, 0.838])


def best(costs, by=None, threshold=0.5):
    """A and B are the same strong test, W is too weak to change the decision, and N and M tell nothing."""
    rates = {"A": 0.9, "B": 0.9, "W": 0.55, "N": 0.5, "M": 0.5}
    tables = {name: (["+", "-"], ["D"], [[p, 1 - p], [1 - p, p]]) for name, p in rates.items()}
    network = ts.Network.from_tables({"D": (["pos", "neg"], [], [0.7, 0.3]), **tables})
    query = ts.compile(network, decision=("D", "pos"), threshold=threshold, hidden=list(rates))
    return query.rank_observations({}, costs=costs, by=by).best[0]


def test_the_best_has_the_most_gain_for_its_cost():
    assert best({"A": 1000, "B": 1}) == "B"
    assert best({"A": 1000, "W": 1}) == "W"
    assert best({"A": 1000, "W": 1}, "flip_probability") == best({"A": 1000, "W": 1}, "expected_sdp") == "A"
    assert best({"A": 1e-6, "W": 0}) == "W"
    assert best({"N": 0, "W": 5}) == "W"


def test_ties_go_to_information_then_to_the_cheapest_then_to_the_first():
    assert best({"N": 1, "W": 1, "A": 1}, "flip_probability", threshold=0.001) == "A"
    assert best({"N": 2, "M": 1}) == "M"
    assert (best({"B": 1, "A": 1}), best({"A": 1, "B": 1})) == ("B", "A")
    assert best({}) is None


def test_a_ranking_has_a_line_for_each_row_and_open_candidate():
    frame = pd.DataFrame({"S1": ["pos", None, "oops"], "S2": "pos"}, index=list("abc"))
    ranking = FIGURE_1.rank_observations(frame, errors="mark", expected_sdp=False)
    table = ranking.to_pandas()
    assert table[["row", "candidate", "best"]].reset_index().to_numpy().tolist() == [
        ["a", 0, "X2", True],
        ["b", 1, "S1", True],
        ["b", 1, "X2", False],
    ]
    assert ranking.best.tolist() == ["X2", "S1", None] and set(ranking.guarantee) == {"none"}
    assert table["expected_sdp"].isna().all() and ranking.to_arrow().column_names == list(table)
    assert len(FIGURE_1.rank_observations([]).to_arrow()) == 0


def test_past_exact_reach_the_expected_sdp_has_an_interval():
    query = naive(30, min_sdp=0.9, confidence=1 - 1e-6)
    rows = [{}, {f"F{n + 1}": "pos" for n in range(27)}]
    ranking, exact = query.rank_observations(rows), naive(30).rank_observations(rows)
    assert ranking.guarantee.tolist() == ["sampled", "exact"]
    assert (ranking.expected_sdp_lower[0] < exact.expected_sdp[0]).all()
    assert (exact.expected_sdp[0] < ranking.expected_sdp_upper[0]).all()
    assert (ranking.expected_sdp_upper[0] - ranking.expected_sdp_lower[0]).max() <= 0.02
    np.testing.assert_allclose(ranking.expected_sdp_lower[1], exact.expected_sdp[1])
    with pytest.warns(ts.IntervalWarning, match="estimated by a sampled interval"):
        assert naive(200, tolerance=0.05).rank_observations({}).guarantee[0] == "sampled"
    with pytest.raises(ts.TooLargeError, match="method='auto'"):
        naive(200, method="exact").rank_observations({})
    assert naive(200, method="exact").rank_observations({}, expected_sdp=False).best[0]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"costs": {"S1": -1}}, r"costs\['S1'\] is -1"),
        ({"costs": {"S1": np.nan}}, "finite number"),
        ({"costs": {"X1": 1}}, "costs: 'X1' is not a hidden variable"),
        ({"candidates": ["s1"]}, "candidates: 's1' is not a hidden variable.*did you mean 'S1'"),
        ({"by": "gain"}, "by: 'gain' is not one of the choices"),
        ({"by": "value"}, "cannot be ranked by 'value'"),
        ({"by": "expected_sdp", "expected_sdp": False}, "needs expected_sdp=True"),
    ],
)
def test_a_wrong_call_is_refused(keywords, message):
    with pytest.raises(ts.QueryError, match=message):
        FIGURE_1.rank_observations({}, **keywords)


@pytest.mark.parametrize("route", ["numpy", "lanes", "extended"])
def test_influence_agrees_with_leaving_each_reading_out(route):
    for seed in seeds(25, route):
        case = random_case(seed, soft=seed % 2 == 0, most_probable=seed % 3 == 0, most_variables=6)
        with forced(route):
            found = case.compile().influence(case.readings, **case.soft())
        for row, reading in enumerate(case.readings):
            own = add(case.scenarios(row)[1].values())
            for at, name in enumerate(found.variables):
                if not own or not (name in reading or case.likelihoods.get(name, {row: None})[row]):
                    assert np.isnan(found.probability[row, at]) and not found.decision[row, at]
                    continue
                fewer = copy.deepcopy(case)
                fewer.known, fewer.likelihoods.get(name, {})[row] = {}, None
                fewer.readings[row].pop(name, None)
                masses = add(fewer.scenarios(row)[1].values())
                mass, choice = masses[0 if case.chosen else case.decide(own)], case.decide(masses)
                assert found.probability[row, at] == pytest.approx(float(mass / sum(masses)), abs=1e-12)
                assert found.decision[row, at] == (not choice if case.chosen else f"s{choice}"), seed


def test_influence_has_a_line_for_each_reading():
    query = ts.compile(ts.examples.figure1(), **D, hidden=[])
    table = query.influence([{"S1": "pos", "S2": "neg"}, {"S2": "neg"}]).to_pandas().round(3)
    assert table.to_numpy().tolist() == [[0, "S1", 0.244, False], [0, "S2", 0.82, True], [1, "S2", 0.5, True]]


@pytest.mark.parametrize("health", ["independent", ts.stuck(0.02)])
def test_an_unread_sensor_whose_parents_meet_nowhere_else_is_no_candidate(health):
    coin, states = [0.4, 0.6], ["+", "-"]
    tables = {name: (states, [], coin) for name in "AB"} | {
        "D": (["pos", "neg"], ["A"], [[0.8, 0.2], [0.3, 0.7]]),
        "S": (states, ["A", "B"], [[[0.9, 0.1], [0.6, 0.4]], [[0.3, 0.7], [0.2, 0.8]]]),
    }
    network = ts.Network.from_tables(tables)
    query = ts.compile(network, decision=("D", "pos"), threshold=0.6, hidden="A", sensors="S", health=health)
    ranking = query.rank_observations([{}, {}], ["S_health", "A"])
    assert np.isnan(ranking.information[:, 0]).all() and ranking.best.tolist() == ["A", "A"]
    assert ranking.flip_probability[:, 1] == pytest.approx([0.4, 0.4])
