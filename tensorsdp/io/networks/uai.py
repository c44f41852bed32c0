"""The format of the UAI inference competitions, in which variables and states are positions."""

import re
from functools import partial

from tensorsdp.contraction.arrays import Floats
from tensorsdp.io.networks import agrum
from tensorsdp.io.networks.draft import Draft, Family, checked_size
from tensorsdp.io.networks.limits import MAX_PARENTS, FormatError, unsupported
from tensorsdp.io.networks.numbers import parse_numbers
from tensorsdp.io.networks.scanner import Scanner, Syntax

_SYNTAX = Syntax("#", marks="", blanks="")


def read(data: bytes, draft: Draft) -> None:
    """The variables and tables of a `BAYES` file."""
    scanner = Scanner(data, _SYNTAX)
    kind = scanner.next()
    if kind.upper() == "MARKOV":
        raise unsupported(scanner.line, "this is a MARKOV network, whose factors have no direction")
    if kind.upper() != "BAYES":
        raise scanner.unexpected(kind, "'BAYES'")
    sizes = []
    for variable in range(scanner.count("the count of variables")):
        sizes.append(scanner.count(f"the count of states of variable '{variable}'"))
        draft.add_variable(str(variable), draft.numbered_states(sizes[-1], scanner.line), scanner.line)
    scopes = [_scope(scanner, sizes) for _ in range(scanner.count("the count of tables"))]
    by_agrum = agrum.commented_scopes(data, len(sizes))
    for *parents, child in scopes:
        count = scanner.count(f"the count of entries for variable '{child}'")
        line = scanner.line
        shape = [sizes[each] for each in (*parents, child)]
        size = checked_size(str(child), shape, line)
        if count != size:
            raise scanner.error(f"variable '{child}': its table declares {count} entries, but needs {size}")
        values = _entries(scanner, child, count)
        draft.add_table(
            str(child), list(map(str, parents)), line, partial(Family.child_fastest, values=values)
        )
        if by_agrum and agrum.order_matters(values.reshape(shape)):
            raise FormatError(
                line,
                f"variable '{child}': the file's comments look like pyAgrum's. {agrum.REVERSED_PARENTS}. "
                "If the file is from elsewhere, delete the comments after its scopes",
            )
    scanner.expect("")


def _scope(scanner: Scanner, sizes: list[int]) -> list[int]:
    count = scanner.count("the size of a scope")
    if not 1 <= count <= MAX_PARENTS + 1:
        raise scanner.error(f"a scope of {count} variables: it needs one, and the limit is {MAX_PARENTS + 1}")
    scope = []
    for _ in range(count):
        scope.append(scanner.count("a variable's position"))
        if scope[-1] >= len(sizes):
            raise scanner.error(f"there is no variable '{scope[-1]}': the file declares {len(sizes)}, from 0")
    return scope


def _entries(scanner: Scanner, child: int, count: int) -> Floats:
    words = re.compile(rf"(?:\s++\S++){{{count}}}+").match(scanner.text, scanner.position)
    if words is None:
        raise scanner.error(f"variable '{child}': the file ends before the {count} entries of its table")
    scanner.position = words.end()
    return parse_numbers(words[0], scanner.line)
