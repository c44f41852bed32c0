r"""How the values of flags, and of the keys of a question file, are spelt:
name lists with globs, and `VARIABLE=STATE` pairs.

A value that is exactly a name is that name. Otherwise `,` and `=` divide it, and a backslash makes any
of `, = : * ? [ \` an ordinary character.
"""

import glob
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from tensorsdp.errors import QueryError, QuestionError, ReadingError
from tensorsdp.model.faults import stuck
from tensorsdp.model.network import Network
from tensorsdp.model.notation import Notation
from tensorsdp.text import listing, quote

_ESCAPED = re.compile(r"\\([,=:*?\[\\])")


def name_list(
    values: Iterable[str], valid: Sequence[str], flag: str, skipped: Collection[str] = ()
) -> list[str]:
    r"""The names that these values list. A glob gives those of `valid` that match, but for the `skipped`.
    It also skips the names that start with `_`, unless it does so itself.

    A plain name that is not valid is returned as it is, for the caller to refuse.

    >>> name_list(["S*,x\\,y"], ["S1", "S2", "x,y", "Z"], "--hidden")
    ['S1', 'S2', 'x,y']
    """
    names = []
    known = set(valid)
    for value in values:
        for word in [value] if value in known else map(str.strip, _split(value, ",")):
            if word in known:
                names.append(word)
            elif re.search(r"[*?\[]", _ESCAPED.sub("", word)):
                pattern = _ESCAPED.sub(lambda found: glob.escape(found[1]), word)
                found = [name for name in valid if fnmatchcase(name, pattern) and name not in skipped]
                found = [name for name in found if word.startswith("_") or not name.startswith("_")]
                if not found:
                    usable = (name for name in valid if name not in skipped)
                    raise QueryError(f"{flag} {quote(word)} matches none of {listing(usable)}")
                names += found
            elif word:
                names.append(_unescape(word))
    return list(dict.fromkeys(names))


def plain_names(values: Iterable[str]) -> Any:
    """The names that these values list, with no globs."""
    return [_unescape(word.strip()) for value in values for word in _split(value, ",")]


def decision(value: str, network: Network) -> tuple[str, str | list[str]]:
    """`VARIABLE=STATE`, or `VARIABLE=STATE,STATE` for any of them."""
    variable, text = _pair(value, network, "--decision")
    if variable in network and text in network.states(variable):
        return variable, text
    states = [_unescape(word.strip()) for word in _split(text, ",")]
    return variable, states[0] if len(states) == 1 else states


def gap_codes(values: Iterable[str], notation: Notation, columns: Sequence[str] = ()) -> Any:
    r"""The values of `--missing`, as the keyword `missing` takes them.

    >>> gap_codes(["-999, none", "-99\\,9"], Notation(","))
    [-999.0, 'none', -99.9]
    >>> gap_codes(["-999", "Q*=7,Q*=9", "A,B=8:9,C="], Notation(), ["A"])
    {'*': [-999.0], 'Q*': [7.0, 9.0], 'A': [8.0, 9.0], 'B': [8.0, 9.0], 'C': []}
    """

    def code_in(word: str) -> str | float:
        number = notation.number(word)
        return word if number is None else number

    everywhere: list[str | float] = []
    by_column: dict[str, list[str | float]] = {}
    for value in values:
        words = [word.strip() for word in _split(value, ",") if word.strip()]
        is_by_column = any(len(_split(word, "=")) > 1 for word in words)
        while (
            words
            and len(_split(words[0], "=")) == 1
            and not (is_by_column and _names_columns(words[0], columns))
        ):
            everywhere.append(code_in(_unescape(words.pop(0))))
        for name, listed in lists_by_column([",".join(words)], columns, "--missing", "COLUMN=CODE:CODE"):
            by_column.setdefault(name, []).extend(map(code_in, listed))
    if not by_column:
        return everywhere
    return by_column if not everywhere else {"*": everywhere + by_column.pop("*", []), **by_column}


