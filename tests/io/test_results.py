import csv
import datetime
import io
import json
import math
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorsdp.files.output import output_table
from tensorsdp.io.results.sinks import write_tables
from tensorsdp.io.texts import JSON_TEXT


def written(table, format):
    file = io.BytesIO()
    write_tables([table.slice(0, 1), table.slice(0, 0), table.slice(1)], file, format)
    return file.getvalue()


def csv_rows(table, format="csv"):
    text = io.StringIO(written(table, format).decode(), newline="")
    return list(csv.reader(text, delimiter={"csv": ",", "tsv": "\t"}[format]))


def json_rows(table):
    return [json.loads(line, parse_constant=pytest.fail) for line in written(table, "jsonl").splitlines()]


@given(
    st.lists(st.tuples(st.text('aé,;"\\\n\r\t\0 '), st.floats() | st.integers(-(2**60), 2**60).map(float)))
)
def test_every_character_and_digit_survives(rows):
    texts, numbers = ["x" + text for text, _ in rows], [number for _, number in rows]
    table = pa.table({'a,"b': pa.array(texts, pa.string()), "n": pa.array(numbers, pa.float64())})
    for format in ("csv", "tsv"):
        header, *got = csv_rows(table, format)
        assert header == table.column_names
        assert [(text, repr(float(n))) for text, n in got] == list(
            zip(texts, map(repr, numbers), strict=True)
        )
    got = json_rows(table)
    assert [row['a,"b'] for row in got] == texts
    assert [repr(row["n"]) for row in got] == [repr(n if math.isfinite(n) else None) for n in numbers]


def test_text_is_quoted_only_where_needed():
    table = pa.table({"id": ["007", "a,b", None], "sdp": [1.0, math.nan, 0.1], "ok": [True, False, None]})
    assert written(table, "csv") == b'id,sdp,ok\n007,1.0,true\n"a,b",NaN,false\n,0.1,\n'


@pytest.mark.parametrize("format", ["csv", "tsv"])
def test_formulas_stay_text(format):
    formulas = ["=1+1", "@x", "+cmd|x", "-2+3", " =1", "\t1", "-1\n=2"]
    harmless = ["+", "-", "-1", "+1.5e-3", "-1,5", "-.5", "-5%", "a=b", "12+"]
    header, *rows = csv_rows(pa.table({"=name": formulas + harmless}), format)
    assert header == ["'=name"]
    assert [row[0] for row in rows] == ["'" + each for each in formulas] + harmless


def test_other_types():
    cells = {
        "day": [datetime.date(2020, 1, 2)],
        "price": [Decimal("-1.50")],
        "list": [[1.5, math.nan]],
        "struct": [{"a": "é"}],
        "bytes": [b"\xffx"],
        "nothing": [None],
        "category": pa.array([2]).dictionary_encode(),
        "single": pa.array([0.1], pa.float32()),
    }
    table = pa.table(cells)
    assert csv_rows(table)[1] == [
        "2020-01-02",
        "-1.50",
        "[1.5, null]",
        '{"a": "é"}',
        "\\xffx",
        "",
        "2",
        "0.1",
    ]
    assert list(json_rows(table)[0].values()) == [
        "2020-01-02",
        -1.5,
        [1.5, None],
        {"a": "é"},
        "\\xffx",
        None,
        2,
        0.1,
    ]
    assert pq.read_table(io.BytesIO(written(table, "parquet")))["day"].to_pylist() == cells["day"]


def test_json_of_mixed_types_stays_json():
    schema = pa.schema([pa.field("id", pa.string(), metadata=JSON_TEXT)])
    table = pa.table({"id": ['"x"', "3", '{"a": 1}']}, schema)
    assert [row["id"] for row in json_rows(table)] == ["x", 3, {"a": 1}]
    assert [row[0] for row in csv_rows(table)[1:]] == ["x", "3", '{"a": 1}']
    assert pq.read_table(io.BytesIO(written(table, "parquet")))["id"].to_pylist() == ["x", "3", '{"a": 1}']


def test_parquet_that_was_cut_short_cannot_be_read():
    def tables():
        yield pa.table({"a": [1]})
        raise KeyboardInterrupt

    file = io.BytesIO()
    with pytest.raises(KeyboardInterrupt):
        write_tables(tables(), file, "parquet")
    with pytest.raises(pa.ArrowInvalid):
        pq.read_table(file)


def test_kept_columns_never_collide_with_results():
    kept = pa.table({"row": [1], "sdp": [2], "input_sdp": [3]})
    assert output_table(kept, pa.table({"sdp": [0.5]})).to_pylist() == [
        {"row": 1, "input_row": 1, "input_input_sdp": 2, "input_sdp": 3, "sdp": 0.5}
    ]
