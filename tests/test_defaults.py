"""Default settings give a right answer, or none."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tensorsdp as ts
from tensorsdp.integrations.sklearn import SDPTransformer
from tests.cli.conftest import call
from tests.memory import peak_bytes

D = {"decision": ("D", "pos"), "threshold": 0.5}


def with_tests(prior, tests):
    tables = {f"F{at}": (["pos", "neg"], ["D"], table) for at, table in enumerate(tests)}
    return ts.Network.from_tables({"D": (["pos", "neg"], [], [prior, 1 - prior])} | tables)


@pytest.mark.parametrize("of", [["X1"], ["X1", "X2"]])
def test_only_a_binary_sensor_of_a_binary_variable_has_a_default_health(of):
    states = ["low", "middle", "high"][: 4 - len(of)]
    confusion = np.full((2,) * len(of) + (len(states),), 1 / len(states))
    network = ts.examples.figure1().with_sensor("S", of, confusion=confusion, states=states)
    with pytest.raises(ts.QueryError, match=r"'S' is not binary with one binary parent.*ts.stuck"):
        ts.compile(network, **D, sensors=["S1", "S"])
    assert ts.compile(network, **D, sensors=["S1", "S"], health="independent").evaluate({"S": "low"}).ok


def test_a_single_level_that_takes_no_test_is_refused(tmp_path, monkeypatch):
    network = with_tests(0.02, [[[0.9, 0.1], [0.1, 0.9]]] * 4)
    cases, tests = network.sample(2000), network.variables[1:]
    with pytest.raises(ts.QueryError, match=r"stable before any test.*its own level"):
        ts.compile(network, **D, hidden=tests, min_sdp=0.95).replay(cases)
    found = ts.compile(network, **D, hidden=tests, min_sdp={True: 0.95, False: 0.999}).replay(cases)
    assert found.decision[found.full_decision].mean() > 0.9

    ts.write_network(network, path := tmp_path / "net.bif")
    flags = ["replay", str(path), str(tmp_path / "in.csv"), "--decision", "D=pos", "--threshold", "0.5"]
    flags += ["--hidden", "F*", "--costs", "F[123]=1", "--min-sdp", "0.95"]
    monkeypatch.setattr("tensorsdp.files.batches.BATCH_ROWS", 1)  # The whole file counts, and not each batch.
    (tmp_path / "in.csv").write_text("F0,F1,F2,F3\nneg,pos,pos,pos\n")
    assert "its own level" in call(*flags, status=1).stderr
    (tmp_path / "in.csv").write_text("F0,F1,F2,F3\nneg,pos,pos,pos\npos,pos,pos,pos\n")
    assert "2 cases" in call(*flags).stderr


def test_a_row_with_nothing_read_and_nothing_open_is_not_stable():
    query = ts.compile(ts.examples.figure1(), **D, sensors=["S1", "S2"], min_sdp=0.6)
    rows = [{}, {"S1": "pos", "S2": "pos"}]
    assert query.evaluate(rows).sdp[0] == 1
    for result in (query.evaluate(rows), query.replay(rows), query.over_time({"D": 5}).update(rows)):
        assert result.stable.tolist() == [False, True]


def test_a_row_that_is_not_ok_has_no_decision_in_a_table():
    network, rows = ts.examples.figure1(), {"S1": ["pos", "neg", "oops"]}
    query = ts.compile(network, **D, hidden=["S1"], min_sdp=0.99)
    with pytest.warns(ts.RowWarning):
        result, replay = query.evaluate(rows, errors="mark"), query.replay(rows, errors="mark")
        numbers = SDPTransformer(
            network, **D, hidden=["S1"], errors="mark", fields=["decision"]
        ).fit_transform(rows)
    np.testing.assert_array_equal(numbers[:, 0], [1, 0, np.nan])
    for table, name in ((result, "decision"), (replay, "decision"), (replay, "full_decision")):
        assert (
            table.to_arrow()[name].to_pylist() == pl.DataFrame(table)[name].to_list() == [True, False, None]
        )
        assert table.to_pandas()[name].tolist() == [True, False, pd.NA]
    assert pd.read_csv(io.StringIO(result.to_pandas().to_csv()))["decision"].isna().tolist() == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("rule", ["bands", "utilities"])
def test_many_actions_stay_within_the_memory_limit(rule):
    network, count = ts.examples.naive_bayes(12), 20_000
    shares = (np.arange(count) + 0.5) / count
    decision = ts.bands(("D", "pos"), {str(at): at / count for at in range(count)})
    if rule == "utilities":  # By the squared error, the best action is the share that is nearest to Pr(d).
        decision = ts.best_action("D", {str(at): [-((1 - p) ** 2), -(p**2)] for at, p in enumerate(shares)})
    hidden, cases = network.variables[1:3], network.sample(1000).to_pandas().iloc[:, 3:]
    query = ts.compile(network, decision=decision, hidden=hidden, memory_limit="256MiB")
    result, peak = peak_bytes(lambda: query.evaluate(cases))
    assert peak < 2**27
    assert (
        np.abs(shares[result.action.astype(int)] - query.posteriors(cases, ["D"])["D"][:, 0]).max()
        < 1 / count
    )


def test_a_rule_that_is_too_large_is_refused_before_it_is_made():
    network = ts.Network.from_tables({"D": (list(map(str, range(8000))), [], np.full(8000, 1 / 8000))})

    def refused():
        with pytest.raises(ts.TooLargeError, match=r"8,000 actions.*memory_limit"):
            ts.compile(network, decision=ts.most_probable("D"), hidden=[], memory_limit="256MiB")

    assert peak_bytes(refused)[1] < 2**20
