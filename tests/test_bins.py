"""Numbers as readings: bins, and how every kind of cell finds its own."""

import pickle
import random
from decimal import Decimal
from itertools import pairwise
from math import inf, nan

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tensorsdp as ts
from tensorsdp.model.bins import Interval
from tensorsdp.query import spec_of
from tests.io.readings.ward import network_of

PLAIN = network_of({"D": ["y", "n"], "BP": ["low", "normal", "high"]})
WARD = PLAIN.with_bins({"BP": [0, 90, 140.5, 300]})


def codes(network, cells, errors="raise", variable="BP"):
    query = ts.compile(network, decision=("D", "y"), threshold=0.5, hidden=[], observed=[variable])
    reader = query._reader({variable: cells}, None, None, errors)
    return reader.readings.codes(0, reader.rows)[0].tolist()


def texts(numbers):
    return ["" if each != each else repr(each) for each in numbers]


COLUMNS = {
    "list": list,
    "numpy": np.array,
    "pandas": pd.Series,
    "nullable": lambda numbers: pd.array(numbers, "Float64"),
    "polars": pl.Series,
    "arrow": lambda numbers: pa.array([0.0, *numbers], from_pandas=True)[1:],
    "dictionary": lambda numbers: pa.array(numbers).dictionary_encode(),
    "Decimal": lambda numbers: [Decimal(repr(each)) for each in numbers],
    "texts": texts,
    "arrow texts": lambda numbers: pa.array(["x", *texts(numbers)])[1:],
    "padded texts": lambda numbers: pa.array([f" {each}" for each in texts(numbers)], pa.large_string()),
}


@pytest.mark.parametrize("column", COLUMNS)
def test_every_path_agrees_with_testing_each_interval(column):
    for seed in range(60):
        draw, intervals = random.Random(seed), {}
        edges = sorted(
            draw.sample([-inf, inf, 0.1, 0.7, 1e-300, *range(-40, 40)], draw.choice([2, 4, 7, 50]))
        )
        for at, (low, high) in enumerate(pairwise(edges)):
            taken = bool(intervals) and max(intervals.values())[1::2] == (low, True)
            if not intervals or draw.random() < 0.8:
                intervals[f"s{at}"] = Interval(
                    low, high, not taken and draw.random() < 0.5, draw.random() < 0.5
                )
        states = draw.sample(list(intervals), len(intervals))
        network = network_of({"D": ["y", "n"], "BP": states}).with_bins({"BP": intervals})
        numbers = [nan, *(float(np.nextafter(e, to)) for e in map(float, edges) for to in (-inf, e, inf))]
        numbers = [x for x in numbers if not 1e300 < abs(x) < inf]  # The largest float is a mark for no data.
        expected = [
            next(
                (
                    states.index(state)
                    for state, (low, high, has_low, has_high) in intervals.items()
                    if low < x < high or (x == low and has_low) or (x == high and has_high)
                ),
                -1 if x != x else -2,
            )
            for x in numbers
        ]
        assert codes(network, COLUMNS[column](numbers), "mark") == expected, seed


def test_an_interval_holds_its_lower_end_and_the_highest_holds_both():
    assert codes(WARD, [0, 89.999, 90, 140.5, 300, -0.0]) == [0, 0, 1, 2, 2, 0]
    assert codes(WARD, np.array([0, 90, 300], np.uint16)) == codes(WARD, pa.array([0, 90, 300])) == [0, 1, 2]
    assert codes(WARD, [-1e-9, 300.01, inf, -inf, "inf", "1e999", 10**400, True], "mark") == [-2] * 8
    assert codes(PLAIN.with_bins({"BP": [-inf, 90, 140, inf]}), [-inf, inf, 10**400]) == [0, 2, 2]


def test_a_point_wins_over_its_neighbours():
    network = PLAIN.with_bins({"BP": {"high": (5, 9), "normal": (5, 5), "low": (0, 5)}})
    assert list(map(str, network.bins("BP").values())) == ["[0, 5)", "[5, 5]", "(5, 9]"]
    assert codes(network, [4.9, 5, 5.1]) == [0, 1, 2]
    assert PLAIN.with_bins({"BP": network.bins("BP")}).bins("BP") == PLAIN.with_bins(
        {"BP": [0, 5, 5, 9]}
    ).bins("BP")


@pytest.mark.parametrize("make", [np.array, lambda each: pa.array(each), lambda each: list(each), pd.Series])
def test_a_float32_on_an_edge_is_on_that_edge(make):
    assert codes(PLAIN.with_bins({"BP": [0.1, 0.7, 0.9, 1.1]}), make(np.float32([0.1, 0.7, 0.9, 1.1]))) == [
        0,
        1,
        2,
        2,
    ]


@pytest.mark.parametrize("make", [list, pa.array])
def test_names_numbers_and_ranges_mix(make):
    cells = {
        "HIGH": 2,
        "95": 1,
        "+1e2": 1,
        "<90": 0,
        "< 0.5": 0,
        "≥140.5": 2,
        ">200": 2,
        "[90, 100]": 1,
        "n/a": -1,
        "": -1,
    }
    bad = ["<=90", ">100", ">300", "<0", "7,4", "1_0", "1.2.3", "12 3", "0x10", "90-100", "95 mmHg", "<nan"]
    assert codes(WARD, make([*cells, *bad]), "mark") == [*cells.values(), *[-2] * len(bad)]


def test_a_cell_that_names_a_state_is_that_state():
    network = network_of({"D": ["y", "n"], "BP": ["1", "<5", "120"]}).with_bins({"BP": [100, 110, 115, 130]})
    for cells in ([1, "<5", 112, 120], pa.array(["1", "<5", "112", "120"])):
        assert codes(network, cells) == [0, 1, 1, 2]
    assert codes(network, np.array([1.0, 105, 2]), "mark") == [0, 0, -2]