def lists_by_column(
    values: Iterable[str], columns: Sequence[str], flag: str, form: str
) -> Iterator[tuple[str, list[str]]]:
    r"""Lists of `NAMES=A:B:C`. Each name is a column or a glob. Both sides may hold `=`.

    >>> list(lists_by_column(["A,B*=0:1, age=<65:>=65, titre=1\\:40"], [], "--states", ""))
    [('A', ['0', '1']), ('B*', ['0', '1']), ('age', ['<65', '>=65']), ('titre', ['1:40'])]
    """
    for value in values:
        names: list[str] = []
        for word in filter(str.strip, _split(value, ",")):
            parts = _split(word, "=")
            lefts = [_unescape("=".join(parts[:at]).strip()) for at in range(1, len(parts))]
            if not lefts:
                names.append(_unescape(word.strip()))
                continue
            at = next((at for at, left in enumerate(lefts) if left in columns), 0)
            listed = [
                _unescape(each.strip()) for each in _split("=".join(parts[at + 1 :]), ":") if each.strip()
            ]
            yield from ((name, listed) for name in (*names, lefts[at]))
            names = []
        if names:
            raise _wrong(flag, f"{quote(','.join(names))} is not of the form {form}")


def _names_columns(word: str, columns: Sequence[str]) -> bool:
    return _unescape(word) in columns or (
        word != "?" and word != "*" and any(fnmatchcase(each, word) for each in columns)
    )


def levels(value: str, flag: str = "--min-sdp") -> float | dict[str, float]:
    """A number, or a list of `DECISION=NUMBER`.

    >>> levels("0.9"), levels("yes=0.9, no=0.995")
    (0.9, {'yes': 0.9, 'no': 0.995})
    """
    return numbers(value, flag, "DECISION=LEVEL") if "=" in value else number(value, flag, "LEVEL")


def tests(names: str, valid: Sequence[str]) -> list[str | tuple[str, ...]]:
    """The left side of a cost: variables, and panels such as `A+B`.

    >>> tests("A+B*,C+", ["A", "B1", "B2", "C+"])
    [('A', 'B1', 'B2'), 'C+']
    """
    found: list[str | tuple[str, ...]] = []
    for word in [names] if names in valid else map(str.strip, _split(names, ",")):
        is_panel = "+" in word and word not in valid
        listed = name_list(
            [each.strip() for each in word.split("+")] if is_panel else [word], valid, "--costs"
        )
        found += [tuple(listed)] if is_panel else listed
    return found


def health(value: str) -> Any:
    """The value of `--health`."""
    name, equals, rate = map(str.strip, value.partition("="))
    if name == "stuck" and equals:
        return stuck(number(rate, "--health", "stuck=RATE"))
    if value not in ("independent", "no-lying"):
        raise _wrong("--health", f"{quote(value)} is not independent, no-lying or stuck=RATE")
    return value


def durations(values: Iterable[str], valid: Sequence[str]) -> dict[str, str]:
    """The values of `--lasts`. A name that is spelt out overrides a glob.

    >>> durations(["B=1h,*=2d"], ["A", "B"])
    {'A': '2d', 'B': '1h'}
    """
    globbed: dict[str, str] = {}
    spelt: dict[str, str] = {}
    for names, duration in pairs(values, "--lasts", "VARIABLE=DURATION"):
        for name in name_list([names], valid, "--lasts"):
            into = spelt if name in (_unescape(word.strip()) for word in _split(names, ",")) else globbed
            if into.setdefault(name, duration) != duration:
                raise _wrong("--lasts", f"it gives {quote(name)} two durations")
    return globbed | spelt


def pairs(values: Iterable[str], flag: str, form: str) -> Iterator[tuple[str, str]]:
    """Lists of `NAMES=VALUE`. The names may be several and may hold `=`, and keep their backslashes.

    >>> list(pairs(["A,B=1, x=y=2"], "--costs", "VARIABLE=NUMBER"))
    [('A,B', '1'), ('x=y', '2')]
    """
    for value in values:
        pending = []
        for word in filter(str.strip, _split(value, ",")):
            pending.append(word)
            names, equals, text = ",".join(pending).rpartition("=")
            if equals and names.strip():
                pending.clear()
                yield names.strip(), text
        if pending:
            raise _wrong(flag, f"{quote(','.join(pending))} is not of the form {form}")


