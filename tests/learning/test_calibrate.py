"""The promise of `calibrate`, panels, and the summary of a replay."""

import csv
import io
import itertools
import math
import shlex

import numpy as np
import pandas as pd
import pytest

import tensorsdp as ts
from tests.cli.conftest import call
from tests.learning import tables
from tests.routes import with_effort
from tests.seeds import seeds

TESTS = [f"T{kind}{copy}" for kind in range(3) for copy in range(3)]
THREE = ts.bands(("D", "pos"), {"home": 0, "watch": 0.3, "treat": 0.7})


def near_copies(rows, seed=0, gaps=0.0):
    """Three findings, each measured three times."""
    random = np.random.default_rng(seed)
    ill = random.random(rows) < 0.4
    findings = np.repeat(ill ^ (random.random((3, rows)) < [[0.2], [0.25], [0.3]]), 3, axis=0)
    cells = np.where(findings ^ (random.random(findings.shape) < 0.05), "pos", "neg")
    cells = np.where(random.random(cells.shape) < gaps, "", cells)
    return pd.DataFrame(dict(zip(TESTS, cells, strict=True)) | {"D": np.where(ill, "pos", "neg")})


def naive(**keywords):
    """It takes the copies for independent, so it is too sure too soon."""
    errors = np.repeat([0.23, 0.275, 0.32], 3)
    nodes = {
        name: (["pos", "neg"], ["D"], [[1 - e, e], [e, 1 - e]]) for name, e in zip(TESTS, errors, strict=True)
    }
    network = ts.Network.from_tables({"D": (["pos", "neg"], [], [0.4, 0.6])} | nodes)
    question = {} if "decision" in keywords else {"decision": ("D", "pos"), "threshold": 0.5}
    return ts.compile(network, hidden=TESTS, **question | keywords)


def share_broken(query, population, size, samples, miss, confidence):
    """How often some decision's true share missed, which is that in the population, passes `miss`."""
    broken, tests, known = 0, [], {}
    for seed in samples:
        cases = population.sample(size, replace=True, random_state=seed)
        found = query.calibrate(cases, miss=miss, confidence=confidence, gaps="unavailable")
        if (key := tuple(found.min_sdp.values())) not in known:
            known[key] = found.query.replay(population).summary()
        broken += max(known[key].missed.values()) > miss
        tests.append(known[key].mean_tests / known[key].full_tests)
    return broken / len(samples), np.mean(tests)


@pytest.mark.parametrize(
    ("keywords", "gaps", "samples"),
    [({}, 0, 40), ({"decision": THREE}, 0.15, 20), ({"method": "sampled", "tolerance": 0.03}, 0.15, 6)],
    ids=["exact", "three actions and gaps", "sampled"],
)
def test_the_promise_holds_although_the_network_is_wrong(keywords, gaps, samples):
    population = near_copies(3000, gaps=gaps)
    assert max(naive(**keywords, min_sdp=0.9).replay(population).summary().missed.values()) > 0.05
    broken, tests = share_broken(naive(**keywords), population, 700, seeds(samples), 0.1, 0.8)
    assert broken <= 0.2 + 2 * math.sqrt(0.16 / len(seeds(samples))) and tests < 0.8


def test_the_promise_holds_on_mushroom(data):
    table = tables.load(data, "mushroom").drop(columns="veil-type").sample(frac=1, random_state=0)
    network = tables.naive_bayes_on(ts.learn(table, "label"), table[:2000])
    query = ts.compile(network, decision=ts.most_probable("label"), hidden=network.variables[1:])
    broken, tests = share_broken(query, table[2000:2800], 300, seeds(2), 0.05, 0.9)
    assert broken <= 0.1 + 2 * math.sqrt(0.09 / len(seeds(2))) and tests < 0.5


def test_a_level_is_the_lowest_that_the_binomial_tail_allows():
    from scipy.stats import binom

    query, cases = naive(), near_copies(300, gaps=0.2)
    scores, advances = {True: [], False: []}, []
    paths = naive(min_sdp=1 - 1e-9).replay(cases)
    for case, taken, full in zip(cases.to_dict("records"), paths.taken, paths.full_decision, strict=True):
        steps = query.evaluate([{name: case[name] for name in taken[:n]} for n in range(len(taken) + 1)])
        scores[full].append(steps.sdp[steps.decision != full].max(initial=0))
    found = query.calibrate(cases, miss={True: 0.1, "no": 0.2}, gaps="unavailable", progress=advances.append)
    for full, miss in {True: 0.1, False: 0.2}.items():
        allowed = max(k for k in range(100) if binom.cdf(k, len(scores[full]), miss) <= 0.05)
        assert found.min_sdp[not full] == pytest.approx(sorted(scores[full])[-1 - allowed], abs=2e-9)
        assert found.replay.summary().missed[full].count <= allowed
    assert sum(advances) == pytest.approx(300) and found.query.evaluate({}).stable.shape == (1,)


def test_no_sampled_verdict_above_a_level_misses_more_than_is_allowed(monkeypatch):
    with_effort(monkeypatch, route="drawn")
    cases, exact = near_copies(400), naive(method="exact").calibrate(near_copies(400), miss=0.1)
    found = naive(confidence=0.6).calibrate(cases, miss=0.1)
    assert found.min_sdp == pytest.approx(exact.min_sdp, abs=0.04) and found.min_sdp != exact.min_sdp
    assert max(found.replay.summary().missed.values()) < 0.08


