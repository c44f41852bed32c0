"""`reasons` and `report`: their time, and how few findings they get by with."""

import itertools
import subprocess
import sys
import time

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import tensorsdp as ts
from benchmarks import workloads
from benchmarks.cohorts import cohort
from benchmarks.test_files import MEASURED
from tensorsdp import files
from tests.learning import tables


def test_every_finding_read(timed, data):
    work = cohort(data, "hepar2", blank_share=0)
    table, unit = work.table(work.codes(500)), work.inference_seconds()
    found = timed("reasons", "hepar2, 41 findings", lambda: work.compile().reasons(table), 500, 2, unit=unit)
    assert found.sufficient.all()


def smallest_sizes(network, names, codes):
    """By trying every set on the whole joint table of the findings."""
    sizes = [len(network.states(name)) for name in names]
    query = ts.compile(network, decision=ts.most_probable("V1"), hidden=[], observed=names)
    whole = query.evaluate_codes(np.indices(sizes).reshape(len(sizes), -1).T)
    masses, states = np.exp(whole.log_evidence).reshape(sizes), whole.state.reshape(sizes)

    def is_enough(row, known):
        part = tuple(row[at] if at in known else slice(None) for at in range(len(names)))
        return (masses[part] * (states[part] == states[tuple(row)])).sum() >= 0.95 * masses[part].sum()

    sets = [
        each for size in range(len(names) + 1) for each in itertools.combinations(range(len(names)), size)
    ]
    return [len(next(known for known in sets if is_enough(row, known))) for row in codes]


@pytest.mark.parametrize("findings", [6, 9, 12])
def test_size_against_the_smallest(timed, findings):
    found = least = 0
    for seed in range(10):
        network = ts.examples.random_network(findings + 1, max_parents=3, seed=seed)
        names = list(network.variables[1:])
        codes = workloads.draw(network, names, 30, 0, np.random.default_rng(seed))
        query = ts.compile(network, decision=ts.most_probable("V1"), hidden=[], observed=names)
        found += sum(
            map(len, query.reasons(workloads.Workload(None, network, {}, names, 0).table(codes)).findings)
        )
        least += sum(smallest_sizes(network, names, codes))
    timed(
        "findings, over the fewest", f"{findings} read", lambda: None, rounds=1, ratio=f"{found / least:.3f}"
    )
    assert found >= least


@pytest.mark.parametrize("who", ["reasons", "anchors"])
@pytest.mark.parametrize("kind", [LogisticRegression, RandomForestClassifier])
def test_against_anchors(timed, data, benchmark, kind, who):
    """The same model explains the same rows, each at a level of 0.95. An absent vote is a third state.

    Anchors take only every third row, and the findings are counted on those.
    """
    table = tables.load(data, "vote").fillna("absent")
    codes = table.drop(columns="label").apply(lambda column: column.astype("category").cat.codes)
    model = kind(random_state=0).fit(codes.to_numpy(), table.label == "democrat")
    if who == "anchors":
        explainers = pytest.importorskip("alibi.explainers")
        names = dict.fromkeys(range(codes.shape[1]), ("absent", "n", "y"))
        explainer = explainers.AnchorTabular(model.predict, list(codes), names, seed=0).fit(codes.to_numpy())

        def explain():
            return [explainer.explain(row, threshold=0.95).anchor for row in codes.to_numpy()[::3]]
    else:
        network, rule = ts.learn(codes), ts.predictor(lambda rows: model.predict(rows.to_numpy()), codes)

        def explain():
            return ts.compile(network, decision=rule, threads=1).reasons(codes).findings[::3]

    found = timed(
        f"{kind.__name__} on vote",
        who,
        explain,
        len(codes) // (1 if who == "reasons" else 3),
        rounds=1,
        warm=False,
    )
    benchmark.extra_info["findings"] = f"{np.mean(list(map(len, found))):.2f}"


@pytest.mark.parametrize("rows", [10**6, 4 * 10**6])
def test_a_report_beside_a_run(timed, data, tmp_path, rows):
    work, path = workloads.load(data, "alarm"), tmp_path / "in.csv"
    files.write_results([work.table(work.codes(10**6))] * (rows // 10**6), path)
    question = {name: work.keywords.get(name, ()) for name in ("hidden", "sensors")}
    flags = [f"--{name}={','.join(value)}" for name, value in question.items()]
    flags += [
        "--decision",
        "=".join(work.keywords["decision"]),
        "--threshold",
        str(work.keywords["threshold"]),
    ]

    def measured(command, output):
        start = time.perf_counter()
        peak = subprocess.check_output(
            [sys.executable, "-c", MEASURED, command, work.path, path, *flags, "-o", output]
        )
        return time.perf_counter() - start, int(peak) // 1024

    outputs = {"run": tmp_path / "out.csv", "report": tmp_path / "out.html"}
    notes = {}
    for command, output in outputs.items():
        seconds, peak = min(measured(command, output) for _ in range(2))
        notes[command] = f"{seconds:.1f} s, {peak} MiB, {output.stat().st_size / 1e6:.2f} MB;"
    timed("a file of alarm rows", f"{rows:,}", lambda: None, rounds=1, **notes)
