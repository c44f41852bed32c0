import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import tensorsdp as ts
from tests.cli.conftest import QUERY, call

# As Darwiche and Choi (2010) print them: Pr(h | s) and Pr(d | s, h), with the first sensor changing fastest.
TABLE_1 = """0.781071 0.90  0.096429 0.82  0.001071 0.10  0.096429 0.90  0.021429 0.50  0.001190 0.10
    0.001071 0.90  0.001190 0.18  0.000119 0.10"""
TABLE_2 = """0.268893 0.90  0.298770 0.18  0.029877 0.10  0.298770 0.90  0.066393 0.50  0.003689 0.10
    0.029877 0.90  0.003689 0.82  0.000041 0.10"""
BELIEFS = [55.34, 60.01, 60.01, 60.01, 4.31, 57.88]
SDPS = [86.19, 99.22, 79.97, 99.48, 98.73, 95.25]
NO_LYING_SDPS = [85.96, 99.19, 80.07, 99.48, 98.70, 95.23]
BOUNDS = [15.53, 90.50, 11.05, 88.30, 98.02, 34.73]
VARIANCES = [1.54e-2, 1.05e-3, 8.06e-2, 1.32e-3, 4.22e-3, 1.16e-2]


def test_the_demo_prints_the_paper_without_numba():
    code = "import sys; sys.modules['numba'] = None; from tensorsdp.cli import main; main(['demo'])"
    text = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    cells = re.findall(r"(0\.\d{6}) +(0\.\d\d) +(same|changes)", text)
    assert [number for row in cells for number in row[:2]] == (TABLE_1 + " " + TABLE_2).split()
    assert all((row[2] == "same") == (float(row[1]) > 0.6) for row in cells)
    assert re.findall(r"SDP = (\S+)", text) == ["0.975000", "0.601230"]
    scenarios = re.findall(r"(\S+)% +(\S+)% +(\S+)% +(\S+)", text)
    beliefs, sdps, bounds, variances = (list(map(float, column)) for column in zip(*scenarios, strict=True))
    assert (beliefs, sdps, bounds[:6]) == (BELIEFS * 2, SDPS + NO_LYING_SDPS, BOUNDS)
    assert variances[:6] == pytest.approx(VARIANCES, rel=0.01)


def test_info():
    lines = call("info", "net.bif").stdout.splitlines()
    assert lines[0] == "5 variables, 4 links"
    assert ["S2", "pos,", "neg", "X2"] in map(str.split, lines)


def test_names_are_not_markup():
    network = ts.Network.from_tables({"[bold]x[/b]": ([":smile:", "\x1b[31m"], [], [0.5, 0.5])})
    ts.write_network(network, "net.bif")
    assert "[bold]x[/b]  :smile:, \\x1b[31m" in call("info", "net.bif").stdout


def test_a_broken_network():
    Path("net.bif").write_text(Path("net.bif").read_text()[:-30])
    assert re.fullmatch(r"error: .*net\.bif.*line \d+.*\n", call("info", "net.bif", status=1).stderr)


def test_explain_plans_for_the_columns_given():
    query = ts.compile(ts.read_network("net.bif"), decision=("D", "pos"), threshold=0.6, sensors=["S1", "S2"])
    plans = [f"{query.explain()}\n", f"{query.explain(observed=['X1', 'S1'])}\n"]
    Path("in.csv").write_text("id,X1,S1\n1,pos,pos\n")
    assert call("explain", "net.bif", *QUERY).stdout == plans[0] != plans[1]
    assert call("explain", "net.bif", "in.csv", *QUERY, "--ignore", "S2").stdout == plans[1]
    assert call("explain", "net.bif", "--reading", "X1=pos,S1=neg", *QUERY).stdout == plans[1]


def test_version():
    assert call("--version").stdout == f"tensorsdp {version('tensorsdp')}\n"