def test_a_pandas_cut_column():
    cut = pd.cut(pd.Series([50, 100, nan, 200]), [0, 90, 140.5, 300], right=False)
    assert codes(WARD, cut) == codes(WARD, cut.astype("interval")) == [0, 1, -1, 2]
    named = network_of({"D": ["y", "n"], "BP": list(map(str, cut.cat.categories))})
    assert codes(named, cut) == codes(named, [50, 100, nan, 200]) == [0, 1, -1, 2]
    with pytest.raises(ts.ReadingError, match="reaches into 'low', 'normal'"):
        codes(WARD, pd.cut(pd.Series([50]), [0, 90, 300]))


@pytest.mark.parametrize(
    ("network", "cell", "message"),
    [
        (WARD, 301, r"row 1, column 'BP': 301 is in no bin of 'BP'. Its bins are \[0, 90\), \[90, 140.5\)"),
        (WARD, ">100", "likelihoods"),
        (WARD, ">400", "in no bin"),
        (WARD, "7,4", "--decimal ,"),
        (WARD, "hihg", "did you mean 'high'"),
        (PLAIN, 72, r"with_bins\(\{'BP'.*--bins FILE"),
        (network_of({"D": ["y", "n"], "BP": ["<5", "a99_35"]}), "3", "with_bins"),
    ],
)
def test_a_bad_number_says_why(network, cell, message):
    with pytest.raises(ts.ReadingError, match=message):
        codes(network, [cell])


@pytest.mark.parametrize(
    ("states", "numbers"),
    [
        (["(40, inf)", "(0, 40]"], {40: 1, 40.5: 0, 0: -2, inf: -2}),
        (["[0;60[", "[60;100[", "]100;200]"], {60: 1, 100: -2, 200: 2}),
        (["'(-inf--2.42]'", "'(-2.42-1e-05]'", "(1E-05-INF)"], {-2.42: 0, 1e-5: 1, 1: 2}),
        (["[0, 5]", "[5, 9]"], {1: -2}),
        (["(0, 40]", "more"], {1: -2}),
    ],
)
def test_bins_come_from_states_that_are_all_in_brackets(states, numbers):
    assert codes(network_of({"D": ["y", "n"], "BP": states}), list(numbers), "mark") == list(numbers.values())


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        ({"bp": [0, 1, 2, 3]}, "did you mean 'BP'"),
        ({"BP": [0, 1, 2]}, "3 states need 4 rising edges"),
        ({"BP": [0, 2, 1, 3]}, "edges must rise"),
        ({"BP": [0, 1, nan, 3]}, "must be two numbers"),
        ({"BP": [0, 1, 1, 1]}, "overlap"),
        ({"BP": "0123"}, "rising edges"),
        ({"BP": {"low": (0, 2), "normal": (1, 3), "high": (3, 4)}}, "'low' and 'normal' overlap"),
        ({"BP": {"low": (0, 2), "normal": (1, 1), "high": (3, 4)}}, "overlap"),
        ({"BP": {"low": (0, 1), "high": (3, 4)}}, "no bin for 'normal'"),
        ({"BP": {"lo": (0, 1)}}, "did you mean 'low'"),
        ({"N": [0, 1.5, 3]}, "the state '2' is a number in the bin of 'b'"),
        ([0, 1], "with_bins takes"),
    ],
)
def test_wrong_bins_are_refused(bins, message):
    with pytest.raises(ts.NetworkError, match=message):
        network_of({"BP": ["low", "normal", "high"], "N": ["2", "b"]}).with_bins(bins)


def test_bins_survive(tmp_path):
    network = PLAIN.with_bins(
        {"BP": {"low": Interval(-inf, 1 / 3, False, True), "normal": (1, 1), "high": (1, inf)}}
    )
    ts.write_network(network, tmp_path / "net.bif")
    with_sensor = network.with_sensor("Cuff", "BP", confusion=np.eye(3))
    for other in (
        ts.read_network(tmp_path / "net.bif"),
        pickle.loads(pickle.dumps(network)),
        ts.Network.from_tables(network.to_tables()),
        network.with_bins({"D": [0, 1, 2]}),
        with_sensor,
    ):
        assert other.bins("BP") == network.bins("BP")
    assert with_sensor.bins("Cuff") == network.bins("BP") and PLAIN.bins("BP") is None


def test_other_libraries_read_a_file_with_bins(tmp_path):
    import pyagrum
    from pgmpy.readwrite import BIFReader

    ts.write_network(WARD, path := str(tmp_path / "net.bif"))
    assert ts.from_pyagrum(pyagrum.loadBN(path)).states("BP") == WARD.states("BP")
    assert ts.from_pgmpy(BIFReader(path).get_model()) == WARD


def test_numbers_work_wherever_states_do():
    network = ts.examples.figure1().with_bins({"S1": {"neg": (0, 1), "pos": (1, 9)}})
    query = ts.compile(network, decision=("D", "pos"), threshold=0.6, sensors=["S1"], hidden=["X2"])
    assert network.posterior("D", {"S1": 3.5}) == network.posterior("D", {"S1": "pos"})
    assert set(network.sample(9, {"S1": 0.2})["S1"]) == {"neg"}
    for call in ("evaluate", "mechanisms", "sensor_health", "rank_observations", "influence"):
        assert repr(getattr(query, call)({"S1": 3.5})) == repr(getattr(query, call)({"S1": "pos"}))
    other = ts.compile(
        ts.examples.figure1(), decision=("D", "pos"), threshold=0.6, sensors=["S1"], hidden=["X2"]
    )
    assert spec_of(query).digest() != spec_of(other).digest()
