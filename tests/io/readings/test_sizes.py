"""Batches are bounded in bytes, however a file stores its cells."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tensorsdp.io import tables as sizes
from tensorsdp.io.readings import jsonl
from tensorsdp.io.readings.parquet import ParquetReader
from tensorsdp.io.results.sinks import write_tables
from tests.io.readings.ward import batches_of, schema_of

BUDGET = 2**18
NOTE = "x" * 2000
SAME = [NOTE] * 3000
LATE = ["a"] * 20_000 + [f"{at:0200}" for at in range(10_000)]


def delta(encoding, column="note"):
    return {"use_dictionary": False, "column_encoding": {column: encoding}}


STORED = {
    "compressed": (pa.array(SAME), {"use_dictionary": False, "compression": "zstd"}),
    "dictionary": (pa.array(SAME), {}),
    "dictionary, after short rows": (pa.array([None] + ["a"] * 20_000 + SAME), {}),
    "plain, after short rows": (pa.array(LATE), {"use_dictionary": False}),
    "shared prefixes": (pa.array(SAME), delta("DELTA_BYTE_ARRAY")),
    "fixed width": (pa.array([NOTE.encode()] * 3000, pa.binary(2000)), {}),
    "lists of numbers": (pa.array([[0.0] * 250] * 3000), {}),
    "lists of texts": (pa.array([[NOTE[:200]] * 10] * 3000), {}),
    "structs": (pa.array([{"a": 1, "b": NOTE}] * 3000), {}),
    "maps": (pa.array([[("a", NOTE)]] * 3000, pa.map_(pa.string(), pa.string())), {}),
    "small row groups": (pa.array(SAME), {"row_group_size": 7}),
}


@pytest.mark.parametrize("form", STORED)
def test_parquet_batches_are_bounded_by_their_decoded_size(form, tmp_path):
    notes, options = STORED[form]
    path = str(tmp_path / "in.parquet")
    pq.write_table(pa.table({"CVP": ["HIGH"] * len(notes), "note": notes}), path, **options)
    batches = list(batches_of(path, schema_of(), batch_bytes=BUDGET))
    assert BUDGET / 2 < max(batch.kept.nbytes for batch in batches) <= BUDGET
    assert pa.concat_tables(batch.kept for batch in batches)["note"].to_pylist() == notes.to_pylist()
    assert all((batch.readings.codes(0, batch.readings.rows) == 2).all() for batch in batches)


def parquet_reader(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, **options)
    return ParquetReader(file)


def test_evidence_with_ever_new_texts_does_not_pile_up():
    reader = parquet_reader(pa.table({"CVP": [f"{at:0200}" for at in range(10_000)]}))
    assert max(table.get_total_buffer_size() for table in reader.tables(BUDGET, ["CVP"])) <= BUDGET


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_evidence_may_be_delta_encoded(encoding):
    reader = parquet_reader(pa.table({"CVP": ["LOW", "HIGH"]}), **delta(encoding, "CVP"))
    assert [table["CVP"].to_pylist() for table in reader.tables(BUDGET, ["CVP"])] == [["LOW", "HIGH"]]


@pytest.mark.parametrize(("start", "stop"), [(0, 0), (0, 100), (29, 31), (30, 60), (45, 99), (99, 100)])
def test_some_rows_of_a_parquet_file(start, stop):
    reader = parquet_reader(pa.table({"n": np.arange(100)}), row_group_size=30)
    assert pa.concat_tables(reader.tables(100, (), start, stop))["n"].to_pylist() == list(range(start, stop))


def test_the_columns_to_come_count_towards_a_batch(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("CVP\n" + "LOW\n" * 5000)
    rows = [
        each.readings.rows
        for each in batches_of(str(path), schema_of(), batch_bytes=BUDGET, added_columns=200)
    ]
    assert sum(rows) == 5000 and BUDGET / 4 < max(rows) * 200 * 8 <= BUDGET


@pytest.mark.parametrize("nested", [False, True])
def test_json_lines_with_few_of_many_keys(tmp_path, monkeypatch, nested):
    monkeypatch.setattr(jsonl, "_MAX_CELLS", 1000)
    rows = [{"CVP": "LOW", f"k{at % 50}": [at] if nested else str([at])} for at in range(500)]
    path = tmp_path / "in.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    kept = [batch.kept for batch in batches_of(str(path), schema_of())]
    assert max(len(table) * table.num_columns for table in kept) <= 1000
    assert [{k: v for k, v in row.items() if v} for table in kept for row in table.to_pylist()] == [
        {f"k{at % 50}": str([at])} for at in range(500)
    ]


class Writes(list):
    def write(self, data):
        self.append(bytes(data))

    def flush(self):
        pass


@pytest.mark.parametrize(
    ("columns", "format"),
    [
        ({"note": pa.array(["a"] * 3000 + SAME).dictionary_encode()}, "csv"),
        ({"note": pa.array([["a", NOTE]] * 3000, pa.list_(pa.dictionary(pa.int32(), pa.string())))}, "jsonl"),
        ({"note": pa.array(SAME, pa.string_view())}, "tsv"),
        ({NOTE: pa.nulls(3000)}, "jsonl"),
    ],
    ids=["dictionary", "list of a dictionary", "view", "long key"],
)
def test_text_is_made_in_bounded_slices(monkeypatch, columns, format):
    monkeypatch.setattr(sizes, "_SLICE_BYTES", BUDGET)
    writes = Writes()
    write_tables([pa.table(columns)], writes, format)
    assert BUDGET / 2 < max(map(len, writes)) < BUDGET * 1.1
    assert b"".join(writes).count(NOTE.encode()) == 3000
