"""A small ward: a network with bins, and a way to run the command on a file of its readings."""

import csv
import io
from pathlib import Path

import numpy as np

import tensorsdp as ts
from tests.cli.conftest import call

NETWORK = ts.Network.from_tables(
    {
        "Ill": (["yes", "no"], [], [0.2, 0.8]),
        "Temp": (["low", "normal", "high"], ["Ill"], [[0.15, 0.25, 0.6], [0.05, 0.9, 0.05]]),
        "Pulse": (["slow", "normal", "fast"], ["Ill"], [[0.1, 0.3, 0.6], [0.1, 0.8, 0.1]]),
        "Platelets": (["low", "normal"], ["Ill"], [[0.4, 0.6], [0.05, 0.95]]),
        "Oxygen": (["low", "normal"], ["Ill"], [[0.4, 0.6], [0.05, 0.95]]),
        "Pain": (["None", "some"], ["Ill"], [[0.3, 0.7], [0.9, 0.1]]),
        "Culture": (["pos", "neg"], ["Ill"], [[0.8, 0.2], [0.1, 0.9]]),
    }
).with_bins(
    {
        "Temp": [-np.inf, 36.1, 37.8, np.inf],
        "Pulse": [0, 60, 100, 300],
        "Platelets": [0, 150_000, 900_000],
        "Oxygen": [0, 92, 100],
    }
)
QUESTION = {"decision": ("Ill", "yes"), "threshold": 0.3, "hidden": ["Culture"]}
FLAGS = ["--decision", "Ill=yes", "--threshold", "0.3", "--hidden", "Culture"]


def ask(**changes):
    return ts.compile(NETWORK, **QUESTION | changes)


def run(readings, *flags, command="run", status=0):
    """`readings` is the text of a file, or a path."""
    ts.write_network(NETWORK, "ward.bif")
    if isinstance(readings, str):
        Path("readings.txt").write_text(readings, encoding="utf-8")
        readings = "readings.txt"
    return call(command, "ward.bif", str(readings), *FLAGS, *flags, status=status)


def probabilities(readings, *flags):
    rows = csv.DictReader(io.StringIO(run(readings, *flags).stdout))
    return [round(float(row["probability"]), 4) for row in rows]


def refusal(readings, *flags, command="run"):
    done = run(readings, *flags, command=command, status=1)
    (line,) = done.stderr.splitlines()
    assert not done.stdout
    return line
