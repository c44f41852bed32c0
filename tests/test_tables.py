"""Doubt about the tables: mixtures, redrawn networks, and sensitivity against moving each entry by hand."""

import csv
import io
import itertools

import numpy as np
import pytest
from typer.testing import CliRunner

import tensorsdp as ts
from tensorsdp import plot
from tensorsdp.cli.app import app
from tests.oracle import random_case
from tests.routes import forced, with_effort
from tests.seeds import SEEDS
from tests.sweep import load

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")

FIGURE1, QUESTION = ts.examples.figure1(), {"decision": ("D", "pos"), "threshold": 0.6}
READING = {"S1": "pos", "S2": "neg"}


def moved(network, variable, state, given, value):
    """The network with one entry changed, and the rest of its row scaled."""
    tables = network.to_tables()
    states, parents, table = tables[variable]
    row, at = table[tuple(network.states(p).index(given[p]) for p in parents)], states.index(state)
    row[at] = 0
    row[:] = (1 - value) * (row / row.sum() if row.any() else 1 / (len(row) - 1))
    row[at] = value
    return ts.Network.from_tables(tables)


def test_the_worked_example_of_a_mixture():
    mixed = ts.Network.mixture([FIGURE1, moved(FIGURE1, "D", "pos", {}, 0.2)])
    assert mixed.states("model") == ("1", "2") and (mixed.parents("D"), mixed.parents("X1")) == (
        ("model",),
        ("D",),
    )
    result = ts.compile(mixed, **QUESTION, hidden=["model"]).evaluate({"S1": "pos"})
    assert [*result.probability, *result.sdp] == pytest.approx([0.710396040, 0.618811881], abs=1e-9)


def test_a_mixture_agrees_with_a_loop_over_its_networks(data):
    network, weights = load(data, "hepar2"), np.arange(1, 11) / 55
    networks, question = network.resample(10, 30), {"decision": ("PBC", "present"), "threshold": 0.4}
    rows = {name: network.sample(40)[name] for name in ("ama", "bilirubin", "itching", "sex")}
    each = [ts.compile(one, **question, hidden=[]).evaluate(rows) for one in networks]
    shares = weights[:, None] * np.exp([one.log_evidence for one in each])
    result = ts.compile(ts.Network.mixture(networks, weights=weights), **question, hidden=["model"]).evaluate(
        rows
    )
    same = np.array([one.decision for one in each]) == result.decision
    assert (
        result.sdp == pytest.approx((shares * same).sum(axis=0) / shares.sum(axis=0))
        and result.sdp.min() < 0.9
    )


def test_parents_may_come_in_another_order_and_bins_are_kept():
    table, two = np.random.default_rng(0).dirichlet([1, 1], (2, 2)), (["a", "b"], [], [0.5, 0.5])
    one = ts.Network.from_tables({"A": two, "B": two, "C": (["a", "b"], ["A", "B"], table)}).with_bins(
        {"C": [0, 1, 2]}
    )
    other = ts.Network.from_tables(
        {"C": (["a", "b"], ["B", "A"], table.transpose(1, 0, 2)), "B": two, "A": two}
    )
    assert ts.Network.mixture([one, other]).parents("C") == ("A", "B")
    assert ts.Network.mixture(one.resample(2, 5)).bins("C") == one.bins("C")


@pytest.mark.parametrize("size", [1e-4, 1, 50])
def test_redrawn_rows_have_the_dirichlets_mean_and_variance(size):
    row = np.array([0.7, 0, 0.2, 0.1])
    network = ts.Network.from_tables({"A": (list("abcd"), [], row), "B": (["x", "y"], [], [0.5, 0.5])})
    drawn = network.resample(4000, {"A": size})
    rows = np.array([each.table("A") for each in drawn])
    assert rows.mean(axis=0) == pytest.approx(row, abs=0.025) and not rows[:, 1].any()
    assert rows.var(axis=0) == pytest.approx(row * (1 - row) / (size + 1), rel=0.15)
    assert drawn[0].table("B").tolist() == [0.5, 0.5]
    assert network.resample(3, 9) == network.resample(3, 9) != network.resample(3, 9, seed=1)


