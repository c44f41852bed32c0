"""`tensorsdp info`."""

import shutil
import textwrap

from tensorsdp.cli.flags import (
    BinsPath,
    DecimalMark,
    NetworkPath,
    ThousandsMark,
)
from tensorsdp.cli.question import QuestionFile
from tensorsdp.cli.terminal import show, show_table
from tensorsdp.text import aligned, counted, printable

_USUAL_WIDTH = 120


def info(
    network: NetworkPath,
    question: QuestionFile = None,
    bins: BinsPath = None,
    decimal: DecimalMark = None,
    thousands: ThousandsMark = None,
) -> None:
    """List a network's variables, with their states, parents, bins and titles; and any decisions and utilities."""

    whole = question.model(network)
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
    rows = list(zip(*shown.values(), strict=True))
    width = shutil.get_terminal_size((_USUAL_WIDTH, 24)).columns
    if max(map(len, aligned([list(shown), *rows]))) <= width:
        show_table(list(shown), rows)
    else:
        _show_stacked(list(shown), rows, width)
    if whole.decisions:
        show("\n" + printable(f"decisions: {_listed(whole.decisions)}"))
    if whole.utilities:
        show()
        utilities = [
            (n, _listed(tuple(u.parents)), f"{u.table.min():g}", f"{u.table.max():g}")
            for n, u in whole.utilities.items()
        ]
        show_table(["utility", "parents", "least", "most"], utilities, right=(2, 3))
    if whole.transitions:
        show()
        later = [(name, ", ".join(map(str, parents))) for name, (parents, _) in whole.transitions.items()]
        show_table(["variable", "parents from the second row on"], later)


def _show_stacked(titles: list[str], rows: list[tuple[str, ...]], width: int) -> None:
    """A few lines for each variable, where a table would be wider than the terminal."""
    for name, *cells in rows:
        show(printable(name))
        for title, cell in zip(titles[1:], cells, strict=True):
            if cell:
                text = f"  {title:<12}{printable(cell)}"
                show(textwrap.fill(text, max(width, 40), subsequent_indent=" " * 14, break_on_hyphens=False))


def _listed(names: tuple[str, ...]) -> str:
    """Names as a flag would take them."""
    return ", ".join(name.replace(",", "\\,") for name in names)
