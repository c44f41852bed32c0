"""`compile`, `Query` and `Result` as users meet them."""

import multiprocessing
import os
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tensorsdp as ts

FIGURE = {"decision": ("D", "pos"), "threshold": 0.6, "sensors": ["S1", "S2"]}
NUMBERS = ("probability", "sdp", "variance", "log_evidence", "n_observed", "n_hidden")


def figure(**changes):
    return ts.compile(ts.examples.figure1(), **FIGURE | changes)


def batch(rows, observed=12, **options):
    """A query on a random network, and codes for it."""
    network = ts.examples.random_network(20, seed=3)
    names = list(network.variables)
    options = {
        "decision": ("V2", "s0"),
        "threshold": 0.4,
        "hidden": names[2:9:2],
        "sensors": ["V20"],
        "health": "independent",
    } | options
    query = ts.compile(network, observed=names[-observed:], **options)
    sizes = [len(network.states(name)) for name in names[-observed:]]
    return query, np.random.default_rng(0).integers(-1, sizes, (rows, observed))


def assert_same(result, other, rows=slice(None)):
    for name in NUMBERS:
        np.testing.assert_allclose(getattr(result, name)[rows], getattr(other, name), atol=1e-12, rtol=0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"decision": ("d", "pos")}, "'d' is not a variable of the network; did you mean 'D'"),
        ({"decision": ("D", "poss")}, "'poss' is not a state of 'D'; did you mean 'pos'.*'pos', 'neg'"),
        ({"decision": ("D", [])}, r"\[\] is not a state of 'D'"),
        ({"decision": ("D", 0)}, "'0' is not a state of 'D'"),
        ({"decision": "D"}, r"must be \(variable, state\)"),
        ({"decision": ts.most_probable("D")}, "takes no threshold"),
        ({"decision": ts.most_probable("D"), "threshold": None, "method": "bound"}, "needs a threshold"),
        ({"decision": ts.most_probable("D"), "threshold": None, "method": "certified"}, "needs a threshold"),
        *(
            ({"threshold": bad}, r"must be a number in \[0, 1\]")
            for bad in (None, -0.1, 60, np.nan, "0.5", True)
        ),
        ({"sensors": None}, "give hidden or sensors"),
        ({"sensors": ["S1", "S1"]}, "'S1' is listed more than once"),
        ({"sensors": ["S3"]}, "sensors: 'S3' is not a variable"),
        ({"hidden": ["D"]}, "hidden: 'D' is the decision variable"),
        ({"observed": ["D"]}, "observed: 'D' is the decision variable"),
        ({"observed": ["S1"], "ignore": ["S1"]}, "in both observed and ignore"),
        ({"health": "no_lying"}, "did you mean 'no-lying'"),
        ({"method": "exakt"}, "did you mean 'exact'"),
        ({"variance": "yes"}, "True, False or 'auto'"),
        *(({"memory_limit": bad}, "memory_limit is") for bad in ("lots", 0, "-1GiB", None)),
        ({"max_work": 0}, "max_work is 0"),
        ({"tolerance": 0}, "tolerance is 0"),
        ({"confidence": 99}, "confidence is 99"),
        ({"seed": -1}, "seed is -1"),
        ({"threads": 0}, "threads is 0"),
        ({"device": "gpu"}, "'cpu', 'cuda'"),
    ],
)
def test_a_wrong_keyword_is_named(changes, message):
    with pytest.raises(ts.QueryError, match=message):
        figure(**changes)


def test_a_result_converts_with_its_index():
    frame = pd.DataFrame({"S1": ["pos", None], "S2": ["neg", "pos"], "D": ["neg", "neg"]}, index=["a", "b"])
    result = figure().evaluate(frame)
    assert result.observed == ("S1", "S2") and len(result) == 2
    assert result.n_observed.tolist() == result.n_hidden.tolist() == [2, 1]
    assert all(
        isinstance(column, np.ndarray) and column.shape == (2,) for column in result.to_dict().values()
    )
    assert result.to_pandas().index.tolist() == ["a", "b"]
    expected = {name: column.tolist() for name, column in result.to_dict().items()}
    assert result.to_pandas().to_dict("list") == pa.table(result).to_pydict() == expected
    assert pl.DataFrame(result).to_dict(as_series=False) == expected
    assert not hasattr(result, "state") and "0.60123" in repr(result)


def test_no_rows_give_an_empty_result():
    result = figure(observed=["S1"]).evaluate([])
    assert len(result) == result.to_arrow().num_rows == len(result.to_pandas()) == 0


