"""Times this checkout beside another commit, on workloads that use only the public interface.

    python -m benchmarks.versus c3bf3b2 [PATTERN]

Each side runs in a process of its own. They take turns, so that a busy machine slows both alike, and each
side's best time counts. The exact results of the two sides must agree.
"""

import contextlib
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
from typer.testing import CliRunner

ROOT = Path(__file__).parents[1]
D = {"decision": ("D", "pos"), "threshold": 0.5, "threads": 1}
TURNS, SECONDS = 40, 4  # A workload ends after so many turns, or once it has had three and this much time.


def all_workloads(data):
    """`{name: a function that prepares a call}`. A call gives numbers for the two sides to agree on."""
    import tensorsdp as ts
    from benchmarks import cohorts, workloads
    from benchmarks.test_cliffs import NAMES, seeded_workload

    @functools.cache
    def batch(name):
        workload = workloads.load(data, name)
        codes = workload.codes(100_000, distinct=True)
        return workload, workload.compile(), codes, workload.table(codes)

    def on_batch(name, call):
        return lambda: functools.partial(call, *batch(name))

    def one_by_one(name):
        workload, query, codes, _ = batch(name)
        readings = workload.readings(codes[:300])
        return lambda: [query.evaluate(each).sdp[0] for each in readings]

    def likeliest(name):
        workload, _, codes, _ = batch(name)
        keywords = {"decision": ts.most_probable(workload.keywords["decision"][0]), "threshold": None}
        query = ts.compile(
            workload.network, **workload.keywords | keywords, observed=workload.observed, threads=1
        )
        return lambda: query.evaluate_codes(codes).sdp

    def case(name, **options):
        found = json.loads((data / "cases" / f"{name}.json").read_text())
        query = ts.compile(ts.read_network(data / found["network"]), **found["query"], threads=1, **options)
        return lambda: query.evaluate(found["rows"][0]["reading"]).probability

    def learning(read, path, target):
        table = read(path)
        return lambda: ts.learn(table, target).table(target)

    def learned(path, target):
        table = ts.read_readings(path)
        query = ts.compile(ts.learn(table, target), decision=ts.most_probable(target), hidden=[], threads=1)
        return lambda: query.evaluate(table).probability

    def command():
        from tensorsdp.cli.app import app

        workload, folder = workloads.load(data, "alarm"), tempfile.TemporaryDirectory()
        pyarrow.csv.write_csv(workload.table(workload.codes(10**6)), f"{folder.name}/in.csv")
        ts.write_network(workload.network, f"{folder.name}/alarm.bif")
        flags = [
            "--decision",
            "=".join(workload.keywords["decision"]),
            "--threshold",
            str(workload.keywords["threshold"]),
        ]
        flags += ["--hidden", ",".join(workload.keywords["hidden"]), "--threads", "1", "-o", "out.parquet"]

        def run():
            with contextlib.chdir(folder.name):
                assert CliRunner().invoke(app, ["run", "alarm.bif", "in.csv", *flags]).exit_code == 0
                return pyarrow.parquet.read_table("out.parquet", columns=["sdp"])["sdp"].to_numpy()

        return run

    def tests(count, rows, blank_share):
        network, names = ts.examples.naive_bayes(count), [f"F{n + 1}" for n in range(count)]
        codes = workloads.draw(network, names, rows, blank_share, np.random.default_rng(0))
        query = ts.compile(network, **D, hidden=names, observed=names)
        return lambda: query.evaluate_codes(codes).sdp

    def sensors(network, rows, call):
        names = [name for name in network.variables if name.startswith("S")]
        codes = workloads.draw(network, names, rows, 0.2, np.random.default_rng(0))
        query = ts.compile(network, **D, sensors=names, observed=names)
        table = workloads.Workload(None, network, {}, names, 0).table(codes)
        return lambda: call(query, codes, table)

    def cold(name, rows):
        workload = seeded_workload(data / "networks" / "bnlearn" / f"{name}.bif.gz")
        codes, (_, query, some, _) = workload.codes(rows), batch("alarm")
        query.evaluate_codes(some)  # Loads the kernels.
        return lambda: workload.compile().evaluate_codes(codes).sdp

    def on_cohort(name, rows, call):
        work = cohorts.cohort(data, name)
        table = work.table(work.codes(rows, distinct=True))
        return lambda: call(work, table)

    def some_hidden():
        network = ts.read_network(data / "networks/bnlearn/hepar2.bif.gz")
        names = cohorts.leaves(network)
        hidden = np.random.default_rng(0).permutation(names)[:15].tolist()
        codes = workloads.draw(network, names, 2000, 0.75, np.random.default_rng(0))
        keywords = cohorts.DECISIONS["hepar2"] | {"hidden": hidden, "observed": names, "threads": 1}
        return lambda: ts.compile(network, **keywords).evaluate_codes(codes).probability

    def three_items(as_predictor):
        network = ts.read_network(data / "networks/bnlearn/insurance.bif.gz")
        names = cohorts.leaves(network)
        codes = workloads.draw(network, names, 5000, 0.6, np.random.default_rng(0))
        points = {name: {state: at for at, state in enumerate(network.states(name))} for name in names[:3]}
        decision = ts.score(points, {"low": 0, "high": 2})
        if as_predictor:
            decision = ts.predictor(
                lambda table: sum(table[name].map(own).astype(int) for name, own in points.items()) >= 2,
                network.sample(500).to_pandas()[names[:3]],
            )
        keywords = {"decision": decision, "observed": names, "threads": 1}
        return lambda: ts.compile(network, **keywords).evaluate_codes(codes).sdp

    def exact_batch(name):
        if name == "mushroom":
            network = ts.learn(ts.read_readings(data / "data/tables/mushroom.csv.gz"), "label")
            names = cohorts.leaves(network)
            work = workloads.Workload(None, network, {"decision": ts.most_probable("label")}, names[4:], 0.2)
            work.keywords["hidden"] = names[:4]
        else:
            work = seeded_workload(data / f"networks/bnlearn/{name}.bif.gz")
            work.observed = [
                each for each in cohorts.leaves(work.network) if each not in work.keywords["hidden"]
            ]
        codes, query = work.codes(50_000), work.compile()
        return lambda: (
            query.evaluate_codes(codes).ok if name == "mushroom" else query.evaluate_codes(codes).sdp
        )

    def plant_reasons():
        table = pd.read_csv(data / "data/tables/plant.csv.gz")
        query = ts.compile(ts.learn(table, "fault"), decision=ts.most_probable("fault"), hidden=[], threads=1)
        return lambda: query.reasons(table[:: len(table) // 40]).sufficient

    def boosting_on_loans(calibrates):
        from sklearn.ensemble import HistGradientBoostingClassifier
        from threadpoolctl import threadpool_limits

        from tensorsdp.integrations.sklearn import SDPClassifier

        threadpool_limits(1)
        table = pd.read_csv(data / "data/tables/loans.csv.gz").sample(frac=1, random_state=0)
        inputs = table.drop(columns=["Default", "Reason", "Job", "Delinquencies", "Derogatories"])
        model = SDPClassifier(HistGradientBoostingClassifier(random_state=0), missing=[], threads=1)
        model.fit(inputs[:4000], table.Default[:4000])
        if calibrates:
            cases = inputs[4000:4100].fillna(inputs.median())
            return lambda: [len(model.query_.calibrate(cases, miss=0.5).replay)]
        rows = inputs[4000:4200].mask(np.random.default_rng(0).random((200, inputs.shape[1])) < 0.3)
        return lambda: [len(model.predict(rows))]

    def barley_posterior():
        network = ts.read_network(data / "networks/bnlearn/barley.bif.gz")
        reading = {name: network.states(name)[1] for name in cohorts.leaves(network)}
        return lambda: list(network.posterior("saatid", reading).values())

    def tracked():
        ward = cohorts.ward(data)
        log = ward.log(50_000)
        return lambda: ward.tracker().update(log).sdp

    found, thresholds = {}, np.linspace(0.01, 0.99, 100)
    for name in workloads.NAMES:
        calls = {
            "codes": lambda w, q, codes, table: q.evaluate_codes(codes).sdp,
            "Arrow": lambda w, q, codes, table: q.evaluate(table).sdp,
            "new query": lambda w, q, codes, table: w.compile().evaluate_codes(codes).sdp,
            "dense": lambda w, q, codes, table: w.compile(method="dense").evaluate_codes(codes[:2048]).sdp,
            "sdp_curve": lambda w, q, codes, table: q.sdp_curve(table, thresholds)[:, 7],
            "stable_thresholds": lambda w, q, codes, table: q.stable_thresholds(table)[:, 1],
            "expected_sdp": lambda w, q, codes, table: q.expected_sdp(table, w.keywords["hidden"])[:, 0],
            "mechanisms": lambda w, q, codes, table: q.mechanisms(table[:1]).posterior,
        }
        found |= {f"{name}, {label}": on_batch(name, call) for label, call in calls.items()}
        found[f"{name}, one dict a call"] = functools.partial(one_by_one, name)
        found[f"{name}, most probable"] = functools.partial(likeliest, name)
    for name, rows in {"hepar2": 2000, "pathfinder": 2000, "pigs": 50}.items():
        found[f"verdicts on {name}"] = functools.partial(
            on_cohort, name, rows, lambda work, table: work.compile(min_sdp=0.9).evaluate(table).probability
        )
    found["ranking"] = functools.partial(
        on_cohort,
        "hepar2",
        20_000,
        lambda work, table: work.compile().rank_observations(table, expected_sdp=False).information,
    )
    found["tracker"] = tracked
    for name in ("insurance", "hailfinder", "pathfinder", "andes", "mushroom"):
        found[f"an exact batch on {name}"] = functools.partial(exact_batch, name)
    found["reasons on plant"] = plant_reasons
    found["boosting on loans, predict"] = functools.partial(boosting_on_loans, False)
    found["boosting on loans, calibrate"] = functools.partial(boosting_on_loans, True)
    found["Network.posterior on barley"] = barley_posterior
    found["hepar2, 15 leaves hidden, 2,000 rows"] = some_hidden
    found["a score of three items on insurance"] = functools.partial(three_items, False)
    found["the same as a predictor"] = functools.partial(three_items, True)
    for path in sorted(data.glob("cases/large-*.json")):
        variance = "variance" in json.loads(path.read_text())["rows"][0]["expected"]
        found[path.stem] = functools.partial(case, path.stem, method="exact", variance=variance)
    for name in ("underflow-conflict-800", "interval-naive-1000", "interval-hepar2-41-tests"):
        found[name] = functools.partial(case, name)
    for count in (14, 18, 23):
        found[f"{count} tests, 2,000 rows"] = functools.partial(tests, count, 2000, 0.9)
    for label, network, rows, call in [
        (
            "Figure 2, a million rows",
            ts.examples.figure2(),
            10**6,
            lambda q, codes, _: q.evaluate_codes(codes).sdp,
        ),
        ("16 sensors, 200 rows", ts.examples.chain(16), 200, lambda q, codes, _: q.evaluate_codes(codes).sdp),
        (
            "sensor_health, 12 sensors",
            ts.examples.chain(12),
            10**5,
            lambda q, _, t: q.sensor_health(t).truthful[:, 0],
        ),
    ]:
        found[label] = functools.partial(sensors, network, rows, call)
    for name, target in {"heart": "label", "mushroom": "label", "sick": "label", "plant": "fault"}.items():
        path = data / f"data/tables/{name}.csv.gz"
        found[f"learn {name}, from pandas"] = functools.partial(learning, pd.read_csv, path, target)
        found[f"learn {name}, from text"] = functools.partial(learning, ts.read_readings, path, target)
        found[f"learned {name}, its rows as text"] = functools.partial(learned, path, target)
    found["the command, a million alarm rows"] = command
    for name in NAMES:
        found |= {
            f"cold {name}, {rows:,} rows": functools.partial(cold, name, rows) for rows in (1, 100, 10_000)
        }
    return found


def serve():
    """Time the workload that each line of input names."""
    warnings.simplefilter("ignore")
    prepare = all_workloads(Path(os.environ["TENSORSDP_DATA"]))
    prepared = functools.lru_cache(1)(lambda name: prepare[name]())
    print(json.dumps(list(prepare)), flush=True)
    for line in sys.stdin:
        call, start = prepared(line.strip()), time.process_time()
        values = np.asarray(call())[:100].tolist()
        print(json.dumps([time.process_time() - start, values]), flush=True)


def side(package):
    """A server whose `tensorsdp` is the one in this folder. The benchmarks are always this checkout's."""
    code = f"import sys; sys.path.insert(0, {str(package)!r}); import tensorsdp; del sys.path[0]; "
    return subprocess.Popen(
        [sys.executable, "-c", code + "from benchmarks.versus import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )


def main(commit, pattern=""):
    with tempfile.TemporaryDirectory() as other:
        archive = subprocess.check_output(["git", "archive", commit, "tensorsdp"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", other], input=archive, check=True)
        with side(other) as theirs, side(ROOT) as ours:
            names, _ = (json.loads(each.stdout.readline()) for each in (theirs, ours))
            print(f"{'':<44}{commit:>12}{'this':>12}   time, as a share of {commit}'s")
            for name in filter(re.compile(pattern).search, names):
                times = []
                while len(times) < 3 or (len(times) < TURNS and np.sum(times[1:]) < SECONDS):
                    answers = []
                    for each in (theirs, ours):
                        print(name, file=each.stdin, flush=True)
                        answers.append(json.loads(each.stdout.readline()))
                    np.testing.assert_allclose(answers[1][1], answers[0][1], atol=1e-12, rtol=0, err_msg=name)
                    times.append([seconds for seconds, _ in answers])
                old, new = np.min(times, axis=0)
                print(f"{name:<44}{1e3 * old:>9.2f} ms{1e3 * new:>9.2f} ms{new / old:>7.2f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
