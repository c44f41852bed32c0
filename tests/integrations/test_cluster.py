"""`tensorsdp run` on a cluster: its results, and its refusals."""

import asyncio
import os
import shutil
import socket
import ssl
from pathlib import Path

import dask
import dask.dataframe as dd
import distributed
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed.comm import connect

import tensorsdp as ts
from tensorsdp.integrations.cluster import cluster_run, dataset
from tensorsdp.integrations.cluster.connection import local_client
from tests.integrations.conftest import FILE_ROWS, FILES, assert_as_local, readings, run

pytestmark = pytest.mark.usefixtures("folder")


def spoil(path, row):
    frame = pd.read_parquet(path)
    frame.loc[row, "S2a"] = "poss"
    frame.to_parquet(path)


def contents(root="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(root).rglob("*")}


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--keep-readings"],
        ["--ignore", "S3*"],
        ["--method", "sampled", "--tolerance", "0.2", "--observed", "S1a"],
        ["--method", "sampled", "--min-sdp", "yes=0.9,no=0.8"],
    ],
    ids=" ".join,
)
def test_a_folder_gives_the_rows_and_summary_of_a_local_run(cluster, flags):
    Path("in/_SUCCESS").touch()
    Path("in/.0.parquet.crc").touch()
    assert run("in", "-o", "out", *cluster, *flags) == assert_as_local(*flags)
    assert not Path(".out.unfinished").exists()


def test_a_column_of_inspections(cluster):
    pq.write_table(readings(200).append_column("S1a_health", pa.array(["stuck", None] * 100)), "in.parquet")
    flags = ["--health", "stuck=0.05"]
    summary = run("in.parquet", "-o", "out", *cluster, *flags)
    assert summary == assert_as_local(*flags)
    assert "S1a_health\n" in summary


def test_every_reader_finds_the_rows_in_order(cluster):
    run("in", "-o", "out", *cluster)
    for frame in pd.read_parquet("out"), dd.read_parquet("out").compute(), pl.read_parquet("out/*.parquet"):
        assert frame["row"].to_list() == list(range(1, FILES * FILE_ROWS + 1))


@pytest.mark.parametrize(
    ("group", "most", "parts"), [(3000, 2**20, 4), (100_000, 70_000, 3), (None, 40_000, 4)]
)
def test_row_groups_are_joined_and_cut(cluster, monkeypatch, group, most, parts):
    monkeypatch.setattr(cluster_run, "MOST_ROWS", most)
    pq.write_table(readings(150_000 if most < 2**20 else 12_000), "in.parquet", row_group_size=group)
    run("in.parquet", "-o", "out", *cluster)
    assert len(list(Path("out").glob("*.parquet"))) == parts
    assert_as_local()


def test_expensive_rows_make_small_partitions():
    network = ts.examples.chain(16)
    sensors = [f"S{at}" for at in range(1, 17)]
    pq.write_table(pa.table({name: ["pos"] * 5000 for name in sensors}), "chain.parquet")

    def partitions(**keywords):
        query = ts.compile(network, decision=("D", "pos"), threshold=0.5, **keywords)
        return cluster_run.ClusterRun(query, "chain.parquet", "out").partitions

    assert len(partitions(hidden=[])) == 1 < len(partitions(sensors=sensors, method="dense"))


def test_the_number_of_partitions_is_bounded():
    file = dataset.File("in", "in", None, {}, (2**20,) * 100_000)
    partitions = dataset.Dataset("in", (file,), (), None).partitions(1)
    assert len(partitions) < 20_000
    assert [each.start for each in partitions] + [100_000 * 2**20] == [0] + [each.stop for each in partitions]


def test_a_worker_s_batches_are_a_small_share_of_the_memory_limit(cluster):
    pq.write_table(readings(3000).append_column("note", pa.array(["x" * 10_000] * 3000)), "in.parquet")
    run("in.parquet", "-o", "out", "--memory-limit", "256MiB", *cluster)
    part = pq.read_metadata("out/part-00000.parquet")  # Each batch is a row group.
    assert max(part.row_group(at).num_rows for at in range(part.num_row_groups)) * 10_000 <= 8 * 2**20
    assert_as_local()


