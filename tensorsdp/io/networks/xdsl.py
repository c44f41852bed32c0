"""The XDSL format of GeNIe and SMILE."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, zip_longest

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.io.networks import agrum
from tensorsdp.io.networks.draft import Draft, Family, checked_size, told_apart
from tensorsdp.io.networks.limits import FormatError, unsupported
from tensorsdp.io.networks.numbers import parse_count, parse_number
from tensorsdp.io.networks.xml_tree import Element, not_understood, parse_xml
from tensorsdp.model.time import previous
from tensorsdp.text import listing, quote, unknown

_UTILITIES = ("utility", "mau", "maux")
_STATES = {"state", "intervals", "pointvalues"}
_CHILDREN = {
    "smile": {"nodes", "dynamic", "extensions"},
    "nodes": {"cpt", "deterministic", "noisymax", "decision", "utility", "mau", "maux"},
    "dynamic": {"cpt", "deterministic", "noisymax", *_UTILITIES},
    "decision": {*_STATES, "parents"},
    "utility": {"parents", "utilities"},
    "mau": {"parents", "weights"},
    "maux": {"parents", "expression"},
    "cpt": {*_STATES, "parents", "probabilities"},
    "deterministic": {*_STATES, "parents", "resultingstates"},
    "noisymax": {*_STATES, "parents", "strengths", "parameters"},
}
_DISPLAY = frozenset({"extensions", "genie", "submodel", "node", "name"})
# Notes and the costs of observing have no bearing on a table.
_IGNORED = frozenset({"property", "properties", "documentation", "cost"})
_KINDS = {
    "mau": "a multi-attribute utility",
    "maux": "a multi-attribute utility",
    "equation": "an equation",
    "noisyadder": "a noisy-adder",
}
_FAR_FROM_ONE = 0.02


def read(data: bytes, draft: Draft) -> None:
    """The variables and tables of an XDSL file. Nodes and states are named by their ids."""
    root = parse_xml(agrum.valid_xml(data), "smile", partial(_keep, draft))
    titles = dict(_titles(root))
    build = partial(_table, agrum.signed(data))
    for node in root.one("nodes").children:
        name = node.attribute("id")
        parents = _words(node, "parents")
        if node.tag == "maux":
            draft.add_unread_utility(name, node.line, "is given by a formula")
            continue
        if node.tag in _UTILITIES and node.attributes.get("dynamic", "plate") != "plate":
            draft.add_unread_utility(name, node.line, "belongs only to the first or the last slice")
            continue
        if node.tag in _UTILITIES:
            draft.add_utility(name, node.line)
        else:
            (draft.add_decision if node.tag == "decision" else draft.add_variable)(
                name, _states(node), node.line
            )
        if node.tag == "mau":
            weights = node.one("weights").numbers().tolist()
            if not len(weights) == len(parents) == len(set(parents)):
                raise FormatError(
                    node.line, f"the utility {quote(name)} needs one weight for each of its parents"
                )
            draft.parts.sums[name] = dict(zip(parents, weights, strict=True))
            draft.add_table(name, [], node.line, Family.uniform)
            continue
        draft.add_table(name, parents, node.line, partial(build, node, _ids(node)))
        draft.add_titles(
            name, titles.get(name, ""), [each.attributes.get("label", "") for each in node.all("state")]
        )
        if edges := _words(node, "intervals"):
            draft.add_edges(name, edges)
        draft.add_values(name, _words(node, "pointvalues"))
    _add_transitions(root, draft, build)


def _add_transitions(root: Element, draft: Draft, build: Callable[..., Floats]) -> None:
    """A node of the *plate* is repeated in each slice. Its table there spans its ordinary parents, then the delayed."""
    nodes = {node.attribute("id"): node for node in root.one("nodes").children}
    nodes = {name: node for name, node in nodes.items() if node.tag not in _UTILITIES}
    plate = {name for name, node in nodes.items() if "dynamic" in node.attributes}
    for name, node in nodes.items() if plate else ():
        if name not in plate:
            if repeated := plate.intersection(_words(node, "parents")):
                raise FormatError(
                    node.line,
                    f"{quote(name)} lies outside the slices, but its parent {listing(repeated)} does not",
                )
            draft.parts.transitions[name] = (previous(name),), np.eye(len(draft.states(name, node.line)))
    for later in (each for section in root.all("dynamic") for each in section.children):
        name = later.attribute("id")
        line = later.line
        delayed = _words(later, "parents")
        if later.tag in _UTILITIES:
            draft.parts.unread_utilities.append(
                f"line {line}: the utility {quote(name)} spans several slices"
            )
            continue
        if later.attribute("order") != "1":
            raise FormatError(
                line,
                f"{quote(name)} has a delay of {quote(later.attribute('order'))} steps; only 1 can be tracked",
            )
        if name not in plate or name in draft.parts.transitions:
            raise FormatError(
                line, f"{quote(name)} has a table for later slices, but is not repeated, or has two"
            )
        ordinary = _words(nodes[name], "parents")
        states = draft.states(name, line)
        given = {each: draft.states(each, line) for each in ordinary}
        given |= {f"{each} (delayed)": draft.states(each, line) for each in delayed}
        shape = (*map(len, given.values()), len(states))
        checked_size(name, shape, line)
        table = build(later, _ids(nodes[name]), Family(name, states, given, shape, line))
        draft.parts.transitions[name] = (*ordinary, *map(previous, delayed)), table


def _titles(element: Element) -> Iterator[tuple[str, str]]:
    """The display names, which stand among GeNIe's extensions."""
    for child in element.all("extensions", "genie", "submodel", "node"):
        if child.tag != "node":
            yield from _titles(child)
        elif names := child.all("name"):
            yield child.attributes.get("id", ""), names[0].text


