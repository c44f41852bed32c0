"""XMLBIF 0.2 and 0.3, as JavaBayes, Weka, SamIam, pgmpy, aGrUM and others write it."""

from functools import partial

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.io.networks import agrum
from tensorsdp.io.networks.draft import Draft, Family
from tensorsdp.io.networks.limits import unsupported
from tensorsdp.io.networks.rows import TableRows
from tensorsdp.io.networks.xml_tree import Element, not_understood, parse_xml
from tensorsdp.text import quote

_CHILDREN = {
    "bif": {"network"},
    "network": {"variable", "definition", "probability"},
    "variable": {"name", "type", "outcome", "value", "property"},
    "definition": {"for", "given", "table"},
    "probability": {"for", "given", "table", "entry", "default"},
    "entry": {"value", "table"},
    "default": {"table"},
}
# Tools add elements of their own to these, such as positions. Within a table, one could change its meaning.
_EXTENSIBLE = frozenset({"bif", "network", "variable"})
_CHANCE = frozenset({"nature", "chance", "discrete"})
_VERSIONS = {"probability": "0.2", "definition": "0.3"}


def read(data: bytes, draft: Draft) -> None:
    """The variables and tables of an XMLBIF file."""
    root = parse_xml(agrum.valid_xml(data), "bif", _keep)
    network = root.one("network")
    for variable in network.all("variable"):
        name = variable.one("name").text
        kinds = [variable.attributes.get("type", "nature"), *(each.text for each in variable.all("type"))]
        kind = next((each for each in kinds if each.lower() not in _CHANCE), "")
        what = f"variable {quote(name)} has the type {quote(kind)}"
        states = variable.all("outcome", "value")
        if kind.lower() in ("decision", "utility"):
            draft.beyond_a_network(variable.line, what)
        elif kind:
            raise unsupported(variable.line, what)
        if kind.lower() == "utility":
            draft.add_utility(name, variable.line)
        else:
            (draft.add_decision if kind else draft.add_variable)(
                name, [each.text for each in states], variable.line
            )
        pairs = (each.text.partition("=") for each in variable.all("property"))
        draft.add_titles(name, {key.strip(): value.strip() for key, _, value in pairs}.get("description", ""))
    for block in network.all("definition", "probability"):
        build = partial(_table, block, root.attributes.get("version"))
        draft.add_table(block.one("for").text, [each.text for each in block.all("given")], block.line, build)


def _keep(parent: Element, element: Element) -> bool:
    if element.tag in _CHILDREN.get(parent.tag, ()):
        return True
    if parent.tag in _EXTENSIBLE or "property" in (parent.tag, element.tag):
        return False
    raise not_understood(parent, element)


def _table(block: Element, version: str | None, family: Family) -> Floats:
    flat = block.optional("table")
    if flat is not None and version in _VERSIONS.values() and version != _VERSIONS[block.tag]:
        if block.all("entry", "default"):
            raise family.error(f"<entry> and <default> are not part of XMLBIF {version}")
        return _in_either_order(flat.numbers(), family)
    if block.tag == "definition":
        return family.child_fastest(block.one("table").numbers())
    rows = TableRows(family)
    if flat is not None:
        rows.set_flat(flat.numbers(), flat.line)
    for default in block.all("default"):
        rows.set_default(default.one("table").numbers(), default.line)
    for entry in block.all("entry"):
        rows.add([each.text for each in entry.all("value")], entry.one("table").numbers(), entry.line)
    return rows.table()


def _in_either_order(values: Floats, family: Family) -> Floats:
    """A table whose tag is of one version in a file of the other. Only one order may give distributions."""
    tables = [family.child_fastest(values), family.child_slowest(values)]
    with np.errstate(all="ignore"):
        valid = [table for table in tables if np.allclose(table.sum(axis=-1), 1, atol=0.02)]
    if len(valid) == 2 and not np.array_equal(valid[0], valid[1]):
        raise family.error("its tag and the file's VERSION disagree on the order of its table, and both fit")
    return (valid or tables)[0]