def without(name):
    return ts.Network.from_tables({k: v for k, v in FIGURE1.to_tables().items() if k != name})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ts.Network.mixture([FIGURE1, without("S2")]), "networks 1 and 2 has the variables 'S2'"),
        (
            lambda: ts.Network.mixture([FIGURE1, without("S2").with_sensor("S2", "D", confusion=np.eye(2))]),
            "'S2' has the parents 'X2' in network 1, but 'D' in network 2",
        ),
        (
            lambda: ts.Network.mixture(
                [FIGURE1, without("S2").with_sensor("S2", "X2", confusion=np.eye(2), states=["neg", "pos"])]
            ),
            "'S2' has the states 'pos', 'neg' in network 1",
        ),
        (lambda: ts.Network.mixture([FIGURE1], name="D"), "give another name"),
        (lambda: ts.Network.mixture([]), "one or more networks"),
        (lambda: ts.Network.mixture(FIGURE1), "a list of one or more"),
        *(
            (lambda w=w: ts.Network.mixture([FIGURE1] * 2, weights=w), "sum to 1")
            for w in ([1], [2, -1], [1, 1], [np.nan, 1])
        ),
        *(
            (lambda s=s: FIGURE1.resample(2, s), "positive, finite")
            for s in (0, -1, np.nan, np.inf, "9", {"D": 0})
        ),
        (lambda: FIGURE1.resample(2, {"D": 5}, variables=["X1"]), "no number for 'X1'"),
        (lambda: FIGURE1.resample(2, 5, variables=["Q"]), "'Q' is not a variable"),
        (lambda: FIGURE1.resample(10**9, 5), "ask for fewer"),
        (
            lambda: ts.compile(ts.Network.mixture(FIGURE1.resample(2, 5)), **QUESTION, sensors=["S1"]),
            "Hold it fixed",
        ),
        (
            lambda: ts.compile(FIGURE1, decision=ts.most_probable("D"), hidden=[]).sensitivity({}),
            "needs a threshold",
        ),
        (lambda: ts.compile(FIGURE1, **QUESTION, hidden=[]).sensitivity([{}, {}]), "takes one reading"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ts.TensorSDPError, match=message):
        call()


def lines_of(table):
    return {
        (v, s, *g.items()): (slope, at)
        for v, s, g, _, slope, at in zip(*table.to_dict().values(), strict=True)
    }


def test_the_worked_example_of_sensitivity():
    query = ts.compile(FIGURE1, **QUESTION, sensors=["S1", "S2"])
    table = query.sensitivity(READING, top=None)
    assert lines_of(table)["D", "pos"] == pytest.approx((0.931201290, 0.467128028), abs=1e-9)
    assert lines_of(table)["S1", "pos", ("X1", "neg")] == pytest.approx((-1.785004031, 0.118536585), abs=1e-9)
    distances = np.nan_to_num(np.abs(table.flips_at - table.value), nan=9)
    assert (
        len(table) == 18 and (np.diff(distances) >= 0).all() and len(query.sensitivity(READING, top=3)) == 3
    )
    assert table.to_arrow().num_rows == len(table.to_pandas()) == 18
    assert set(query.sensitivity({"S1": "pos"}).variable) == {"D", "X1", "S1"}


@pytest.mark.parametrize("route", ["numpy", "lanes, tuned", "extended", "its own pattern"])
def test_every_entry_against_moving_it(route, monkeypatch):
    """The probability is a ratio of two straight lines, so the two ends of an entry's range tell all."""
    if route == "its own pattern":
        with_effort(monkeypatch, route="together")
    flips = 0
    for seed in SEEDS[len(route) % 3 :: 3]:
        case = random_case(seed, soft=seed % 2, most_variables=5)
        network, reading, soft = case.network(), case.readings[0], case.soft([0])
        question = {
            "decision": (case.variable, case.chosen),
            "threshold": 0.43,
            "hidden": [],
            "sensors": case.sensors,
        }
        question["health"] = ts.stuck(0.1) if seed % 4 < 2 else "independent"
        if question["health"] != "independent" and case.sensors and seed % 4:
            reading = reading | {f"{case.sensors[0]}_health": "truthful"}

        def masses(network, question=question, reading=reading, soft=soft):
            result = ts.compile(network, **question).evaluate(reading, **soft)
            return np.nan_to_num(np.exp(result.log_evidence[0]) * np.array([result.probability[0], 1]))

        with forced(route.replace("its own pattern", "numpy")):
            lines = lines_of(ts.compile(network, **question).sensitivity(reading, top=None, **soft))
        yes, total = masses(network)
        assert total or not lines
        for name in network.variables if total > 1e-10 else ():
            parents, states = network.parents(name), network.states(name)
            for *config, state in itertools.product(
                *map(network.states, parents), states if len(states) > 1 else ()
            ):
                given = dict(zip(parents, config, strict=True))
                rise = masses(moved(network, name, state, given, 1)) - masses(
                    moved(network, name, state, given, 0)
                )
                slope, flips_at = lines.get((name, state, *given.items()), (0, np.nan))
                assert slope == pytest.approx(
                    (rise[0] * total - rise[1] * yes) / total**2, rel=1e-6, abs=1e-12 / total
                )
                if 1e-6 < flips_at < 1 - 1e-6:
                    assert np.divide(*masses(moved(network, name, state, given, flips_at))) == pytest.approx(
                        0.43
                    )
                    flips += 1
    assert flips > 30