def _keep(draft: Draft, parent: Element, element: Element) -> bool:
    if parent.tag in ("nodes", "dynamic"):
        name = quote(element.attribute("id"))
        kind = _KINDS.get(element.tag, f"a {element.tag}")
        if element.tag not in _CHILDREN[parent.tag]:
            raise unsupported(element.line, f"{name} is {kind} node")
        if element.tag in ("decision", *_UTILITIES):
            draft.beyond_a_network(element.line, f"{name} is {kind} node")
        if "dynamic" in element.attributes:
            draft.beyond_a_network(element.line, f"{name} is a node of a dynamic network")
            if (place := element.attributes["dynamic"]) != "plate" and element.tag not in _UTILITIES:
                raise FormatError(
                    element.line, f"{name} belongs only to the first or the last slice ({quote(place)})"
                )
    if element.tag == "dynamic" and parent.tag == "smile":
        draft.beyond_a_network(element.line, "this is a dynamic network")
    if element.tag in _CHILDREN.get(parent.tag, ()):
        return True
    if parent.tag in _DISPLAY:
        return element.tag in _DISPLAY
    if parent.tag in ("smile", "state") or element.tag in _IGNORED:
        return False
    raise not_understood(parent, element)


def _words(node: Element, tag: str) -> list[str]:
    element = node.optional(tag)
    return [] if element is None else element.text.split()


def _ids(node: Element) -> list[str]:
    return [state.attributes.get("id", "") for state in node.all("state")]


def _states(node: Element) -> list[str]:
    """The states' ids. A state without one is named after its interval or its value."""
    ids = _ids(node)
    numbers = node.optional("intervals") or node.optional("pointvalues")
    if numbers is None or (ids and all(ids)):
        return [state.attribute("id") for state in node.all("state")]
    where = f"variable {quote(node.attribute('id'))}"
    words = numbers.text.split()
    values = [parse_number(word, numbers.line) for word in words]
    names = words
    if numbers.tag == "intervals":
        if not all(low <= high for low, high in pairwise(values)):
            raise FormatError(numbers.line, f"{where}: the edges of its intervals do not rise")
        names = _intervals(words, values)
    if ids and len(ids) != len(names):
        raise FormatError(
            numbers.line, f"{where}: it has {len(ids)} states, but <{numbers.tag}> for {len(names)}"
        )
    return [given or name for given, name in zip_longest(ids, told_apart(names))]