def numbers(value: str, flag: str, form: str) -> dict[str, float]:
    """A list of `NAME=NUMBER`, with one name to each number."""
    found: dict[str, float] = {}
    for names, text in pairs([value], flag, form):
        first, *others = _split(names, ",")
        if others:
            raise _wrong(flag, f"{quote(first)} is not of the form {form}")
        if (name := _unescape(first)) in found:
            raise _wrong(flag, f"it gives {quote(name)} twice")
        found[name] = number(text, flag, form)
    return found


def number(text: str, flag: str, form: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise _wrong(flag, f"{quote(text)} is not a number; give {form}") from None


def reading(values: Iterable[str], network: Network) -> dict[str, str]:
    """One reading, from lists of `VARIABLE=STATE`."""
    cells: dict[str, str] = {}
    for value in filter(str.strip, values):
        name, text = _pair(value, network, "--reading")
        if name in network and text in network.states(name):
            given = [(name, text)]
        else:
            # A comma between digits, with no "=" to follow, lies inside a number.
            words = filter(str.strip, _split(re.sub(r"(?<=\d),(?=\d+\s*(?:,|$))", r"\\,", value), ","))
            given = [
                (name, _unescape(text)) for name, text in (_pair(w, network, "--reading") for w in words)
            ]
        for name, text in given:
            if name in cells:
                raise ReadingError(f"--reading: it gives {quote(name)} twice")
            cells[name] = text
    return cells


def spelt_lists(given: Mapping[str, Any]) -> str:
    r"""`{column: values}`, as `--states` and `--missing` take it.

    >>> print(spelt_lists({"Q*": [7, 9], "titre": ["1:40"], "age": 99}))
    Q*=7:9,titre=1\:40,age=99
    """

    def listed(values: Any) -> str:
        return ":".join(_escaped(each, ",:") for each in (values if isinstance(values, list) else [values]))

    return ",".join(f"{_escaped(name, ',=')}={listed(values)}" for name, values in given.items())


def _escaped(text: object, marks: str) -> str:
    return re.sub(rf"([{marks}\\])", r"\\\1", str(text))


def literal(name: str) -> str:
    r"""A name with a backslash before each character that would otherwise mean something.

    >>> print(literal("a,b*"))
    a\,b\*
    """
    return _escaped(name, r",=*?\[")


def spelt(given: Iterable[Any]) -> str:
    r"""Some names, or `{name: value}`, as a flag takes them.

    >>> print(spelt(["A", "x,y"]), spelt({"yes": 0.9, "age": ">=60"}))
    A,x\,y yes=0.9,age=>=60
    """
    if isinstance(given, Mapping):
        return ",".join(f"{_escaped(name, ',=')}={_escaped(value, ',')}" for name, value in given.items())
    return ",".join(_escaped(name, ",") for name in given)


def _pair(word: str, network: Network, flag: str) -> tuple[str, str]:
    """A variable, and the text after its `=`. Both may hold `=`, as the state `>=7.5` does."""
    parts = _split(word, "=")
    if len(parts) == 1:
        raise _wrong(flag, f"{quote(word)} is not of the form VARIABLE=STATE")
    splits = [(_unescape("=".join(parts[:at]).strip()), "=".join(parts[at:])) for at in range(1, len(parts))]
    known = [(name, text) for name, text in splits if name in network]
    return next((pair for pair in known if pair[1] in network.states(pair[0])), (known or splits)[0])


def _split(value: str, mark: str) -> list[str]:
    words = [""]
    for token in re.findall(r"\\[,=:*?\[\\]|.", value, re.DOTALL):
        if token == mark:
            words.append("")
        else:
            words[-1] += token
    return words


def _unescape(word: str) -> str:
    return _ESCAPED.sub(r"\1", word)


def _wrong(flag: str, cause: str) -> QuestionError:
    return QuestionError(f"{flag}: {cause}")
