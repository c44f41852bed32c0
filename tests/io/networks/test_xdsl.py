import itertools

import numpy as np
import pytest

from tests.io.networks.samples import NOISY_MAX, XDSL, edited


def test_noisy_max_is_the_strongest_of_independent_causes(read):
    of_b = {1: [0.5, 0.3, 0.2], 2: [0.1, 0.3, 0.6], 0: [0, 0, 1]}
    of_a = {1: [0.15, 0.6, 0.25], 0: [0, 0, 1]}
    leak = [0.01, 0.04, 0.95]
    expected = np.zeros((3, 2, 3))
    for b, a, i, j, k in itertools.product(range(3), range(2), range(3), range(3), range(3)):
        expected[b, a, min(i, j, k)] += of_b[b][i] * of_a[a][j] * leak[k]
    network = read("xdsl", NOISY_MAX)
    assert network.parents("D") == ("B", "A")
    assert network.table("D") == pytest.approx(expected, rel=1e-14, abs=0)


def test_noisy_max_keeps_tiny_entries(read):
    table = read("xdsl", edited(NOISY_MAX, "0.01 0.04 0.95", "1e-40 1e-30 1")).table("D")
    assert table[0, 0].tolist() == [1e-40, 1e-30, 1]


@pytest.mark.parametrize("strengths", ["", "<strengths/>"])
def test_noisy_max_without_strengths_takes_the_parents_states_in_order(read, strengths):
    table = read("xdsl", edited(NOISY_MAX, "<strengths>1 2 0 1 0</strengths>", strengths)).table("D")
    # D is off only if B, A and the leak all draw "off".
    assert table[..., -1] == pytest.approx(np.outer([0.2, 0.6, 1], [0.25, 1]) * 0.95)


def with_states_of_b(states):
    return edited(XDSL, '<state id="b0"/><state id="b1"/><state id="b2"/>', states)


@pytest.mark.parametrize("states", ["<state/>" * 3, '<state id=""/>' * 3, ""])
@pytest.mark.parametrize(
    ("numbers", "names"),
    [
        ("<intervals>0 2.5 5 9</intervals>", ["[0, 2.5)", "[2.5, 5)", "[5, 9]"]),
        ("<intervals>-INF 0 1e+20 Infinity</intervals>", ["(-inf, 0)", "[0, 1e+20)", "[1e+20, inf)"]),
        ("<intervals>0 5 5 9</intervals>", ["[0, 5)", "[5, 5]", "(5, 9]"]),
        ("<intervals>0 0 9 9</intervals>", ["[0, 0]", "(0, 9)", "[9, 9]"]),
        ("<pointvalues>10 -1 2.5</pointvalues>", ["10", "-1", "2.5"]),
    ],
)
def test_states_without_ids_are_named_after_their_numbers(read, states, numbers, names):
    network = read("xdsl", with_states_of_b(states + numbers))
    assert network.posterior("B") == pytest.approx(dict(zip(names, [0.2, 0.5, 0.3], strict=True)))
    assert network.posterior("C", {"A": "a1", "B": names[1]})["c0"] == pytest.approx(0.55)


def test_an_id_comes_before_an_interval(read):
    text = with_states_of_b('<state id="low"/><state/><state id="high"/><intervals>0 1 2 3</intervals>')
    assert read("xdsl", text).states("B") == ("low", "[1, 2)", "high")


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ("<intervals>0 1 2</intervals>", "'B': it has 3 states, but <intervals> for 2"),
        ("<intervals>0 2 1 3</intervals>", "do not rise"),
        ("<intervals>0 nan 1 3</intervals>", "do not rise"),
        ("<pointvalues>0 one 2</pointvalues>", "expected a number"),
    ],
)
def test_numbers_that_name_no_states(refused, numbers, message):
    refused("xdsl", with_states_of_b("<state/>" * 3 + numbers), message, at=numbers)


def test_resulting_states_without_ids_are_not_guessed(refused):
    text = edited(
        NOISY_MAX, '<state id="x"/><state id="y"/><state id="z"/>', "<pointvalues>2 1 0</pointvalues>"
    )
    refused("xdsl", edited(text, "x y z z z x", "0 1 2 2 2 0"), "'E'.*positions or values", at='id="E"')


def test_deterministic(read):
    assert np.array_equal(read("xdsl", NOISY_MAX).table("E"), np.eye(3)[[[0, 1, 2], [2, 2, 0]]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        *(
            ("</nodes>", f'<{tag} id="Z"/></nodes>', f"'Z' is an? .*{kind} node")
            for tag, kind in [
                ("decision", "decision"),
                ("utility", "utility"),
                ("mau", "utility"),
                ("equation", "equation"),
                ("noisyadder", "noisy-adder"),
            ]
        ),
        ('id="B"', 'id="B" dynamic="plate"', "'B' is a node of a dynamic network"),
        ("</nodes>", '</nodes><dynamic numslices="3"/>', "dynamic network"),
        ("<parents>A B", "<weights/><parents>A B", "'weights' in <cpt> is not understood"),
        ('<state id="b0"/>', "<state/>", "no attribute 'id'"),
        ("z z x", "z z w", "'w' is not one of its states"),
        ("0.5 0.3 0.2 ", "0.9 -0.1 0.2 ", "not distributions"),
        ("0.5 0.3 0.2 ", "0.5 0.3 0.3 ", "not distributions"),
        ("0.01 0.04 0.95<", "<!---->0.01 0.99<", "expected 18 noisy-MAX parameters"),
    ],
)
def test_refusals(refused, old, new, message):
    refused("xdsl", edited(NOISY_MAX, old, new), message, at=new)


def test_wrong_strengths_and_results(refused):
    refused("xdsl", edited(NOISY_MAX, "1 2 0 1 0", "1 2 1 1 0"), "each state of 'B' once")
    refused("xdsl", edited(NOISY_MAX, "1 2 0 1 0", "1 2 0 1"), "expected 5 strengths")
    refused("xdsl", edited(NOISY_MAX, "z z x", "z z"), "expected 6 resulting states")
