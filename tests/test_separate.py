"""The proven intervals that serve many rows at once, against every scenario written out."""

import numpy as np
import pytest

import tensorsdp as ts
from tensorsdp import tuning
from tensorsdp.backends.numba.tails import bound_tails
from tests.routes import with_effort
from tests.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.IntervalWarning")


@pytest.fixture
def separately(monkeypatch):
    with_effort(monkeypatch, route="separate")


def random_question(seed, states_of_d=2, linked=False):
    """Tests and sensors of D, some behind a variable of their own, with zeros in their tables."""
    random = np.random.default_rng(seed)

    def table(rows, states):
        masses = random.dirichlet([random.choice([0.3, 3])] * states, rows)
        masses[random.random(masses.shape) < 0.08] = 0
        masses[:, 0] += 1e-3
        return masses / masses.sum(axis=1, keepdims=True)

    tables = {"D": (list("yno")[:states_of_d], [], random.dirichlet([3] * states_of_d))}
    tables["X"] = ["a", "b"], ["D"], table(states_of_d, 2)
    names = [f"T{n}" for n in range(8)]
    for name in names:
        parent, states = "X" if linked and name in ("T0", "T1") else "D", random.integers(2, 4)
        if random.random() < 0.3:
            tables[f"X{name}"] = ["a", "b"], [parent], table(len(tables[parent][0]), 2)
            parent = f"X{name}"
        tables[name] = list("abc")[:states], [parent], table(len(tables[parent][0]), states)
    sensors = names[random.integers(2, 8) :]
    question = {"hidden": [name for name in names if name not in sensors], "sensors": sensors}
    question["health"] = ts.stuck(random.choice([0.01, 0.3])) if seed % 3 else "independent"
    question |= (
        {"decision": ("D", "y"), "threshold": random.random()}
        if seed % 4
        else {"decision": ts.most_probable("D")}
    )
    rows = {
        name: np.where(
            random.random(40) < (0.8 if name in sensors else 0.2), random.choice(tables[name][0], 40), None
        )
        for name in names
    }
    return ts.Network.from_tables(tables), question, rows


@pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")
@pytest.mark.parametrize("seed", seeds(24))
def test_each_interval_holds_the_sdp_and_meets_its_tolerance(separately, seed):
    network, question, rows = random_question(seed)
    found = ts.compile(network, **question).evaluate(rows)
    expected = ts.compile(network, **question, method="dense").evaluate(rows)
    assert found.status.tolist() == expected.status.tolist()
    proven = found.ok & (found.guarantee == "certified")
    assert proven.sum() >= 0.7 * found.ok.sum() > 0
    lower, upper, sdp = found.sdp_lower[proven], found.sdp_upper[proven], expected.sdp[proven]
    assert (lower <= sdp + 1e-12).all() and (sdp <= upper + 1e-12).all()
    assert (upper - lower <= 2 * np.clip((1 - found.sdp[proven]) / 10, 0.001, 0.01)).all()
    assert found.probability == pytest.approx(expected.probability, nan_ok=True)
    assert found.sdp[found.ok] == pytest.approx(expected.sdp[found.ok], abs=0.03)


@pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")
@pytest.mark.parametrize("change", [{"states_of_d": 3}, {"linked": True}])
def test_variables_that_depend_on_each_other_take_another_route(separately, change):
    network, question, rows = random_question(1, **change)
    result = ts.compile(network, **question).evaluate(rows)
    assert set(result.guarantee[result.ok]) == {"exact"}


def test_a_row_whose_mass_lies_on_a_tie_is_sampled(separately):
    tables = {name: (["a", "b"], ["D"], [[0.7, 0.3], [0.3, 0.7]]) for name in "TUVW"}
    network = ts.Network.from_tables({"D": (["y", "n"], [], [0.5, 0.5])} | tables)
    question, rows = {"decision": ("D", "y"), "threshold": 0.5, "hidden": list("TUVW")}, [{}, {"T": "a"}]
    found, exact = (ts.compile(network, **question, method=each).evaluate(rows) for each in ("auto", "dense"))
    assert found.guarantee.tolist() == ["sampled", "sampled"]
    assert found.sdp == pytest.approx(exact.sdp, abs=0.011)


def test_chunks_and_threads_change_nothing(separately, monkeypatch):
    network, question, rows = random_question(5)
    whole = ts.compile(network, **question, threads=1).evaluate(rows)
    monkeypatch.setattr(tuning, "SEPARATE_ROWS", 3)
    shares = []
    parts = ts.compile(network, **question, threads=2).evaluate(rows, progress=shares.append)
    assert parts.sdp == pytest.approx(whole.sdp, abs=1e-12, nan_ok=True) and sum(shares) == pytest.approx(40)


@pytest.mark.parametrize("points", [1, 8, 500])
def test_the_kernel_against_every_sum(points):
    random = np.random.default_rng(points)
    values, masses = random.normal(size=(50, 7, 3)), random.dirichlet([0.2] * 3, (50, 7))
    values[random.random(values.shape) < 0.03] = -np.inf
    levels, bounds = random.normal(size=50), np.empty((50, 2))
    bound_tails(
        values.reshape(50, -1),
        masses.reshape(50, -1),
        np.arange(3, 22, 3),
        levels,
        np.full(50, points),
        bounds,
    )
    for row, (lower, upper) in enumerate(bounds):
        sums, chances = np.zeros(1), np.ones(1)
        for term in range(7):
            sums, chances = (
                np.add.outer(sums, values[row, term]),
                np.multiply.outer(chances, masses[row, term]),
            )
        assert lower - 1e-12 <= chances[sums >= levels[row]].sum() <= upper + 1e-12
    assert points < 500 or np.median(bounds[:, 1] - bounds[:, 0]) < 1e-3
