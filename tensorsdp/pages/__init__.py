"""Sentences and tables for people, which can be printed or shown as HTML. Users' text stays text in both."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tensorsdp.text import aligned, printable

SHOWN_ROWS = 10
"""Of a table in a notebook."""


class Grid(NamedTuple):
    """A table."""

    names: Sequence[str]
    rows: Sequence[Sequence[object]]
    right: Sequence[int] = ()
    """The columns that are set to the right, as numbers are."""
    title: str = ""


Part = str | Grid
"""A string is a line or a paragraph. An empty one leaves a gap."""


def as_text(parts: Iterable[Part]) -> str:
    lines = []
    for part in parts:
        if isinstance(part, str):
            lines.append(part)
        else:
            lines += ["", part.title, ""] if part.title else []
            lines += aligned([part.names, *part.rows], part.right)
    return "\n".join(map(printable, lines))


def as_html(parts: Iterable[Part]) -> str:
    """For a notebook."""
    return render("notebook.html", parts=list(parts))


def render(template: str, **values: Any) -> str:
    """One of the templates beside this module. Every value is escaped, and its control characters are spelt out."""
    return _templates().get_template(template).render(values)


def shown(cell: object) -> str:
    """A cell of a result.

    >>> shown(0.123456789), shown(float("nan")), shown(("A", "B")), shown({"A": "x"})
    ('0.1235', '', 'A, B', 'A=x')
    """
    if isinstance(cell, dict):
        return ", ".join(f"{name}={state}" for name, state in cell.items())
    if isinstance(cell, tuple):
        return ", ".join("+".join(each) if isinstance(each, tuple) else str(each) for each in cell)
    if isinstance(cell, float):
        return "" if cell != cell else f"{cell:.4g}" if not 0.99995 <= cell < 1 - 1e-12 else f"{cell:.12g}"
    return "" if cell is None else str(cell)


@functools.cache
def _templates() -> Any:
    import jinja2
    from markupsafe import Markup

    return jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
    )
