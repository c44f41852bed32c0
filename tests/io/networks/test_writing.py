import gzip

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tensorsdp.errors import NetworkError
from tensorsdp.io.networks import files, from_pgmpy, from_pyagrum, read_network, write_network
from tensorsdp.model.network import Network
from tests.io.networks.samples import NETWORK, TABLES

PIECES = [*' \t"\\,;(){}[]|/*%<a1é\u2028\ufeff', "//", "/*", "*/", "table", "property function", "default"]
NAMES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join) | st.text(
    st.characters(codec="utf-8", exclude_characters="\0\n\r"), min_size=1, max_size=6
)


@given(names=st.lists(NAMES, min_size=3, max_size=3, unique=True), seed=st.integers(0, 1000))
@example(names=["variable", "a//b", "C:\\"], seed=0)
def test_any_names_and_numbers_come_back_bit_for_bit(tmp_path, names, seed):
    rng = np.random.default_rng(seed)
    network = Network.from_tables(
        {
            # Rows a little off 1 are rescaled once, and must not be again.
            name: (names, names[at + 1 :], rng.dirichlet([0.02, 1, 1], (3,) * (2 - at)) * 1.0001)
            for at, name in enumerate(names)
        }
    )
    write_network(network, tmp_path / "out.bif")
    assert read_network(tmp_path / "out.bif") == network


def test_a_large_table_and_a_denormal_entry(tmp_path):
    states = list(map(str, range(300)))
    table = np.random.default_rng(0).dirichlet(np.ones(300), 300)
    network = Network.from_tables({"A": (states, [], [5e-324, 1] + [0] * 298), "B": (states, ["A"], table)})
    write_network(network, tmp_path / "out.bif")
    assert read_network(tmp_path / "out.bif") == network


def test_gzip_is_chosen_by_the_ending_and_repeats_exactly(tmp_path):
    for name in ("a.bif", "a.bif.gz", "b.BIF.GZ"):
        write_network(NETWORK, tmp_path / name)
    assert gzip.decompress((tmp_path / "a.bif.gz").read_bytes()) == (tmp_path / "a.bif").read_bytes()
    assert (tmp_path / "a.bif.gz").read_bytes() == (tmp_path / "b.BIF.GZ").read_bytes()


@pytest.mark.parametrize("name", ["a\0", "\udc80"])
def test_a_name_that_cannot_be_written_leaves_the_old_file(tmp_path, name):
    path = tmp_path / "out.bif"
    path.write_text("old")
    with pytest.raises(NetworkError, match="cannot be written as BIF"):
        write_network(Network.from_tables({"A": ([name], [], [1])}), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_refusals_leave_nothing(tmp_path, monkeypatch):
    with pytest.raises(NetworkError, match="only BIF is written"):
        write_network(NETWORK, tmp_path / "out.xdsl")
    with pytest.raises(NetworkError, match=r"out\.bif: cannot be written"):
        write_network(NETWORK, tmp_path / "missing" / "out.bif")
    with pytest.raises(NetworkError, match="a Network and then a path"):
        write_network(tmp_path / "out.bif", NETWORK)
    monkeypatch.setattr(files, "MAX_BYTES", 200)
    with pytest.raises(NetworkError, match="that can be read back"):
        write_network(NETWORK, tmp_path / "out.bif.gz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("library", ["pgmpy", "pyagrum"])
def test_other_libraries_read_it(tmp_path, library):
    network = Network.from_tables({**TABLES, "D_1": (["0", "1"], ["A"], [[1e-20, 1], [1 / 3, 2 / 3]])})
    path = str(tmp_path / "out.bif")
    write_network(network, path)
    if library == "pgmpy":
        theirs = from_pgmpy(pytest.importorskip("pgmpy.readwrite").BIFReader(path).get_model())
    else:
        theirs = from_pyagrum(pytest.importorskip("pyagrum").loadBN(path))
    for name in network.variables:
        assert (theirs.states(name), theirs.parents(name)) == (network.states(name), network.parents(name))
        assert theirs.table(name) == pytest.approx(network.table(name), rel=1e-6, abs=0)
