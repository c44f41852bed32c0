"""Alarm readings from Parquet to Parquet: two one-thread Dask workers beside a local run on two threads."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster

from benchmarks.workloads import load
from tensorsdp.cli.app import app

MILLION = 1_000_000
COPIES = 10

# The peak of the command's own process, which with workers is the client and the scheduler.
WITH_PEAK = """
import atexit, pathlib, tensorsdp.cli
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
tensorsdp.cli.main()
"""


class Files:
    def __init__(self, data, folder):
        self.workload, self.folder = load(data, "alarm"), folder
        codes = self.workload.codes(MILLION)
        self.sdp = self.workload.compile().evaluate_codes(codes).sdp
        table = self.workload.table(codes)
        for copies in (1, COPIES):
            with pq.ParquetWriter(folder / f"{copies}.parquet", table.schema) as writer:
                for _ in range(copies):
                    writer.write_table(table)

    def arguments(self, copies, *flags):
        """Of a run to a new output."""
        query = self.workload.keywords
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        (self.folder / "out").mkdir()
        self.output = self.folder / "out" / "results.parquet"
        words = ["run", self.workload.path, self.folder / f"{copies}.parquet", "-o", self.output, *flags]
        words += ["--threshold", query["threshold"], "--decision", "=".join(query["decision"])]
        return [*map(str, words), "--hidden", ",".join(query["hidden"])]

    def check(self, copies):
        found = pq.read_table(self.output, columns=["row", "sdp"])
        np.testing.assert_array_equal(found["row"], np.arange(copies * MILLION) + 1)
        np.testing.assert_allclose(found["sdp"], np.tile(self.sdp, copies), rtol=0, atol=1e-12)


@pytest.fixture(scope="module")
def files(data, tmp_path_factory):
    folder, cores = tmp_path_factory.mktemp("dask"), pa.cpu_count()
    yield Files(data, folder)
    pa.set_cpu_count(cores)
    shutil.rmtree(folder)


def time_warm(benchmark, files, name, *flags):
    benchmark.group, benchmark.extra_info["name"] = "Dask, 10,000,000 alarm rows, already running", name
    app(files.arguments(1, *flags), standalone_mode=False)
    benchmark.pedantic(
        app, setup=lambda: ((files.arguments(COPIES, *flags),), {"standalone_mode": False}), rounds=3
    )
    files.check(COPIES)


def test_two_local_threads(benchmark, files):
    time_warm(benchmark, files, "local, 2 threads", "--threads", 2)


def test_two_workers_of_a_running_cluster(benchmark, files):
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        flags = "--scheduler", cluster.scheduler_address
        time_warm(benchmark, files, "2 workers of 1 thread", *flags)


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="peak memory is read from /proc")
@pytest.mark.parametrize("copies", [1, COPIES])
@pytest.mark.parametrize("flags", ["--threads 2", "--workers 2 --threads 1"])
def test_the_whole_command(benchmark, files, flags, copies):
    benchmark.group = "Dask, the whole command with its start-up"
    benchmark.extra_info["name"] = f"{flags}, {copies * MILLION:,} rows"
    command = [sys.executable, "-c", WITH_PEAK, *files.arguments(copies, *flags.split())]
    peak = benchmark.pedantic(subprocess.check_output, [command], rounds=1)
    benchmark.extra_info["peak_mib"] = round(int(peak) / 1024)
    files.check(copies)
