import re

import pytest

from tensorsdp import Network, QueryError
from tensorsdp.errors import NetworkError
from tensorsdp.io.networks import read_network
from tests.io.networks.samples import NETICA, NETWORK, edited, with_netica_node

RANGES = "discrete = FALSE; parents = (A, B);"


def test_flat_probs(read):
    nested = re.search(r"\(\(\(0\.1.*?0\.35\)\)\)", NETICA, re.DOTALL)[0]
    assert read("dne", edited(NETICA, nested, f"({nested.replace('(', '').replace(')', '')})")) == NETWORK


@pytest.mark.parametrize(
    ("fields", "states"),
    [
        ('statetitles = ("very \\\n\t\tlow", "high"); levels = (1, 2);', ("very low", "high")),
        ('statetitles = (, "high"); levels = (1, 2.5);', ("1", "2.5")),
        ('statetitles = (, "high");', ("0", "1")),
        ("numstates = 2;", ("0", "1")),
        ("discrete = FALSE; levels = (0, 0, INFINITY);", ("0", "0 to INFINITY")),
        ('discrete = FALSE; states = (lo, hi); levels = (0, 1, 2); equation = "D () = 1";', ("lo", "hi")),
    ],
)
def test_states(read, fields, states):
    network = read("dne", with_netica_node(f"{fields} probs = (0.25, 0.75);"))
    assert network.posterior("D") == dict(zip(states, (0.25, 0.75), strict=True))


@pytest.mark.parametrize(
    ("fields", "outcomes"),
    [
        ("states = (x, y, z); functable = y;", 1),
        (
            "states = (x, y, z); parents = (A, B); functable = ((x, y, z), (z, #2, #0));",
            [[0, 1, 2], [2, 2, 0]],
        ),
        ("levels = (10, 30, 20); parents = (B); functable = (20, 10, 30.0);", [2, 0, 1]),
        (f"{RANGES} levels = (0, 5, 10, 20); functable = (0, 4.9, 5, 20, 10, #1);", [[0, 0, 1], [2, 2, 1]]),
        (f"{RANGES} levels = (20, 10, 5, 0); functable = (0, 4.9, 5, 20, 10, #1);", [[2, 2, 1], [0, 0, 1]]),
        (f"{RANGES} levels = (0, 0, 5, INFINITY); functable = (0, 1, 5, 1e9, 0, 0);", [[0, 1, 2], [2, 0, 0]]),
    ],
)
def test_deterministic_nodes(read, fields, outcomes):
    table = read("dne", with_netica_node(f"chance = DETERMIN; {fields}")).table("D")
    assert table.argmax(axis=-1).tolist() == outcomes
    assert (table.max(axis=-1) == 1).all()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("kind = DECISION; states = (x, y);", "'D' is a decision node"),
        ("kind = UTILITY; discrete = FALSE; functable = 1;", "'D' is a utility node"),
        ("kind = DISCONNECTED; states = (x, y);", "'D' is a disconnected node"),
        ("discrete = FALSE;", "'D' is a continuous node"),
        ('states = (x, y); equation = "D () = x";', "'D' is an equation node"),
        ("states = (x); parents = (A); delays = ((1)); probs = (1, 1);", "'D' has a link with a time delay"),
        ("parents = (A);", "'D': it has no states"),
        ("states = (x, y); probs = (@undef, @undef);", "expected a number"),
        ("states = (x, y); probs = (1, 0); functable = y;", "both probs and functable"),
        ("states = (x, y); parents = (A); functable = (x, @imposs);", "'@imposs' is not one of its states"),
        ("states = (x, y); parents = (B); functable = (x, y);", "expected 3 resulting states"),
        ("levels = (1, 0); functable = 1;", "'1' is not one of its states"),
        ("discrete = FALSE; levels = (0, 1); functable = 2;", "'2' is not one of its states"),
        ("discrete = FALSE; levels = (0, 2, 1); functable = 1;", "neither rise nor fall"),
        ("states = (x, y); numstates = 3; probs = (1, 0);", "disagree"),
        ("states = (x, y); states = (y, x); probs = (1, 0);", "'states' is repeated"),
    ],
)
def test_refusals(refused, fields, message):
    refused("dne", with_netica_node(fields), message, at="node D")


def test_a_constant_that_is_a_parent(refused):
    text = with_netica_node("states = (x); parents = (NOTE1); probs = (1);")
    refused("dne", text, "'NOTE1' is a constant node", at="node NOTE1")


def test_inheritance(refused):
    refused("dne", edited(NETICA, "node C {", "node C (Kind) {"), "'C' inherits from a class", at="(Kind)")


def test_a_node_under_a_mistyped_keyword_is_not_skipped(refused):
    refused("dne", edited(NETICA, "node C {", "Node C {"), "expected 'node'", at="Node C")


@pytest.mark.parametrize(("parents", "shape"), [("", (4,)), ("parents = (A, B);", (2, 3, 4))])
def test_no_answer_rests_on_a_node_without_a_table(read, parents, shape):
    network = read("dne", with_netica_node(f"states = (w, x, y, z); {parents}"))
    assert sum(network.posterior("A").values()) == pytest.approx(1)
    for call in (
        lambda: network.posterior("D"),
        lambda: network.posterior("A", {"D": "w"}),
        lambda: network.sample(1),
    ):
        with pytest.raises(QueryError, match="'D' has no table"):
            call()
    table = network.table("D")
    assert table.shape == shape
    assert (table == 0.25).all()


def test_a_disconnected_link(refused):
    text = edited(NETICA, "node C {", "param Gone { kind = DISCONNECTED; states = (x, y); };\nnode C {")
    refused("dne", text, "'Gone'.*disconnected links", at="param")


def test_files_from_rnetica(data):
    network = read_network(data / "networks/wild/dne/rnetica_DiBelloFourLevel.dne")
    with pytest.raises(QueryError, match="'Skill' has no table"):
        network.posterior("Score4")
    network = Network.from_tables(network.to_tables() | {"Skill": tuple(network.to_tables()["Skill"])})
    # These are the beliefs that Netica saved in the file.
    beliefs = [0.2289203, 0.2710797, 0.2710797, 0.2289203]
    assert list(network.posterior("Score4").values()) == pytest.approx(beliefs, abs=1e-6)
    with pytest.raises(NetworkError, match=r"'X_Skill2_2'.*disconnected links"):
        read_network(data / "networks/wild/dne/rnetica_EMTask1a.dne")
