"""`select_observations(..., rethreshold=True)`, against trying every set and every threshold."""

import itertools
import json
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest

import tensorsdp as ts
from tensorsdp import tuning
from tests.oracle import add, random_case
from tests.routes import forced, refuse_sweeps
from tests.seeds import seeds
from tests.test_large import naive

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")


def agreements(case, names):
    """The beliefs that the set can lead to, and a function from a threshold to its agreement."""
    (variables, scenarios), outcomes = case.scenarios(0), defaultdict(list)
    for h, masses in scenarios.items():
        outcomes[tuple(state for name, state in zip(variables, h, strict=True) if name in names)].append(
            masses
        )

    def agreement(threshold):
        return sum(
            sum(masses)
            for cells in outcomes.values()
            for masses in cells
            if case.decide(masses) == case.decide(add(cells), threshold)
        ) / sum(add(scenarios.values()))

    return [add(cells)[0] / sum(add(cells)) for cells in outcomes.values()], agreement


@pytest.mark.parametrize("way", ["one table", "set by set", "outcome by outcome", "draws"])
def test_trimming_agrees_with_brute_force(monkeypatch, request, way):
    monkeypatch.setattr(tuning, "MOST_TABLE_ENTRIES", 2**26 * (way == "one table"))
    options, slack, moved = {}, 1e-11, 0
    if way == "draws":
        request.getfixturevalue("only_draws")
        options, slack = {"method": "sampled", "tolerance": 0.01}, 0.03
    for seed in seeds(70):
        case = random_case(seed, rows=1, shape="star", hiding=0.9, soft=seed % 4 == 0, most_variables=6)
        if not case.scenarios(0)[1]:
            continue
        case.threshold, budget = [case.threshold, Fraction(3, 10), Fraction(7, 10)][seed % 3], 1 + seed % 2
        sets = [each for size in range(budget + 1) for each in itertools.combinations(case.hidden, size)]
        best = max(
            max(map(agreement, [*beliefs, 1])) for beliefs, agreement in (agreements(case, s) for s in sets)
        )
        with forced("condensed" if way == "outcome by outcome" else "numpy") as patch:
            if way == "outcome by outcome":
                refuse_sweeps(patch)
            patch.setattr("tensorsdp.tasks.intervals.warn", lambda *_: None)
            found = case.compile(**options).select_observations(
                case.readings[0], dict.fromkeys(case.hidden, 1), budget, rethreshold=True, **case.soft()
            )
        assert found.expected_sdp == pytest.approx(float(best), abs=slack), seed
        assert float(agreements(case, found.variables)[1](found.threshold)) == pytest.approx(
            float(best), abs=slack
        )
        moved += found.threshold != float(case.threshold)
    assert moved > 0


def test_the_published_classifiers(data):
    for case in json.loads((data / "trimming.json").read_text())["cases"]:
        target, expected = case["decision"][0], case["expected"]
        tables = {
            name: (["0", "1"], [target] * (name != target), table / np.sum(table, axis=-1, keepdims=True))
            for name, table in case["tables"].items()
        }
        keywords = {
            "decision": case["decision"],
            "threshold": case["threshold"],
            "hidden": list(case["costs"]),
        }
        query = ts.compile(ts.Network.from_tables(tables), **keywords)
        found = query.select_observations({}, case["costs"], case["budget"], rethreshold=True)
        assert list(found.variables) == expected["variables"], case["name"]
        assert found.expected_sdp == pytest.approx(expected["expected_sdp"], abs=1e-9)
        assert expected["threshold_between"][0] < found.threshold <= expected["threshold_between"][1]


def test_without_rethreshold_the_threshold_stays():
    assert naive(3).select_observations({}, {"F1": 1}, 1).threshold == 0.5
    query = ts.compile(ts.examples.figure1(), decision=ts.most_probable("D"), hidden=["S1"])
    assert query.select_observations({}, {"S1": 1}, 1).threshold is None
    with pytest.raises(ts.QueryError, match="rethreshold needs a threshold"):
        query.select_observations({}, {"S1": 1}, 1, rethreshold=True)


def test_a_hidden_sensor_has_the_same_expected_sdp_outcome_by_outcome():
    """Observing it leaves H as it is: its health does not join."""
    keywords = {"decision": ("D", "pos"), "threshold": 0.6, "hidden": ["S1", "X2"]}
    query = ts.compile(ts.examples.figure1(), **keywords, sensors=["S1"])
    with forced("condensed") as patch:
        refuse_sweeps(patch)
        assert query.expected_sdp({"S2": "pos"}, ["S1"])[0, 0] == pytest.approx(0.982)
