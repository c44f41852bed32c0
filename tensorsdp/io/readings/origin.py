"""Where some readings come from, as far as that bears on how they are taken."""

import hashlib
import os
import stat
import sys
from collections.abc import Sequence
from typing import NamedTuple

_BLOCK_BYTES = 2**22


class FileMark(NamedTuple):
    """What a tracker remembers of a file whose rows have no times, so as not to count them twice."""

    name: str
    size: int
    digest: str
    rows: int = 0
    """How many of its rows were taken."""


class Origin(NamedTuple):
    is_feed: bool = False
    """Whether they come through a pipe, which cannot be read again."""
    is_broken: bool = False
    """Whether they stand for a line of a feed that could not be read."""
    file: FileMark | None = None


def is_pipe(path: str) -> bool:
    """Whether a path, or "-" for standard input, is anything but a file."""
    return not stat.S_ISREG(os.stat(sys.stdin.fileno() if path == "-" else path).st_mode)


def mark_file(path: str, earlier: Sequence[FileMark]) -> FileMark:
    """The mark of a file. Its `rows` were taken before: from the same bytes, or from this file before it grew."""
    name = os.path.basename(path)
    digest = hashlib.sha256()
    taken = 0
    with open(sys.stdin.fileno() if path == "-" else path, "rb", buffering=0, closefd=path != "-") as file:
        start = file.tell()
        done = 0
        size = os.fstat(file.fileno()).st_size - start
        known = [each for each in earlier if each.size == size or (each.size < size and each.name == name)]
        for end in sorted({size, *(each.size for each in known)}):
            while done < end and (block := file.read(min(_BLOCK_BYTES, end - done))):
                digest.update(block)
                done += len(block)
            taken = max([taken, *(each.rows for each in known if each.digest == digest.hexdigest())])
        file.seek(start)
    return FileMark(name, size, digest.hexdigest(), taken)
