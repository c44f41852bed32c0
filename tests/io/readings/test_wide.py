"""Readings with very many columns: the work grows with their number, up to a limit."""

import json

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tensorsdp.errors import ReadingError
from tensorsdp.io.readings import blocks, schema
from tensorsdp.io.readings.in_memory import open_readings
from tensorsdp.model import names
from tests.io.readings.ward import batches_of, schema_of

WRITERS = {
    "csv": pyarrow.csv.write_csv,
    "jsonl": lambda table, path: path.write_text(json.dumps(table.to_pylist()[0])),
    "parquet": pq.write_table,
}


def one_row(path, format, others):
    WRITERS[format](pa.table({"CVP": ["HIGH"]} | {f"c{at}": [str(at)] for at in range(others)}), path)
    return list(batches_of(str(path), schema_of()))


@pytest.mark.parametrize("format", WRITERS)
def test_ten_thousand_columns(format, tmp_path):
    (batch,) = one_row(tmp_path / "in", format, 10_000)
    assert batch.kept.to_pylist() == [{f"c{at}": str(at) for at in range(10_000)}]
    assert batch.readings.codes(0, 1).tolist() == [[2]]


@pytest.mark.parametrize("format", WRITERS)
def test_a_file_may_reach_the_limit_but_not_pass_it(format, tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "MAX_COLUMNS", 20)
    assert one_row(tmp_path / "in", format, 19)[0].kept.num_columns == 19
    with pytest.raises(ReadingError, match=r"at least 21 .*past the limit of 20;"):
        one_row(tmp_path / "in", format, 20)


def test_the_limit_in_python():
    with pytest.raises(ReadingError, match="at least 100,001 columns, past the limit of 100,000"):
        open_readings(dict.fromkeys(["CVP", *range(100_000)], "LOW"), schema_of())


def test_ever_new_keys_are_refused_before_the_rest_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "MAX_COLUMNS", 20)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 256)
    path = tmp_path / "in.jsonl"
    path.write_text("".join(f'{{"CVP": "LOW", "k{at}": 1}}\n' for at in range(100)) + "broken")
    with pytest.raises(ReadingError, match="different keys, past the limit of 20;"):
        list(batches_of(str(path), schema_of()))


@pytest.mark.parametrize("listed", [False, True])
def test_no_name_is_compared_with_every_other(listed):
    compared = []

    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            compared.append(other)
            return str.__eq__(self, other)

    variables, others = ([Name(f"{kind}{at}") for at in range(500)] for kind in ("variable", "id"))
    states = {"D": ["y"]} | {str(name): ["a"] for name in variables}
    wide = schema_of(*([variables, others] if listed else []), states=states)
    assert wide.passed_through([*variables, *others]) == others
    assert len(compared) < 20 * 1000


def test_slips_are_found_among_many_names_with_few_comparisons(monkeypatch):
    compared, misspelt = [], names.misspelt
    monkeypatch.setattr(
        names, "misspelt", lambda name, valid: compared.extend(valid) or misspelt(name, valid)
    )
    slips = ["Presure", "Pressuree", "Perssure", "Prassure", "pres_sure"]
    valid = [*(f"v{at}" for at in range(2000)), "Pressure"]
    found = names.misspellings([*(f"question {at}" for at in range(2000)), *slips], valid)
    assert list(found) == [(slip, "Pressure") for slip in slips]
    assert len(compared) < 30_000
