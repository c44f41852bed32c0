"""How far the exact method reaches: rows that share a plan by shape, and rows that are not worth a try."""

import numpy as np
import pytest

import tensorsdp as ts
from tensorsdp.methods import guarantees, pooling
from tests.oracle import assert_agrees, random_case
from tests.routes import with_effort

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning", "ignore::tensorsdp.IntervalWarning")


def classifier(features, states, seed=0):
    random, names = np.random.default_rng(seed), [f"F{n}" for n in range(features)]
    labels = [f"s{n}" for n in range(states)]
    tables = {name: (labels, ["D"], random.dirichlet([8] * states, 2)) for name in names}
    return ts.Network.from_tables({"D": (["pos", "neg"], [], [0.5, 0.5]), **tables}), names


def test_pooled_tests_agree_with_fractions(monkeypatch):
    with_effort(monkeypatch, route="pools")
    run, runs = pooling.PooledPlan.run, []
    monkeypatch.setattr(pooling.PooledPlan, "run", lambda *given: runs.append(1) or run(*given))
    for seed in range(150):
        case = random_case(
            seed, rows=6, shape="star", hiding=0.9, soft=seed % 4 == 0, most_probable=seed % 5 == 0
        )
        result = case.compile().evaluate(case.readings, **case.soft())
        for row in range(len(result)):
            assert_agrees(result, row, case.answer(row))
    assert len(runs) > 20


def test_a_binary_most_probable_reaches_as_far_as_a_threshold():
    network, names = classifier(30, 4)
    reading = dict.fromkeys(names[21:], "s1")
    one = ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=names).evaluate(reading)
    other = ts.compile(network, decision=ts.most_probable("D"), hidden=names).evaluate(reading)
    assert one.guarantee[0] == other.guarantee[0] == "exact"
    assert other.sdp[0] == pytest.approx(one.sdp[0], abs=1e-9)


def test_a_row_that_is_not_tried_exactly_would_have_been_refused(monkeypatch):
    network = ts.examples.random_network(70, max_parents=2, seed=2)
    inner = {parent for name in network.variables for parent in network.parents(name)}
    leaves = [name for name in network.variables if name not in inner]
    keywords = {"decision": ("V1", "s0"), "threshold": 0.4, "hidden": leaves, "observed": leaves}
    codes = np.where(
        np.random.default_rng(0).random((24, len(leaves))) < np.linspace(0, 0.7, 24)[:, None], 0, -1
    )
    screen, skipped = guarantees.out_of_reach, []

    def guarantees_with(replacement):
        monkeypatch.setattr(guarantees, "out_of_reach", replacement)
        return ts.compile(network, **keywords, max_work=1e7, tolerance=0.1).evaluate_codes(codes).guarantee

    screened = guarantees_with(lambda *given: skipped.append(screen(*given)) or skipped[-1])
    assert screened.tolist() == guarantees_with(lambda _, rows, __: np.zeros(rows.rows, bool)).tolist()
    assert np.concatenate(skipped).sum() > 3 and "exact" in screened
