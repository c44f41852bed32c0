"""Files as pyAgrum writes them."""

import numpy as np
import pytest

from tensorsdp.errors import NetworkError
from tensorsdp.io.networks import from_pyagrum, read_network
from tests.io.networks.samples import CHILD_FASTEST, NETWORK, UAI, XDSL, XMLBIF, edited

SIGNATURES = [
    ("<smile ", "<!-- This network was created by pyAgrum 3.3.1 -->\n<smile "),
    ("<genie>", '<genie app="aGrUM 3.3.1">'),
]
COMMENTED_UAI = edited(UAI, "3 0 1 2\n1 0\n", "3 0 1 2   # C\n1 0   # A\n")


@pytest.fixture
def gum():
    gum = pytest.importorskip("pyagrum")
    gum.initRandom(1)
    return gum


@pytest.fixture
def saved(gum, tmp_path):
    """Save a network with pyAgrum, and read that file."""

    def saved(bn, ending):
        gum.saveBN(bn, str(tmp_path / f"saved.{ending}"))
        return read_network(tmp_path / f"saved.{ending}")

    return saved


def assert_alike(found, expected):
    """The two networks agree to the six digits that pyAgrum writes, in any order of variables and parents."""
    assert set(found.variables) == set(expected.variables)
    for name in expected.variables:
        assert found.states(name) == expected.states(name)
        axes = [found.parents(name).index(parent) for parent in expected.parents(name)]
        assert found.table(name).transpose(*axes, -1) == pytest.approx(expected.table(name), abs=2e-6)


@pytest.mark.parametrize("signature", SIGNATURES)
def test_xdsl_is_refused_only_where_the_order_of_parents_matters(read, refused, signature):
    text = edited(XDSL, *signature)
    refused("xdsl", text, r"'C'.*reverse order.*\.bifxml, \.bif or \.net", at='<cpt id="C"')
    # The first and last rows are in the same place in either order.
    network = read("xdsl", edited(text, CHILD_FASTEST, "1 0 " + "0.5 0.5 " * 4 + "0 1"))
    assert network.table("C")[..., 0].tolist() == [[1, 0.5, 0.5], [0.5, 0.5, 0]]


def test_a_mention_of_agrum_is_no_signature(read):
    assert read("xdsl", edited(XDSL, "A display name", "Created by pyAgrum, and checked in GeNIe")) == NETWORK


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_uai_is_refused_only_where_the_order_of_parents_matters(read, newline):
    text = COMMENTED_UAI.replace("\n", newline)
    with pytest.raises(NetworkError, match=r"line 11: variable '2'.*reverse order"):
        read("uai", text)
    assert (read("uai", edited(text, CHILD_FASTEST, "0.5 " * 12)).table("2") == 0.5).all()


def test_the_saved_files(data):
    assert read_network(data / "faults/pyagrum-saved.bif").posterior("C")["yes"] == pytest.approx(0.189)
    with pytest.raises(NetworkError, match="reverse order"):
        read_network(data / "faults/pyagrum-saved.xdsl")
    with pytest.raises(NetworkError, match="reverse order"):
        read_network(data / "faults/pyagrum-saved.uai")


@pytest.mark.parametrize("ending", ["bifxml", "bif", "net"])
@pytest.mark.parametrize("arcs", ["A->D;B->D;C->D", "C[4]->D[3];A[2]->D;B[3]->D;A->B;C->B"])
def test_the_formats_that_the_message_recommends(gum, saved, ending, arcs):
    bn = gum.fastBN(arcs)
    assert_alike(saved(bn, ending), from_pyagrum(bn))


def test_pyagrum_does_reverse_the_parents(gum, saved, monkeypatch):
    bn = gum.fastBN("A[2]->D;B[3]->D;C[4]->D")
    for ending in ("xdsl", "uai"):
        with pytest.raises(NetworkError, match="reverse order"):
            saved(bn, ending)
    monkeypatch.setattr("tensorsdp.io.networks.agrum.commented_scopes", lambda *_: False)
    turned = saved(bn, "uai").table("1").reshape(4, 3, 2, 2).transpose(2, 1, 0, 3)
    assert turned == pytest.approx(from_pyagrum(bn).table("D"), abs=2e-6)


def test_a_symmetric_table_is_read_from_xdsl(gum, saved):
    bn = gum.fastBN("A->C;B->C;C->D[3]")
    bn.cpt("C")[:] = np.array([[[0.9, 0.1], [0.3, 0.7]], [[0.3, 0.7], [0.2, 0.8]]])
    assert_alike(saved(bn, "xdsl"), from_pyagrum(bn))


