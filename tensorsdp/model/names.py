"""Matching what users write, in a column's name or an argument, to the names in a network."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence

from tensorsdp.text import fold

# Comparing this many pairs of names in full takes a fraction of a second.
_COMPARISONS = 20_000
_COMPARED_LETTERS = 80
_SHORTEST_NAME, _SHORTEST_WITH_A_LETTER_LESS, _SHORTEST_WITH_A_WRONG_LETTER = 3, 4, 5
_DIGITS = re.compile(r"\d+")
_UNIT = re.compile(r"(\([^()]*\)|\[[^\[\]]*\])$")


def without_unit(name: str) -> str:
    """
    >>> without_unit("Pulse (bpm)"), without_unit("Flow[l/min] "), without_unit("Pulse")
    ('Pulse', 'Flow', 'Pulse')
    """
    return _UNIT.sub("", name.strip()).strip()


def lookalikes(names: Sequence[Hashable], valid: Sequence[str]) -> Iterator[tuple[Hashable, str]]:
    """Those of these names that may well stand for a valid one, each with that one.

    Such a name is a slip for it, or has another unit or none, or starts with it.

    >>> list(lookalikes(["Pulse_bpm", "Temperature", "Age", "Illness"], ["Pulse", "Temp", "Age (years)", "Ill"]))
    [('Pulse_bpm', 'Pulse'), ('Temperature', 'Temp'), ('Age', 'Age (years)')]
    """
    stems = {fold(without_unit(each)): each for each in valid if names}
    bare = {without_unit(str(name)): name for name in names if valid}
    for text, name in bare.items():
        text = fold(text)[:_COMPARED_LETTERS]
        for end in range(len(text), 0, -1):
            following = text[end : end + 1]
            # A short name must be a whole word. F1 does not start F10, and CO does not start Comment.
            starts = (end >= 2 and not following.isalnum()) or (end >= 4 and following.isalpha())
            if text[:end] in stems and (starts or not following):
                yield name, stems[text[:end]]
                break
    for slip, meant in misspellings(list(bare), valid):
        yield bare[str(slip)], meant


def loosely(name: str, valid: Collection[str]) -> str:
    """The one valid name that equals this but for letter case and spaces around it; or else the name itself."""
    if name in valid:
        return name
    folded = fold(name)
    found = [each for each in valid if fold(each) == folded]
    return found[0] if len(found) == 1 else name


def misspelt(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that `name` is probably a slip for. It is stricter than `nearest`, as it leads to a refusal.

    Short names that differ in one letter, and names with other digits, are usually other things.

    >>> [misspelt(name, ["CVP", "ALT", "re74"]) for name in ("CVPP", "CPV", "c.v.p.", "AST", "re75")]
    ['CVP', 'CVP', 'CVP', None, None]
    """
    typed = _letters(name)
    return next((each for each in valid if typed and _is_slip(typed, _letters(each))), None)


def _is_slip(typed: str, meant: str) -> bool:
    """Whether they are the same, but for two neighbours that are swapped, or one wrong, missing or extra letter."""
    if abs(len(typed) - len(meant)) > 1 or _DIGITS.findall(typed) != _DIGITS.findall(meant):
        return False
    shorter, longer = sorted((typed, meant), key=len)
    at = next((at for at, letter in enumerate(shorter) if letter != longer[at]), len(shorter))
    if len(shorter) < len(longer):
        is_doubled = at > 0 and longer[at] == longer[at - 1]
        least = _SHORTEST_NAME if is_doubled else _SHORTEST_WITH_A_LETTER_LESS
        return len(shorter) >= least and shorter[at:] == longer[at + 1 :]
    if shorter[at : at + 2] == longer[at : at + 2][::-1] and shorter[at + 2 :] == longer[at + 2 :]:
        return len(shorter) >= _SHORTEST_NAME or shorter == longer
    return len(shorter) >= _SHORTEST_WITH_A_WRONG_LETTER and shorter[at + 1 :] == longer[at + 1 :]


def misspellings(names: Sequence[Hashable], valid: Sequence[str]) -> Iterator[tuple[Hashable, str]]:
    """Those of these names that are probably slips, each with the valid name that was meant.

    Comparing thousands of names with thousands of valid ones would take minutes. So after the first ones, a
    name is compared only with valid names that equal it once each has lost at most one letter. That is
    meant for a wrong, missing or extra letter, and for two neighbours that are swapped.

    >>> list(misspellings(["id", "CVPP"], ["CVP", "D"]))
    [('CVPP', 'CVP')]
    """
    thorough = _COMPARISONS // (len(valid) or 1)
    alike: dict[str, str] = {}
    for each in valid if len(names) > thorough else ():
        for key in _shortened(each):
            alike.setdefault(key, each)
    for at, name in enumerate(names):
        near = valid if at < thorough else [alike[key] for key in _shortened(str(name)) if key in alike]
        if near and (meant := misspelt(str(name), near)):
            yield name, meant


def _shortened(name: str) -> list[str]:
    letters = _letters(name)[:_COMPARED_LETTERS]
    return [letters, *(letters[:at] + letters[at + 1 :] for at in range(len(letters)))]


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, fold(name)))