def _intervals(words: list[str], edges: list[float]) -> list[str]:
    """Names such as `[0, 5)`, `[5, 5]` and `(5, 9]`, in which each finite edge belongs to one interval."""
    words = [str(edge) if math.isinf(edge) else word for word, edge in zip(words, edges, strict=True)]
    names = []
    after_point = False
    for at, (low, high) in enumerate(pairwise(edges)):
        is_point = low == high
        is_last = at == len(edges) - 2
        opening = "(" if math.isinf(low) or (after_point and not is_point) else "["
        closing = "]" if math.isfinite(high) and (is_point or is_last) else ")"
        names.append(f"{opening}{words[at]}, {words[at + 1]}{closing}")
        after_point = is_point
    return names


def _table(from_agrum: bool, node: Element, ids: list[str], family: Family) -> Floats:
    if node.tag == "deterministic":
        return _deterministic(node, ids, family)
    if node.tag == "noisymax":
        return _noisy_max(node, family)
    table = family.child_fastest(
        node.one("utilities" if node.tag == "utility" else "probabilities").numbers()
    )
    # The order is not simply turned round, because another version of pyAgrum may write the right one.
    if from_agrum and agrum.order_matters(table):
        raise family.error(f"the file names aGrUM as its writer. {agrum.REVERSED_PARENTS}")
    return table


def _deterministic(node: Element, ids: list[str], family: Family) -> Floats:
    results = node.one("resultingstates")
    if tuple(ids) != family.states:
        raise family.error(
            "its states have no ids, so its resulting states could be positions or values; "
            "give the states ids, or make it a chance node"
        )
    positions = {state: at for at, state in enumerate(family.states)}
    try:
        return family.deterministic([positions[state] for state in results.text.split()])
    except KeyError as error:
        raise family.error(unknown(error.args[0], "one of its states", positions), results.line) from None


def _noisy_max(node: Element, family: Family) -> Floats:
    """Each parent, and the leak, draws a state of the child, and the earliest of those states wins."""
    *sizes, width = family.shape
    strengths = [parse_count(word, node.line, "a state's position") for word in _words(node, "strengths")]
    strengths = strengths or [at for size in sizes for at in range(size)]
    family.check_count(len(strengths), sum(sizes), "strengths")
    parameters = node.one("parameters")
    values = parameters.numbers()
    family.check_count(len(values), (sum(sizes) + 1) * width, "noisy-MAX parameters", parameters.line)
    draws = values.reshape(-1, width)
    # In a product, one wrong distribution could make up for another and pass the validator.
    if not (0 <= draws.min() <= draws.max() <= 2 and np.abs(draws.sum(axis=1) - 1).max() <= _FAR_FROM_ONE):
        raise family.error("its noisy-MAX parameters are not distributions", parameters.line)
    table = draws[-1:]
    start = 0
    for parent, size in zip(family.parents, sizes, strict=True):
        order = strengths[start : start + size]
        if sorted(order) != list(range(size)):
            raise family.error(f"its strengths do not list each state of {quote(parent)} once")
        table = _earliest(table, draws[start : start + size][np.argsort(order)])
        start += size
    return table.reshape(family.shape)


def _earliest(first: Floats, second: Floats) -> Floats:
    """The distribution of the earlier of two independent states, for each pair of rows.

    It is Pr(A = j) Pr(B >= j) + Pr(A > j) Pr(B = j). The usual difference of tails would lose small entries.
    """
    table = first[:, None] * _tails(second)
    table[..., :-1] += _tails(first)[:, None, 1:] * second[:, :-1]
    return table.reshape(-1, table.shape[-1])


def _tails(rows: Floats) -> Floats:
    return rows[:, ::-1].cumsum(axis=1)[:, ::-1]