def test_refusals():
    with pytest.raises(
        ts.QueryError, match=r"too few cases: \d+ have the full decision 'yes'.* takes 59.*miss to 0.\d+"
    ):
        naive().calibrate(near_copies(60))
    with pytest.raises(ts.ReadingError, match="there are no cases"):
        naive().calibrate([])
    with pytest.raises(ts.QueryError, match="miss has no number for False"):
        naive().calibrate(near_copies(60), miss={True: 0.1})
    rare = {"D": (["pos", "neg"], [], [1e-13, 1 - 1e-13]), "T": (["pos", "neg"], ["D"], [[1, 0], [0, 1]])}
    query = ts.compile(ts.Network.from_tables(rare), decision=("D", "pos"), threshold=0.5, hidden=["T"])
    with pytest.raises(ts.QueryError, match="certain of another decision, and wrong"):
        query.calibrate({"T": ["pos", "neg"] * 100})
    assert query.calibrate({"T": ["neg"] * 100}, miss={True: 1, False: 0.05}).replay.summary().mean_tests == 0


def test_a_panel_is_ranked_as_one_variable_of_its_joint_states():
    network = ts.examples.random_network(8, seed=1)
    decided, *hidden = network.variables
    query = ts.compile(network, decision=(decided, "s0"), threshold=0.4, hidden=hidden)
    panel, rows = (hidden[1], hidden[4], hidden[6]), [{}, {hidden[4]: "s1", hidden[0]: "s0"}]
    ranking = query.rank_observations(rows, costs={panel: 2, hidden[2]: 1})
    for at, row in enumerate(rows):
        states = [[row[name]] if name in row else network.states(name) for name in panel]
        now, after = (
            query.evaluate(row),
            query.evaluate(
                [row | dict(zip(panel, each, strict=True)) for each in itertools.product(*states)]
            ),
        )
        shares, p = (
            np.exp(after.log_evidence - now.log_evidence),
            np.append(now.probability, after.probability),
        )
        entropy = -p * np.log2(p) - (1 - p) * np.log2(1 - p)
        found = ranking.information[at, 0], ranking.flip_probability[at, 0], ranking.expected_sdp[at, 0]
        assert found == pytest.approx(
            (entropy[0] - shares @ entropy[1:], shares @ (after.decision != now.decision), shares @ after.sdp)
        )
    assert ranking.candidates[0] == panel and ranking.to_pandas().candidate[0] == "+".join(panel)


def test_a_panel_is_paid_once_and_reveals_what_the_case_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases, costs = near_copies(200, gaps=0.3), {tuple(TESTS[:3]): 2, tuple(TESTS[2:6]): 3, "T20": 1}
    found = naive(min_sdp=0.9).replay(cases, costs)
    for case, taken, cost, lower in zip(
        cases.to_dict("records"), found.taken, found.cost, found.sdp_lower, strict=True
    ):
        known = {
            "T21",
            "T22",
            *(name for test in taken for name in ([test] if isinstance(test, str) else test)),
        }
        assert cost == sum(map(costs.get, taken))
        assert lower == pytest.approx(naive().evaluate({name: case[name] for name in known}).sdp[0])
    ts.write_network(naive().network, "net.bif")
    cases.to_csv("cases.csv", index=False)
    flags = [
        "net.bif",
        "cases.csv",
        "--decision",
        "D=pos",
        "--threshold",
        "0.5",
        "--hidden",
        "T*",
        "--costs",
        "T0*+T00=2,T02+T1*=3,T20=1",
    ]
    levels = shlex.split(
        call("calibrate", *flags, "--miss", "yes=0.1,no=0.2", "--gaps", "unavailable").stdout
    )
    expected = naive().calibrate(cases, costs, miss={True: 0.1, False: 0.2}, gaps="unavailable").replay
    rows = list(csv.DictReader(io.StringIO(call("replay", *flags, *levels).stdout)))
    assert [float(row["cost"]) for row in rows] == expected.cost.tolist() and "T00+T01+T02" in {
        row["taken"] for row in rows
    }
    assert "T00+T01+T02" in call("next", *flags, "--ignore", "T0*").stdout


def test_a_panel_past_the_limit():
    tests = [f"F{n + 1}" for n in range(17)]
    query = ts.compile(ts.examples.naive_bayes(17), decision=("D", "pos"), threshold=0.5, hidden=tests)
    with pytest.raises(ts.QueryError, match="more joint states than the limit of 100,000"):
        query.rank_observations({}, costs={tuple(tests): 1})


def test_the_summary_holds_its_figures_by_name():
    from scipy.stats import binomtest

    cases = near_copies(300, gaps=0.1)
    cases.loc[:9, "D"] = None
    found = naive(min_sdp=0.9).replay(cases)
    summary, ill, labelled = found.summary(), (cases.D == "pos").to_numpy(), cases.D.notna().to_numpy()
    assert summary.agreement == found.agrees.mean() and summary.mean_cost == pytest.approx(found.cost.mean())
    assert (summary.agreement.lower, summary.agreement.upper) == pytest.approx(
        binomtest(found.agrees.sum(), 300).proportion_ci()
    )
    assert summary.accuracy == (found.decision == ill)[labelled].mean() and summary.accuracy.total == 290
    assert summary.full_sensitivity == found.full_decision[ill].mean()
    assert summary.specificity == (~found.decision)[labelled & ~ill].mean()
    assert summary.missed[True] == (
        ~found.decision[found.full_decision]
    ).mean() and f"{summary.sensitivity}" in repr(summary)
    assert naive(min_sdp=0.9).replay(cases.drop(columns="D")).summary().accuracy is None


def test_a_star_hides_every_column_but_the_target():
    network = ts.learn(near_copies(300), "D")
    assert ts.compile(network, decision=ts.most_probable("D"), hidden=["*"]).hidden == tuple(TESTS)
