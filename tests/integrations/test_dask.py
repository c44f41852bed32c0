import dask.dataframe as dd
import pandas as pd
import pytest

import tensorsdp as ts
from tensorsdp.integrations import pickled_query
from tensorsdp.integrations.dask import evaluate
from tests.actions.cases import BANDS, UTILITIES
from tests.integrations.conftest import readings

QUERY = ts.compile(ts.examples.figure2(), decision=("D", "pos"), threshold=0.5, sensors=["S1a", "S2b"])
FRAME = readings(400).to_pandas().set_index("id")


@pytest.mark.parametrize(
    "decision",
    [
        {"decision": ("D", "pos"), "threshold": 0.5},
        {"decision": ts.most_probable("D")},
        {"decision": ts.bands(("D", "pos"), BANDS)},
        {"decision": ts.best_action("D", UTILITIES)},
        {"decision": ts.most_probable("D"), "min_sdp": 0.9, "method": "sampled"},
    ],
)
def test_results_equal_a_local_run(client, decision):
    query = ts.compile(ts.examples.figure2(), **decision, hidden=["X1", "S3a"])
    frame = dd.from_pandas(FRAME.assign(note="x"), npartitions=5)
    lazy = evaluate(query, frame)
    expected = query.evaluate(FRAME).to_pandas()
    assert lazy.divisions == frame.divisions
    assert lazy.dtypes.to_dict() == expected.dtypes.to_dict()
    pd.testing.assert_frame_equal(lazy.compute(scheduler=client), expected, rtol=0, atol=1e-12)


def test_empty_partitions_and_a_choice_of_columns():
    frame = dd.from_pandas(FRAME.reset_index(), npartitions=4)
    found = evaluate(QUERY, frame[frame["id"] >= 2100])["sdp"].compute(scheduler="threads")
    assert found.tolist() == pytest.approx(QUERY.evaluate(FRAME.loc[2100:]).sdp.tolist(), abs=1e-12)


def test_each_worker_plans_once(client):
    def counts():
        """For each query that the worker holds, the programs that it has planned and the calls that it has had."""
        caches = [each._engine.cache._entries for each in pickled_query._opened.values()]
        return [
            (
                sum(key[0] == "program" for key in cache),
                sum(getattr(e.value, "calls", 0) for e in cache.values()),
            )
            for cache in caches
        ]

    client.run(lambda: pickled_query._opened.clear())
    evaluate(QUERY, dd.from_pandas(FRAME, npartitions=10)).compute(scheduler=client)
    found = [each for worker in client.run(counts).values() for each in worker]
    assert [programs for programs, _ in found] in ([1], [1, 1])
    assert sum(calls for _, calls in found) >= 10


def test_a_task_takes_one_thread_unless_the_query_says():
    assert pickled_query.PickledQuery.of(QUERY).open()._spec.options.threads == 1
    query = ts.compile(ts.examples.figure1(), decision=("D", "pos"), threshold=0.5, hidden=[], threads=3)
    assert pickled_query.PickledQuery.of(query).open()._spec.options.threads == 3


def test_columns_are_checked_at_once_and_cells_when_computed(client):
    with pytest.raises(ts.ReadingError, match="no column names a variable"):
        evaluate(QUERY, dd.from_pandas(pd.DataFrame({"a": [1]})))
    bad = FRAME.copy()
    bad.iloc[203, 1] = "poss"
    lazy = evaluate(QUERY, dd.from_pandas(bad, npartitions=4))
    with pytest.raises(ts.ReadingError, match="partition 2: row 4, column 'S1b': 'poss'"):
        lazy.compute(scheduler=client)
    status = evaluate(QUERY, dd.from_pandas(bad, npartitions=4), errors="mark")["status"].compute(
        scheduler=client
    )
    assert status[status != "ok"].to_dict() == {203 * 7: "invalid"}


def test_wrong_arguments():
    with pytest.raises(ts.ReadingError, match="not a pandas DataFrame"):
        evaluate(QUERY, FRAME)
    with pytest.raises(ts.QueryError, match="expected a Query"):
        evaluate(dd.from_pandas(FRAME), QUERY)


def test_numbers_reach_the_workers(client):
    network = ts.examples.figure1().with_bins({"S1": {"neg": (0, 1), "pos": (1, 9)}})
    query = ts.compile(network, decision=("D", "pos"), threshold=0.6, sensors=["S1"])
    frame = dd.from_pandas(pd.DataFrame({"S1": [0.5, 1.0, None]}), npartitions=2)
    found = evaluate(query, frame)["probability"].compute(scheduler=client)
    assert found.tolist() == pytest.approx([0.18, 0.82, 0.5])


@pytest.mark.parametrize("kind", ["score", "predictor"])
def test_a_rule_of_the_users_own(kind):
    network, rows = (
        ts.examples.figure1(),
        pd.DataFrame({"S1": [None, "pos", "neg"], "S2": ["pos", "pos", None]}),
    )
    rules = {
        "score": ts.score({name: {"pos": 1, "neg": 0} for name in rows}, {"low": 0, "high": 2}),
        "predictor": ts.predictor(
            lambda table: table.eq("pos").all(axis=1), network.sample(50).to_pandas()[list(rows)]
        ),
    }
    found = evaluate(ts.compile(network, decision=rules[kind]), dd.from_pandas(rows, npartitions=2)).compute()
    assert found.sdp.tolist() == pytest.approx([0.756, 1, 1])