def test_no_rows(cluster):
    pq.write_table(readings(0), "in.parquet")
    assert run("in.parquet", "-o", "out", *cluster) == assert_as_local()


def test_folder_names_are_columns(cluster):
    table = readings(200).append_column("ward", pa.array(["a/b", "c"] * 100))
    pq.write_to_dataset(table, "hive", partition_cols=["ward", "S1a"])
    run("hive", "-o", "out", *cluster)
    pq.write_table(table, "in.parquet")
    run("in.parquet", "-o", "local.parquet")
    found = pd.read_parquet("out").sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(
        found.drop(columns="row"), pd.read_parquet("local.parquet").drop(columns="row")
    )


def test_files_may_differ_in_the_order_and_width_of_their_columns(cluster):
    table = pq.read_table("in/0.parquet")
    table = table.set_column(0, "id", table["id"].cast(pa.int16()))
    pq.write_table(table.select(table.column_names[::-1]), "in/0.parquet")
    run("in", "-o", "out", *cluster)
    assert_as_local()


def test_a_bad_cell_is_reported_with_its_file_and_row(cluster):
    run("in", "-o", "out", *cluster)
    older = contents("out")
    spoil("in/10.parquet", 3)
    (line,) = run("in", "-o", "out", *cluster, status=1).splitlines()
    assert line.startswith("error: in/10.parquet: row 4, column 'S2a': 'poss' is not a state")
    assert contents("out") == older
    assert not list(Path().glob(".out.unfinished/*/*.done"))
    spoil("in.parquet", 10 * FILE_ROWS + 3)
    assert run("in", "-o", "out", *cluster, "--errors", "mark") == assert_as_local("--errors", "mark")


def test_a_bad_cell_in_a_later_partition_of_a_file(cluster):
    pq.write_table(readings(12_000), "in.parquet")
    spoil("in.parquet", 11_000)
    pq.write_table(pq.read_table("in.parquet"), "in.parquet", row_group_size=3000)
    assert run("in.parquet", "-o", "out", *cluster, status=1) == run("in.parquet", "-o", "x.csv", status=1)


def test_the_workers_warnings_reach_the_user(cluster):
    flags = ["--method", "sampled", "--tolerance", "1e-5", "--max-work", "1e6", "--observed", "S1a"]
    assert run("in", "-o", "out", *cluster, *flags).count("warning: the tolerance of 1e-05 was not met") == 1


def rewrite(change):
    pq.write_table(change(pq.read_table("in/3.parquet")), "in/3.parquet")


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda: Path("in/notes.txt").write_text("hello"), "in/notes.txt: it cannot be read as Parquet"),
        (
            lambda: rewrite(lambda t: t.drop_columns("S1a")),
            "in/3.parquet: it and in/0.parquet do not both have 'S1a'",
        ),
        (lambda: rewrite(lambda t: t.set_column(0, "id", t["S1a"])), "in/3.parquet: its types do not fit"),
        (
            lambda: rewrite(lambda t: t.append_column("id", t["id"])),
            "in/3.parquet: the column 'id' is repeated",
        ),
        (lambda: os.symlink("0.parquet", "in/again"), "lead to the same readings"),
        (lambda: (shutil.rmtree("in"), os.mkdir("in")), "no Parquet files"),
        (lambda: shutil.rmtree("in"), "in: No such file"),
        (lambda: Path("out").touch(), "out is a file"),
        (lambda: shutil.copytree("in", "out"), "out holds '0.parquet', which tensorsdp did not write"),
        (lambda: os.symlink("in", "out"), "lies inside, the input in"),
        (lambda: shutil.copytree("in", ".out.unfinished"), "which tensorsdp did not write"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_is_one_line_and_changes_nothing(cluster, prepare, message):
    prepare()
    before = contents()
    (line,) = run("in", "-o", "out", *cluster, status=1).splitlines()
    assert message in line
    assert contents() == before


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("in", "in", "lies inside"),
        ("in", "in/out", "lies inside"),
        ("in.parquet", "in.parquet", "lies inside"),
        ("out/part-00000.parquet", "out", "would replace the input"),
        ("links", "out", "would replace the input"),
        ("in", ".", "working folder"),
        ("in", "no/out", "there is no folder"),
    ],
)
def test_an_output_may_not_touch_the_input(cluster, source, output, message):
    run("in.parquet", "-o", "out", "--keep-readings", *cluster)
    os.mkdir("links")
    os.symlink("../out/part-00000.parquet", "links/0.parquet")
    before = contents()
    assert message in run(source, "-o", output, *cluster, status=1)
    assert contents() == before


