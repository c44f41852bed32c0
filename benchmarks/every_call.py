"""Times every public call and command, with default options: `python -m benchmarks.every_call [NETWORKS]`.

Each call gets a new query on one thread, so its planning counts; the kernels are loaded. Each command gets a new
process. A cell that would take over a few seconds is not tried with more rows.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import tensorsdp as ts
from benchmarks.cohorts import leaves

SIZES = 300, 20_000
PATIENCE = 0.6  # Seconds for the small size. The large one is left out beyond this.
LONGEST = 15  # Seconds.
NETWORKS = {"water": "CKNI_12_00", "barley": "saatid", "mildew": "meldug_1"}
TABLES = {"loans": "Default", "plant": "fault", "support": "hospdead"}


class Job:
    """A network with four tests, complete cases, and rows that lack half of the cells."""

    def __init__(self, data, name):
        self.table = None
        if name in NETWORKS:
            self.target = NETWORKS[name]
            self.network = ts.read_network(data / f"networks/bnlearn/{name}.bif.gz")
        else:
            self.target = TABLES[name]
            table = pd.read_csv(data / f"data/tables/{name}.csv.gz", index_col=False)
            self.table = table.loc[:, ~table.columns.str.startswith("Unnamed")]
            self.network = self.learn()
        self.columns = leaves(self.network)
        inner = [each for each in self.network.variables[::-1] if each not in (*self.columns, self.target)]
        self.columns += inner[: max(0, 6 - len(self.columns))]
        self.tests = sorted(self.columns, key=lambda each: len(self.network.states(each)))[:4]
        self.cases = self.network.sample(SIZES[-1]).to_pandas()[self.columns]
        self.rows = self.cases.mask(np.random.default_rng(0).random(self.cases.shape) < 0.5)
        self.state, prior = next(iter(self.network.posterior(self.target).items()))
        self.threshold = round(prior, 3)

    def learn(self):
        return ts.learn(self.table, self.target, missing=[])

    def query(self, **more):
        keywords = {"decision": (self.target, self.state), "threshold": self.threshold, "hidden": self.tests}
        return ts.compile(self.network, **keywords, observed=self.columns, threads=1, **more)

    def calls(self, size, folder):
        rows, cases = self.rows[:size], self.cases[:size]
        stopping = partial(self.query, min_sdp=0.9)
        first = rows.iloc[0].dropna().to_dict()
        wish = {"miss": 0.3, "known": [each for each in self.columns if each not in self.tests]}
        found = {
            "evaluate": lambda: self.query().evaluate(rows),
            "encode": lambda: self.query().encode(rows),
            "posteriors": lambda: self.query().posteriors(rows),
            "sdp_curve": lambda: self.query().sdp_curve(rows, np.linspace(0.05, 0.95, 19)),
            "stable_thresholds": lambda: self.query().stable_thresholds(rows),
            "expected_sdp": lambda: self.query().expected_sdp(rows, self.tests),
            "influence": lambda: self.query().influence(rows),
            "rank_observations": lambda: self.query().rank_observations(rows),
            "next": lambda: stopping().next(rows),
            "reasons": lambda: self.query().reasons(rows),
            "replay": lambda: stopping().replay(cases),
            "calibrate": lambda: self.query().calibrate(cases, **wish),
            "report": lambda: ts.report(self.query(), rows, folder / "page.html"),
            "Network.sample": lambda: self.network.sample(size, first),
        }
        of_one_row = {
            "why": lambda: self.query().why(first),
            "mechanisms": lambda: self.query().mechanisms(first),
            "joint": lambda: self.query().joint(first),
            "sensitivity": lambda: self.query().sensitivity(first),
            "explain": lambda: self.query().explain(),
            "Network.posterior": lambda: self.network.posterior(self.target, first),
            "write_network": lambda: ts.write_network(self.network, folder / "network.bif"),
            "read_network": lambda: ts.read_network(folder / "network.bif"),
        } | ({} if self.table is None else {"learn": self.learn})
        return found | (of_one_row if size == SIZES[0] else {}) | self.commands(size, folder)

    def commands(self, size, folder):
        ts.write_network(self.network, folder / "network.bif")
        self.rows[:size].to_csv(folder / "rows.csv", index=False)
        self.cases[:size].to_csv(folder / "cases.csv", index=False)
        flags = f"--decision {self.target}={self.state} --threshold {self.threshold} --threads 1".split()
        flags += ["--hidden", ",".join(self.tests)]
        lines = [
            "run rows.csv -o out.csv",
            "reasons rows.csv -o out.csv",
            "next rows.csv --min-sdp 0.9 -o out.csv",
        ]
        lines += ["replay cases.csv --min-sdp 0.9", "report rows.csv -o page.html"]

        def run(name, *more):
            command = [sys.executable, "-m", "tensorsdp", name, "network.bif", *more, *flags]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

        return {f"tensorsdp {line.split()[0]}": partial(run, *line.split()) for line in lines}


def seconds(call):
    """Infinity if it takes longer than `LONGEST`."""

    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(LONGEST)
    start = time.perf_counter()
    try:
        call()
    except TimeoutError:
        return np.inf
    except (ts.TensorSDPError, subprocess.CalledProcessError) as error:
        print("refused:", getattr(error, "stderr", error), file=sys.stderr)
        return np.nan
    finally:
        signal.alarm(0)
    return time.perf_counter() - start


def main(pattern=""):
    data, times = Path(os.environ["TENSORSDP_DATA"]), {}
    warm_up = Job(data, "loans")
    with tempfile.TemporaryDirectory() as folder:
        for label, call in warm_up.calls(SIZES[-1], Path(folder)).items():
            if not re.search("reasons|report|tensorsdp", label):
                call()
    for name in (*NETWORKS, *TABLES):
        if not re.search(pattern, name):
            continue
        job = Job(data, name)
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                for label, call in job.calls(size, Path(folder)).items():
                    patience = PATIENCE + 1.5 * label.startswith("tensorsdp")
                    is_quick = times.get((name, SIZES[0]), {}).get(label, 0) < patience
                    if is_quick:
                        times.setdefault((name, size), {})[label] = took = seconds(call)
                        print(f"{name}, {size:,} rows, {label}: {took:.2f} s", file=sys.stderr, flush=True)
    print(pd.DataFrame(times).round(2).to_string(na_rep=""))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main(*sys.argv[1:])
