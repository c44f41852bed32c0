"""A network as BIF text that reads back bit for bit."""

import itertools
import re
from collections.abc import Iterator

from tensorsdp.errors import NetworkError
from tensorsdp.io.networks.properties import VERSION, column_text, table_text, titles_text
from tensorsdp.model.bins import interval_in
from tensorsdp.model.network import Network, labels_of, nodes_of
from tensorsdp.text import quote

# Not every reader takes quotes, so they are kept for the names that need them.
_PLAIN = re.compile(r"[\w.+\-<>=/]+", re.ASCII)
_KEYWORDS = frozenset(
    {"network", "variable", "probability", "property", "type", "discrete", "table", "default"}
)
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
_LINE_BREAK = re.compile("[\n\r]")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})
_ENTRIES_AT_ONCE = 2**16


def bif_text(network: Network) -> Iterator[str]:
    """The file's text, piece by piece. A name that cannot be written is refused before the first piece."""
    names = {name: _spelled(name) for name in network.variables}
    states = {name: [_spelled(state) for state in network.states(name)] for name in names}
    is_learned = any(node.labels.column or node.labels.table for node in nodes_of(network).values())
    has_line_breaks = any(
        _LINE_BREAK.search(each) for name in names for each in (name, *network.states(name))
    )
    version = f'  property tensorsdp_format = "{VERSION}";\n' if is_learned or has_line_breaks else ""
    yield f"network unknown {{\n{version}}}\n"
    for name, spelled in names.items():
        kind = f"type discrete [ {len(states[name])} ] {{ {', '.join(states[name])} }};"
        bins = network.bins(name)
        exact = getattr(labels_of(network, name).bins, "exact", False)
        if bins and (exact or bins != dict(zip(bins, map(interval_in, bins), strict=True))):
            intervals = " ".join(str(each).replace(" ", "") for each in bins.values())
            kind += f'\n  property tensorsdp_bins = "{intervals}";'
        if exact:
            kind += '\n  property tensorsdp_edges = "exact";'
        if labels_of(network, name).no_table:
            kind += '\n  property tensorsdp_table = "none";'
        if column := labels_of(network, name).column:
            kind += f'\n  property tensorsdp_column = "{column_text(column)}";'
        if table := labels_of(network, name).table:
            kind += f'\n  property tensorsdp_learned = "{table_text(table)}";'
        if labels_of(network, name).mixes:
            kind += '\n  property tensorsdp_mixes = "yes";'
        if titles := titles_text(labels_of(network, name).title, labels_of(network, name).state_titles):
            kind += f'\n  property tensorsdp_titles = "{titles}";'
        yield f"variable {spelled} {{\n  {kind}\n}}\n"
    for name, spelled in names.items():
        parents = network.parents(name)
        given = f" | {', '.join(names[parent] for parent in parents)}" if parents else ""
        yield f"probability ( {spelled}{given} ) {{\n"
        # Rows carry their labels, because readers disagree on the order of a flat table.
        labels = itertools.product(*(states[parent] for parent in parents))
        rows = network.table(name).reshape(-1, len(states[name]))
        step = max(1, _ENTRIES_AT_ONCE // rows.shape[1])
        for start in range(0, len(rows), step):
            for row in rows[start : start + step].tolist():
                label = f"({', '.join(next(labels))})" if parents else "table"
                yield f"  {label} {', '.join(map(repr, row))};\n"
        yield "}\n"


def _spelled(name: str) -> str:
    if _PLAIN.fullmatch(name) and "//" not in name and name not in _KEYWORDS:
        return name
    if found := _UNWRITABLE.search(name):
        raise NetworkError(
            f"the name {quote(name)} cannot be written as BIF, since it holds {quote(found[0])}; rename it"
        )
    return f'"{name.translate(_ESCAPES)}"'
