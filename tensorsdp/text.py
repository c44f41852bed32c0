"""Users' names and numbers as text for people. A name is shown as it is, and never obeyed as an escape code."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, Context

__all__ = ["aligned", "as_read", "counted", "listing", "printable", "quote", "unknown"]

_LISTED = 12
MOST_NAMED = 30
"""In one sentence."""
_QUOTED_LENGTH = 80
# Control characters, and those that reorder or break the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def quote(name: object) -> str:
    """A name fit for a one-line message: control characters are escaped, and a long one is cut."""
    text = repr(name.item() if _is_numpy_scalar(name) else name)  # type: ignore[attr-defined]
    return text if len(text) <= _QUOTED_LENGTH else text[: _QUOTED_LENGTH - 3] + "..."


def printable(text: str) -> str:
    r"""Text on one line, with its control characters spelt out.

    >>> print(printable("a\x1b[31m\n"))
    a\x1b[31m\n
    """
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def listing(names: Iterable[object]) -> str:
    """The first few names, quoted."""
    names = list(names)
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(quote, names[:_LISTED])) + more if names else "none"


def fold(name: str) -> str:
    """A name without its letter case, the spaces around it, or a choice of how to encode its accents."""
    return unicodedata.normalize("NFD", name.lstrip("\ufeff").strip()).casefold()


def nearest(name: object, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The valid name most like `name`, if any is alike."""
    import difflib

    folded = {fold(each): each for each in valid}
    close = difflib.get_close_matches(fold(str(name))[:_QUOTED_LENGTH], folded, n=1, cutoff=cutoff)
    return folded[close[0]] if close else None


def unknown(name: object, what: str, valid: Iterable[str]) -> str:
    """The message for a name that is not valid.

    >>> unknown("hihg", "a state of 'CVP'", ["low", "high"])
    "'hihg' is not a state of 'CVP'; did you mean 'high'? Valid: 'low', 'high'"
    """
    valid = list(valid)
    close = nearest(name, valid)
    hint = "." if close is None else f"; did you mean {quote(close)}?"
    return f"{quote(name)} is not {what}{hint} Valid: {listing(valid)}"


def show_count(count: float) -> str:
    """
    >>> show_count(6457), show_count(3**30), show_count(2**2000)
    ('6,457', '2.1e14', '1.1e602')
    """
    if count < 1e7:
        return f"{round(count):,}"
    power = math.floor(math.log10(count) + 0.002)  # 9.96e7 is shown as 1.0e8.
    return f"{10 ** (math.log10(count) - power):.1f}e{power}"


def show_bytes(size: float) -> str:
    """
    >>> show_bytes(900), show_bytes(4 * 2**30)
    ('900 bytes', '4 GiB')
    """
    if not 2**10 <= size < 2**50:
        return f"{show_count(size)} bytes"
    power = int(math.log2(size) // 10)
    return f"{round(size / 1024**power, 1):g} {' KMGT'[power]}iB"


def exactly(number: float) -> str:
    """A number with all the digits that it takes to type it again.

    >>> exactly(-999.0), exactly(-3.4028234663852886e38)
    ('-999', '-3.4028234663852886e+38')
    """
    return repr(number).removesuffix(".0")


def counted(count: int, noun: str) -> str:
    """A count with its noun: `1 row`, `1,000 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """A share for people. What is not 0 or 1 is never rounded to that.

    >>> percent(0.95), percent(0.1234), percent(0.99996), percent(1e-9), percent(1.0)
    ('95%', '12.3%', '99.996%', 'under 0.001%', '100%')
    """
    if 0 < share < 1e-5 or 1 - 1e-5 < share < 1 - 1e-12:
        return "under 0.001%" if share < 0.5 else "over 99.999%"
    return f"{round(100 * share, 1 if 0.001 <= share <= 0.999 else 3):g}%"


def name_of(decision: str | bool) -> str:
    """A decision as files and flags spell it."""
    return ("yes" if decision else "no") if isinstance(decision, bool) else decision


def level_to_type(level: float, digits: int = 6) -> str:
    """Rounded up, since a level that is a hair too low can miss every case that it was to guard. It stays below 1.

    >>> level_to_type(0.81234561), level_to_type(0.9), level_to_type(0.99999991), level_to_type(1e-9)
    ('0.812346', '0.9', '0.99999991', '1e-09')
    """
    rounded = float(Context(digits, ROUND_CEILING).create_decimal(repr(level)))
    return level_to_type(level, digits + 2) if level < 1 <= rounded else repr(rounded)


def in_a_sentence(names: Sequence[str]) -> str:
    """
    >>> in_a_sentence(["a", "b", "c"])
    'a, b and c'
    """
    shown = (
        [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED:,} more"] if len(names) > MOST_NAMED else list(names)
    )
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def as_read(state: str, number: float | None = None) -> str:
    """A finding's state, in words if it is named after an interval; or the number that was read, beside that.

    >>> as_read("high"), as_read("high", 141.0), as_read("[54, inf]", 63), as_read("[1.5, 3)")
    ('high', '141 (high)', '63 (54 or more)', '1.5 to under 3')
    """
    if found := re.fullmatch(r"\[(-inf|[-+.\de]+), (?:inf\]|([-+.\de]+)\))", state):
        low, high = found.groups()
        if high is None:
            state = state if low == "-inf" else f"{low} or more"
        else:
            state = f"under {high}" if low == "-inf" else f"{low} to under {high}"
    return state if number is None else f"{number:.12g} ({state})"


def aligned(
    rows: Iterable[Sequence[object]], right: Iterable[int] = (), least: Sequence[int] = ()
) -> list[str]:
    """The lines of a table: its first row, a rule under that, and its other rows. No cell is cut or wrapped.

    The columns at the positions in `right` are set to the right. `least` gives each column a least width.

    >>> aligned([("state", "n"), ("pos", 12)], right=[1])
    ['state   n', '-----  --', 'pos    12']
    """
    from rich.cells import cell_len

    lines = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    widths = list(map(max, widths, least)) or widths
    right = set(right)
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        for at, width in enumerate(widths):
            gap = " " * (width - cell_len(line[at]))
            line[at] = gap + line[at] if at in right else line[at] + gap
    return ["  ".join(line).rstrip() for line in lines]


def _is_numpy_scalar(value: object) -> bool:
    """Known by name, so that the command can report an error before NumPy is imported."""
    return any(kind.__module__ == "numpy" and kind.__name__ == "generic" for kind in type(value).__mro__)


def apart(first: float, second: float) -> tuple[str, str]:
    """Two numbers to six digits, or to as many more as tell them apart. Ties stay alike.

    >>> apart(0.4999998, 0.5), apart(0.1 + 0.2, 0.3)
    (('0.4999998', '0.5'), ('0.3', '0.3'))
    """
    digits = 6
    while f"{first:.{digits}g}" == f"{second:.{digits}g}" and abs(first - second) > 1e-12 * second:
        digits += 1
    return f"{first:.{digits}g}", f"{second:.{digits}g}"
