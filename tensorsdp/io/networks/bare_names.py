"""BIF names that hold blanks, commas or brackets and have no quotes, as pgmpy writes them.

Only commas part such names, but a name such as `(0, 40]` holds one too. A list of states is therefore cut so
as to give the count that the file declares, and every later list is cut into names that are already known.
"""

import re
from collections.abc import Container, Iterable
from itertools import pairwise

from tensorsdp.io.networks.limits import MAX_PARENTS, FormatError
from tensorsdp.text import quote

# An interval of numbers is taken whole, because its brackets may face outwards, as in `[0, 5[`.
_MARK = re.compile(r"[(\[\]][-+\w.]++[,;] ?[-+\w.]++[)\[\]]|[(\[)\],]")
# A line break or a final semicolon shows that a comma or a brace is missing.
_NAME = re.compile(r".*[^;\n]")

_ADVICE = "put the names in double quotes throughout the file"


class BareNames:
    """What one file has declared so far."""

    def __init__(self) -> None:
        self.variables: set[str] = set()
        self.has_bare_variable = False
        self.with_bare_states: set[str] = set()
        self._comma_counts = {0}

    def add_bare_variable(self, name: str) -> None:
        """Note that this variable's name is bare."""
        self.has_bare_variable = True
        self._comma_counts.add(name.count(","))

    def states(self, variable: str, text: str, count: int, line: int) -> list[str]:
        """The `count` states that `text` lists."""
        splits = _splits(text)
        where = f"variable {quote(variable)}"
        ways = [way for way in splits if len(way) == count]
        if not ways:
            raise FormatError(
                line,
                f"{where}: it declares {count} states, but lists {len(splits[0])} between commas; "
                f"if a name holds a comma, {_ADVICE}",
            )
        states = _only(ways, text, line)
        for state in states:
            if not _NAME.fullmatch(state):
                raise FormatError(line, f"{where}: expected a state's name, but found {quote(state)}")
        self.with_bare_states.add(variable)
        self._comma_counts.update(state.count(",") for state in states)
        return states

    def family(self, text: str, line: int) -> tuple[str, list[str]]:
        """The child and the parents in `child | parent, parent`. The caller reports unknown names."""
        if text.strip() in self.variables:
            return text.strip(), []
        child, *rest = text.split(" | " if " | " in text else "|", 1)
        parents = "".join(rest).strip()
        if not parents:
            return child.strip(), []
        ways = self._cut(parents, [self.variables] * MAX_PARENTS)
        return child.strip(), _only(ways, parents, line) if ways else _splits(parents)[0]

    def labels(self, text: str, known: list[set[str]], line: int) -> list[str]:
        """A row's labels, given the `known` states of each parent. The caller reports unknown ones."""
        ways = [way for way in self._cut(text, known) if len(way) == len(known)]
        return _only(ways, text, line) if ways else _splits(text)[0]

    def _cut(self, text: str, known: Iterable[Container[str]]) -> list[list[str]]:
        """Ways to cut all of `text` at commas, so that its first name is in the first of `known`, and so on."""
        pieces = text.split(",")
        finished = []
        ways: dict[int, list[list[str]]] = {0: [[]]}
        for names in known:
            longer: dict[int, list[list[str]]] = {}
            for start, begun in ways.items():
                for end in (start + 1 + commas for commas in self._comma_counts):
                    if end <= len(pieces) and (name := ",".join(pieces[start:end]).strip()) in names:
                        # Two ways are enough to show that there is more than one.
                        longer.setdefault(end, []).extend([*way, name] for way in begun[:2])
            finished += longer.pop(len(pieces), [])
            ways = longer
        return finished


def _splits(text: str) -> list[list[str]]:
    """`text` cut at the commas outside brackets, at every comma, and at those of each kind before a blank."""
    every = [found.start() for found in re.finditer(",", text)]
    outside = []
    depth = 0
    for found in _MARK.finditer(text):
        depth = max(0, depth + (found[0] in ("(", "[")) - (found[0] in (")", "]")))
        if found[0] == "," and not depth:
            outside.append(found.start())
    spaced = [[at for at in cuts if text[at + 1 : at + 2].isspace()] for cuts in (outside, every)]
    return [
        [text[start + 1 : end].strip() for start, end in pairwise([-1, *cuts, len(text)])]
        for cuts in (outside, every, *spaced)
    ]


def _only(ways: list[list[str]], text: str, line: int) -> list[str]:
    if any(way != ways[0] for way in ways):
        raise FormatError(
            line, f"{quote(text.strip())} can be cut into names in more than one way; {_ADVICE}"
        )
    return ways[0]
