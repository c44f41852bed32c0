import pickle
import subprocess
import sys
import tracemalloc
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tensorsdp.errors import QueryError, ReadingError, ReadingWarning
from tensorsdp.io.readings.in_memory import open_readings
from tests.io.readings.ward import STATES, coded, schema_of, slow_codes


class Stream:
    def __init__(self, table):
        self.__arrow_c_stream__ = table.__arrow_c_stream__


def rows_of(columns):
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def arrow_of(columns, kind):
    return pa.table({name: pa.array(cells, kind) for name, cells in columns.items()})


def pieces(table, size):
    return pa.Table.from_batches(table.to_batches(size), table.schema)


def padded(table):
    return pa.concat_tables([table.slice(0, 3), table]).combine_chunks().slice(min(3, len(table)))


CODED = pa.dictionary(pa.int8(), pa.string())
Row = namedtuple("Row", ["Pain", "CVP"])

CONTAINERS = {
    "lists": lambda c: c,
    "tuples": lambda c: {k: tuple(v) for k, v in c.items()},
    "dicts": rows_of,
    "sparse dicts": lambda c: [{k: v for k, v in row.items() if v is not None} for row in rows_of(c)],
    "ordered dicts": lambda c: list(map(OrderedDict, rows_of(c))),
    "generator": lambda c: iter(rows_of(c)),
    "named tuples": lambda c: [Row(**row) for row in rows_of(c)],
    "list of lists": lambda c: [list(row.values()) for row in rows_of(c)],
    "object array": lambda c: np.array(list(c.values()), object).T,
    "string array": lambda c: np.array([[x or "" for x in v] for v in c.values()], str).T,
    "bytes array": lambda c: np.array([[x or "" for x in v] for v in c.values()], "S").T,
    "masked array": lambda c: (
        np.ma.masked_equal(np.array([[x or "-" for x in v] for v in c.values()], str), "-").T
    ),
    "records": lambda c: np.rec.fromarrays([np.array(v, object) for v in c.values()], names=list(c)),
    "pandas": lambda c: pd.DataFrame(c, dtype="str"),
    "pandas objects": lambda c: pd.DataFrame(c, dtype=object),
    "pandas python strings": lambda c: pd.DataFrame(c, dtype="string[python]"),
    "pandas categories": lambda c: pd.DataFrame(c, dtype="category"),
    "pandas on arrow": lambda c: arrow_of(c, CODED).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas series": lambda c: {k: pd.Series(v, index=range(len(v), 0, -1)) for k, v in c.items()},
    "polars": lambda c: pl.DataFrame(c, dict.fromkeys(c, pl.String)),
    "polars categories": lambda c: pl.DataFrame(c, dict.fromkeys(c, pl.Categorical)),
    "polars objects": lambda c: {k: pl.Series(v, dtype=pl.Object) for k, v in c.items()},
    "arrow": lambda c: arrow_of(c, pa.string()),
    "arrow large": lambda c: arrow_of(c, pa.large_string()),
    "arrow views": lambda c: arrow_of(c, pa.string_view()),
    "arrow binary": lambda c: arrow_of(c, pa.binary()),
    "arrow dictionaries": lambda c: pieces(arrow_of(c, CODED), 700),
    "arrow runs": lambda c: arrow_of(c, pa.run_end_encoded(pa.int32(), pa.string())),
    "arrow small chunks": lambda c: pieces(arrow_of(c, pa.string()), 7),
    "arrow slice": lambda c: padded(arrow_of(c, pa.string())),
    "arrow batch": lambda c: pa.record_batch({k: pa.array(v, pa.string()) for k, v in c.items()}),
    "arrow arrays": lambda c: {k: pa.array(v, pa.string()) for k, v in c.items()},
    "arrow stream": lambda c: Stream(arrow_of(c, pa.string())),
    "polars stream": lambda c: Stream(pl.DataFrame(c, dict.fromkeys(c, pl.Categorical))),
}