def test_with_nothing_open_the_sdp_is_exactly_one():
    result = figure().evaluate({})
    assert (result.sdp[0], result.n_hidden[0], result.decision[0]) == (1, 0, False)


@pytest.mark.parametrize("repeats", [1, 20_000])
def test_rows_that_are_not_ok_change_no_other_and_warn_once(repeats):
    network = ts.examples.figure1().with_sensor("Copy", "S2", confusion=np.eye(2))
    query = ts.compile(network, **FIGURE, observed=["S1", "S2", "Copy"])
    rows = [{"S1": "pos"}, {"S2": "pos", "Copy": "neg"}, {"S1": "maybe"}, {"S2": "neg"}]
    with pytest.warns(ts.RowWarning, match="impossible.*first row 2.*invalid, first row 3") as caught:
        result = query.evaluate(rows * repeats, errors="mark")
    assert len(caught) == 1 and caught[0].filename == __file__
    assert result.status.tolist() == ["ok", "impossible", "invalid", "ok"] * repeats
    assert result.guarantee[-4:].tolist() == ["exact", "none", "none", "exact"]
    assert np.isnan(result.sdp_upper[1:3]).all() and not result.decision[1:3].any()
    assert_same(result, query.evaluate(rows[::3]), [-4, -1])


def test_codes_give_what_names_give():
    query, rows = figure(observed=["S2", "S1"]), [{"S1": "neg"}, {"S1": "pos", "S2": "neg"}]
    assert query.encode(rows).tolist() == [[-1, 1], [1, 0]]
    assert_same(query.evaluate_codes(query.encode(rows)), query.evaluate(rows))
    for call in (lambda: figure().encode(rows), lambda: figure().evaluate_codes([[0, 0]])):
        with pytest.raises(ts.QueryError, match="observed"):
            call()


@pytest.mark.parametrize("observed", [12, 4], ids=["distinct rows", "few patterns"])
@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 3}, {"threads": 2, "memory_limit": "2MiB"}])
def test_results_do_not_depend_on_threads_chunks_or_other_rows(observed, options):
    rows = 4003 if "memory_limit" in options else 40_003  # Enough for several chunks.
    query, codes = batch(rows, observed, **options)
    some = np.r_[0 : rows : rows // 40, -3:0]
    assert_same(
        query.evaluate_codes(codes), batch(0, observed, method="dense")[0].evaluate_codes(codes[some]), some
    )


def test_a_query_serves_several_threads_at_once():
    query, codes = batch(3000)
    expected = batch(0)[0].evaluate_codes(codes)
    parts = [slice(start, start + size) for start in range(0, 2000, 50) for size in (1, 1000)]
    with ThreadPoolExecutor(8) as pool:
        for part, result in zip(
            parts, pool.map(lambda part: query.evaluate_codes(codes[part]), parts), strict=True
        ):
            assert_same(expected, result, part)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_query_works_after_a_fork():
    query, codes = batch(50_000, threads=2)
    expected = query.evaluate_codes(codes)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(query.evaluate_codes(codes), expected)
    )
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_a_query_and_a_result_survive_pickling():
    query, codes = batch(30)
    result = query.evaluate_codes(codes)
    assert_same(pickle.loads(pickle.dumps(query)).evaluate_codes(codes), pickle.loads(pickle.dumps(result)))


@pytest.mark.parametrize("method", ["exact", "dense", "enumerate", "certified", "sampled"])
def test_progress_adds_up_to_the_rows(method, capsys):
    query, codes = batch(3 if method != "exact" else 40_000, method=method, tolerance=0.05)
    advances = []
    query.evaluate_codes(codes, progress=advances.append)
    assert sum(advances) == pytest.approx(len(codes))
    query.evaluate_codes(codes[:1], progress=True)
    printed = capsys.readouterr()
    assert "100%" in printed.err and not printed.out


def test_explain_shows_an_expression_that_gives_the_table():
    explanation = figure(hidden=["X1"]).explain()
    assert (explanation.cells, explanation.open_cells, explanation.method) == (18, 2, "exact")
    assert len(explanation.expression.split("->")[1]) == 3
    for part in (explanation.expression, "exact", "cut through", "operations", "memory"):
        assert part in str(explanation)
    refused = figure(method="dense", max_work=3).explain()
    assert refused.method is None and "limit of 3" in refused.reason


