"""Arrays of any library go in, and plain records come out."""

import json

import numpy as np
import pytest
import xarray as xr

import tensorsdp as ts

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")

NETWORK = ts.Network.from_tables(
    {
        "D": (["0", "1"], [], [0.7, 0.3]),
        "A": (["0", "1", "2"], ["D"], [[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]]),
        "B": (["False", "True"], ["D"], [[0.8, 0.2], [0.3, 0.7]]),
        "C": (["x", "y"], ["D"], [[0.9, 0.1], [0.2, 0.8]]),
    }
)
QUERY = ts.compile(NETWORK, decision=("D", "1"), threshold=0.5, hidden=["C"])
ROWS = [{"A": "0", "B": "True"}, {"A": "2", "B": "True"}, {"B": "True"}]


class Tensor:
    """As PyTorch's: it can be hashed, and is no sequence."""

    def __init__(self, values, on_gpu=False):
        self.values, self.on_gpu, self.ndim = values, on_gpu, np.ndim(values)

    def __array__(self, dtype=None, copy=None):
        if self.on_gpu:
            raise TypeError("use Tensor.cpu() first")
        return np.array(self.values)


@pytest.mark.parametrize("make", [Tensor, xr.DataArray, np.array])
def test_any_array_is_a_column_and_a_single_value_holds_for_every_row(make):
    expected = QUERY.evaluate(ROWS).probability
    for single in (True, make(True), make([True] * 3)):
        found = QUERY.evaluate({"A": make([0, 2, np.nan]), "B": single, "D": 1, "site": "north"})
        np.testing.assert_array_equal(found.probability, expected)
    assert QUERY.evaluate({"A": make(2), "B": make(True)}).probability == expected[1]


def test_arrays_that_are_no_columns_are_refused():
    with pytest.raises(ts.ReadingError, match=r"Tensor.cpu\(\)"):
        QUERY.evaluate({"A": Tensor([0], on_gpu=True)})
    with pytest.raises(ts.ReadingError, match="one axis"):
        QUERY.evaluate({"A": xr.DataArray([[0, 1]])})
    with pytest.raises(ts.ReadingError, match="1 cells"):
        QUERY.evaluate({"A": [0, 1], "B": [True]})


@pytest.mark.parametrize("keyword", ["likelihoods", "log_likelihoods"])
def test_a_masked_likelihood_is_unobserved(keyword):
    values = np.ma.array([[1, 9], [1, 9]], mask=[[True, True], [False, False]])
    found = QUERY.evaluate([{}, {}], **{keyword: {"B": values}})
    assert found.probability[0] == pytest.approx(0.3) and found.probability[1] > 0.5
    with pytest.raises(ts.ReadingError, match="partly"):
        QUERY.evaluate({}, **{keyword: {"B": np.ma.array([[1, 9]], mask=[[True, False]])}})


@pytest.mark.parametrize(
    ("by_value", "by_name"),
    [
        ({"decision": ("D", np.int64(1)), "threshold": 0.4}, {"decision": ("D", "1"), "threshold": 0.4}),
        ({"decision": ("A", [0, 2.0]), "threshold": 0.4}, {"decision": ("A", ["0", "2"]), "threshold": 0.4}),
        ({"decision": ("B", False), "threshold": 0.4}, {"decision": ("B", "False"), "threshold": 0.4}),
        *[
            tuple({"decision": make(zero, one)} for zero, one in ((0, 1), ("0", "1")))
            for make in (
                lambda zero, one: ts.bands(("D", one), {"wait": 0, "act": 0.2}),
                lambda zero, one: ts.best_action(
                    "D", {"wait": {zero: 0, one: -3}, "act": {one: 1, zero: -1}}
                ),
            )
        ],
    ],
)
def test_a_state_may_be_given_by_what_names_it(tmp_path, by_value, by_name):
    query = ts.compile(NETWORK, **by_value, hidden=["C"])
    query.save(tmp_path / "rule.toml")
    expected = ts.compile(NETWORK, **by_name, hidden=["C"]).evaluate({}).to_records()
    assert (
        query.evaluate({}).to_records()
        == ts.read_question(tmp_path / "rule.toml").evaluate({}).to_records()
        == expected
    )


def test_numbers_name_the_states_of_points_and_sensors_too():
    query = ts.compile(
        NETWORK, decision=ts.score({"B": {False: 0, True: 1}, "A": {0: 0, 1: 0, 2: 1}}, {"a": 0, "b": 2})
    )
    assert query.evaluate({"A": 2, "B": True}).action[0] == "b"
    watched = NETWORK.with_sensor("S", "D", false_positive=0.1, false_negative=0.2, positive=1)
    np.testing.assert_allclose(watched.table("S"), [[0.9, 0.1], [0.2, 0.8]])
    with pytest.raises(ts.QueryError, match="'7' is not a state"):
        ts.compile(NETWORK, decision=("D", 7), threshold=0.5, hidden=[])


def test_every_table_goes_into_json():
    rows = [*ROWS, {"A": "oops"}]
    stopping = ts.compile(NETWORK, decision=("D", "1"), threshold=0.5, hidden=["A", "B", "C"], min_sdp=0.9)
    costs = {("A", "B"): 2, "C": 1}
    sensed = ts.compile(ts.examples.figure1(), decision=("D", "pos"), threshold=0.6, sensors=["S1", "S2"])
    times = ["2026-01-01T10:00:00+01:00", "2026-01-01T10:00:05+01:00"]
    tracked = sensed.over_time({"D": "1min"}, time="t", unit="bed").update(
        {"t": times, "bed": 7, "S1": "pos", "S2": "pos"}
    )
    tables = [
        *(call(rows, errors="mark") for call in (QUERY.evaluate, QUERY.reasons, QUERY.influence)),
        *(call(rows, costs=costs, errors="mark") for call in (stopping.rank_observations, stopping.next)),
        stopping.replay(NETWORK.sample(5), costs),
        NETWORK.sample(2),
        QUERY.mechanisms(ROWS[0]),
        QUERY.sensitivity(ROWS[0]),
        sensed.sensor_health({"S1": "pos"}),
        tracked,
        tracked.episodes(),
    ]
    for table in tables:
        records = table.to_records()
        assert json.loads(json.dumps(records, allow_nan=False)) == records
        assert len(records) == len(table.to_pandas()) > 0 and list(records[0]) == list(table.to_dict())
    first, *_, bad = tables[0].to_records()
    assert first["sdp"] == tables[0].sdp[0] and first["decision"] is False
    assert (bad["sdp"], bad["decision"], bad["status"]) == (None, None, "invalid")
    assert tracked.to_records()[1]["t"] == "2026-01-01T09:00:05.000000Z"
