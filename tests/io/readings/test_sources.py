import csv
import datetime
import gzip
import io
import json
import os
import threading
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorsdp.errors import ReadingError, ReadingWarning
from tensorsdp.io.readings import blocks, delimited_rows
from tests.io.readings.ward import STATES, batches_of, schema_of, slow_codes

CLEAN = "id,CVP,Pain\n007,LOW,None\n8,,NA\n9,HIGH,01\n"
EXPECTED = [
    {"id": "007", "CVP": 0, "Pain": 0},
    {"id": "8", "Pain": 1},
    {"id": "9", "CVP": 2, "Pain": 4},
]
CELLS = list(csv.DictReader(io.StringIO(CLEAN)))
JSONL = "".join(json.dumps(row) + "\n" for row in CELLS)


def parquet_of(table):
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=2)
    return file.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """The rows of a file, or of a pipe, with these contents: its kept cells and the codes that were read."""
    folder = tmp_path_factory.mktemp("readings")

    def feed(path, data):
        with suppress(BrokenPipeError):
            path.write_bytes(data)

    def read(contents, name="readings", schema=None, pipe=False, **options):
        data = contents.encode() if isinstance(contents, str) else contents
        path = folder / name
        path.unlink(missing_ok=True)
        if pipe:
            os.mkfifo(path)
            threading.Thread(target=feed, args=(path, data), daemon=True).start()
        else:
            path.write_bytes(data)
        rows, columns = [], []
        for batch in batches_of(str(path), schema or schema_of(), **options):
            assert batch.offset == len(rows)
            columns.append(batch.kept.schema)
            kept = batch.kept.to_pylist() if batch.kept.num_columns else [{}] * batch.readings.rows
            for cells, codes in zip(kept, batch.readings.codes(0, batch.readings.rows).T, strict=True):
                rows.append(
                    cells | {v: c for v, c in zip(batch.readings.observed, codes, strict=True) if c != -1}
                )
        assert columns and all(each == columns[0] for each in columns)
        return rows

    return read


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "empty lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "lines of spaces": CLEAN.replace("\n", "\n  \n"),
    "title": "Ward 3, night shift\n\n" + CLEAN,
    "padded title": "Ward 3,,\n,,\n" + CLEAN,
    "title that is a variable": "CVP\n" + CLEAN,
    "title with another delimiter": "Ward 3, CVP, by night\n" + CLEAN.replace(",", ";"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "case and spaces": CLEAN.replace("CVP,Pain", " cvp , PAIN").replace("LOW", " low "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "padding column": CLEAN.replace("\n", ",,\n"),
    "json lines": JSONL,
    "json lines from windows": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "parquet": parquet_of(pa.Table.from_pylist(CELLS)),
}


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("form", SAME)
def test_the_same_readings_in_another_form(read, form, pipe):
    assert read(SAME[form], pipe=pipe) == EXPECTED


@pytest.mark.parametrize("form", ["clean", "json lines", "parquet"])
def test_gzip(read, form):
    data = SAME[form]
    packed = gzip.compress(data.encode() if isinstance(data, str) else data)
    assert read(packed, "readings.GZ") == EXPECTED
    with pytest.raises(ReadingError, match="not a whole gzip file"):
        read(packed[:-12], "readings.gz")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", [CLEAN, JSONL])
def test_text_that_is_not_utf8(read, text, encoding):
    data = text.replace("007", "Zoë").encode(encoding)
    with pytest.raises(ReadingError, match=r"line \d.*--encoding"):
        read(data)
    assert read(data, encoding=encoding)[0] == EXPECTED[0] | {"id": "Zoë"}


@pytest.mark.parametrize(
    ("contents", "name", "message"),
    [
        ("", "a.csv", "no header"),
        ("CVP,id,id\nLOW,1,2\n", "a.csv", "'id' is repeated"),
        ("CVP,CVP\nLOW,LOW\n", "a.csv", "'CVP' is repeated"),
        (CLEAN + "\n \n10,LOW\n", "a.csv", "row 4 has 2 cells, but the header has 3: '10,LOW'"),
        (CLEAN + "10,LOW,01,x\n", "a.csv", "row 4 has 4 cells"),
        ("a,b\n1\n", "a.csv", "no column names a variable.*'a', 'b'"),
        ('CVP,note\nLOW,x\nLOW,"open\nHIGH,y\n', "a.csv", "row 2: a cell opens a quote"),
        ('note,CVP\nx,LOW\n"open,LOW\ny,HIGH\n', "a.csv", "row 2: a cell opens a quote"),
        (CLEAN + "10,LOWW,\n", "a.csv", "row 4, column 'CVP': 'LOWW'"),
        (b"PK\x03\x04....", "a.xlsx", "cannot be read as an .xlsx workbook"),
        (b"\xd0\xcf\x11\xe0....", "a.xls", "save the sheet as .xlsx or CSV"),
        (CLEAN, "a.parquet", "cannot be read as Parquet"),
        (SAME["parquet"][:-20], "a", "cannot be read as Parquet"),
        (JSONL + '{"CVP": "LOW"\n', "a.jsonl", "line 4.*not valid JSON"),
        (JSONL + "null\n", "a.jsonl", "line 4: 'null' is not an object"),
        (JSONL + '{"CVP": "LOW"} {"CVP": "LOW"}\n', "a.jsonl", "line 4.*not valid JSON"),
        ('[{"CVP": "LOW"}]', "a.json", "line 1.*not an object"),
        ('{"CVP": "LOW", "CVP": "HIGH"}', "a.jsonl", "line 1: the key 'CVP' is repeated"),
        ('{"CVP": "LOW", "id": "\\ud800"}', "a.jsonl", "not Unicode"),
        pytest.param('{"CVP": ' + "[" * 10**5, "a.jsonl", "line 1.*recursion", id="deep"),
        ('{"id": 1}', "a.jsonl", "no column names a variable"),
    ],
)
def test_refusals(read, contents, name, message):
    with pytest.raises(ReadingError, match=message):
        read(contents, name)


def test_empty_rows_are_readings_between_rows_and_padding_below_them(read, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 16)
    with pytest.warns(ReadingWarning, match="30 empty rows below the last reading"):
        rows = read("CVP,Flag\n,\nLOW,\n" + ",\n" * 20 + ",TRUE\n" + ",\n" * 30)
    assert rows == [{}, {"CVP": 0}, *[{}] * 20, {"Flag": 0}]


def test_an_empty_line_of_a_single_column_is_a_reading(read):
    assert read('CVP\nLOW\n""\nHIGH\n') == [{"CVP": 0}, {}, {"CVP": 2}]
    with pytest.warns(ReadingWarning, match="one column"):
        assert read("CVP\nLOW\n\nHIGH\n") == [{"CVP": 0}, {}, {"CVP": 2}]


def test_cells_that_look_like_names_are_not_the_header(read):
    schema = schema_of(states={"D": ["y"], "0": ["0", "1"], "1": ["0", "1"]})
    assert read("id,1\n0,1\n1,0\n", schema=schema) == [{"id": "0", "1": 1}, {"id": "1", "1": 0}]


def test_a_title_may_name_the_only_variable(read):
    assert read("CVP\nid;CVP\n1;HIGH\n") == [{"id": "1", "CVP": 2}]


def test_a_column_with_no_name(read, monkeypatch):
    assert read(",CVP\n0,LOW") == [{"column_1": "0", "CVP": 0}]
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 16)
    with pytest.raises(ReadingError, match="row 11: column 2 holds 'late'"):
        read("CVP,\n" + "LOW,\n" * 10 + "LOW,late\n")


