"""The Bayesian Interchange Format, as JavaBayes, bnlearn, pgmpy, aGrUM and others write it."""

import re
from functools import partial

from tensorsdp.contraction.arrays import Floats
from tensorsdp.io.networks.bare_names import BareNames
from tensorsdp.io.networks.draft import Draft, Family
from tensorsdp.io.networks.limits import MAX_DEPTH, FormatError, too_deep, unsupported
from tensorsdp.io.networks.numbers import parse_count
from tensorsdp.io.networks.properties import VERSION, column_from, table_from, titles_from
from tensorsdp.io.networks.rows import TableRows
from tensorsdp.io.networks.scanner import Scanner, Syntax
from tensorsdp.model.bins import interval_in
from tensorsdp.text import printable, quote

_SYNTAX = Syntax("//", marks="(){};|", blanks=",")

# Square brackets are no punctuation, since unquoted states hold them.
_DISCRETE = re.compile(r"\s*+discrete\s*+(?:\[\s*+([^\s\]]*+)\s*+\])?")
_PROPERTY_MARK = re.compile(r'[(){};"]|\n\s*+')
_STATEMENT = re.compile(r"\(|(?:property|type|table|default|variable|probability)\b")
_OUR_PROPERTY = re.compile(r'\s*+tensorsdp_(\w++)\s*+=\s*+"([^"]*+)"')
_FUNCTION = re.compile(r'[\s"]*+function\b', re.IGNORECASE)

# The places where bare names stand: before a block, in a list of states, and before a row's numbers.
_BARE_HEADING = re.compile(r'([^{}"\n]*+)\s*+(?=\{)')
_BARE_STATES = re.compile(r'([^{}"]*+)\}')
_BARE_LABELS = re.compile(r'\(([^"\n]*?)\)(?=[^();]*+;[\s(}])')
_ONE_WORD = re.compile(r"[\s,]*+[^\s,();|]*+[\s,]*+")
_PUNCTUATION = re.compile(r"[();|]")


def read(data: bytes, draft: Draft) -> None:
    """The variables and tables of a BIF file."""
    scanner = Scanner(data, _SYNTAX)
    bare = BareNames()
    in_network = False
    while True:
        ends = ("}",) if in_network else ("network", "")
        keyword = scanner.expect("variable", "probability", "property", *ends)
        if keyword == "variable":
            _variable(scanner, draft, bare)
        elif keyword == "probability":
            line = scanner.line
            name, parents = _family(scanner, bare)
            draft.add_table(name, parents, line, partial(_table, scanner, bare, *scanner.block()))
        elif keyword == "property":
            _check_version(scanner)
            _skip_property(scanner)
        elif keyword == "network":
            _bare_heading(scanner)
            scanner.names("{")
            in_network = True
        elif keyword == "}":
            in_network = False
        else:
            return
        scanner.accept(";")


def _check_version(scanner: Scanner) -> None:
    """Only files that tensorsdp wrote have one, and only they may have an escaped line break in a name."""
    found = _OUR_PROPERTY.match(scanner.text, scanner.position)
    if found is None or found[1] != "format":
        return
    if found[2] != str(VERSION):
        raise scanner.error(
            f"it has the format version {quote(found[2])}, and this release reads only version {VERSION}; "
            "upgrade tensorsdp"
        )
    scanner.escapes |= {"n": "\n", "r": "\r"}


def _bare_heading(scanner: Scanner) -> str | None:
    """Take the text before a "{", if it has no quotes and is more than one word."""
    heading = _BARE_HEADING.match(scanner.text, scanner.position)
    if heading is None or _ONE_WORD.fullmatch(heading[1]):
        return None
    scanner.position = heading.end()
    return heading[1].strip()


def _family(scanner: Scanner, bare: BareNames) -> tuple[str, list[str]]:
    start = scanner.position
    heading = _bare_heading(scanner) if bare.has_bare_variable else None
    if heading and heading[0] + heading[-1] == "()":
        return bare.family(heading[1:-1], scanner.line)
    scanner.position = start
    return scanner.family(optional_bar=True)