def test_an_older_output_is_replaced_whole_unless_someone_added_to_it(cluster):
    os.mkdir("out", 0o700)
    run("in", "-o", "out", *cluster)
    run("in.parquet", "-o", "out", "--threshold", "0.2", *cluster)
    assert_as_local("--threshold", "0.2")
    assert os.stat("out").st_mode & 0o777 == 0o700
    Path("out/notes.txt").write_text("mine")
    assert "'notes.txt'" in run("in", "-o", "out", *cluster, status=1)


@pytest.mark.parametrize(
    "arguments",
    [
        "in -o out --workers 0",
        "in -o out --workers 2 --scheduler 127.0.0.1",
        "in --workers 2",
        "- -o out --workers 2",
        "--reading S1a=pos -o out --workers 2",
        "in -o out.csv --workers 2",
        "in -o out --format jsonl --workers 2",
    ],
)
def test_wrong_calls(arguments):
    run(*arguments.split(), status=2)


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{}", "nonsense://127.0.0.1:{}", "127.0.0.1:port", ""])
def test_an_unreachable_scheduler(address):
    before = contents()
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "300ms"}):
        closed.bind(("127.0.0.1", 0))
        said = run("in", "-o", "out", "--scheduler", address.format(closed.getsockname()[1]), status=1)
    (line,) = said.splitlines()
    assert line.startswith("error: ")
    assert "scheduler" in line
    assert contents() == before


@pytest.mark.parametrize(
    ("version", "message"), [("0.0.1", "has tensorsdp 0.0.1;"), (None, "has no tensorsdp;")]
)
def test_a_worker_with_another_release(client, cluster, version, message):
    def pretend(dask_worker):
        dask_worker.handlers["versions"] = lambda packages: {"packages": {"tensorsdp": version}}

    def restore(dask_worker):
        dask_worker.handlers["versions"] = dask_worker.versions

    client.run(pretend)
    try:
        assert message in run("in", "-o", "out", *cluster, status=1)
    finally:
        client.run(restore)


def test_workers_that_do_not_see_the_input(cluster, monkeypatch):
    run_here = cluster_run.ClusterRun.run

    def elsewhere(self, *arguments):
        self.partitions = [each._replace(path=f"{each.path}.unmounted") for each in self.partitions]
        return run_here(self, *arguments)

    monkeypatch.setattr(cluster_run.ClusterRun, "run", elsewhere)
    assert run("in.parquet", "-o", "out", *cluster, status=1).startswith(
        "error: a worker cannot find in.parquet"
    )


def test_local_workers_talk_only_to_their_own_run():
    async def ask(address, context):
        connection = await connect(address, timeout=0.5, ssl_context=context)
        await connection.write({"op": "identity"})
        return await connection.read()

    stranger = distributed.Security.temporary().get_connection_args("client")["ssl_context"]
    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for context in (stranger, anonymous):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with local_client(1) as client:
        assert client.submit(abs, -1).result() == 1
        (worker,) = client.scheduler_info()["workers"].items()
        assert Path(worker[1]["local_directory"]).parents[1].stat().st_mode & 0o077 == 0
        own = client.security.get_connection_args("client")["ssl_context"]
        for address in (client.scheduler.address, worker[0], worker[1]["nanny"]):
            assert "type" in asyncio.run(ask(address, own))
            for attempt in (
                (address, stranger),
                (address, anonymous),
                (address.replace("tls:", "tcp:"), None),
            ):
                with pytest.raises(OSError):
                    asyncio.run(ask(*attempt))
