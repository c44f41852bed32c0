"""Checks that the arguments of many calls share. Each raises a `QueryError` that names the keyword."""

from collections import Counter
from collections.abc import Collection, Iterable, Set
from fnmatch import fnmatchcase
from numbers import Integral, Real
from typing import Any

from tensorsdp.errors import QueryError
from tensorsdp.text import quote, unknown


def check_names(keyword: str, names: Any) -> tuple[str, ...]:
    """A list of distinct names. A lone string is one name, not its letters."""
    if names is None or isinstance(names, str):
        return () if names is None else (names,)
    listed = tuple(names) if isinstance(names, Iterable) else (names,)
    for name in listed:
        if not isinstance(name, str):
            raise QueryError(f"{keyword}: {quote(name)} is not a name; names are strings")
    if len(set(listed)) < len(listed):
        raise QueryError(f"{keyword}: {quote(Counter(listed).most_common(1)[0][0])} is listed more than once")
    return tuple(map(str, sorted(listed) if isinstance(names, Set) else listed))


def matching_names(keyword: str, pattern: Any, names: Collection[str]) -> list[str]:
    """The name that is spelt so; or else all that match it as a glob, of which there must be one."""
    if isinstance(pattern, str) and pattern in names:
        return [pattern]
    found = [name for name in names if isinstance(pattern, str) and fnmatchcase(name, pattern)]
    if not found:
        raise QueryError(f"{keyword}: {unknown(pattern, 'a column, or a glob that matches one', names)}")
    return found


def check_variables(
    variables: Collection[str], keyword: str, names: Any, decided: Collection[str]
) -> tuple[str, ...]:
    """A list of distinct variables, none of which the decision is about."""
    listed = check_names(keyword, names)
    known = set(variables)
    for name in listed:
        if name not in known:
            raise QueryError(f"{keyword}: {unknown(name, 'a variable of the network', variables)}")
        if name in decided:
            raise QueryError(f"{keyword}: {quote(name)} is the decision variable; leave it out")
    return listed


def check_choice(keyword: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise QueryError(f"{keyword}: {unknown(value, 'one of the choices', choices)}")


def check_whole(keyword: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise QueryError(f"{keyword} is {quote(value)}, but must be a whole number, {least} or more")
    return int(value)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def check_share(keyword: str, value: Any) -> float:
    if not is_number(value) or not 0 < value < 1:
        raise QueryError(f"{keyword} is {quote(value)}, but must be a number strictly between 0 and 1")
    return float(value)