def _variable(scanner: Scanner, draft: Draft, bare: BareNames) -> None:
    line = scanner.line
    if name := _bare_heading(scanner):
        bare.add_bare_variable(name)
    else:
        name = scanner.name("a variable's name")
    bare.variables.add(name)
    scanner.expect("{")
    states = None
    ours = {}
    while (keyword := scanner.expect("type", "property", "}")) != "}":
        if keyword == "property":
            if found := _OUR_PROPERTY.match(scanner.text, scanner.position):
                ours[found[1]] = found[2]
            _skip_property(scanner)
        elif states is None:
            states = _states(scanner, name, bare)
        else:
            raise scanner.error(f"variable {quote(name)}: its type is repeated")
    draft.add_variable(name, states or [], line)
    try:
        column = column_from(ours["column"], states or []) if "column" in ours else None
        table = table_from(ours["learned"]) if "learned" in ours else None
    except ValueError as error:
        message = (
            f"variable {quote(name)}: what it remembers of its table is damaged ({error}); learn it again"
        )
        raise FormatError(line, printable(message)) from None
    if column or table:
        draft.add_learned(name, column, table)
    if "bins" in ours:
        intervals = [interval_in(word) or word for word in ours["bins"].split()]
        draft.add_bins(name, intervals, exact=ours.get("edges") == "exact")
    if ours.get("table") == "none":
        draft.mark_no_table(name)
    if ours.get("mixes") == "yes":
        draft.mark_mixing(name)
    if "titles" in ours:
        draft.add_titles(name, *titles_from(ours["titles"]))


def _states(scanner: Scanner, name: str, bare: BareNames) -> list[str]:
    discrete = _DISCRETE.match(scanner.text, scanner.position)
    if discrete is None:
        kind = scanner.name("'discrete'")
        raise unsupported(scanner.line, f"variable {quote(name)} has the type {quote(kind)}")
    scanner.position = discrete.end()
    scanner.expect("{")
    count = None if discrete[1] is None else parse_count(discrete[1], scanner.line, "a count of states")
    states = _bare_states(scanner, name, count, bare) or scanner.names("}")
    if count not in (None, len(states)):
        raise scanner.error(f"variable {quote(name)}: it declares {count} states, but lists {len(states)}")
    scanner.accept(";")
    return states


def _bare_states(scanner: Scanner, name: str, count: int | None, bare: BareNames) -> list[str] | None:
    """Take a list of states without quotes, if it holds punctuation or more than `count` words."""
    listed = _BARE_STATES.match(scanner.text, scanner.position)
    if listed is None or count is None:
        return None
    text = listed[1]
    if len(text.replace(",", " ").split()) <= count and not _PUNCTUATION.search(text):
        return None
    scanner.position = listed.end()
    return bare.states(name, text, count, scanner.line)


def _skip_property(scanner: Scanner) -> None:
    """Pass over free text. Where its ";" is missing, it ends before the next statement or with its block."""
    text = scanner.text
    closers = ""
    while match := _PROPERTY_MARK.search(text, scanner.position):
        mark = match[0][0]
        scanner.position = match.end()
        if mark == '"':
            string = _SYNTAX.string.match(text, match.start())
            assert string is not None
            scanner.position = string.end()
        elif mark in "({":
            closers += ")" if mark == "(" else "}"
            if len(closers) > MAX_DEPTH:
                raise too_deep(scanner.line)
        elif closers.endswith(mark):
            closers = closers[:-1]
        elif mark == "}":
            scanner.position = match.start()
            return
        elif mark == ";" or (mark == "\n" and _STATEMENT.match(text, scanner.position)):
            return
    raise scanner.error("this property has no ';' before the end of the file")


def _table(scanner: Scanner, bare: BareNames, start: int, end: int, family: Family) -> Floats:
    scanner.position = start
    rows = TableRows(family)
    has_bare_labels = not bare.with_bare_states.isdisjoint(family.parents)
    known = [set(states) for states in family.parents.values()] if has_bare_labels else []
    while True:
        if scanner.peek() == "(":
            if has_bare_labels and (labels := _BARE_LABELS.match(scanner.text, scanner.position, end + 1)):
                line = scanner.line
                scanner.position = labels.end()
                rows.add(bare.labels(labels[1], known, line), scanner.numbers(), line)
            else:
                rows.scan(scanner, end)
            continue
        keyword = scanner.expect("(", "table", "default", "property", "}")
        if keyword == "table":
            rows.set_flat(scanner.numbers(), scanner.line)
        elif keyword == "default":
            rows.set_default(scanner.numbers(), scanner.line)
        elif keyword == "property":
            if _FUNCTION.match(scanner.text, scanner.position):
                raise family.function_error(scanner.line)
            _skip_property(scanner)
        elif scanner.start == end:
            return rows.table()
        else:
            raise family.error("the braces of its table do not match", scanner.line)
