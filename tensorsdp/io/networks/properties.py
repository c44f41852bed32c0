"""Titles, and what a learned network remembers, as properties of a BIF file. `docs/networks.md` describes the format.

Each value is written as the query of a URL is. So it holds no quote, brace or semicolon that another program could
trip over, whatever the names in it.
"""

import math
from collections.abc import Sequence
from urllib.parse import parse_qs, urlencode

from tensorsdp.model.learned import KINDS, OTHER, UNANSWERED, LearnedColumn, LearnedTable
from tensorsdp.model.notation import number_in

VERSION = 1
_SWITCHES = ("declared", "has_other", "unanswered")


def column_text(column: LearnedColumn) -> str:
    """
    >>> column_text(LearnedColumn("whole numbers", (7.0, "not asked"), (0.0, 3.0)))
    'kind=whole+numbers&range=0.0&range=3.0&missing=7.0&missing=not+asked'
    """
    fields: dict[str, object] = {"kind": column.kind, "range": column.range or ()}
    fields["missing"] = column.missing or ()
    if column.missing == ():
        fields["no_missing"] = "yes"
    if column.percent is not None:
        fields["percent"] = column.percent
    fields |= {name: "yes" for name in _SWITCHES if getattr(column, name)}
    return urlencode(fields, doseq=True)


def column_from(text: str, states: Sequence[str]) -> LearnedColumn:
    """It raises a ValueError if the text is damaged, or does not fit the variable's states."""
    fields = _fields(text, {"kind", "range", "missing", "no_missing", "percent", *_SWITCHES})
    (kind,) = (each for each in KINDS if [each] == fields.get("kind"))
    codes = tuple(code if number_in(code) is None else float(code) for code in fields.get("missing", ()))
    seen = None
    if "range" in fields or kind == "whole numbers":
        low, high = map(float, fields.get("range", ()))
        if not -math.inf < low <= high < math.inf:
            raise ValueError("its range does not rise")
        seen = low, high
    column = LearnedColumn(
        kind,
        codes if codes or "no_missing" in fields else None,
        seen,
        declared="declared" in fields,
        has_other="has_other" in fields,
        unanswered="unanswered" in fields,
        percent=float(fields["percent"][0]) if "percent" in fields else None,
    )
    if (column.has_other and OTHER not in states) or (column.unanswered and states[-1] != UNANSWERED):
        raise ValueError("it speaks of a state that the variable does not have")
    if kind == "whole numbers":
        wholes = [int(state) for state in states[: len(states) - column.unanswered]]
        if not wholes or wholes != sorted(wholes):
            raise ValueError("the variable's states do not rise")
    return column


def table_text(table: LearnedTable) -> str:
    sets = [urlencode({"column": names}, doseq=True) for names in table.one_of]
    fields = {"digest": table.digest, "ignored": table.ignored, "left_out": table.left_out, "one_of": sets}
    return urlencode(fields, doseq=True)


def table_from(text: str) -> LearnedTable:
    """It raises a ValueError if the text is damaged."""
    fields = _fields(text, {"digest", "ignored", "left_out", "one_of"})
    (digest,) = fields.get("digest", [])
    sets = tuple(tuple(_fields(each, {"column"})["column"]) for each in fields.get("one_of", ()))
    return LearnedTable(digest, tuple(fields.get("ignored", ())), tuple(fields.get("left_out", ())), sets)


def titles_text(title: str, state_titles: Sequence[str]) -> str:
    return urlencode({"title": title or (), "state": state_titles}, doseq=True, errors="replace")


def titles_from(text: str) -> tuple[str, list[str]]:
    fields = parse_qs(text, keep_blank_values=True)
    return fields.get("title", [""])[0], fields.get("state", [])


def _fields(text: str, known: set[str]) -> dict[str, list[str]]:
    fields = parse_qs(text, keep_blank_values=True, strict_parsing=True, errors="strict")
    if not fields or not known.issuperset(fields):
        raise ValueError(f"its keys are not among {', '.join(sorted(known))}")
    return fields