def test_a_column_that_resembles_a_variable_with_a_column_is_passed_through(read):
    assert read("CVPP,CVP\nLOW,LOW\n") == [{"CVPP": "LOW", "CVP": 0}]


@pytest.mark.parametrize(
    ("contents", "name"),
    [("id,CVP\n", "a.csv"), ("", "a.jsonl"), (parquet_of(pa.table({"CVP": pa.array([], pa.string())})), "a")],
)
def test_no_rows(read, contents, name):
    assert read(contents, name) == []


@pytest.mark.parametrize(
    ("contents", "message"),
    [("CVP\n" + "x" * 500, "line 2 is longer"), ('CVP\n"' + "x\n" * 500, "opens a quote")],
)
def test_a_row_cannot_fill_the_memory(read, monkeypatch, contents, message):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 16)
    monkeypatch.setattr(blocks, "MAX_ROW_BYTES", 100)
    monkeypatch.setattr(delimited_rows, "MAX_ROW_BYTES", 100)
    with pytest.raises(ReadingError, match=message):
        read(contents)


NOTES = st.text('ab é,;"\n\r\t', max_size=12)
READINGS = st.lists(st.tuples(NOTES, st.sampled_from(["LOW", "high", "?", "bad"]), NOTES), max_size=12)


@settings(max_examples=150)
@given(READINGS, st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]), st.integers(16, 64), st.booleans())
def test_blocks_may_end_anywhere(read, rows, delimiter, line_end, size, inches):
    def line(cells):
        quoted = ('"' + c.replace('"', '""') + '"' if set(c) & set(',;"\n\r\t') else c for c in cells)
        return delimiter.join(quoted) + line_end

    text = (
        line(["a", "CVP", "b"])
        + (f'5"{delimiter}LOW{delimiter}\n' if inches else "")
        + "".join(map(line, rows))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", size)
        patch.setattr("tensorsdp.files.batches.BATCH_ROWS", 3)
        got = read(text, errors="mark")
    assert [(row["a"], row.get("CVP", -1), row["b"]) for row in got] == [
        (a, *slow_codes([cell], STATES["CVP"]), b) for a, cell, b in [('5"', "LOW", "")] * inches + rows
    ]


@settings(max_examples=250)
@given(st.sampled_from(["quotes", "title", "json lines", "parquet"]), st.data())
@pytest.mark.filterwarnings("ignore::tensorsdp.errors.ReadingWarning")
def test_a_damaged_file_is_read_or_refused(read, form, draw):
    data = bytearray(SAME[form].encode() if form != "parquet" else SAME[form])
    for _ in range(3):
        data[draw.draw(st.integers(0, len(data) - 1))] = draw.draw(st.sampled_from(b'\0\n\r",{[a1\xff'))
    with suppress(ReadingError):
        assert len(read(bytes(data))) <= 7


LATE = '{"CVP": "LOW", "id": 1}\n' * 10


def test_json_keys_and_types_may_change_anywhere_in_a_file(read, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
    rows = read(
        LATE + '{"Flag": true, "Count": 3, "id": "x"}\n{"Flag": "FALSE", "at": "2020-01-01"}\n{}\n' + LATE
    )
    assert rows[0] == rows[-1] == {"CVP": 0, "id": "1", "at": None}
    assert rows[10:13] == [
        {"Flag": 0, "Count": 0, "id": '"x"', "at": None},
        {"Flag": 1, "id": None, "at": "2020-01-01"},
        {"id": None, "at": None},
    ]


def test_a_pipe_takes_late_evidence_but_no_late_column(read, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
    assert read(LATE + '{"Flag": true}\n', pipe=True)[-1] == {"Flag": 0, "id": None}
    for late, key in [('{"note": "x"}', "note"), ('{"id": "x"}', "id")]:
        with pytest.raises(ReadingError, match=f"the key '{key}' is new or has a new type"):
            read(LATE + late, pipe=True)


def test_a_json_key_of_observed_may_be_absent(read):
    with pytest.warns(ReadingWarning, match="no line has the key 'Flag'"):
        assert read('{"CVP": "HIGH"}', schema=schema_of(["Flag", "CVP"])) == [{"CVP": 2}]


def test_parquet_columns_keep_their_types(read):
    cells = {
        "Flag": [True, None],
        "Count": [3.0, 1.0],
        "day": [datetime.date(2020, 1, 2)] * 2,
        "tags": [[1], []],
    }
    assert read(parquet_of(pa.table(cells))) == [
        {"day": datetime.date(2020, 1, 2), "tags": [1], "Flag": 0, "Count": 0},
        {"day": datetime.date(2020, 1, 2), "tags": [], "Count": 1},
    ]


@pytest.mark.parametrize("shift", ["", "x"])
def test_a_quoted_line_end_is_whole_wherever_it_lies(read, shift):
    notes = ["a" + shift, *["\r\n" * 2000] * 600]
    rows = read("note,CVP\n" + "".join(f'"{note}",LOW\n' for note in notes))
    assert [len(row["note"]) for row in rows] == list(map(len, notes))


def test_only_the_file_s_own_byte_order_mark_is_dropped(read, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 16)
    assert read("\ufeffid,CVP\n" + "\ufeff7,LOW\n" * 9) == [{"id": "\ufeff7", "CVP": 0}] * 9


@pytest.mark.parametrize("size", range(4, 16))
def test_an_empty_line_of_a_single_column_is_warned_of_wherever_it_lies(read, monkeypatch, size):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
    with pytest.warns(ReadingWarning, match="one column"):
        assert read("CVP\nLOW\n\nHIGH\n") == [{"CVP": 0}, {}, {"CVP": 2}]


def test_damage_to_a_parquet_footer_never_loses_a_row(read):
    file = io.BytesIO()
    pq.write_table(pa.table({"CVP": ["LOW"] * 3}), file, row_group_size=2, store_schema=False)
    data, counts = file.getvalue(), set()
    for at in range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data) - 8):
        for byte in (0, 2):
            with suppress(ReadingError):
                counts.add(len(read(data[:at] + bytes([byte]) + data[at + 1 :])))
    assert counts == {3}


@pytest.mark.parametrize("observed", [None, ["CVP"]])
def test_a_long_run_of_json_lines_may_have_nothing_observed(read, monkeypatch, observed):
    monkeypatch.setattr("tensorsdp.files.batches.BATCH_ROWS", 2)
    rows = read('{"id": [1]}\n' * 5 + '{"CVP": "HIGH"}\n', schema=schema_of(observed))
    assert rows == [{"id": "[1]"}] * 5 + [{"id": None, "CVP": 2}]
