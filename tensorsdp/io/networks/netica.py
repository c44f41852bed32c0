"""The DNET text format of Netica."""

import itertools
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.io.networks.draft import Draft, Family, told_apart
from tensorsdp.io.networks.limits import MAX_DEPTH, FormatError, too_deep, unsupported
from tensorsdp.io.networks.numbers import parse_count, parse_number
from tensorsdp.io.networks.scanner import Scanner, Syntax
from tensorsdp.text import quote, unknown

_SYNTAX = Syntax("//", marks="(){};=,", blanks="", multiline_strings=True)
_LISTS = frozenset(
    {
        "kind",
        "discrete",
        "states",
        "title",
        "statetitles",
        "numstates",
        "levels",
        "parents",
        "delays",
        "functable",
    }
)
_NOT_NODES = frozenset({"visual", "user", "define"})
_NODE_FIELD = re.compile(r"\b(?:kind|states|parents|probs|functable)\s*+=")
_CONTINUED_LINE = re.compile(r"\\\n\s*")


@dataclass
class _Node:
    name: str
    line: int
    lists: dict[str, list[str]] = field(default_factory=dict)
    probs: Floats | None = None
    has_equation: bool = False

    def word(self, key: str, default: str) -> str:
        return " ".join(self.lists.get(key, [default])).upper()

    @property
    def continuous(self) -> bool:
        return self.word("discrete", "TRUE") == "FALSE"

    @property
    def has_table(self) -> bool:
        return self.probs is not None or "functable" in self.lists

    def error(self, message: str) -> FormatError:
        return FormatError(self.line, f"variable {quote(self.name)}: {message}")


def read(data: bytes, draft: Draft) -> None:
    """The variables and tables of a DNET file."""
    scanner = Scanner(data, _SYNTAX)
    scanner.expect("bnet")
    scanner.name("the network's name")
    nodes = []
    for key in _statements(scanner):
        if key == "node":
            nodes.append(_node(scanner))
            continue
        line = scanner.line
        start = scanner.position
        is_block = scanner.peek() != "="
        if is_block and key == "param":
            raise scanner.error(
                f"{quote(scanner.peek())} is a 'param', which stands for the missing parent of a disconnected "
                "link; reconnect or delete the disconnected links in Netica, and save the file again"
            )
        _skip(scanner)
        # Netica has many kinds of block to skip, but a node under a mistyped keyword must not vanish.
        if is_block and key not in _NOT_NODES and _NODE_FIELD.search(scanner.text, start, scanner.position):
            raise FormatError(line, f"expected 'node' before a node's fields, but found {quote(key)}")
    scanner.expect("")
    parents = {parent for node in nodes for parent in node.lists.get("parents", [])}
    # A constant without children is a note or a setting. Kinds are judged first, as they explain the rest.
    nodes = [node for node in nodes if node.word("kind", "") != "CONSTANT" or node.name in parents]
    for node in nodes:
        _check_kind(node, draft)
    for node in nodes:
        kind = node.word("kind", "NATURE")
        if kind == "UTILITY" and "functable" not in node.lists:
            draft.add_unread_utility(node.name, node.line, "has no table of values")
            continue
        if kind == "UTILITY":
            draft.add_utility(node.name, node.line)
            draft.add_table(node.name, node.lists.get("parents", []), node.line, partial(_payoffs, node))
            continue
        (draft.add_decision if kind == "DECISION" else draft.add_variable)(
            node.name, _states(node, draft), node.line
        )
        draft.add_table(node.name, node.lists.get("parents", []), node.line, partial(_table, node))
        if not node.has_table and kind == "NATURE":
            draft.mark_no_table(node.name)
        draft.add_titles(node.name, " ".join(node.lists.get("title", [])), node.lists.get("statetitles", []))
        (draft.add_edges if node.continuous else draft.add_values)(node.name, node.lists.get("levels", []))


def _statements(scanner: Scanner) -> Iterator[str]:
    """The first word of each statement in a block. The caller takes the rest."""
    scanner.expect("{")
    while not scanner.accept("}"):
        yield scanner.name("a field or '}'")
    scanner.accept(";")


def _skip(scanner: Scanner) -> None:
    if scanner.accept("="):
        scanner.skip(";")
    else:
        scanner.names("{")
        scanner.skip("}")
        scanner.accept(";")


def _node(scanner: Scanner) -> _Node:
    line = scanner.line
    node = _Node(scanner.name("a node's name"), line)
    if scanner.peek() == "(":
        raise unsupported(line, f"{quote(node.name)} inherits from a class, as an object-oriented node")
    for key in _statements(scanner):
        if key in node.lists or (key == "probs" and node.probs is not None):
            raise scanner.error(f"variable {quote(node.name)}: its field {quote(key)} is repeated")
        if key == "probs":
            scanner.expect("=")
            node.probs = scanner.numbers(nested=True)
        elif key in _LISTS:
            scanner.expect("=")
            node.lists[key] = _list(scanner)
        else:
            node.has_equation |= key == "equation"
            _skip(scanner)
    return node