@pytest.mark.parametrize("method", ["exact", "dense", "enumerate", "certified"])
def test_a_tiny_probability_is_right_and_keeps_its_tie(method):
    """2,000 readings cancel in pairs. The hidden test then gives Q = 0.8 exactly, half of the time."""
    sharp, last = [[0.99, 0.01], [0.01, 0.99]], [[0.8, 0.2], [0.2, 0.8]]
    tables = {f"F{n}": (["pos", "neg"], ["D"], sharp if n else last) for n in range(2001)}
    network = ts.Network.from_tables({"D": (["pos", "neg"], [], [0.5, 0.5]), **tables})
    reading = {f"F{n}": "pos" if n <= 1000 else "neg" for n in range(1, 2001)}
    with warnings.catch_warnings(action="ignore", category=ts.IntervalWarning):
        result = ts.compile(
            network, decision=("D", "pos"), threshold=0.8, hidden=["F0"], method=method
        ).evaluate(reading)
    assert result.log_evidence[0] == pytest.approx(1000 * np.log(0.99 * 0.01), rel=1e-13)
    assert (result.probability[0], result.variance[0]) == pytest.approx((0.5, 0.09), abs=1e-13)
    assert result.sdp_lower[0] - 1e-13 <= 0.5 <= result.sdp_upper[0] + 1e-13


def test_likelihoods_act_as_a_child_that_was_read():
    network = ts.examples.figure1().with_sensor("Child", "X2", confusion=[[0.6, 0.4], [0.15, 0.85]])
    query = ts.compile(network, **FIGURE, hidden=["X2"])
    hard = query.evaluate([{"S1": "pos", "Child": "pos"}, {"S1": "pos"}])
    values = np.array([[0.6, 0.15], [np.nan, np.nan]])
    assert_same(query.evaluate([{"S1": "pos"}] * 2, likelihoods={"X2": values}), hard)
    shifted = query.evaluate([{"S1": "pos"}] * 2, log_likelihoods={"X2": np.log(values) - 5000})
    np.testing.assert_allclose(shifted.log_evidence, hard.log_evidence - [5000, 0])
    np.testing.assert_allclose(shifted.sdp, hard.sdp, atol=1e-11)


def test_a_log_likelihood_far_beyond_float64_can_be_outweighed():
    network = ts.examples.figure1().with_sensor("Copy", "X2", confusion=np.eye(2))
    query = ts.compile(network, **FIGURE)
    result = query.evaluate({"S1": "pos", "Copy": "neg"}, log_likelihoods={"X2": [0, -1e6]})
    plain = query.evaluate({"S1": "pos", "Copy": "neg"})
    assert result.sdp[0] == pytest.approx(plain.sdp[0], abs=1e-12)
    assert result.log_evidence[0] == pytest.approx(plain.log_evidence[0] - 1e6, abs=1e-8)


@pytest.mark.parametrize(
    ("soft", "message", "per_row"),
    [
        ({"X2": [[1, 2], [1, np.nan]]}, r"row 2, likelihoods\['X2'\].*partly NaN", True),
        ({"X2": [[1, 2], [1, -1]]}, "row 2.*negative", True),
        ({"X2": [[1, 2], [1, np.inf]]}, "row 2.*infinite", True),
        ({"X1": [[1, 2], [1, 2]]}, "row 2.*beside a state", True),
        ({"X2": [1, 2]}, r"has shape \(2,\), but needs \(2, 2\)", False),
        ({"X2": [["a", "b"]] * 2}, "not an array of real numbers", False),
        ({"X2": pd.DataFrame({"neg": [1, 1], "pos": [2, 2]})}, "another order than the states", False),
        ({"S1": [[1, 2]] * 2}, "a sensor's mechanisms need a definite reading", False),
        ({"X3": [[1, 2]] * 2}, "'X3' is not a variable", False),
    ],
)
def test_a_bad_likelihood_is_named(soft, message, per_row):
    rows = [{}, {"X1": "pos"}]
    with pytest.raises(ts.ReadingError, match=message):
        figure().evaluate(rows, likelihoods=soft)
    if per_row:
        with pytest.warns(ts.RowWarning):
            assert figure().evaluate(rows, likelihoods=soft, errors="mark").status.tolist() == [
                "ok",
                "invalid",
            ]


def test_planning_leaves_the_global_random_state_alone():
    import random

    before = random.getstate()
    for method in ("exact", "dense"):
        query, codes = batch(50_000 if method == "exact" else 5, method=method)
        query.evaluate_codes(codes)
    assert random.getstate() == before


def test_a_joint_table_past_float64_is_refused():
    with pytest.raises(ts.ReadingError, match="past the range of float64"):
        figure().joint({"S1": "pos"}, log_likelihoods={"X1": [800, -np.inf]})