def test_comments_with_one_dash_keep_the_lines_in_place(read, refused):
    text = edited(XMLBIF, "<VARIABLE ", "<PROPERTY>software aGrUM</PROPERTY>\n<!- not used->\n<VARIABLE ")
    assert read("bifxml", text) == NETWORK
    assert read("bifxml", edited(text, "<!-- a1 -->", "<!-- a1 <!- or not -->")) == NETWORK
    refused("bifxml", edited(text, "0.2 0.5 0.3", "0.2 half 0.3"), "expected a number", at="half")


def test_text_that_is_already_escaped_is_left_alone(read):
    text = edited(XMLBIF, "<VARIABLE ", "<PROPERTY>software aGrUM</PROPERTY><VARIABLE ")
    text = edited(text, "<OUTCOME>c0", "\n<OUTCOME>&lt;5 &amp; <![CDATA[a&b<c]]>")
    assert read("bifxml", text).states("C") == ("<5 & a&b<c", "c1")


def test_the_saved_files_with_every_kind_of_variable(data):
    xml, net = (read_network(data / f"faults/pyagrum-{end}") for end in ("comment.bifxml", "intervals.net"))
    assert_alike(xml, net)
    assert net.states("Temp") == ("[0;36.5[", "[36.5;38[", "[38;45]")
    assert net.posterior("Temp", {"Fault": "yes"})["[38;45]"] == pytest.approx(0.4902001)


def variable(gum, kind, values):
    if kind == "Empirical":
        made = gum.DiscretizedVariable("V", "", values)
        made.setEmpirical(True)
        return made
    return getattr(gum, f"{kind}Variable")("V", "if <5 & known", *(values if kind == "Range" else [values]))


def parent_and_child(gum, parent):
    bn = gum.BayesNet()
    bn.addArc(bn.add(parent), bn.add("Child", 3))
    bn.generateCPTs()
    return bn


@pytest.mark.parametrize("ending", ["bifxml", "net", "xdsl", "uai", "bif"])
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("Labelized", ["no", "yes"]),
        ("Labelized", ["<=50K", ">60K", "R&D", "10%", "a:b", "f(x)", "c\\d", "élevé"]),
        ("Labelized", ["(0.0, 40.0]", "(40.0, inf)"]),
        ("Range", [-1, 2]),
        ("Integer", [-1, 3, 9]),
        ("NumericalDiscrete", [-0.5, 1e-7, 2.5e10]),
        ("Discretized", [-1, 1e-7, 1.5, 3e10]),
        ("Discretized", [0, 1]),
        ("Empirical", [0, 1.5, 3]),
    ],
    ids=str,
)
def test_every_kind_of_variable_through_every_writer(gum, tmp_path, ending, kind, values):
    bn, path = parent_and_child(gum, variable(gum, kind, values)), tmp_path / f"saved.{ending}"
    # pyAgrum writes BIF only if it may replace the punctuation in names, and UAI has no names.
    gum.saveBN(bn, str(path), allowModificationWhenSaving=ending == "bif")
    found, expected = read_network(path), from_pyagrum(bn)
    if ending in ("bif", "uai"):
        for name, original in zip(found.variables, expected.variables, strict=True):
            assert found.table(name) == pytest.approx(expected.table(original), abs=2e-6)
    else:
        assert_alike(found, expected)


@pytest.mark.parametrize(("name", "states"), [("V", ["very low", "quite high"]), ("Age (years)", ["a", "b"])])
def test_names_with_blanks_need_bifxml(gum, saved, name, states):
    bn = parent_and_child(gum, gum.LabelizedVariable(name, "", states))
    with pytest.raises(NetworkError, match=r"line \d+: .*save the network as \.bifxml"):
        saved(bn, "net")
    assert_alike(saved(bn, "bifxml"), from_pyagrum(bn))


@pytest.mark.parametrize("ending", ["bifxml", "bif", "net"])
def test_nodes_that_compute_their_tables(gum, saved, ending):
    bn = gum.fastBN("A;B")
    bn.addOR(gum.LabelizedVariable("Either", "", 2))
    bn.addNoisyOR(gum.LabelizedVariable("Noisy", "", 2), 0.1)
    for parent, weight in (("A", 0.3), ("B", 0.8)):
        bn.addArc(parent, "Either")
        bn.addWeightedArc(parent, "Noisy", weight)
    assert_alike(saved(bn, ending), from_pyagrum(bn))