def _list(scanner: Scanner) -> list[str]:
    """A value or a nested list, flattened. An empty entry, as in `(, "b")`, keeps its place."""
    found = []
    depth = 0
    last = ""
    while (token := scanner.peek()) != ";" or depth:
        if token in ("(", ")", ","):
            if (last, token) in (("(", ","), (",", ","), (",", ")")):
                found.append("")
            depth += (token == "(") - (token == ")")
            if depth > MAX_DEPTH:
                raise too_deep(scanner.line)
            if depth < 0:
                raise scanner.unexpected(token, "';'")
            scanner.next()
        else:
            found.append(_CONTINUED_LINE.sub("", scanner.name("a value or ')'" if depth else "';'")))
        last = token
    scanner.next()
    return found


def _check_kind(node: _Node, draft: Draft) -> None:
    kind = node.word("kind", "NATURE")
    name = quote(node.name)
    if kind in ("DECISION", "UTILITY"):
        draft.beyond_a_network(node.line, f"{name} is a {kind.lower()} node")
    elif kind != "NATURE":
        raise unsupported(node.line, f"{name} is a {quote(kind.lower())[1:-1]} node")
    if any(delay not in ("", "0") for delay in node.lists.get("delays", [])):
        raise unsupported(node.line, f"{name} has a link with a time delay, as in a dynamic network")
    if node.continuous and not node.lists.get("levels") and kind != "UTILITY":
        raise unsupported(node.line, f"{name} is a continuous node without levels")
    if node.has_equation and not node.has_table and kind != "UTILITY":
        raise unsupported(node.line, f"{name} is an equation node that was not converted to a table")


def _states(node: _Node, draft: Draft) -> list[str]:
    """The states' names, or else their titles, their levels or their positions."""
    levels = node.lists.get("levels", [])
    if node.continuous:
        levels = [low if low == high else f"{low} to {high}" for low, high in itertools.pairwise(levels)]
    named = node.lists.get("states", [])
    titles = node.lists.get("statetitles", [])
    counts = {len(each) for each in (named, levels) if each}
    if "numstates" in node.lists:
        counts.add(parse_count(node.word("numstates", ""), node.line, "a count of states"))
    if len(counts) > 1:
        raise node.error(f"its states, levels and numstates disagree: {min(counts)} or {max(counts)} states")
    count = counts.pop() if counts else len(titles)
    if not named and all(titles) and len(set(titles)) == count:
        named = titles
    return named or told_apart(levels) or draft.numbered_states(count, node.line)


def _table(node: _Node, family: Family) -> Floats:
    results = node.lists.get("functable")
    if results is None:
        if node.probs is None:
            return family.uniform()
        return family.child_fastest(node.probs)
    if node.probs is not None:
        raise node.error("it has both probs and functable, so its table is in doubt")
    positions = {f"#{at}": at for at in range(len(family.states))}
    positions |= {state: at for at, state in enumerate(node.lists.get("states", []))}
    others = [result for result in dict.fromkeys(results) if result not in positions]
    if others and node.lists.get("levels"):
        levels = [parse_number(level, node.line) for level in node.lists["levels"]]
        positions |= _in_ranges(node, levels, others) if node.continuous else _at_levels(levels, others)
    for result in others:
        if result not in positions:
            raise node.error(f"in its functable, {unknown(result, 'one of its states', family.states)}")
    return family.deterministic([positions[result] for result in results])


def _payoffs(node: _Node, family: Family) -> Floats:
    values = dict(enumerate(node.lists.get("levels", []) * (not node.continuous)))
    named = {state: values[at] for at, state in enumerate(node.lists.get("states", [])) if at in values}
    return family.child_fastest(
        np.array([parse_number(named.get(w, w), node.line) for w in node.lists["functable"]])
    )


def _values(results: list[str]) -> Iterator[tuple[str, float]]:
    for result in results:
        with suppress(FormatError):
            yield result, parse_number(result, 0)


def _at_levels(levels: list[float], results: list[str]) -> dict[str, int]:
    """The states of a discrete node that these results are the values of."""
    counts = Counter(levels)
    positions = {level: at for at, level in enumerate(levels) if counts[level] == 1}
    return {
        result: positions[value]
        for result, value in _values(results)
        # A bare whole number might also be a position, so both readings must agree.
        if value in positions and not (result.isdigit() and value < len(levels) and positions[value] != value)
    }


def _in_ranges(node: _Node, levels: list[float], results: list[str]) -> dict[str, int]:
    """The ranges that these results fall in. A range holds its lower end, and the highest holds both."""
    rising = sorted(levels)
    last = len(levels) - 2
    found = {}
    if levels not in (rising, rising[::-1]):
        raise node.error("its levels neither rise nor fall")
    for result, value in _values(results):
        if rising[0] <= value <= rising[-1]:
            below = bisect_left(rising, value)
            through = bisect_right(rising, value)
            # A repeated level is a range of that one value.
            at = below if through - below > 1 else min(through - 1, last)
            found[result] = at if levels[0] <= levels[-1] else last - at
    return found