def test_hepar2_against_finite_differences(data):
    network, reading = load(data, "hepar2"), {"ama": "present", "itching": "absent", "sex": "female"}
    question = {"decision": ("PBC", "present"), "threshold": 0.9, "hidden": []}
    table = ts.compile(network, **question).sensitivity(reading, top=None)

    def probability(*entry):
        return moved(network, *entry).posterior("PBC", reading)["present"]

    for *entry, value, slope, flips_at in list(zip(*table.to_dict().values(), strict=True))[::7]:
        high, low = min(value + 1e-6, 1), max(value - 1e-6, 0)
        assert slope == pytest.approx(
            (probability(*entry, high) - probability(*entry, low)) / (high - low), rel=1e-3, abs=1e-8
        )
        ends = sorted(probability(*entry, end) for end in (1e-12, 1 - 1e-12))
        assert np.isnan(flips_at) != (ends[0] < 0.9 < ends[1])
        assert np.isnan(flips_at) or probability(*entry, flips_at) == pytest.approx(0.9)


def test_a_reading_whose_probability_underflows():
    sensor = (["a", "b"], ["X"], [[0.99, 0.01], [0.01, 0.99]])
    network = ts.Network.from_tables(
        {"X": (["a", "b"], [], [0.5, 0.5])} | {f"S{n}": sensor for n in range(400)}
    )
    reading = {f"S{n}": "ab"[n % 2] for n in range(400)}
    table = ts.compile(network, decision=("X", "a"), threshold=0.6, hidden=[]).sensitivity(reading, top=None)
    assert lines_of(table)["X", "a"] == pytest.approx((1, 0.6))


def test_the_picture():
    from matplotlib.figure import Figure

    ax = plot.sensitivity(ts.compile(FIGURE1, **QUESTION, hidden=[]), READING, top=18, ax=Figure().subplots())
    at = [each.get_text() for each in ax.get_yticklabels()].index("Pr(S1=pos | X1=neg)")
    assert [line.get_xdata()[at] for line in ax.lines] == pytest.approx([0.1, 0.118536585])


def test_the_command(tmp_path):
    ts.write_network(FIGURE1, network := str(tmp_path / "net.bif"))
    (tmp_path / "in.csv").write_text("model,S1,S2\n2,pos,neg\n")
    flags = [
        network,
        str(tmp_path / "in.csv"),
        "--decision",
        "D=pos",
        "--threshold",
        "0.6",
        "--sensors",
        "S*",
    ]
    assert "Pr(S1=pos | X1=neg)  0.100000  0.118537" in CliRunner().invoke(app, ["why", *flags]).stdout
    doubt = ["--doubt-tables", "20", "--models", "30", "--seed", "4"]
    (row,) = csv.DictReader(io.StringIO(CliRunner().invoke(app, ["run", *flags, *doubt]).stdout))
    mixed = ts.Network.mixture(FIGURE1.resample(30, 20, variables=["D", "X1", "X2"], seed=4))
    expected = ts.compile(mixed, **QUESTION, sensors=["S1", "S2"], hidden=["model"]).evaluate(READING)
    assert (float(row["sdp"]), row["model"]) == (pytest.approx(expected.sdp[0]), "2")
    assert CliRunner().invoke(app, ["why", *flags, *doubt]).exit_code == 0
    assert "must be a positive" in CliRunner().invoke(app, ["run", *flags, "--doubt-tables", "0"]).stderr
