"""What the commands hold at once is bounded in bytes."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorsdp as ts
from tensorsdp import files
from tensorsdp.io import tables as sizes
from tests.cli.conftest import QUERY, call


def rows_given_to(method, monkeypatch):
    """The number of rows in each batch that this method of `Query` gets."""
    seen, original = [], getattr(ts.Query, method)

    def spy(self, readings, *arguments, **keywords):
        seen.append(getattr(readings, "rows", 0))
        return original(self, readings, *arguments, **keywords)

    monkeypatch.setattr(ts.Query, method, spy)
    return seen


@pytest.mark.parametrize("command", ["run -o out.parquet", "why", "plot -o out.png", "next -o out.parquet"])
def test_a_batch_is_a_small_share_of_the_memory_limit(command, monkeypatch):
    pq.write_table(pa.table({"S1": ["pos"] * 3000, "note": ["x" * 10_000] * 3000}), "in.parquet")
    seen = rows_given_to("rank_observations" if "next" in command else "evaluate", monkeypatch)
    call(*command.split(), "net.bif", "in.parquet", *QUERY, "--ignore", "S2", "--memory-limit", "256MiB")
    assert sum(seen) == 3000 and max(seen) * 10_000 <= 8 * 2**20


def test_each_candidate_makes_a_batch_shorter(monkeypatch):
    tests = {f"F{at}": (["a", "b"], [], [0.5, 0.5]) for at in range(200)}
    ts.write_network(ts.Network.from_tables(ts.examples.figure1().to_tables() | tests), "net.bif")
    Path("in.csv").write_text("S1,S2\n" + "pos,\n" * 2000)
    seen = rows_given_to("rank_observations", monkeypatch)
    call(
        "next", "net.bif", "in.csv", *QUERY, "--hidden", "F*", "--memory-limit", "256MiB", "-o", "out.parquet"
    )
    assert sum(seen) == 2000 and max(seen) * 200 * 8 <= 2**20


def test_a_terminal_gets_fewer_rows_where_they_are_long(monkeypatch):
    monkeypatch.setattr(sizes, "_SLICE_BYTES", 10_500)
    tables = iter([pa.table({"note": ["x" * 1000] * 4})] * 100)
    shown, read = files.first_rows(tables, 1000)
    assert (len(shown), read) == (10, 12)
