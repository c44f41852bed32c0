"""The DSC format of Microsoft's MSBN, as bnlearn and GeNIe also write it."""

from functools import partial

from tensorsdp.contraction.arrays import Floats
from tensorsdp.io.networks.draft import Draft, Family
from tensorsdp.io.networks.limits import unsupported
from tensorsdp.io.networks.rows import TableRows
from tensorsdp.io.networks.scanner import Scanner, Syntax
from tensorsdp.text import quote

_SYNTAX = Syntax("//", marks="(){}[];|", blanks=",:=")


def read(data: bytes, draft: Draft) -> None:
    """The variables and tables of a DSC file."""
    scanner = Scanner(data, _SYNTAX)
    scanner.accept("belief")
    if scanner.accept("network"):
        if scanner.peek() not in ("{", "node", "properties"):
            scanner.name("the network's name")
        if scanner.peek() == "{":
            scanner.block()
    while keyword := scanner.expect("node", "probability", "properties", ""):
        if keyword == "node":
            _node(scanner, draft)
        elif keyword == "probability":
            line = scanner.line
            name, parents = scanner.family()
            draft.add_table(name, parents, line, partial(_table, scanner, *scanner.block()))
        else:
            scanner.block()
        scanner.accept(";")


def _node(scanner: Scanner, draft: Draft) -> None:
    line = scanner.line
    name = scanner.name("a node's name")
    scanner.expect("{")
    states = None
    while not scanner.accept("}"):
        if scanner.name("an attribute or '}'") != "type":
            scanner.peek()  # Steps over the ":" or "=".
            scanner.skip(";")
        elif states is None:
            states = _states(scanner, draft, name)
        else:
            raise scanner.error(f"variable {quote(name)}: its type is repeated")
    draft.add_variable(name, states or [], line)


def _states(scanner: Scanner, draft: Draft, name: str) -> list[str]:
    kind = scanner.name("'discrete'")
    if kind != "discrete":
        raise unsupported(scanner.line, f"variable {quote(name)} has the type {quote(kind)}")
    scanner.expect("[")
    count = scanner.count("a count of states")
    scanner.expect("]")
    states = scanner.names("}") if scanner.accept("{") else draft.numbered_states(count, scanner.line)
    if len(states) != count:
        raise scanner.error(f"variable {quote(name)}: it declares {count} states, but lists {len(states)}")
    scanner.accept(";")
    return states


def _table(scanner: Scanner, start: int, end: int, family: Family) -> Floats:
    scanner.position = start
    rows = TableRows(family, by_position=True)
    while (token := scanner.peek()) != "}":
        if token == "(":
            rows.scan(scanner, end)
        elif scanner.accept("default"):
            rows.set_default(scanner.numbers(), scanner.line)
        elif token in ("function", "type"):
            raise family.function_error(scanner.line)
        else:
            rows.add([], scanner.numbers(), scanner.line)
    return rows.table()
