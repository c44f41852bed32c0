"""`replay`, against a loop that takes one case and one test at a time."""

import random
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tensorsdp as ts
from tensorsdp import plot
from tests.oracle import random_case
from tests.sweep import load
from tests.test_large import naive

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")
TESTS = [f"F{n + 1}" for n in range(8)]
CASES = ts.examples.naive_bayes(8).sample(400)


def one_by_one(query, case, costs, by, budget):
    known, taken = {name: state for name, state in case.items() if name not in costs}, []
    while not (result := query.evaluate(known)).stable[0]:
        spare = budget - sum(costs[name] for name in taken)
        left = {
            name: cost for name, cost in costs.items() if name in case.keys() - known.keys() and cost <= spare
        }
        if not left:
            break
        taken.append(query.rank_observations(known, costs=left, by=by).best[0])
        known[taken[-1]] = case[taken[-1]]
    return tuple(taken), result


@pytest.mark.parametrize("by", [None, "flip_probability", "expected_sdp"])
def test_a_replay_agrees_with_a_loop(by):
    longest = 0
    for seed in range(40):
        case, draw = (
            random_case(seed, shape="star", hiding=0.9, most_probable=seed % 3 == 0),
            random.Random(seed),
        )
        case.observed = [name for name in case.tables if name != case.variable]
        query, sample = (
            case.compile(
                min_sdp=dict.fromkeys(
                    [True, False] if case.chosen else case.network().states(case.variable), 0.97
                )
            ),
            case.network().sample(5, seed=seed).to_pandas(),
        )
        cases = [
            {n: row[n] for n in case.observed if draw.random() < 0.9} for row in sample.to_dict("records")
        ]
        costs, budget = (
            {name: draw.choice([0, 1, 1, 2.5]) for name in case.hidden[seed % 2 :]},
            draw.choice([2, 99]),
        )
        found, full = query.replay(cases, costs, by=by, budget=budget), query.evaluate(cases)
        field = "decision" if case.chosen else "state"
        for row, each in enumerate(cases):
            taken, result = one_by_one(query, each, costs, by, budget)
            assert (found.taken[row], found.cost[row]) == (taken, sum(map(costs.get, taken))), seed
            assert (
                found.sdp_lower[row] == pytest.approx(result.sdp_lower[0])
                and found.stable[row] == result.stable[0]
            )
            assert getattr(found, field)[row] == getattr(result, field)[0]
            assert found.full_decision[row] == getattr(full, field)[row]
            assert found.agrees[row] == (getattr(result, field)[0] == getattr(full, field)[row])
            longest = max(longest, len(taken))
    assert longest >= 3


@pytest.mark.parametrize("level", [0.8, {True: 0.9, False: 0.98}])
def test_on_cases_from_the_network_the_promise_is_kept(data, level):
    network = load(data, "hepar2")
    tests = [
        name for name in network.variables if all(name not in network.parents(v) for v in network.variables)
    ]
    query = ts.compile(
        network, decision=("PBC", "present"), threshold=0.4, hidden=tests, observed=tests, min_sdp=level
    )
    found = query.replay(network.sample(2000))
    promised = found.sdp_lower.mean()
    assert found.stable.all() and found.cost.mean() < 15
    assert 1 > found.agrees.mean() > promised - 3 * np.sqrt(promised * (1 - promised) / 2000)


def test_the_summary_shows_cost_promise_and_misses(capsys):
    found = naive(8, min_sdp=0.8).replay(CASES)
    text = " ".join(str(found.summary()).split())
    missed = np.count_nonzero(found.full_decision & ~found.decision)
    assert f"mean cost: {found.cost.mean():.4g}, against 8 for all tests" in text
    assert f"agreement: {found.agrees.mean():.1%} (" in text
    assert f"found, at least {found.sdp_lower.mean():.1%} expected" in text
    assert missed and f"yes no {missed} {missed / found.full_decision.sum():.1%} (" in text
    assert f"{found.summary(sys.stdout)}\n" == capsys.readouterr().out


def test_the_promise_is_only_for_cases_that_hold_all_of_h():
    frame = CASES.to_pandas()
    found = naive(8, min_sdp=0.8).replay(frame.assign(F1=frame["F1"].where(frame.index < 100)))
    assert "on the 100 with no gap" in str(found.summary())
    with pytest.warns(ts.ReadingWarning, match="no column is evidence for the tests 'F1'"):
        assert "promised" not in str(naive(8, min_sdp=0.8).replay(frame.drop(columns="F1")).summary())


def test_a_case_that_is_not_ok_takes_no_test():
    tables = ts.examples.naive_bayes(2).to_tables() | {"Z": (["on", "off"], [], [1, 0])}
    keywords = {"decision": ("D", "pos"), "threshold": 0.5, "hidden": ["F1", "Z"], "min_sdp": 0.99}
    frame = pd.DataFrame({"F1": ["pos", "pos", "oops"], "Z": ["on", "off", "on"]}, index=list("abc"))
    found = ts.compile(ts.Network.from_tables(tables), **keywords).replay(frame, errors="mark")
    assert found.status.tolist() == ["ok", "impossible", "invalid"] and found.agrees.tolist() == [
        True,
        False,
        False,
    ]
    assert found.to_arrow()["taken"].to_pylist() == [["F1"], [], []] and np.isnan(found.cost[1:]).all()
    assert found.to_pandas().index.tolist() == list("abc")
    assert "2 not ok" in str(found.summary())


@pytest.mark.parametrize(
    ("options", "keywords", "message"),
    [
        ({}, {}, "replay needs min_sdp"),
        ({"min_sdp": 0.9}, {"costs": {"F1": -2}}, "0 or more"),
        ({"min_sdp": 0.9}, {"costs": {"F9": 1}}, "'F9' is not a hidden variable"),
        ({"min_sdp": 0.9}, {"budget": -1}, "budget is -1"),
    ],
)
def test_a_wrong_call_is_refused(options, keywords, message):
    with pytest.raises(ts.QueryError, match=message):
        naive(8, **options).replay(CASES, **keywords)


def test_the_cost_curve_draws_agreement_and_misses(tmp_path):
    replays = {
        label: naive(8, min_sdp=level).replay(CASES) for label, level in {"$\\high{$": 0.95, 0.7: 0.7}.items()
    }
    ax = plot.cost_curve(replays, ax=Figure().subplots())
    ax.figure.savefig(tmp_path / "curve.svg")
    for at, found in enumerate(reversed(replays.values())):
        missed = 1 - found.agrees[found.full_decision].mean()
        assert ax.lines[0].get_xydata()[at] == pytest.approx([found.cost.mean(), found.agrees.mean()])
        assert ax.lines[1].get_xydata()[at] == pytest.approx([found.cost.mean(), missed])
    with pytest.raises(ts.QueryError, match="label: replay"):
        plot.cost_curve(list(replays.values()))