@pytest.mark.parametrize("rows", [0, 1, 2500])
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.filterwarnings("ignore:.*keep_default_na")
def test_every_container_agrees_with_the_slow_encoder(container, rows):
    random = np.random.default_rng(rows)
    columns = {}
    for name in ("CVP", "Pain"):
        spellings = [*STATES[name], f" {STATES[name][0].lower()} ", None, "", "?", "NA", "wrong"]
        columns[name] = [spellings[at] for at in random.integers(len(spellings), size=rows)]
    readings = open_readings(CONTAINERS[container](columns), schema_of(["CVP", "Pain"]), "mark")
    expected = np.array([slow_codes(cells, STATES[name]) for name, cells in columns.items()])
    assert readings.rows == rows
    for start, stop in [(0, rows), (rows // 3, rows // 2)]:
        assert readings.codes(start, stop).tolist() == expected[:, start:stop].tolist()


TYPED = [
    ("Flag", [True, False, None], ["bool", "boolean", object], [0, 1, -1]),
    ("Count", [3, 1, 0, None], ["int8", "uint64", "Int64", "float32", "category", object], [0, 1, 2, -1]),
    ("Count", [3.0, 0.1, np.nan], ["float16", "float32", "float64", "Float32", object], [0, 3, -1]),
]


@pytest.mark.parametrize("copies", [1, 400])
@pytest.mark.parametrize(
    ("name", "cells", "dtype", "expected"),
    [(n, c, dtype, e) for n, c, dtypes, e in TYPED for dtype in dtypes],
)
def test_a_typed_cell_is_the_state_of_that_name(name, cells, dtype, expected, copies):
    if dtype in ("bool", "int8", "uint64"):
        cells, expected = cells[:-1], expected[:-1]
    frame = pd.DataFrame({name: pd.Series(cells * copies, dtype=dtype)})
    assert coded(frame) == {name: expected * copies}
    assert coded(pa.table(frame)) == {name: expected * copies}
    if dtype != "float16":
        assert coded(pl.from_pandas(frame)) == {name: expected * copies}


@pytest.mark.parametrize(
    ("name", "cell", "code"),
    [
        *(("Pain", state, at) for at, state in enumerate(STATES["Pain"])),
        *(
            ("CVP", cell, -1)
            for cell in ("", " ", "NA", "n/a", "?", "*", "NaN", "NULL", None, np.nan, pd.NA, pd.NaT)
        ),
        ("CVP", " High\u00a0", 2),
        ("CVP", "None", -2),
        ("CVP", 1, -2),
        ("CVP", "1", -2),
        ("CVP", {"a": 1}, -2),
        ("Flag", 1, -2),
        ("Flag", np.True_, 0),
        ("Count", True, -2),
        ("Count", 2, -2),
        ("Count", "3.0", 0),
        ("Count", Decimal("3.00"), 0),
        ("Count", np.timedelta64(3, "ns"), -2),
        ("Pain", 1, 4),
    ],
)
def test_one_cell(name, cell, code):
    assert coded({name: cell}, errors="mark") == {name: [code]}
    assert coded([{name: cell}], errors="mark") == {name: [code]}


def test_true_and_one_are_told_apart_in_one_column():
    schema = schema_of(states={"D": ["y"], "X": ["1", "True"]})
    assert coded({"X": [1, True, 1.0, "1", True]}, schema) == {"X": [0, 1, 0, 0, 1]}


def test_accents_match_however_they_are_encoded():
    schema = schema_of(states={"D": ["y"], "Fi\u00e8vre": ["l\u00e9ger", "fort"]})
    assert coded({"Fie\u0300vre": "le\u0301ger"}, schema) == {"Fi\u00e8vre": [0]}


def test_names_that_differ_only_in_case_need_an_exact_spelling():
    schema = schema_of(states={"D": ["y"], "age": ["aa", "AA"], "AGE": ["x"]})
    assert coded({"age": ["AA", " aa"], "AGE": ["X", ""]}, schema) == {"age": [1, 0], "AGE": [0, -1]}
    with pytest.raises(ReadingError, match="'Aa' could be any of the states 'aa', 'AA'"):
        coded({"age": "Aa"}, schema)
    with pytest.raises(ReadingError, match="'Age' could be any of 'age', 'AGE'"):
        coded({"Age": "aa"}, schema)


@pytest.mark.parametrize("container", ["lists", "dicts", "pandas", "pandas categories", "polars", "arrow"])
def test_the_earliest_bad_cell_is_reported(container):
    columns = {"CVP": ["LOW", "LOW", "LOW", "zzz"], "Pain": ["01", "01", "Non", "01"]}
    readings = open_readings(CONTAINERS[container](columns), schema_of(), offset=100)
    assert readings.codes(0, 2).tolist() == [[0, 0], [4, 4]]
    with pytest.raises(ReadingError) as raised:
        readings.codes(1, 4)
    assert str(raised.value) == (
        "row 103, column 'Pain': 'Non' is not a state of 'Pain'; did you mean 'None'? "
        "Valid: 'None', 'NA', '<5', '12+', '01'"
    )


def test_an_unused_category_is_no_error():
    frame = pd.DataFrame({"CVP": pd.Categorical(["HIGH"], categories=["unused", "HIGH"])})
    assert coded(frame) == coded(pa.table(frame)) == {"CVP": [2]}


def test_which_columns_are_evidence():
    row = {"id": 7, "Flag": "TRUE", " cvp": "HIGH", "D": "yes", "notes": ["a", "b"]}
    assert coded(row) == {"CVP": [2], "Flag": [0]}
    assert coded(row, schema_of(ignore=["CVP"])) == {"Flag": [0]}
    assert list(coded(row, schema_of(["Pain", "CVP"])).items()) == [("Pain", [-1]), ("CVP", [2])]
    assert coded(pd.Series(row)) == {"CVP": [2], "Flag": [0]}


def test_an_empty_dict_is_one_row_and_an_empty_list_none():
    assert [open_readings(each, schema_of()).rows for each in ({}, [], [{}, {}])] == [1, 0, 2]
    assert coded({}, schema_of(["CVP"])) == {"CVP": [-1]}


def test_the_index_is_kept_and_open_readings_stay_as_they_are():
    frame = pd.DataFrame({"CVP": ["LOW", "HIGH"]}, index=["b", "a"])
    readings = open_readings(frame, schema_of())
    assert list(readings.index) == ["b", "a"]
    assert open_readings(readings, schema_of()) is readings


@pytest.mark.parametrize(
    ("readings", "observed", "message"),
    [
        ({"id": [1], "CVPP": ["LOW"]}, None, "no column names a variable.*is 'CVPP' meant as 'CVP'"),
        ({"id": 1}, None, "no column names a variable"),
        (pd.DataFrame([["LOW"]]), None, "no column names a variable"),
        ({"CVPP": ["LOW"]}, ["CVP"], "'CVP', for which there is no column; is it 'CVPP'"),
        (pd.DataFrame([["LOW", "LOW"]], columns=["CVP", "CVP"]), None, "'CVP' is repeated"),
        (pa.table([["LOW"], ["LOW"]], names=["CVP", "CVP"]), None, "'CVP' is repeated"),
        ({"CVP": "LOW", "cvp": "HIGH"}, None, "'CVP' and 'cvp' both name"),
        ({"CVP": ["LOW"], "Flag": [True, True]}, None, "'Flag' has 2 cells, but 'CVP' has 1"),
        ({"CVP": np.array([["LOW"]])}, None, r"shape \(1, 1\)"),
        ([["LOW"]], None, "no column names.*observed"),
        ([["LOW", True], ["LOW"]], ["CVP", "Flag"], "row 2 has 1 cells"),
        (np.array([["LOW"]]), ["CVP", "Flag"], r"shape \(1, 1\), but needs \(rows, 2\)"),
        (["LOW"], ["CVP"], "row 1 is 'LOW'"),
        ([{"CVP": "LOW"}, None], None, "row 2 is None"),
        ("readings.csv", None, "load the file first"),
        (None, None, "not a NoneType"),
        (pl.LazyFrame({"CVP": ["LOW"]}), None, "not a LazyFrame"),
        (pa.chunked_array([["LOW"]]), None, "not a table"),
    ],
)
def test_refusals(readings, observed, message):
    with pytest.raises(ReadingError, match=message):
        open_readings(readings, schema_of(observed))


def test_a_wrong_errors_keyword():
    with pytest.raises(QueryError, match="'raise', 'mark'"):
        open_readings({}, schema_of(), "ignore")


def test_soft_evidence_needs_no_column():
    readings = open_readings({"id": [1, 2]}, schema_of(), allow_no_evidence=True)
    assert readings.codes(0, 2).shape == (0, 2)


@pytest.mark.parametrize("observed", [None, ["CVP", "Flag"]])
@pytest.mark.parametrize("wrap", [lambda row: row, lambda row: [row]])
def test_a_key_that_nearly_names_a_variable_is_refused_each_time(wrap, observed):
    schema = schema_of(observed)
    for _ in range(2):
        with pytest.raises(ReadingError, match=r"'CVPP'.*resembles 'CVP'"):
            coded(wrap({"Flag": True, "CVPP": "LOW"}), schema)


def test_an_ignored_column_does_not_warn():
    assert coded({"Flag": [True], "CVPP": ["LOW"]}, schema_of(ignore=["CVPP"])) == {"Flag": [0]}


def test_a_dict_with_none_of_the_observed_keys_warns():
    with pytest.warns(ReadingWarning, match="nothing is observed"):
        open_readings({"id": 7}, schema_of(["CVP"]))


def test_threads_share_readings_and_a_schema_pickles():
    cells = ["low", "HIGH", None, "Normal "] * 5000
    schema = schema_of()
    readings = open_readings(pa.table({"CVP": cells}), schema)
    with ThreadPoolExecutor(4) as pool:
        chunks = list(pool.map(lambda at: readings.codes(at, at + 1000), range(0, len(cells), 1000)))
    assert np.hstack(chunks).tolist() == [slow_codes(cells, STATES["CVP"])]
    assert pickle.loads(pickle.dumps(schema)) == schema


def test_distinct_bad_cells_are_not_remembered():
    schema = schema_of()
    tracemalloc.start()
    coded({"CVP": [f"id{at}" for at in range(10_000)]}, schema, "mark")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 200_000


def test_dicts_import_no_table_library():
    code = """
import sys, tensorsdp
from tensorsdp.io.readings import Schema, open_readings
network = tensorsdp.Network.from_tables({"X": (["a"], [], [1]), "D": (["a"], [], [1])})
for readings in ({"X": "a"}, [{"X": "a"}] * 999, {"X": ["a"] * 999}):
    open_readings(readings, Schema(network, ("D",))).codes(0, 1)
print({"pyarrow", "pandas", "polars", "numba"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
