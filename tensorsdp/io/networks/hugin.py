"""The NET language of Hugin, as SamIam, GeNIe, bnlearn and aGrUM also write it."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from tensorsdp.io.networks import agrum
from tensorsdp.io.networks.draft import Draft, Family
from tensorsdp.io.networks.limits import FormatError, unsupported
from tensorsdp.io.networks.scanner import Scanner, Syntax
from tensorsdp.text import quote

_SYNTAX = Syntax("%", marks="(){};|=:", blanks=",", multiline_strings=True)
_BEYOND = {
    "decision": "a decision node",
    "utility": "a utility node",
    "temporal": "a temporal clone in a dynamic network",
}
_REFUSED = {
    "continuous": "a continuous node",
    "function": "a function (equation) node",
    "instance": "an instance in an object-oriented network",
}


def read(data: bytes, draft: Draft) -> None:
    """The variables and tables of a NET file: a `net`, or one `class` that stands alone."""
    scanner = Scanner(agrum.quoted_states(data), _SYNTAX)
    if scanner.accept("class"):
        name = scanner.name("the class's name")
        scanner.expect("{")
        _elements(scanner, draft, "}")
        if scanner.accept("class"):
            raise unsupported(scanner.line, f"the class {quote(name)} is part of an object-oriented network")
        scanner.expect("")
    else:
        if scanner.accept("net"):
            scanner.block()
        _elements(scanner, draft, "")


def _elements(scanner: Scanner, draft: Draft, close: str) -> None:
    while not scanner.accept(close):
        scanner.accept("discrete")
        keyword = scanner.name("'node' or 'potential'")
        if keyword == "node":
            _node(scanner, draft, keyword)
        elif keyword in _BEYOND:
            draft.beyond_a_network(scanner.line, f"{quote(scanner.peek())} is {_BEYOND[keyword]}")
            (_clone if keyword == "temporal" else _node)(scanner, draft, keyword)
        elif keyword == "potential":
            _potential(scanner, draft)
        elif close and scanner.accept("="):
            if keyword != "inputs":
                scanner.skip(";")
            elif inputs := _list(scanner):
                raise unsupported(scanner.line, f"{quote(inputs[0])} is an input of an object-oriented class")
        elif keyword in _REFUSED:
            scanner.accept("node")
            name = scanner.name("a node's name")
            raise unsupported(scanner.line, f"{quote(name)} is {_REFUSED[keyword]}")
        else:
            raise scanner.unexpected(keyword, "'node' or 'potential'")


def _attributes(scanner: Scanner, *wanted: str) -> Iterator[str]:
    """Stop at the value of each wanted attribute of a block, which the caller takes. Skip the others."""
    scanner.expect("{")
    seen = set()
    while not scanner.accept("}"):
        key = scanner.name("an attribute or '}'")
        scanner.expect("=")
        if key in seen:
            raise scanner.error(f"the attribute {quote(key)} is repeated")
        if key in wanted:
            seen.add(key)
            yield key
        else:
            scanner.skip(";")


def _list(scanner: Scanner) -> list[str]:
    names = scanner.names(")") if scanner.accept("(") else [scanner.name("a value")]
    scanner.expect(";")
    return names


def _clone(scanner: Scanner, draft: Draft, _: str) -> None:
    line = scanner.line
    name = scanner.name("a node's name")
    scanner.expect(":")
    original = scanner.name("the name of the node that it is a clone of")
    scanner.block()
    if original in draft.parts.clones:
        raise FormatError(
            line, f"{quote(name)} is a clone of a clone, and so has a delay of more than one step"
        )
    draft.add_variable(name, draft.states(original, line), line)
    draft.parts.clones[name] = original


def _node(scanner: Scanner, draft: Draft, kind: str) -> None:
    line = scanner.line
    name = scanner.name("a node's name")
    found = {
        key: _list(scanner) for key in _attributes(scanner, "states", "state_values", "subtype", "label")
    }
    if kind == "utility":
        draft.add_utility(name, line)
        return
    labels = found.get("states", [])
    values = found.get("state_values", [])
    if not (labels and all(labels)):
        if found.get("subtype") == ["boolean"]:
            values = ["false", "true"]
        elif found.get("subtype") == ["interval"]:
            values = [f"{low} - {high}" for low, high in itertools.pairwise(values)]
        values = values or draft.numbered_states(len(labels), line)
        if labels and len(values) != len(labels):
            raise FormatError(
                line, f"variable {quote(name)}: it has {len(labels)} states, but values for {len(values)}"
            )
        labels = [label or value for label, value in itertools.zip_longest(labels, values)]
    (draft.add_decision if kind == "decision" else draft.add_variable)(name, labels, line)
    draft.add_titles(name, " ".join(found.get("label", [])))
    if found.get("subtype") == ["interval"] and found.get("state_values"):
        draft.add_edges(name, found["state_values"])
    elif found.get("subtype") == ["number"]:
        draft.add_values(name, found.get("state_values", []))


def _potential(scanner: Scanner, draft: Draft) -> None:
    line = scanner.line
    name, parents = scanner.family()
    data = [scanner.numbers(nested=True) for _ in _attributes(scanner, "data")]
    if name in draft.parts.known_before:
        data = [np.empty(0)]  # A stored policy is ignored.
    if not data:
        raise FormatError(
            line,
            f"variable {quote(name)}: its potential has no data, and expressions are not evaluated; "
            "generate its table and save the file again",
        )
    draft.add_table(name, parents, line, partial(Family.child_fastest, values=data[0]))
