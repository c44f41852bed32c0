"""`tensorsdp info`."""

from tensorsdp.cli.flags import (
    BinsPath,
    DecimalMark,
    NetworkPath,
    ThousandsMark,
    load_model,
    notation_of,
)
from tensorsdp.cli.question import QuestionPath
from tensorsdp.cli.terminal import show, show_table
from tensorsdp.text import counted, printable


def info(
    network: NetworkPath,
    question: QuestionPath = None,
    bins: BinsPath = None,
    decimal: DecimalMark = None,
    thousands: ThousandsMark = None,
) -> None:
    """List a network's variables, with their states, parents, bins and titles; and any decisions and utilities."""

    whole = load_model(network, bins, notation_of(decimal, thousands))
    model = whole.network
    names = model.variables
    links = sum(len(model.parents(name)) for name in names)
    show(f"{counted(len(names), 'variable')}, {counted(links, 'link')}\n")
    columns = {
        "variable": list(names),
        "states": [_listed(model.states(name)) for name in names],
        "parents": [_listed(model.parents(name)) for name in names],
        "bins": [" ".join(map(str, (model.bins(name) or {}).values())) for name in names],
        "learned as": [str(model.column(name) or "") for name in names],
        "title": [model.title(name) if model.title(name) != name else "" for name in names],
    }
    shown = {title: cells for title, cells in columns.items() if any(cells) or title == "parents"}
    show_table(list(shown), zip(*shown.values(), strict=True))
    if whole.decisions:
        show("\n" + printable(f"decisions: {_listed(whole.decisions)}"))
    if whole.utilities:
        show()
        rows = [
            (n, _listed(tuple(u.parents)), f"{u.table.min():g}", f"{u.table.max():g}")
            for n, u in whole.utilities.items()
        ]
        show_table(["utility", "parents", "least", "most"], rows, right=(2, 3))
    if whole.transitions:
        show()
        later = [(name, ", ".join(map(str, parents))) for name, (parents, _) in whole.transitions.items()]
        show_table(["variable", "parents from the second row on"], later)


def _listed(names: tuple[str, ...]) -> str:
    """Names as a flag would take them."""
    return ", ".join(name.replace(",", "\\,") for name in names)
