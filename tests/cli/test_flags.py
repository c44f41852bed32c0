import inspect
from dataclasses import fields

import pytest

import tensorsdp as ts
from tensorsdp.cli.flags import QueryFlags
from tensorsdp.questions import spelling
from tests.cli.conftest import call
from tests.io.readings.ward import network_of

ODD = network_of(
    {
        "D": ["a", "b", "a,b"],
        "x,y": ["1,5", "=", "c\\d"],
        "p=q": [">=7.5", "*"],
        "T*": ["t"],
        "T1": ["t"],
        "T[1]": ["t"],
    }
)


def test_every_keyword_of_compile_has_a_flag():
    assert inspect.signature(ts.compile).parameters.keys() <= {f.name for f in fields(QueryFlags)}


def test_flags_reach_compile(monkeypatch):
    seen, compile = {}, ts.compile
    monkeypatch.setattr(
        "tensorsdp.files.question.compile",
        lambda network, **given: seen.update(given) or compile(network, **given),
    )
    flags = """--decision D=pos --threshold 0 --sensors S1 --hidden * --health no-lying --observed S?
        --ignore S2 --method exact --no-variance --memory-limit 1GiB --max-work 1e9 --tolerance 0.1
        --confidence 0.9 --seed 0 --threads 1 --device cpu --titles --min-sdp 0.9"""
    call("run", "net.bif", "--reading", "S1=pos", *flags.split())
    assert sorted(seen.pop("hidden")) == ["S2", "X1", "X2"]
    assert seen == {
        "decision": ("D", "pos"),
        "threshold": 0,
        "sensors": ["S1"],
        "health": "no-lying",
        "observed": ["S1"],
        "ignore": ["S2"],
        "method": "exact",
        "variance": False,
        "memory_limit": "1GiB",
        "max_work": 1e9,
        "tolerance": 0.1,
        "confidence": 0.9,
        "seed": 0,
        "threads": 1,
        "device": "cpu",
        "titles": True,
        "min_sdp": 0.9,
    }


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([""], []),
        (["x,y", "T1, D,T1,"], ["x,y", "T1", "D"]),
        (["x\\,y,p=q"], ["x,y", "p=q"]),
        (["T*"], ["T*"]),
        (["T[1],T\\*"], ["T[1]", "T*"]),
        (["T?"], ["T*", "T1"]),
        (["T\\[*"], ["T[1]"]),
    ],
)
def test_name_lists(values, names):
    assert spelling.name_list(values, ODD.variables, "--hidden") == names


@pytest.mark.parametrize(
    ("value", "decision"),
    [
        ("D=a", ("D", "a")),
        ("D=b, a", ("D", ["b", "a"])),
        ("D=a,b", ("D", "a,b")),
        ("D=a\\,b,b", ("D", ["a,b", "b"])),
        ("p=q=>=7.5", ("p=q", ">=7.5")),
        ("p\\=q=*,>=7.5", ("p=q", ["*", ">=7.5"])),
    ],
)
def test_decisions(value, decision):
    assert spelling.decision(value, ODD) == decision


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        (["x,y=1,5", "T1="], {"x,y": "1,5", "T1": ""}),
        (["x\\,y=1\\,5,p=q=>=7.5"], {"x,y": "1,5", "p=q": ">=7.5"}),
        (["T1=t,x\\,y=c\\d"], {"T1": "t", "x,y": "c\\d"}),
        (["x,y=="], {"x,y": "="}),
    ],
)
def test_readings(values, cells):
    assert spelling.reading(values, ODD) == cells


def test_the_help_has_the_common_flags_first():
    text = call("run", "--help").stdout
    words = [
        "Arguments:",
        "The decision:",
        "--threshold T",
        "--hidden A",
        "--output",
        "Over time:",
        "--max-work",
        "--workers",
    ]
    assert sorted(words, key=text.index) == words


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        *((name, "--device") for name in ("why", "next", "replay")),
        ("plot", "--variance"),
        ("explain", "--threads"),
    ],
)
def test_a_command_shows_only_the_flags_that_it_uses(command, flag):
    assert flag in call("run", "--help").stdout and flag not in call(command, "--help").stdout
