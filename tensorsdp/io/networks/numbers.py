"""Lists of numbers, read in bulk."""

import re
from collections.abc import Iterator

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.io.networks.limits import MAX_DEPTH, FormatError, too_deep
from tensorsdp.text import quote

PIECE = 2**18
"""The characters split at once. A word takes some 60 bytes as a string, and 8 as a number."""

_GAP = re.compile(r"[\s,()]")
_MAX_DIGITS = 18


def floats(words: list[str]) -> Floats:
    """The numbers that these words spell, or a `ValueError`."""
    if "_" in "".join(words):
        raise ValueError("Python reads 0.2_5 as a number, but no format does")
    return np.fromiter(map(float, words), np.float64, len(words))


def parse_numbers(text: str, line: int, *, nested: bool = False) -> Floats:
    """The numbers in `text`, which starts on `line`, between spaces, commas and (if `nested`) parentheses."""
    found = []
    depth = 0
    for piece in _pieces(text):
        if nested:
            depth = _depth_after(piece, depth, line)
            piece = piece.replace("(", " ").replace(")", " ")
        piece = piece.replace(",", " ")
        try:
            found.append(floats(piece.split()))
        except ValueError:
            for offset, each in enumerate(piece.split("\n")):
                for word in each.split():
                    parse_number(word, line + offset)
            raise
        line += piece.count("\n")
    if depth:
        raise FormatError(line, "a '(' in this list of numbers is never closed")
    return found[0] if len(found) == 1 else np.concatenate([np.empty(0), *found])


def parse_number(word: str, line: int) -> float:
    """One number."""
    try:
        return float(word.replace("_", "?"))
    except ValueError:
        raise FormatError(line, f"expected a number, but found {quote(word)}") from None


def parse_count(word: str, line: int, what: str) -> int:
    """A whole number from 0 up."""
    if not (word.isascii() and word.isdigit()):
        raise FormatError(line, f"expected {what}, but found {quote(word)}")
    if len(word) > _MAX_DIGITS:
        raise FormatError(line, f"{quote(word)} is past every limit for {what}")
    return int(word)


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        gap = _GAP.search(text, start + PIECE)
        end = gap.end() if gap else len(text)
        yield text[start:end]
        start = end


def _depth_after(piece: str, depth: int, line: int) -> int:
    codes = np.frombuffer(piece.encode("ascii", "replace"), np.uint8)
    brackets = np.flatnonzero((codes == ord("(")) | (codes == ord(")")))
    if not brackets.size:
        return depth
    depths = depth + np.where(codes[brackets] == ord("("), 1, -1).cumsum()
    wrong = np.flatnonzero((depths < 0) | (depths > MAX_DEPTH))
    if wrong.size:
        line += piece.count("\n", 0, brackets[wrong[0]])
        raise too_deep(line) if depths[wrong[0]] > 0 else FormatError(line, "this ')' closes nothing")
    return int(depths[-1])
