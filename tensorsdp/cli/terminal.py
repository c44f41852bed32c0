"""Text for people. Users' names and cells are shown as they are, never obeyed as markup or escape codes."""

import sys
from collections.abc import Iterable, Sequence

from tensorsdp.text import aligned, printable


def show(text: str = "") -> None:
    """Print lines of a command's result."""
    print("\n".join(map(printable, text.split("\n"))))


def say(message: str) -> None:
    """Print lines about a command's work, apart from its result."""
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def show_table(
    names: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Iterable[int] = (),
    least: Sequence[int] = (),
    header: bool = True,
) -> list[int]:
    """Print aligned columns, those at the positions in `right` to the right. No cell is cut or wrapped.

    It gives the columns' widths. To continue the table, pass those as `least`, with no `header`.
    """
    lines = aligned([names, *rows], right, least)
    print("\n".join(lines if header else lines[2:]), end="\n" if header or lines[2:] else "")
    return [len(rule) for rule in lines[1].split()]
