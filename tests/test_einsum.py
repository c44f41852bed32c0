"""`einsum` gives Pr(class, h, s), and can be differentiated."""

import subprocess
import sys

import numpy as np
import pytest
from opt_einsum import contract

import tensorsdp as ts
from tests.oracle import random_case
from tests.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")


def table_of(einsum):
    return contract(einsum.expression, *einsum.operands)


def test_it_agrees_with_fractions():
    for seed in seeds(150, "einsum"):
        case = random_case(seed, soft=seed % 3 == 0, most_probable=seed % 4 == 0)
        query = case.compile()
        einsum = query.einsum(case.readings, **case.soft())
        table = table_of(einsum)
        assert table.shape[2:] == tuple(map(len, einsum.states)) and einsum.hidden == query.hidden
        for name, operand in zip(einsum.variables, einsum.operands, strict=True):
            assert name is None or np.array_equal(operand, query.network.table(name))
        for row, reading in enumerate(case.readings):
            masses = case.scenarios(row)[1]
            expected = np.array(list(masses.values()), float).reshape(-1, table.shape[1])
            found = table[row].reshape(table.shape[1], -1).T
            found = found[found.sum(axis=1) > 0]
            np.testing.assert_allclose(
                np.sort(found, axis=0), np.sort(expected, axis=0), rtol=1e-10, err_msg=seed
            )
            if not case.sensors:  # Each scenario must also be in its own place.
                for scenario, mass in masses.items():
                    states = reading | dict(zip(case.scenarios(row)[0], scenario, strict=True))
                    place = [
                        each.index(states[name])
                        for name, each in zip(einsum.hidden, einsum.states, strict=True)
                    ]
                    np.testing.assert_allclose(table[row, :, *place], np.array(mass, float), rtol=1e-10)


@pytest.mark.parametrize("health", [None, "no-lying", ts.stuck(0.1)])
def test_mechanisms_are_named_as_joint_names_them(health):
    query = ts.compile(
        ts.examples.figure1(), decision=("D", "pos"), threshold=0.6, sensors=["S1", "S2"], health=health
    )
    reading = {"S1": "pos", "S2": "neg"}
    einsum, joint = query.einsum(reading), query.joint(reading)
    assert (einsum.hidden, einsum.states) == (joint.variables, joint.states)
    np.testing.assert_allclose(table_of(einsum)[0, 0], joint.with_decision)
    unread = table_of(query.einsum({"S1": "pos"}))[0]
    assert unread.sum() == pytest.approx(unread[:, :, 0].sum())


def test_under_utilities_the_classes_are_the_states():
    network = ts.examples.figure1()
    decision = ts.best_action(
        "D", {"act": {"pos": 5, "neg": -4}, "wait": {"pos": -1, "neg": 0}, "ask": {"pos": 2, "neg": -1}}
    )
    query = ts.compile(network, decision=decision, hidden=["X1", "X2"])
    table = table_of(query.einsum({"S1": "pos"}))[0].reshape(2, -1)
    scores = np.array([[5, -4], [-1, 0], [2, -1]]) @ table
    same = scores.argmax(axis=0) == scores.sum(axis=1).argmax()
    assert table[:, same].sum() / table.sum() == pytest.approx(query.evaluate({"S1": "pos"}).sdp[0])


def test_bad_rows_and_rules_that_have_no_einsum():
    network = ts.examples.figure1()
    query = ts.compile(network, decision=("D", "pos"), threshold=0.6, hidden=["X1"])
    table = table_of(query.einsum([{"S1": "oops"}, {}], errors="mark"))
    assert np.isnan(table[0]).all() and table[1].sum() == pytest.approx(1)
    with pytest.raises(ts.TooLargeError, match="fewer rows"):
        query.replace(memory_limit="1MiB").einsum({"S1": ["pos"] * 200_000})
    scored = ts.compile(network, decision=ts.score({"S1": {"pos": 1, "neg": 0}}, {"low": 0, "high": 1}))
    with pytest.raises(ts.QueryError, match="einsum cannot serve"):
        scored.einsum({})


GRADIENT = """
import jax, numpy as np, tensorsdp as ts
from opt_einsum import contract
jax.config.update("jax_enable_x64", True)
network, reading = ts.examples.figure1(), {"S2": "pos"}
def query_on(network):
    return ts.compile(network, decision=("D", "pos"), threshold=0.6, hidden=["S1", "X2"])
einsum = query_on(network).einsum(reading)
def variance(operands):
    (joint,) = contract(einsum.expression, *operands, backend="jax")
    joint = joint / joint.sum()
    return (joint[0] ** 2 / joint.sum(axis=0)).sum() - joint[0].sum() ** 2
slopes = dict(zip(einsum.variables, jax.jit(jax.grad(variance))(einsum.operands)))
for name in network.variables:
    step = np.zeros_like(network.table(name))
    step.reshape(-1)[:2] = 1e-6, -1e-6
    ends = []
    for sign in (1, -1):
        tables = network.to_tables()
        tables[name] = (*tables[name][:2], network.table(name) + sign * step)
        ends.append(query_on(ts.Network.from_tables(tables)).evaluate(reading).variance[0])
    np.testing.assert_allclose(float((slopes[name] * step).sum()), (ends[0] - ends[1]) / 2, rtol=1e-6)
    assert ends[0] != ends[1]
column = jax.numpy.array([0, 1])
numbered = ts.Network.from_joint({"D": ["0", "1"], "S": ["0", "1"]}, [[0.1, 0.2], [0.3, 0.4]])
query = ts.compile(numbered, decision=("D", 1), threshold=0.5, hidden=[], observed=["S"])
for readings in ({"S": column}, column[:, None], [{"S": 0}, {"S": 1}]):
    np.testing.assert_allclose(query.evaluate(readings).probability, [3 / 4, 4 / 6])
np.testing.assert_allclose(query.evaluate({"S": column[1]}).probability, [4 / 6])
"""


def test_jax_gives_the_gradient_of_finite_differences_and_its_arrays_are_columns():
    """In a process of its own, since JAX starts threads that make later forks unsafe."""
    subprocess.run([sys.executable, "-c", GRADIENT], check=True)
