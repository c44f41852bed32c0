"""How numbers are written in a file: the decimal mark, and the mark that groups digits."""

import re
from dataclasses import dataclass

from tensorsdp.errors import QueryError
from tensorsdp.forking import cached_property
from tensorsdp.model.arguments import check_choice
from tensorsdp.text import quote

_GROUPING_MARKS = {",": ",", ".": ".", " ": " \u00a0\u202f", "'": "'’"}
"""Each mark, with the characters that spreadsheets write for it."""

EITHER_WAY = re.compile(r"[-+−]?[1-9][0-9]{0,2}\.[0-9]{3}")
"""A number such as 250.000, whose point may be a decimal one, or may group its digits."""


@dataclass(frozen=True)
class Notation:
    """With no `decimal`, a point is taken for the decimal mark, but nobody has said that it is one."""

    decimal: str | None = None
    thousands: str | None = None

    def number(self, text: str) -> float | None:
        """The number that a text spells, or None.

        >>> Notation(",", ".").number("1.250,5"), Notation(",", ".").number("1.25"), Notation().number("7,4")
        (1250.5, None, None)
        """
        if self.thousands and re.fullmatch(self.grouped, text.strip()):
            text = re.sub(self.grouping, "", text)
        return number_in(text, self.decimal or ".")

    def plain(self, text: str) -> str:
        """A number as Python writes it, with any sign such as < or % beside it. Other texts stay as they are.

        >>> Notation(",", ".").plain("< 1.250,5"), Notation(",", ".").plain("yes, sir.")
        ('< 1250.5', 'yes, sir.')
        """
        if self.number(text.strip().lstrip("<>≤≥=").removesuffix("%")) is None:
            return text
        return (re.sub(self.grouping, "", text) if self.thousands else text).replace(",", ".")

    @cached_property
    def grouping(self) -> str:
        """A regular expression for the mark that groups digits."""
        return f"[{_GROUPING_MARKS[self.thousands or ',']}]"

    @cached_property
    def grouped(self) -> str:
        """A regular expression for a number with that mark. India groups all but the last three digits in twos."""
        mark = self.grouping
        return f"[-+−]?[1-9][0-9]{{0,2}}({mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}([{self.decimal or '.'}][0-9]*)?"


PLAIN = Notation()


def check_notation(decimal: str | None = None, thousands: str | None = None) -> Notation:
    """How numbers are written. A point or a comma that groups digits leaves the other for the decimal mark."""
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    if thousands is None:
        return Notation(decimal)
    check_choice("thousands", thousands, _GROUPING_MARKS)
    if decimal == thousands:
        raise QueryError(
            f"{quote(decimal)} cannot be both the decimal mark and the mark that groups thousands"
        )
    return Notation(decimal or ("," if thousands == "." else "."), thousands)


def number_in(text: str, decimal: str = ".") -> float | None:
    """The number that a text spells with this decimal mark, or None. No mark may group its digits.

    >>> number_in(" 7,4", ","), number_in("7.4", ","), number_in("1_0"), number_in("−1e3")
    (7.4, None, None, -1000.0)
    """
    text = text.strip().replace("−", "-").replace("∞", "inf").replace("．", ".")
    if "_" in text or {".": ",", ",": "."}[decimal] in text:  # Python reads "1_0" as 10.
        return None
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
